//! The pages for travellers: `/travel`, and a trip's report.

use super::*;

#[tokio::test]
async fn the_link_page_gives_the_link_that_the_command_gives() {
    let site = Site::start(Kind::Robust).await;
    let page =
        async |address: &str| request("GET", &site.url(&format!("travel?address={address}"))).send().await;
    let expected = site.run(&["link", "grid.example:8002:Old Plaza"]).1["hop"].clone();
    assert_eq!(
        between(&page("+grid.example%3A8002%3AOld+Plaza").await.text, "id=\"hop\" href=\"", "\""),
        expected
    );
    let bad = page("%22%3E%3Cb%3E").await;
    assert!(
        bad.status == 400 && bad.text.contains("No link can be made") && !bad.text.contains("<b>"),
        "{bad:?}"
    );
}

#[tokio::test]
async fn the_notice_links_to_a_report_whose_switch_has_every_trip_vetted() {
    let mut site = Site::start(Kind::Robust).await;
    let (far, mut traveller, _) = tampered_trip(&site).await;
    let notice = traveller.hear("Free Gift").await.unwrap();
    let link = notice.split(' ').next_back().unwrap();
    site.restart().await;
    let report = request("GET", &format!("{link}?always=true")).send().await.text;
    assert!(report.contains("Free Gift") && report.contains("Switch on"), "{report}");
    let (start, token) = link.rsplit_once('/').unwrap();
    for at in [3, 30] {
        let mut altered = token.to_owned();
        altered.replace_range(at..=at, if token.as_bytes()[at] == b'B' { "C" } else { "B" });
        assert_eq!(request("POST", &format!("{start}/{altered}?always=true")).send().await.status, 404);
    }

    site.trust(&format!("{}vetting = \"off\"\n", support::named("far", &far, "trusted"))).await;
    let switched = request("POST", &format!("{link}?always=true")).send().await;
    assert_eq!(between(&switched.head, "location: ", "\r"), format!("/travel/{token}#switch"));
    assert!(request("GET", link).send().await.text.contains("Switch off"));
    traveller.teleport(&site.departure(&far, "Docks")).await.unwrap();
    traveller.teleport_home().await.unwrap();
    assert!(!site.grid.whereabouts(traveller.avatar()).unwrap().wearing().contains(&"Free Gift"));

    site.settled().await;
    submit(&site, &format!("avatars/{}/erase", traveller.avatar()), &[]).await;
    assert_eq!(request("GET", link).send().await.status, 404);
}

#[tokio::test]
async fn each_use_of_the_switch_is_on_record_until_it_sticks_at_on() {
    let site = Site::start(Kind::Robust).await;
    let (_far, traveller, trip) = tampered_trip(&site).await;
    let notice = traveller.hear("Free Gift").await.unwrap();
    let link = notice.split(' ').next_back().unwrap();
    let switch = async |on: bool| request("POST", &format!("{link}?always={on}")).send().await.status;
    for _ in 0..20 {
        assert_eq!([switch(true).await, switch(true).await, switch(false).await], [303; 3]);
    }
    assert_eq!([switch(true).await, switch(false).await], [303; 2]);
    assert!(request("GET", link).send().await.text.contains("so it stays on"));

    let story = get(&site, &format!("api/trips/{}", trip["id"].as_str().unwrap())).await.text;
    assert_eq!(["vetting-on", "vetting-off"].map(|step| story.matches(step).count()), [21, 20]);
    assert_eq!(site.run(&["audit", "verify"]).0, 0);
}

#[tokio::test]
async fn the_link_page_says_what_it_read_and_warns_of_a_block_without_its_nickname() {
    let (site, far) = (Site::start(Kind::Robust).await, support::stock(Kind::Robust));
    let page = async || {
        let address = format!("Visit+us:+{}:Old+Plaza.", far.url().authority());
        request("GET", &site.url(&format!("travel?address={address}"))).send().await.text
    };
    let open = page().await;
    let reading =
        format!("the region <b><bdi>Old Plaza</bdi></b> on the grid <b>{}</b>, port", far.url().host());
    assert!(open.contains(&reading) && !open.contains("blocks travel"), "{open}");
    site.trust(&support::named("scoundrels", &far, "blocked")).await;
    let blocked = page().await;
    assert!(blocked.contains("blocks travel to that grid") && !blocked.contains("scoundrels"), "{blocked}");
    assert!(far.requests().is_empty());
}

#[tokio::test]
async fn a_link_that_a_new_key_ended_says_so() {
    let site = Site::start(Kind::Robust).await;
    let (_far, traveller, _) = tampered_trip(&site).await;
    let notice = traveller.hear("Free Gift").await.unwrap();
    let link = notice.split(' ').next_back().unwrap();
    assert_eq!(site.run(&["keys", "rotate"]).0, 0);
    for method in ["GET", "POST"] {
        let reply = request(method, &format!("{link}?always=true")).send().await;
        assert!(
            reply.status == 410 && reply.text.contains("changed its key") && !reply.text.contains("Gift"),
            "{reply:?}"
        );
    }
    assert_eq!(request("GET", link.get(..link.len() - 4).unwrap()).send().await.status, 404);
}
