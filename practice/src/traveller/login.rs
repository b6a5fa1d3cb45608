//! The viewer's side of logging in.

use std::{net::SocketAddr, sync::Arc};

use anyhow::{Context, Result, ensure};
use gridward_wire::{GridUrl, agent::Login, llsd::Llsd, xmlrpc::Struct};

use super::{
    Options,
    viewer::{Arrival, DEFAULT_REGION_SIZE, Viewer},
};
use crate::{
    Resident,
    web::{Client, successful},
};

pub(super) async fn login(grid: &GridUrl, resident: &Resident, options: Options) -> Result<Arc<Viewer>> {
    let client = Client::new(Some(options.address.into()));
    let params = [
        ("first", resident.first.as_str()),
        ("last", &resident.last),
        ("passwd", "$1$00000000000000000000000000000000"),
        ("start", &options.start),
        ("channel", "practice"),
        ("version", "practice 1.0"),
        ("mac", "02:00:00:00:00:01"),
        ("id0", "02:00:00:00:00:02"),
    ];
    let reply = if options.llsd_login {
        let request = Llsd::map(params.map(|(name, text)| (name, Llsd::String(text.to_owned()))));
        scalars(Llsd::parse(&successful(client.llsd(&grid.to_string(), &request, options.patience).await?)?)?)
    } else {
        let request = params.into_iter().fold(Struct::default(), |all, (name, text)| all.with(name, text));
        client.xml_rpc(&grid.to_string(), "login_to_simulator", request, options.patience).await?
    };
    ensure!(reply.is_true("login"), "{}", reply.text("message").unwrap_or("no reason was given"));

    let login = Login {
        avatar: reply.id("agent_id")?,
        session: reply.id("session_id")?,
        code: reply.parsed("circuit_code")?,
    };
    let first = Arrival {
        address: SocketAddr::new(reply.parsed("sim_ip")?, reply.parsed("sim_port")?),
        handle: reply.parsed::<u64>("region_x")? << 32 | reply.parsed::<u64>("region_y")?,
        size: ["region_size_x", "region_size_y"]
            .map(|side| reply.parsed(side).unwrap_or(DEFAULT_REGION_SIZE)),
        seed: reply.parsed("seed_capability")?,
    };
    Viewer::start(login, client, options, first).context("could not open a UDP port")
}

/// The members of an LLSD reply that the XML-RPC one has as scalars.
fn scalars(reply: Llsd) -> Struct {
    let Llsd::Map(members) = reply else { return Struct::default() };
    members.into_iter().fold(Struct::default(), |all, (name, value)| match value {
        Llsd::String(text) | Llsd::Uri(text) => all.with(&name, text),
        Llsd::Uuid(id) => all.with(&name, id),
        Llsd::Integer(number) => all.with(&name, number),
        _ => all,
    })
}
