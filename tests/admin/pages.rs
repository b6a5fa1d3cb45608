//! What the pages do, where no browser is needed to see it.

use super::*;

#[tokio::test]
async fn a_preview_tries_the_last_week_and_owns_up_to_what_is_not_on_record() {
    let site = Site::start(Kind::Robust).await;
    let (far, _traveller, _) = tampered_trip(&site).await;
    let before = policy(&site);
    // The departure would be refused. The homecoming would not.
    let by_grid = get(&site, &format!("trust/change?who={}&level=blocked", far.url())).await.text;
    assert!(by_grid.contains("1 of 2 trips") && !by_grid.contains("could not be tried"), "{by_grid}");
    let by_address = get(&site, "trust/change?who=203.0.113.0/24&level=blocked").await.text;
    assert!(by_address.contains("0 of 2 trips") && by_address.contains("<b>address</b> could not be tried"));
    assert_eq!(policy(&site), before);
}

#[tokio::test]
async fn an_undo_sent_twice_takes_back_one_edit() {
    let site = Site::start(Kind::Robust).await;
    for who in ["first.example", "second.example"] {
        submit(&site, "trust/change", &[("who", who), ("level", "blocked")]).await;
    }
    let page = get(&site, "trust/undo").await.text;
    assert!(page.contains("removed host second.example: blocked"), "{page}");
    let mark = [("mark", between(&page, "name=\"mark\" value=\"", "\""))];
    assert_eq!(
        [submit(&site, "trust/undo", &mark).await.status, submit(&site, "trust/undo", &mark).await.status],
        [303, 409]
    );
    assert!(policy(&site).contains("first.example") && !policy(&site).contains("second.example"));
}

#[tokio::test]
async fn every_kind_of_rule_can_be_removed_by_its_own_link() {
    let site = Site::start(Kind::Robust).await;
    let conditions = [
        "grid = \"http://a.example:8002\"\nregion = \"Vault & Co: <1>\"",
        "grid = \"beta\"\navatar = \"51491d0f-a348-452a-975d-c9dca257defa\"",
        "host = \"*.spam.example\"",
        "address = \"2001:db8::/32\"",
        "viewer = \"^Copy.*Bot [0-9]+\"",
        "viewer_except = \"Firestorm\"",
        "mac = \"0123456789abcdef0123456789abcdef\"",
        "id0 = \"0123456789abcdef0123456789abcdef\"",
        "user_level = 0",
    ];
    let rules = conditions.map(|condition| format!("\n[[rules]]\n{condition}\nout = \"blocked\"\n"));
    site.trust(&format!("[grids.beta]\nurl = \"b.example:1\"\nlevel = \"trusted\"\n{}", rules.concat()))
        .await;
    for left in (0..rules.len()).rev() {
        let page = get(&site, "trust").await.text;
        let links = between(&page, "id=\"rules\"", "</section>").split("href=\"/trust/change?");
        let form = links
            .map(|link| between(link, "", "\""))
            .find(|link| link.contains("remove"))
            .unwrap()
            .replace("&amp;", "&");
        let reply =
            admin(&site, "POST", "trust/change").body("application/x-www-form-urlencoded", form).send().await;
        assert_eq!(reply.status, 303, "{reply:?}");
        assert_eq!(get(&site, "api/policy").await.json()["rules"].as_array().unwrap().len(), left);
    }
}

#[tokio::test]
async fn a_note_can_be_added_to_a_grid_without_changing_its_level() {
    let site = Site::start(Kind::Robust).await;
    site.trust("[grids.beta]\nurl = \"b.example:1\"\nlevel = \"trusted\"\n").await;
    let form = get(&site, "trust/change?who=beta").await.text;
    assert_eq!(between(&form, "<select name=\"level\"><option value=\"", "\""), "");
    let preview = get(&site, "trust/change?who=beta&level=&note=friends").await.text;
    assert!(preview.contains("Make this change?"), "{preview}");
    submit(&site, "trust/change", &[("who", "beta"), ("level", ""), ("note", "friends")]).await;
    assert!(policy(&site).contains("friends"));
    assert_eq!(site.run(&["trust", "explain", "--from", "beta"]).1["level"], "trusted");
}

#[tokio::test]
async fn a_mistyped_field_is_explained_in_plain_words() {
    let site = Site::start(Kind::Robust).await;
    let pages = [
        (get(&site, "trips?since=yesterday").await, "is not a time such as"),
        (get(&site, "trust/explain?grid=a.example&avatar=Ada+Lane").await, "avatar is given by its id"),
        (get(&site, "trust/change?who=Ada+Lane&level=blocked").await, "an avatar is given by its id"),
        (submit(&site, "trust/partners/invite", &[("url", "a b")]).await, "is not a host name"),
    ];
    for (Reply { text, .. }, words) in pages {
        assert!(text.contains(words) && !text.contains("deserialize"), "{text}");
    }
}

#[tokio::test]
async fn the_log_calls_a_kick_a_kick() {
    let site = Site::start(Kind::Robust).await;
    let traveller = support::traveller(&site.grid).await;
    submit(&site, &format!("avatars/{}/kick", traveller.avatar()), &[("reason", "Good night.")]).await;
    let log = get(&site, "log").await.text;
    assert!(log.contains("kick: Good night."), "{log}");
}

#[tokio::test]
async fn an_import_changes_nothing_until_it_is_confirmed() {
    let site = Site::start(Kind::Robust).await;
    let before = policy(&site);
    let list = |text, confirmed| {
        [("text", text), ("source", "bans.txt"), ("level", "blocked"), ("confirmed", confirmed)]
    };
    let text = "spam.example\r\n203.0.113.0/24\r\nnot a grid\r\n";
    let preview = submit(&site, "trust/import", &list(text, "false")).await.text;
    assert!(
        preview.contains("added host spam.example: blocked") && preview.contains("skipped bans.txt, line 3"),
        "{preview}"
    );
    assert_eq!(policy(&site), before);

    assert_eq!(submit(&site, "trust/import", &list(text, "true")).await.status, 303);
    assert_eq!(site.run(&["trust", "explain", "--from", "spam.example:8002"]).0, 1);
    assert!(submit(&site, "trust/import", &list("# nothing", "true")).await.text.contains("holds no rules"));
    assert_eq!(site.run(&["trust", "list"]).1["rules"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn a_code_from_one_console_pasted_into_another_makes_partners_once() {
    let (host, guest) = tokio::join!(Site::start(Kind::Robust), Site::start(Kind::Robust));
    let page = submit(&host, "trust/partners/invite", &[("nickname", "guest"), ("url", "")]).await.text;
    let code = between(between(&page, "id=\"code\"", "</p>"), ">", "<");
    let form = [("code", code), ("nickname", "host")];
    let accepted = submit(&guest, "trust/partners/accept", &form).await.text;
    assert!(accepted.contains("are now partners") && accepted.contains(&host.key()), "{accepted}");
    assert_eq!(host.run(&["trust", "explain", "--from", "guest"]).1["level"], "partner");
    support::eventually("the second try to find the work done", async || {
        submit(&guest, "trust/partners/accept", &form)
            .await
            .text
            .contains("are partners already")
            .then_some(())
    })
    .await;

    let (invited, joined) = (get(&host, "log").await.text, get(&guest, "log").await.text);
    assert!(
        invited.contains("invited guest")
            && !invited.contains(code)
            && joined.contains("accept invite")
            && joined.contains("host")
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_doctors_page_takes_the_steps_that_the_command_takes() {
    let (site, far) = (Site::start(Kind::Robust).await, support::stock(Kind::Robust));
    for address in [String::new(), far.address("Docks"), far.address("Nowhere")] {
        let page = submit(&site, "doctor", &[("address", &address)]).await.text;
        let (_, report) = site.run(&["doctor", &address]);
        assert_eq!(page.matches("<li class=").count(), report["steps"].as_array().unwrap().len(), "{page}");
        assert_eq!(report["good"], !page.contains(">failed<"), "{page}");
    }
}

#[tokio::test]
async fn an_export_holds_what_the_search_found() {
    let site = Site::start(Kind::Robust).await;
    let (_far, _traveller, trip) = tampered_trip(&site).await;
    let id = trip["id"].as_str().unwrap();
    let csv = get(&site, "trips.csv?verdict=suspicious").await.text;
    assert!(csv.contains("began,") && csv.contains(id) && !csv.contains("departure"), "{csv}");
    assert_eq!(get(&site, "trips.jsonl").await.text.matches("\"began\"").count(), 2);
    assert!(get(&site, "quarantine/1/object.xml").await.text.contains("<Name>Free Gift</Name>"));
    assert!(get(&site, &format!("trips?avatar={id}")).await.head.contains(&format!("location: /trips/{id}")));
}
