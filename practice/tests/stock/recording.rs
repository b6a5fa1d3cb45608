//! Traffic recorded between two stock OpenSimulator 0.9.3.1 grids, and a practice copy of them.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use bytes::Bytes;
use gridward_practice::{Builder, Grid, Kind, Region, Resident};
use gridward_wire::{
    GridUrl,
    xml::Element,
    xmlrpc::{Call, Struct, Value as Member},
};
use http_body_util::{BodyExt, Full};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use serde_json::Value;

pub(crate) const ROUND_TRIP: &str = include_str!("../recorded/round-trip.jsonl");
pub(crate) const STANDALONE_VISITOR: &str = include_str!("../recorded/standalone-visitor.jsonl");
pub(crate) const CHANGED_ABROAD: &str = include_str!("../recorded/changed-abroad.jsonl");

/// The recorded grids, regions and accounts, on this run's ports.
pub(crate) struct Stage {
    pub(crate) alpha: Grid,
    pub(crate) beta: Grid,
    pub(crate) alpha_resident: Resident,
    pub(crate) beta_resident: Resident,
    alpha_simulator: GridUrl,
}

/// One recorded request and its reply.
#[derive(Clone)]
pub(crate) struct Exchange {
    pub(crate) method: String,
    pub(crate) url: String,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) body: String,
    pub(crate) reply: String,
    /// As `Received::call` names it.
    pub(crate) call: String,
    /// `alpha` or `beta`.
    pub(crate) grid: String,
}

impl Stage {
    pub(crate) fn new() -> Result<Self> {
        let region = |name, cell, id: &str| {
            let mut region = Region::from((name, cell, cell));
            region.id = id.parse()?;
            anyhow::Ok(region)
        };
        let alpha = Builder::new(Kind::Robust)?.region(region(
            "Alpha Plaza",
            1000,
            "91ec2985-8fdd-4b3c-8c83-1cd14be1a628",
        )?);
        let beta = Builder::new(Kind::Standalone)?.region(region(
            "Beta Docks",
            2000,
            "4affe2a5-76da-4742-960a-7be58003c8b8",
        )?);
        let alpha_simulator = alpha.inner_simulator_url().clone();
        let (alpha, beta) = (alpha.start()?, beta.start()?);
        let alpha_resident =
            alpha.add_resident_as("22222222-2222-4222-8222-222222222222".parse()?, "Test", "Traveller");
        let beta_resident =
            beta.add_resident_as("33333333-3333-4333-8333-333333333333".parse()?, "Solo", "Walker");
        Ok(Self { alpha, beta, alpha_resident, beta_resident, alpha_simulator })
    }

    /// A recording, with every host and port in it replaced by this stage's.
    pub(crate) fn load(&self, recording: &str) -> Result<Vec<Exchange>> {
        let private = self.alpha.private_url().context("alpha is Robust")?;
        let hosts = [
            ("alpha.test", 8002, self.alpha.url()),
            ("alpha.test", 8003, private),
            ("alpha.test", 9000, &self.alpha_simulator),
            ("beta.test", 9100, self.beta.url()),
        ];
        let mut recording = recording.to_owned();
        for (host, port, url) in hosts {
            recording = recording
                .replace(&format!("{host}:{port}"), &url.authority())
                .replace(&format!(">{port}<"), &format!(">{}<", url.port()))
                .replace(&format!(r#"\"{port}\""#), &format!(r#"\"{}\""#, url.port()));
        }
        let recording = recording.replace("alpha.test", "127.0.0.1").replace("beta.test", "127.0.0.1");
        recording
            .lines()
            .map(|line| Exchange::read(&serde_json::from_str(line)?).context("a broken fixture"))
            .collect()
    }
}

impl Exchange {
    fn read(line: &Value) -> Option<Self> {
        let text = |pointer| line.pointer(pointer)?.as_str();
        let headers: Vec<(String, String)> =
            serde_json::from_value(line.pointer("/request/headers")?.clone()).ok()?;
        let mut words = text("/request/line")?.split(' ');
        let (method, path, body) = (words.next()?, words.next()?, text("/request/body")?);
        let call = match Call::parse(body.as_bytes()) {
            Ok(call) => call.method,
            Err(_) => format!("{method} /{}", path.split('/').nth(1)?),
        };
        Some(Self {
            method: method.to_owned(),
            url: format!("http://{}{path}", headers.first()?.1),
            headers,
            body: body.to_owned(),
            reply: text("/reply/body")?.to_owned(),
            call,
            grid: text("/to")?.split(' ').next()?.to_owned(),
        })
    }

    /// Sends the request again, and returns the body of the reply.
    pub(crate) async fn replay(&self) -> Result<String> {
        let headers = self.headers.iter().filter(|(name, _)| name != "Content-Length");
        let headers: Vec<_> = headers.map(|(name, value)| (name.as_str(), value.as_str())).collect();
        let body = match headers.contains(&("X-Content-Encoding", "gzip")) {
            true => gridward_wire::gzip::deflate(self.body.as_bytes()),
            false => self.body.clone().into(),
        };
        send(&self.method, &self.url, &headers, body).await
    }
}

pub(crate) async fn send(
    method: &str,
    url: &str,
    headers: &[(&str, &str)],
    body: impl Into<Bytes>,
) -> Result<String> {
    let head = headers
        .iter()
        .fold(http::Request::builder().method(method).uri(url), |head, (n, v)| head.header(*n, *v));
    let client = Client::builder(TokioExecutor::new()).build_http();
    let reply = client.request(head.body(Full::new(body.into()))?).await?.into_body();
    Ok(String::from_utf8(reply.collect().await?.to_bytes().into())?)
}

/// Every leaf of a JSON, XML-RPC or XML body by its path, as its type and its value. A leaf whose
/// path contains one of `varying` keeps only its type.
pub(crate) fn leaves(body: &str, varying: &[&str]) -> BTreeMap<String, String> {
    let (mut all, bytes) = (Vec::new(), body.trim_start_matches('\u{feff}').as_bytes());
    if let Ok(json) = serde_json::from_str(body) {
        json_leaves("", &json, &mut all);
    } else if let Ok(members) =
        Call::parse(bytes).map(|call| call.params).or_else(|_| Struct::from_response(bytes))
    {
        all.extend(members.members().map(|(name, value)| match value {
            Member::Scalar(kind, text) => (format!("/{name}"), *kind, text.clone()),
            other => (format!("/{name}"), "compound", format!("{other:?}")),
        }));
    } else if let Ok(root) = Element::parse(bytes) {
        xml_leaves("", &root, &mut all);
    } else {
        all.push((String::new(), "text", body.to_owned()));
    }
    let shown = |(path, kind, value): Leaf| {
        let value = if varying.iter().any(|part| path.contains(part)) { "" } else { &value };
        (path, format!("{kind} {value}"))
    };
    all.into_iter().map(shown).collect()
}

type Leaf = (String, &'static str, String);

fn json_leaves(path: &str, value: &Value, all: &mut Vec<Leaf>) {
    match value {
        Value::Object(members) if !members.is_empty() => {
            members.iter().for_each(|(name, value)| json_leaves(&format!("{path}/{name}"), value, all));
        }
        Value::Array(items) if items.iter().any(|item| !item.is_number()) => {
            items.iter().enumerate().for_each(|(n, value)| json_leaves(&format!("{path}/{n}"), value, all));
        }
        // Attachments are XML inside JSON.
        Value::String(text) if let Ok(root) = Element::parse(text.as_bytes()) => xml_leaves(path, &root, all),
        Value::String(text) => all.push((path.into(), "string", text.clone())),
        Value::Number(number) => {
            all.push((path.into(), if number.is_f64() { "real" } else { "integer" }, number.to_string()))
        }
        other => all.push((path.into(), "other", other.to_string())),
    }
}

fn xml_leaves(path: &str, element: &Element, all: &mut Vec<Leaf>) {
    let path = format!("{path}/{}", element.name);
    element.children.iter().for_each(|child| xml_leaves(&path, child, all));
    if element.children.is_empty() {
        all.push((path, "element", element.text.clone()));
    }
}

/// The leaves that are not the same on both sides, for a readable failure.
pub(crate) fn differences(ours: &str, recorded: &str, varying: &[&str]) -> Vec<String> {
    let (ours, recorded) = (leaves(ours, varying), leaves(recorded, varying));
    let paths: std::collections::BTreeSet<_> = ours.keys().chain(recorded.keys()).collect();
    let differing = paths.into_iter().filter(|path| ours.get(*path) != recorded.get(*path));
    differing.map(|path| format!("{path}: {:?}, recorded {:?}", ours.get(path), recorded.get(path))).collect()
}

pub(crate) const NONE: [String; 0] = [];
