//! Habits of stock's services that the recordings do not show, taken from its source.

use anyhow::{Context, Result};
use gridward_practice::{Grid, Traveller};
use gridward_wire::xmlrpc::{Call, Struct};

use crate::recording::{ROUND_TRIP, Stage, leaves, send};

async fn call(grid: &Grid, method: &str, params: Struct) -> Result<Struct> {
    let reply = send("POST", &grid.url().to_string(), &[], Call::new(method, params).to_xml()).await?;
    Ok(Struct::from_response(reply.as_bytes())?)
}

fn field(reply: &str, path: &str) -> Result<String> {
    Ok(leaves(reply, &[])
        .remove(path)
        .with_context(|| format!("no {path} in {reply}"))?
        .replace("element ", ""))
}

#[tokio::test]
async fn one_long_enough_forwarded_address_is_believed() {
    let stage = Stage::new().unwrap();
    let stale =
        stage.load(ROUND_TRIP).unwrap().into_iter().find(|each| each.call == "POST /foreignagent").unwrap();
    let name = "X-Forwarded-For";
    for (headers, caller) in [
        (&[(name, "192.0.2.7, 192.0.2.8")][..], "192.0.2.7"),
        (&[(name, "1.2.3.4")], "127.0.0.1"),
        (&[(name, "192.0.2.7"), (name, "192.0.2.8")], "127.0.0.1"),
        (&[(name, "192.0.2.7"), ("Forwarded", "for=192.0.2.7")], "127.0.0.1"),
    ] {
        let reply = send("POST", &stale.url, headers, stale.body.clone()).await.unwrap();
        assert_eq!(leaves(&reply, &[])["/your_ip"], format!("string {caller}"));
    }
}

#[tokio::test]
async fn a_failed_agent_post_is_repeated_once_uncompressed() {
    let stage = Stage::new().unwrap();
    let mut launch =
        stage.load(ROUND_TRIP).unwrap().into_iter().find(|each| each.call == "POST /homeagent").unwrap();
    // Without a `mac`, the far gatekeeper answers 500.
    launch.body = launch.body.replace(r#""mac":"02:00:00:00:00:01","#, "");
    assert!(launch.replay().await.unwrap().contains("500"));
    let posts = stage.beta.requests();
    assert_eq!(
        posts.iter().map(|post| post.headers.contains_key("x-content-encoding")).collect::<Vec<_>>(),
        [true, false]
    );
    assert_eq!(posts[0].body, posts[1].body);
}

#[tokio::test]
async fn a_message_follows_the_trip_record() {
    let stage = Stage::new().unwrap();
    let avatar = stage.alpha_resident.id;
    let zeros = ["timestamp", "parent_estate_id", "position_x", "position_y", "position_z"];
    let ids = ["from_agent_id", "im_session_id", "region_id"];
    let message = zeros.iter().fold(Struct::default(), |all, name| all.with(name, 0));
    let message = ids.iter().fold(message, |all, name| all.with(name, stage.beta_resident.id));
    let message =
        ["dialog", "offline", "binary_bucket"].iter().fold(message, |all, name| all.with(name, "AA=="));
    let message = message
        .with("to_agent_id", avatar)
        .with("from_agent_name", "Solo")
        .with("from_group", "FALSE")
        .with("message", "hello");
    let offline = call(&stage.alpha, "grid_instant_message", message.clone()).await.unwrap();
    assert_eq!(offline.text("success"), Some("FALSE"));

    let mut traveller = Traveller::login(stage.alpha.url(), &stage.alpha_resident).await.unwrap();
    traveller.teleport(&stage.beta.address("Beta Docks")).await.unwrap();
    let place = call(&stage.alpha, "locate_user", Struct::default().with("userID", avatar)).await.unwrap();
    assert_eq!(place.parsed::<String>("URL").unwrap(), stage.beta.url().to_string());
    assert!(call(&stage.alpha, "grid_instant_message", message).await.unwrap().is_true("success"));
    traveller.hear("hello").await.unwrap();
    assert_eq!(
        (traveller.messages()[0].from, traveller.messages()[0].from_name.as_str()),
        (stage.beta_resident.id, "Solo")
    );
}

#[tokio::test]
async fn claiming_a_suitcase_folder_rewrites_a_worn_item() {
    let stage = Stage::new().unwrap();
    let owner = stage.alpha_resident.id;
    let _traveller = Traveller::login(stage.alpha.url(), &stage.alpha_resident).await.unwrap();
    let hat = stage.alpha.whereabouts(owner).unwrap().attachments[0].item;
    let url = format!("{}xinventory", stage.alpha.url());
    let ask = async |form: String| {
        send("POST", &url, &[], format!("PRINCIPAL={owner}&ID={hat}&{form}")).await.unwrap()
    };
    let update = async |folder: &str| {
        let reply = ask(format!("METHOD=UPDATEITEM&Owner={owner}&Folder={folder}&Name=Crown")).await;
        field(&reply, "/ServerResponse/RESULT").unwrap()
    };

    let suitcase = field(&ask("METHOD=GETROOTFOLDER".into()).await, "/ServerResponse/folder/ID").unwrap();
    let folder = field(&ask("METHOD=GETITEM".into()).await, "/ServerResponse/item/Folder").unwrap();
    assert_eq!([update(&folder).await, update(&suitcase).await], ["False", "True"]);
    let item = ask("METHOD=GETITEM".into()).await;
    assert_eq!(field(&item, "/ServerResponse/item/Name").unwrap(), "Crown");
    assert_eq!(field(&item, "/ServerResponse/item/Folder").unwrap(), folder);
}

#[tokio::test]
async fn only_the_private_port_can_clear_an_online_flag() {
    let stage = Stage::new().unwrap();
    let (alpha, resident) = (&stage.alpha, &stage.alpha_resident);
    drop(Traveller::login(alpha.url(), resident).await.unwrap());
    let form = format!(
        "METHOD=loggedout&UserID={}&RegionID={}",
        resident.id,
        alpha.region("Alpha Plaza").unwrap().id
    );
    assert_eq!(send("POST", &format!("{}griduser", alpha.url()), &[], form.clone()).await.unwrap(), "");
    let reply = send("POST", &format!("{}griduser", alpha.private_url().unwrap()), &[], form).await.unwrap();
    assert_eq!(field(&reply, "/ServerResponse/result").unwrap(), "Success");
    Traveller::login(alpha.url(), resident).await.unwrap();
}

#[tokio::test]
async fn grid_info_names_the_public_url_in_both_forms() {
    let plan = gridward_practice::Builder::new(gridward_practice::Kind::Robust)
        .unwrap()
        .region(("Plaza", 1000, 1000));
    let inner = plan.inner_url().to_string();
    let _grid = plan.public_url("grid.example:8002".parse().unwrap()).start().unwrap();
    let plain = send("GET", &format!("{inner}get_grid_info"), &[], "").await.unwrap();
    let rpc =
        send("POST", &inner, &[], Call::new("get_grid_info", Struct::default()).to_xml()).await.unwrap();
    assert_eq!(field(&plain, "/gridinfo/gatekeeper").unwrap(), "http://grid.example:8002/");
    assert_eq!(leaves(&rpc, &[])["/gatekeeper"], "string http://grid.example:8002/");
}
