//! Banning people, and blocking a grid whose people are here.

use serde_json::json;

use super::*;

/// A visitor who is listed as here, and their name.
async fn visitor(site: &Site, far: &Grid) -> (Traveller, String) {
    let mut visitor = support::traveller(far).await;
    visitor.teleport(&site.grid.address("Docks")).await.unwrap();
    let name = support::eventually("the visitor to be listed", async || {
        let all = site.run(&["who"]).1["travellers"].as_array().unwrap().clone();
        Some(
            all.iter().find(|it| it["avatar"] == json!(visitor.avatar()))?["avatar_name"]
                .as_str()?
                .to_owned(),
        )
    });
    let name = name.await;
    (visitor, name)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_ban_by_any_name_kicks_and_one_undo_lifts_it() {
    let (site, far) = (Site::start(Kind::Robust).await, support::stock(Kind::Robust));
    let ((visitor, name), before) = (visitor(&site, &far).await, policy(&site));
    let (avatar, dotted) = (visitor.avatar(), name.replace(' ', "."));
    assert_eq!(site.run(&["ban", &format!("{dotted} @other.example:8002")]).0, 1);

    assert_eq!(site.run(&["ban", &dotted, "--for", "2020-01-01"]).0, 2);

    let names = [
        format!("{dotted} @{}", far.url().authority()),
        name.to_uppercase(),
        avatar.to_string(),
        format!("{avatar};{};{name}", far.url()),
    ];
    for (place, who) in names.iter().enumerate() {
        let (status, banned) = site.run(&["ban", who, "--for", "7 days", "--note", "spam"]);
        assert_eq!((status, &banned["avatar"]), (0, &json!(avatar)), "{who}: {banned}");
        assert_eq!((&banned["kicked"], &banned["has_device"]), (&json!(place == 0), &json!(true)));
        assert!(banned["afterwards"][0].as_str().unwrap().contains("untrusted"), "{banned}");
        assert_eq!(site.grid.whereabouts(avatar), None);
        assert_eq!(site.run(&["trust", "explain", "--from", &far.url().to_string(), "--avatar", who]).0, 1);
        site.run(&["trust", "undo"]);
        assert_eq!(policy(&site), before);
    }
    assert!(get(&site, "log").await.text.contains("role: command line"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_banned_machine_stops_another_avatar_and_the_refusal_leads_to_its_rule() {
    let (site, far) = (Site::start(Kind::Robust).await, support::stock(Kind::Robust));
    let avatar = visitor(&site, &far).await.0.avatar().to_string();
    assert!(get(&site, &format!("ban?who={avatar}")).await.text.contains("Ban their machine too"));
    let bad = submit(&site, "ban", &[("who", &avatar), ("for", "a while"), ("note", "kept")]).await;
    assert!(
        bad.status == 400 && bad.text.contains("value=\"a while\"") && bad.text.contains("value=\"kept\"")
    );
    assert!(submit(&site, "ban", &[("who", &avatar), ("device", "true")]).await.text.contains("is banned"));

    let mut other = support::traveller(&far).await;
    assert!(other.teleport(&site.grid.address("Docks")).await.is_err());
    let trip = site.recorded("arrival", "refused").await;
    let rule = get(&site, &format!("trust/rule/{}", trip["id"].as_str().unwrap())).await;
    assert!(rule.head.contains("location: /trust/change?who=mac"), "{rule:?}");

    let question = format!("api/policy/explain?grid={}", far.url());
    let unknown = get(&site, &question).await.json();
    assert_eq!((&unknown["admitted"], &unknown["untried"]), (&json!(true), &json!(["avatar", "mac", "id0"])));
    assert_eq!(get(&site, &format!("{question}&avatar={}", other.avatar())).await.json()["admitted"], false);

    site.settled().await;
    assert!(get(&site, "log").await.text.contains("added mac"));
    site.run(&["audit", "erase", &avatar]);
    assert!(!get(&site, "log").await.text.contains("added mac"));
    site.run(&["audit", "erase", &other.avatar().to_string()]);
    assert_eq!(get(&site, &format!("{question}&avatar={}", other.avatar())).await.json()["admitted"], true);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn blocking_a_grid_names_its_visitors_and_offers_to_send_them_home() {
    let (site, far) = (Site::start(Kind::Robust).await, support::stock(Kind::Robust));
    let ((visitor, name), resident) = (visitor(&site, &far).await, support::traveller(&site.grid).await);
    let preview = get(&site, &format!("trust/change?who={}&level=blocked", far.url())).await.text;
    assert!(between(&preview, "id=\"blocked\"", "</ul>").contains(&name), "{preview}");

    let changed = site.run(&["trust", "set", &far.url().to_string(), "blocked"]).1;
    assert_eq!(changed["blocked_here"][0]["name"], name);
    assert!(site.grid.whereabouts(visitor.avatar()).is_some());
    assert_eq!(site.run(&["kick", "--blocked"]).1["kicked"].as_array().unwrap().len(), 1);
    assert_eq!(site.grid.whereabouts(visitor.avatar()), None);
    assert!(site.grid.whereabouts(resident.avatar()).is_some());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn kicking_someone_who_is_not_here_says_so() {
    let site = Site::start(Kind::Robust).await;
    for whom in ["No.Body", "51491d0f-a348-452a-975d-c9dca257defa"] {
        let said = support::command(site.dir.path(), &["kick", whom]).output().unwrap().stdout;
        assert!(String::from_utf8(said).unwrap().contains(&format!("{whom} is not here")));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_preview_does_not_count_a_visitor_who_went_home() {
    let (site, far) = (Site::start(Kind::Robust).await, support::stock(Kind::Robust));
    let (mut visitor, _) = visitor(&site, &far).await;
    visitor.teleport(&site.departure(&far, "Plaza")).await.unwrap();
    site.recorded("departure", "arrived").await;
    let preview = get(&site, &format!("trust/change?who={}&level=blocked&way=out", far.url())).await.text;
    assert!(preview.contains("0 of 2 trips"), "{preview}");
}
