//! The region ids that `link_region` has handed out. Simulators keep them until they restart.

use gridward_wire::GridUrl;
use uuid::Uuid;

use super::{
    Store, StoreError,
    sql::{Connection, Row},
};

/// About as many regions as the whole Hypergrid has, and far below 2^24.
pub(super) const MAX_LINKS: u32 = 100_000;

/// A region, as a simulator knows it through us.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Link {
    /// The id that we gave out.
    pub id: Uuid,
    pub grid: GridUrl,
    /// The id that its grid knows it by.
    pub region: Uuid,
    pub name: String,
}

impl Store {
    /// Adds or updates a link, and gives its number, which starts at 1 and never changes.
    pub async fn save_link(&self, link: Link) -> Result<u32, StoreError> {
        self.0.writer.alone(move |db| save(db, &link)).await
    }

    /// Gives an existing link's number to another link.
    pub async fn replace_link(&self, number: u32, link: Link) -> Result<(), StoreError> {
        let sql = "UPDATE links SET id = ?, grid = ?, region = ?, name = ? WHERE number = ?";
        let values = (link.id, link.grid.to_string(), link.region, link.name, number);
        let replace = move |db: &mut Connection| {
            let tx = db.write()?;
            tx.execute(sql, values)?;
            tx.commit()
        };
        self.0.writer.alone(replace).await
    }

    /// The links past `number`, and the one with this id.
    pub async fn links_beyond(&self, number: u32, id: Uuid) -> Result<Vec<(u32, Link)>, StoreError> {
        let sql =
            "SELECT number, id, grid, region, name FROM links WHERE number > ? OR id = ? ORDER BY number";
        self.0.lookups.read(move |db| db.all(sql, (number, id), read_link)).await
    }

    /// Every link, by number.
    pub async fn links(&self) -> Result<Vec<(u32, Link)>, StoreError> {
        let sql = "SELECT number, id, grid, region, name FROM links ORDER BY number";
        self.0.lookups.read(|db| db.all(sql, (), read_link)).await
    }
}

fn save(db: &mut Connection, link: &Link) -> Result<u32, StoreError> {
    let values = (link.id, link.grid.to_string(), link.region, &link.name);
    // Most calls repeat what is known, and need no sync.
    let known = "SELECT number FROM links WHERE id = ? AND grid = ? AND region = ? AND name = ?";
    if let Some(number) = db.read()?.first(known, values.clone(), |row| row.get(0))? {
        return Ok(number);
    }
    let tx = db.write()?;
    let upsert = "INSERT INTO links (number, id, grid, region, name)
                  VALUES ((SELECT coalesce(max(number), 0) + 1 FROM links), ?1, ?2, ?3, ?4)
                  ON CONFLICT (id) DO UPDATE SET grid = ?2, region = ?3, name = ?4 RETURNING number";
    let number = tx.one(upsert, values, |row| row.get(0))?;
    if number > MAX_LINKS {
        return Err(StoreError::TableFull("links"));
    }
    tx.commit()?;
    Ok(number)
}

fn read_link(row: &Row) -> Result<(u32, Link), StoreError> {
    let grid = row.get::<String>(2)?.parse()?;
    Ok((row.get(0)?, Link { id: row.get(1)?, grid, region: row.get(3)?, name: row.get(4)? }))
}
