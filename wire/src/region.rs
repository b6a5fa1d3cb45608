//! Regions as gatekeepers describe them, in `link_region`, `get_region` and `get_home_region`.

use uuid::Uuid;

use crate::{GridUrl, Malformed, xmlrpc::Struct};

/// The side of a map cell, and of an ordinary region, in metres.
pub const CELL: u32 = 256;

/// The ground that a region covers on its grid's map, in metres.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "the south-west corner and the size")]
pub struct Footprint {
    pub x: u32,
    pub y: u32,
    pub size_x: u32,
    pub size_y: u32,
}

impl Footprint {
    /// An ordinary region with its corner here.
    pub fn cell(x: u32, y: u32) -> Self {
        Self { x, y, size_x: CELL, size_y: CELL }
    }

    /// The number by which simulators and viewers know the region.
    pub fn handle(&self) -> u64 {
        u64::from(self.x) << 32 | u64::from(self.y)
    }

    /// Whether the two share ground. A viewer cannot hold two regions that do.
    pub fn overlaps(&self, other: &Self) -> bool {
        let meet = |a: u32, a_size: u32, b: u32, b_size: u32| match a.checked_sub(b) {
            Some(gap) => gap < b_size.max(1),
            None => b - a < a_size,
        };
        meet(self.x, self.size_x, other.x, other.size_x) && meet(self.y, self.size_y, other.y, other.size_y)
    }

    fn read(answer: &Struct, x: u32, y: u32) -> Self {
        // Grids from before variable regions send no size.
        let size = |name| answer.parsed(name).ok().filter(|size| *size > 0).unwrap_or(CELL);
        Self { x, y, size_x: size("size_x"), size_y: size("size_y") }
    }
}

/// The answer to `link_region`: enough to put a region on the map.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hyperlink {
    /// What to ask `get_region` for.
    pub id: Uuid,
    /// Where it stands.
    pub footprint: Footprint,
    /// The URL of its map tile; may be empty.
    pub image: String,
    /// The label, and the key by which the asking simulator finds this link again.
    pub external_name: String,
}

impl Hyperlink {
    /// `None` when the gatekeeper knows no such region.
    pub fn read(answer: &Struct) -> Result<Option<Self>, Malformed> {
        if !answer.is_true("result") {
            return Ok(None);
        }
        let handle: u64 = answer.parsed("handle")?;
        Ok(Some(Self {
            id: answer.id("uuid")?,
            footprint: Footprint::read(answer, (handle >> 32) as u32, handle as u32),
            image: answer.text("region_image").unwrap_or("").to_owned(),
            external_name: answer.text("external_name").unwrap_or("").to_owned(),
        }))
    }

    /// Writes this over `answer`, keeping any members that other implementations add.
    pub fn write(&self, answer: Struct) -> Struct {
        answer
            .with("result", "True")
            .with("uuid", self.id)
            .with("handle", self.footprint.handle())
            .with("size_x", self.footprint.size_x)
            .with("size_y", self.footprint.size_y)
            .with("region_image", &self.image)
            .with("external_name", &self.external_name)
    }
}

/// The answer to `get_region` or `get_home_region`: enough to teleport there.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Region {
    /// Need not be the id that was asked for.
    pub id: Uuid,
    /// Its name.
    pub name: String,
    /// Where it stands.
    pub footprint: Footprint,
    /// The host and port to which the viewer sends UDP.
    pub udp: GridUrl,
    /// The simulator's HTTP server.
    pub server: GridUrl,
    /// The path on that server below which `agent/` and `CAPS/` lie. Starts and ends with `/`.
    pub path: String,
}

impl Region {
    /// `None` when the gatekeeper knows no such region.
    pub fn read(answer: &Struct) -> Result<Option<Self>, Malformed> {
        if !answer.is_true("result") {
            return Ok(None);
        }
        let udp =
            GridUrl::new(answer.text("hostname").unwrap_or(""), answer.parsed("internal_port")?, false)?;
        let (server, path) = match answer.text("server_uri").filter(|uri| !uri.is_empty()) {
            Some(uri) => GridUrl::split(uri)?,
            None => (udp.at(answer.parsed("http_port")?, false), "/"),
        };
        // With a query or dot segments, a far grid could aim our calls at any route of a server.
        if !path.bytes().all(|b| b.is_ascii_alphanumeric() || b"/-_~".contains(&b)) {
            return Err(Malformed::new("server_uri has more than a plain path"));
        }
        Ok(Some(Self {
            id: answer.id("uuid")?,
            name: answer.text("region_name").unwrap_or("").to_owned(),
            footprint: Footprint::read(answer, answer.parsed("x")?, answer.parsed("y")?),
            udp,
            server,
            path: format!("{}/", path.trim_end_matches('/')),
        }))
    }

    /// Writes this over `answer`, keeping its other members.
    pub fn write(&self, answer: Struct) -> Struct {
        answer
            .with("result", "true")
            .with("uuid", self.id)
            .with("region_name", &self.name)
            .with("x", self.footprint.x)
            .with("y", self.footprint.y)
            .with("size_x", self.footprint.size_x)
            .with("size_y", self.footprint.size_y)
            .with("hostname", self.udp.host())
            .with("internal_port", self.udp.port())
            .with("http_port", self.server.port())
            .with("server_uri", self.url(""))
    }

    /// The URL of something on the simulator, such as `agent/<id>/`.
    pub fn url(&self, below: &str) -> String {
        format!("{}{}{below}", self.server, self.path.trim_start_matches('/'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn docks() -> Struct {
        [
            ("region_name", "Beta Docks"),
            ("hostname", "beta.test"),
            ("uuid", "4affe2a5-76da-4742-960a-7be58003c8b8"),
            ("http_port", "9100"),
            ("internal_port", "9101"),
            ("x", "512000"),
            ("y", "256000"),
            ("result", "true"),
        ]
        .iter()
        .fold(Struct::default(), |answer, (name, text)| answer.with(name, text))
    }

    #[test]
    fn an_old_grids_answer_gets_the_usual_size_and_server() {
        let region = Region::read(&docks()).unwrap().unwrap();
        assert_eq!(region.footprint, Footprint::cell(512_000, 256_000));
        assert_eq!(region.url("agent/"), "http://beta.test:9100/agent/");
        assert_eq!(Region::read(&region.write(Struct::default())).unwrap(), Some(region));
    }

    #[test]
    fn a_path_in_server_uri_is_kept_only_if_plain() {
        let read = |uri| Region::read(&docks().with("server_uri", uri));
        assert_eq!(read("http://g.test/t/a-_b").unwrap().unwrap().url("x"), "http://g.test:80/t/a-_b/x");
        for uri in ["http://g.test/grid?x=", "http://g.test/../", "http://g.test/#", "file:///etc/"] {
            assert!(read(uri).is_err(), "{uri}");
        }
    }

    #[test]
    fn large_regions_overlap_what_lies_inside_them_and_not_their_neighbours() {
        let large = Footprint { x: 1024, y: 1024, size_x: 512, size_y: 512 };
        assert!(large.overlaps(&Footprint::cell(1280, 1280)) && Footprint::cell(1280, 1280).overlaps(&large));
        assert!(
            !large.overlaps(&Footprint::cell(1536, 1024)) && !large.overlaps(&Footprint::cell(768, 1024))
        );
    }
}
