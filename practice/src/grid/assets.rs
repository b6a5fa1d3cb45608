//! `/assets` and `/get_assets_exist` (`HGAssetService`), as .NET's XML serializer writes them.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::STANDARD};
use gridward_wire::xml::Element;
use http::StatusCode;
use uuid::Uuid;

use super::{Shared, forms::leaf};
use crate::web::{self, KEEP_ALIVE, Reply};

const BYTE_ORDER_MARK: &str = "\u{feff}";
const NAMESPACES: &str =
    r#"xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xmlns:xsd="http://www.w3.org/2001/XMLSchema""#;
const FETCH_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Asset {
    name: String,
    kind: i32,
    creator: String,
    data: Vec<u8>,
}

impl Asset {
    pub(super) fn new(name: &str, kind: i32, creator: impl ToString, data: impl Into<Vec<u8>>) -> Self {
        Self { name: name.to_owned(), kind, creator: creator.to_string(), data: data.into() }
    }

    fn read(body: &[u8]) -> Option<(Uuid, Self)> {
        let root = parse(body).filter(|root| root.name == "AssetBase")?;
        let text = |name| root.child(name).map_or("", |member| member.text.as_str());
        let data = STANDARD.decode(text("Data")).ok()?;
        Some((
            text("ID").parse().ok()?,
            Self::new(text("Name"), text("Type").parse().ok()?, text("CreatorID"), data),
        ))
    }
}

impl Shared {
    pub(super) fn get_asset(&self, id: Uuid, public: bool) -> Option<Reply> {
        let books = self.books.lock();
        let asset = books.assets.get(&id)?;
        let creator =
            match asset.creator.parse().ok().and_then(|id| books.accounts.get(&id)).filter(|_| public) {
                Some(local) => {
                    format!("{};{}{} {}", asset.creator, self.url, local.resident.first, local.resident.last)
                }
                None => asset.creator.clone(),
            };
        let members = [
            leaf("Data", STANDARD.encode(&asset.data)),
            format!("<FullID>{}</FullID>", leaf("Guid", id)),
            leaf("ID", id),
            leaf("Name", &asset.name),
            "<Description />".to_owned(),
            leaf("Type", asset.kind),
            leaf("UploadAttempts", 0),
            leaf("Local", false),
            leaf("Temporary", false),
            leaf("CreatorID", creator),
            leaf("Flags", "Normal"),
        ];
        Some(document(
            "text/xml",
            &format!("<AssetBase {NAMESPACES}>\n  {}\n</AssetBase>", members.join("\n  ")),
        ))
    }

    /// An id that is taken keeps its data.
    pub(super) fn post_asset(&self, body: &[u8]) -> Reply {
        let Some((id, asset)) = Asset::read(body) else { return web::status(StatusCode::BAD_REQUEST) };
        self.books.lock().assets.entry(id).or_insert(asset);
        document("application/xml", &leaf("string", id))
    }

    pub(super) fn assets_exist(&self, body: &[u8]) -> Reply {
        let Some(ids) = parse(body) else { return web::status(StatusCode::BAD_REQUEST) };
        let books = self.books.lock();
        let exists = |id: &Element| id.text.parse().is_ok_and(|id| books.assets.contains_key(&id));
        let answers: String =
            ids.children.iter().map(|id| format!("  {}\n", leaf("boolean", exists(id)))).collect();
        document("application/xml", &format!("<ArrayOfBoolean {NAMESPACES}>\n{answers}</ArrayOfBoolean>"))
    }

    /// Copies a visitor's asset from their home, unless it is here already (`HGUuidGatherer`).
    pub(super) async fn gather_asset(&self, server: &str, id: Uuid) {
        if self.books.lock().assets.contains_key(&id) {
            return;
        }
        let url = format!("{}/assets/{id}", server.trim_end_matches('/'));
        let reply = self.client.send("GET", &url, &KEEP_ALIVE, "", self.wait(FETCH_TIMEOUT)).await;
        if let Some((_, asset)) = reply.ok().and_then(|(_, body)| Asset::read(&body)) {
            self.books.lock().assets.insert(id, asset);
        }
    }
}

fn parse(body: &[u8]) -> Option<Element> {
    Element::parse(body.strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(body)).ok()
}

fn document(content_type: &'static str, root: &str) -> Reply {
    web::ok(content_type, format!("{BYTE_ORDER_MARK}<?xml version=\"1.0\" encoding=\"utf-8\"?>\n{root}"))
}
