//! Recorded requests, replayed at practice grids, get the recorded members, types and values.

use anyhow::{Context, Result};
use gridward_wire::{
    agent::Login,
    lludp::{Message, Packet},
    xmlrpc::Struct,
};
use tokio::net::UdpSocket;

use crate::recording::{
    CHANGED_ABROAD, Exchange, NONE, ROUND_TRIP, STANDALONE_VISITOR, Stage, differences, leaves,
};

const RECORDED_SCRIPT: &str = "51491d0f-a348-452a-975d-c9dca257defa";
const RECORDED_SUITCASE_SCRIPTS: &str = "0f9db618-9cf8-424f-b0c5-d301085930c9";

/// Replays, compares, and returns the reply.
async fn check(exchange: &Exchange, varying: &[&str]) -> Result<String> {
    let reply = exchange.replay().await?;
    assert_eq!(differences(&reply, &exchange.reply, varying), NONE, "{}", exchange.call);
    Ok(reply)
}

fn find<'a>(recording: &'a [Exchange], call: &str) -> Result<&'a Exchange> {
    recording.iter().find(|exchange| exchange.call == call).with_context(|| format!("{call} is not recorded"))
}

#[tokio::test]
async fn look_ups_get_the_recorded_replies() {
    let stage = Stage::new().unwrap();
    let calls = [
        "link_region",
        "get_region",
        "get_home_region",
        "get_server_urls",
        "QUERYACCESS /agent",
        "DELETE /agent",
    ];
    let all = [ROUND_TRIP, STANDALONE_VISITOR, CHANGED_ABROAD]
        .map(|recording| stage.load(recording).unwrap())
        .concat();
    let look_ups: Vec<_> = all.iter().filter(|exchange| calls.contains(&exchange.call.as_str())).collect();
    assert_eq!(look_ups.len(), 14);
    for exchange in look_ups {
        check(exchange, &["internal_port"]).await.unwrap();
    }
}

#[tokio::test]
async fn a_recorded_avatar_arrives_with_its_attachments() {
    let stage = Stage::new().unwrap();
    let trip = stage.load(ROUND_TRIP).unwrap();
    let region = check(find(&trip, "get_region").unwrap(), &["internal_port"]).await.unwrap();
    check(find(&trip, "POST /homeagent").unwrap(), &[]).await.unwrap();
    check(find(&trip, "verify_client").unwrap(), &[]).await.unwrap();

    // The recorded token is not the one that this home has just made.
    let stale = find(&trip, "POST /foreignagent").unwrap().replay().await.unwrap();
    assert_eq!(stale, r#"{"reason":"Unable to verify identity","your_ip":"127.0.0.1"}"#);

    let port = Struct::from_response(region.as_bytes()).unwrap().parsed("internal_port").unwrap();
    let session = "df45310f-b5bc-43ad-a318-b5538fb07ff3".parse().unwrap();
    let login = Login { avatar: stage.alpha_resident.id, session, code: 423_327_873 };
    let viewer = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    for (sequence, message) in
        [(1, Message::UseCircuitCode(login)), (2, Message::CompleteAgentMovement(login))]
    {
        let packet = Packet { sequence, reliable: true, resent: false, acks: Vec::new(), message };
        viewer.send_to(&packet.encode(), ("127.0.0.1", port)).await.unwrap();
    }
    check(find(&trip, "PUT /agent").unwrap(), &[]).await.unwrap();
    let arrived = stage.beta.whereabouts(login.avatar).unwrap();
    assert_eq!(arrived.wearing(), ["Hat", "Counter HUD"]);
    let script = &arrived.attachments[1].scripts[0];
    assert_eq!((script.name.as_str(), script.asset.to_string().as_str()), ("counter", RECORDED_SCRIPT));
    assert!(script.state.as_ref().unwrap().starts_with("DBAAAAAAAAD/////"));

    let homecoming = trip.iter().rfind(|exchange| exchange.call == "POST /homeagent").unwrap();
    check(homecoming, &[]).await.unwrap();
    check(find(&trip, "POST /presence").unwrap(), &[]).await.unwrap();
    check(find(&trip, "logout_agent").unwrap(), &[]).await.unwrap();
    let forgotten = find(&trip, "verify_client").unwrap().replay().await.unwrap();
    assert_eq!(leaves(&forgotten, &[])["/result"], "string False");
}

#[tokio::test]
async fn suitcase_and_asset_writes_get_the_recorded_replies() {
    let stage = Stage::new().unwrap();
    let mut recorded = stage.load(CHANGED_ABROAD).unwrap();
    let folder = check(&recorded[1], &["ID", "Version"]).await.unwrap();
    let folder = leaves(&folder, &[])["/ServerResponse/folder/ID"].replace("element ", "");
    recorded.remove(1);
    for mut exchange in recorded.iter().cloned() {
        exchange.body = exchange.body.replace(RECORDED_SUITCASE_SCRIPTS, &folder);
        exchange.reply = exchange.reply.replace(RECORDED_SUITCASE_SCRIPTS, &folder);
        check(&exchange, &[]).await.unwrap();
    }

    // That stored the same script under another id.
    let mut read = find(&stage.load(ROUND_TRIP).unwrap(), "GET /assets").unwrap().clone();
    for text in [&mut read.url, &mut read.reply] {
        *text = text.replace(RECORDED_SCRIPT, "a34c1aaf-e5bb-46cb-aa32-bed8bdb6367e");
    }
    check(&read, &[]).await.unwrap();
}

#[tokio::test]
async fn a_worn_item_reads_as_the_recorded_hat() {
    let stage = Stage::new().unwrap();
    let resident = &stage.alpha_resident;
    let _traveller = gridward_practice::Traveller::login(stage.alpha.url(), resident).await.unwrap();
    let hat = stage.alpha.whereabouts(resident.id).unwrap().attachments[0].item.to_string();
    let mut read = find(&stage.load(ROUND_TRIP).unwrap(), "POST /xinventory").unwrap().clone();
    for text in [&mut read.body, &mut read.reply] {
        *text = text.replace("60cac7d5-09a1-4390-b1ed-36b8c001fd92", &hat);
    }
    check(&read, &["AssetID", "Folder"]).await.unwrap();
}
