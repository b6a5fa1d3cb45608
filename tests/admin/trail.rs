//! The audit trail says what really happened, and is found by what an operator types.

use super::*;

async fn found(site: &Site, query: &str) -> Value {
    get(site, &format!("api/trips?{query}")).await.json()["matches"].clone()
}

#[tokio::test]
async fn every_grid_of_a_journey_is_a_possible_source() {
    let site = Site::start(Kind::Robust).await;
    let (first, last) = (support::stock(Kind::Robust), support::stock(Kind::Robust));
    site.trust(&(support::named("first", &first, "untrusted") + &support::named("last", &last, "untrusted")))
        .await;
    let mut traveller = support::traveller(&site.grid).await;
    first.plant_on_leavers("Free Gift");
    traveller.teleport(&site.departure(&first, "Docks")).await.unwrap();
    traveller.teleport(&last.address("Plaza")).await.unwrap();
    traveller.teleport_home().await.unwrap();
    let trip = site.recorded("homecoming", "arrived").await;
    assert_eq!(trip["visited"], serde_json::json!([first.url(), last.url()]));

    let page = get(&site, &format!("trips/{}", trip["id"].as_str().unwrap())).await.text;
    let sources = between(&page, "Possible sources", "</section>");
    let overview = get(&site, "").await.text;
    for name in ["first", "last"] {
        assert!(sources.contains(&format!("Block <bdi>{name}<")) && !page.contains("Block grid"), "{page}");
        assert!(overview.contains(&format!("1 suspicious trip with <bdi>{name}<")), "{overview}");
        assert_eq!(found(&site, &format!("grid={name}&verdict=suspicious")).await, 1);
    }
    let notice = traveller.hear("Free Gift").await.unwrap();
    let report = request("GET", notice.split(' ').next_back().unwrap()).send().await.text;
    assert!(
        report.contains(&first.url().authority()) && report.contains(&last.url().authority()),
        "{report}"
    );
}

#[tokio::test]
async fn a_trip_in_report_mode_is_not_said_to_be_held() {
    let (site, far) = (Site::start(Kind::Robust).await, support::stock(Kind::Robust));
    site.trust(&format!("{}vetting = \"report\"\n", support::named("far", &far, "untrusted"))).await;
    let mut traveller = support::traveller(&site.grid).await;
    far.plant_on_leavers("Free Gift");
    traveller.teleport(&site.departure(&far, "Docks")).await.unwrap();
    traveller.teleport_home().await.unwrap();
    assert!(site.grid.whereabouts(traveller.avatar()).unwrap().wearing().contains(&"Free Gift"));

    let trip = site.recorded("homecoming", "arrived").await;
    let id = trip["id"].as_str().unwrap();
    let shown = support::command(site.dir.path(), &["audit", "show", id]).output().unwrap().stdout;
    let notice = traveller.hear("Free Gift").await.unwrap();
    for (text, words) in [
        (get(&site, &format!("trips/{id}")).await.text, "left on, as it came"),
        (String::from_utf8(shown).unwrap(), "left on, as it came"),
        (request("GET", notice.split(' ').next_back().unwrap()).send().await.text, "still worn"),
    ] {
        assert!(text.contains(words) && !text.to_lowercase().contains("held"), "{text}");
    }
    assert_eq!(site.run(&["audit", "quarantine"]).1["total"], 0);
}

#[tokio::test]
async fn a_grid_with_an_alias_is_one_grid() {
    let site = Site::start(Kind::Robust).await;
    let (main, alias) = (support::stock(Kind::Robust), support::stock(Kind::Robust));
    site.trust(&format!("{}aliases = [\"{}\"]\n", support::named("twin", &main, "untrusted"), alias.url()))
        .await;
    for home in [&main, &alias] {
        support::traveller(home).await.teleport(&site.grid.address("Docks")).await.unwrap();
    }
    for grid in ["twin".into(), main.url().authority(), alias.url().authority()] {
        assert_eq!(found(&site, &format!("grid={grid}")).await, 2, "{grid}");
        assert_eq!(site.run(&["audit", "list", "--grid", &grid]).1["matches"], 2, "{grid}");
    }
    let overview = get(&site, "").await.text;
    assert!(
        overview.matches("<title>twin: ").count() == 1 && overview.contains("untrusted, 2 trips"),
        "{overview}"
    );
    let list = support::command(site.dir.path(), &["audit", "list"]).output().unwrap().stdout;
    assert_eq!(String::from_utf8(list).unwrap().matches(&main.url().authority()).count(), 2);
}

#[tokio::test]
async fn someone_who_was_refused_is_found_by_name() {
    let site = Site::start(Kind::Robust).await;
    let (listed, unlisted) = (support::stock(Kind::Robust), support::stock(Kind::Robust));
    let everyone_here = "\n[[rules]]\nregion = \"Docks\"\nlevel = \"blocked\"\n";
    site.trust(&(support::named("far", &listed, "blocked") + everyone_here)).await;
    for (home, name, to) in
        [(&listed, "Zoë", &site.grid), (&unlisted, "Yan", &site.grid), (&site.grid, "Xia", &listed)]
    {
        let mut traveller = Traveller::login(home.url(), &home.add_resident(name, "Refused")).await.unwrap();
        traveller.teleport(&to.address("Docks")).await.unwrap_err();
    }
    for name in ["ZO%C3%8B", "yan", "xia", "Yan.Refused", "Zo%C3%AB.Refused%20@far"] {
        let query = format!("avatar={name}&outcome=refused");
        support::eventually(name, async || (found(&site, &query).await == 1).then_some(())).await;
    }
    assert_eq!(site.run(&["audit", "verify"]).0, 0);
}

#[tokio::test]
async fn a_refused_caller_cannot_have_a_third_grid_asked_for_a_name() {
    let (site, bystander) = (Site::start(Kind::Robust).await, support::stock(Kind::Robust));
    let listed = support::stock(Kind::Robust);
    let closed = "\n[[rules]]\nregion = \"Docks\"\nlevel = \"blocked\"\n";
    site.trust(&(support::named("far", &listed, "blocked") + closed)).await;
    for home in [&bystander, &listed] {
        let avatar = home.add_resident("Some", "One").id;
        let url = site.url(&format!("sim/Docks?agent={avatar}&home={}", home.url()));
        assert_eq!(request("GET", &url).send().await.status, 403);
    }
    support::eventually("a name", async || (found(&site, "avatar=some+one").await == 1).then_some(())).await;
    assert!(bystander.requests().is_empty());
}

#[tokio::test]
async fn what_a_page_prints_can_be_searched_for_counted_and_exported() {
    let site = Site::start(Kind::Robust).await;
    let (_far, traveller, trip) = tampered_trip(&site).await;
    let (id, avatar) = (trip["id"].as_str().unwrap(), traveller.avatar().to_string());
    let page = get(&site, &format!("trips/{id}")).await.text;
    let began = between(&page, "Began</dt><dd>", "<").replace(' ', "+");
    for (query, expected) in [
        (format!("since={began}&direction=homecoming"), 1),
        (format!("until={began}&direction=homecoming"), 0),
        ("since=7d&limit=1".into(), 2),
        ("until=5+min+ago".into(), 0),
        (format!("avatar={}", id.get(..8).unwrap()), 1),
        (format!("avatar={}", avatar.get(..13).unwrap().to_uppercase()), 2),
    ] {
        assert_eq!(found(&site, &query).await, expected, "{query}");
        let csv = get(&site, &format!("trips.csv?{query}")).await.text;
        assert_eq!(
            (csv.matches("\u{feff}id,began").count(), csv.matches(&avatar).count()),
            (1, expected),
            "{csv}"
        );
    }
    let page = get(&site, "trips?since=7d&limit=1").await.text;
    assert!(page.contains("2 trips match") && page.contains("value=\"7d\""), "{page}");
}

#[tokio::test]
async fn all_that_is_held_is_listed_until_it_is_released_or_dismissed_and_the_log_says_by_whom() {
    let site = Site::start(Kind::Robust).await;
    let (_far, _traveller, _) = tampered_trip(&site).await;
    let (_other, another, trip) = tampered_trip(&site).await;
    let page = get(&site, "quarantine").await.text;
    assert!(page.contains("2 objects waiting") && page.contains("/quarantine/2/dismiss"), "{page}");

    for (path, status) in [("1/release", 303), ("1/dismiss", 409), ("2/dismiss", 303), ("2/dismiss", 404)] {
        assert_eq!(submit(&site, &format!("quarantine/{path}"), &[]).await.status, status, "{path}");
    }
    assert_eq!(site.run(&["audit", "quarantine"]).1["total"], 0);
    let page = get(&site, &format!("trips/{}", trip["id"].as_str().unwrap())).await.text;
    let hold = between(&page, "id=\"quarantine\"", "</section>");
    assert!(hold.contains("Free Gift") && hold.contains("dismissed") && !hold.contains("Release"), "{hold}");
    let notice = another.hear("Free Gift").await.unwrap();
    let report = request("GET", notice.split(' ').next_back().unwrap()).send().await.text;
    assert!(report.contains("deleted its copy") && !report.contains("Nothing was deleted"), "{report}");
    let log = get(&site, "log").await.text;
    for act in ["released number 1", "dismissed number 2"] {
        let row = between(&log, act, "</tr>");
        assert!(row.contains("role: operator · address: 127.") && row.contains("<time"), "{row}");
    }
    assert_eq!(site.run(&["audit", "verify"]).0, 0);
}
