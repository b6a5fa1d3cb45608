//! A form does what its preview said, once.

use super::*;

/// The address to which the page's form for `path` is sent, without its first slash.
fn action(page: &str, path: &str) -> String {
    format!("{path}?{}", between(page, &format!("action=\"/{path}?"), "\"").replace("&amp;", "&"))
}

fn location(reply: &Reply) -> &str {
    between(&reply.head, "location: /", "\r")
}

#[tokio::test]
async fn a_field_changed_after_the_preview_is_previewed_and_not_dropped() {
    let site = Site::start(Kind::Robust).await;
    let before = policy(&site);
    let preview = get(&site, "trust/change?who=a.example&level=blocked").await.text;
    let fields = [("who", "a.example"), ("level", "blocked"), ("expires", "7 Days")];
    let sent = submit(&site, &action(&preview, "trust/change"), &fields).await;
    let again = get(&site, location(&sent)).await.text;
    assert!(again.contains("blocked until") && again.contains("is untrusted, by the default"), "{again}");
    assert_eq!(policy(&site), before);

    let made = submit(&site, &action(&again, "trust/change"), &fields).await;
    assert!(get(&site, location(&made)).await.text.contains(">Undo<") && policy(&site).contains("expires"));
}

#[tokio::test]
async fn a_change_that_changes_nothing_says_so_and_offers_no_undo() {
    let site = Site::start(Kind::Robust).await;
    site.trust("[[rules]]\nhost = 'a.example'\nlevel = 'blocked'\n").await;
    let preview = get(&site, "trust/change?who=a.example&level=blocked").await.text;
    assert!(preview.contains("Nothing would change") && !preview.contains("Make the change"));
    let sent = submit(&site, "trust/change", &[("who", "a.example"), ("level", "blocked")]).await;
    let page = get(&site, location(&sent)).await.text;
    assert!(page.contains("nothing was changed") && !page.contains(">Undo<"), "{page}");
    assert!(get(&site, "trust/undo").await.text.contains("Nothing to undo"));
}

#[tokio::test]
async fn the_form_opens_with_the_present_values_and_a_blank_clears_them() {
    let site = Site::start(Kind::Robust).await;
    let entry = "url = 'b.example:1'\nin = 'blocked'\nexpires = 2099-01-01T18:00:00Z\nnote = 'Why'\nmessage = 'Monday'";
    site.trust(&format!("[grids.beta]\n{entry}\n")).await;
    let form = get(&site, "trust/change?who=beta").await.text;
    for value in ["http://b.example:1/", "2099-01-01 18:00 UTC", "Why", "Monday"] {
        assert!(form.contains(&format!("value=\"{value}\"")), "{value} is not in {form}");
    }
    submit(
        &site,
        "trust/change",
        &[("who", "beta"), ("clear_blank", "true"), ("expires", "2099-01-01 18:00 UTC")],
    )
    .await;
    let text = policy(&site);
    assert!(
        !text.contains("Why") && !text.contains("Monday") && text.contains("2099-01-01T18:00:00Z"),
        "{text}"
    );
}

#[tokio::test]
async fn an_invite_sent_twice_is_one_invite_and_can_be_withdrawn() {
    let (host, guest) = tokio::join!(Site::start(Kind::Robust), Site::start(Kind::Robust));
    let form = action(&get(&host, "trust/partners").await.text, "trust/partners/invite");
    let (first, second) =
        tokio::join!(submit(&host, &form, &[("url", "")]), submit(&host, &form, &[("url", "")]));
    assert_eq!(location(&first), location(&second));
    let page = get(&host, location(&first)).await.text;
    assert_eq!(get(&host, "trust/partners").await.text.matches(">Withdraw<").count(), 1);
    let auditor = std::fs::read_to_string(host.dir.path().join("keys/auditor.token")).unwrap();
    let read = request("GET", &host.admin_url(location(&first)))
        .header("Authorization", &format!("Bearer {}", auditor.trim()));
    assert_eq!(read.send().await.status, 403);

    submit(&host, "trust/partners/withdraw", &[("id", between(&page, "name=\"id\" value=\"", "\""))]).await;
    let code = between(between(&page, "id=\"code\"", "</p>"), ">", "<");
    let refused = submit(&guest, "trust/partners/accept", &[("code", code)]).await.text;
    assert!(refused.contains("has been used") && refused.contains(&format!("value=\"{code}\"")), "{refused}");
    assert!(get(&host, "log").await.text.contains("withdrew the invite for any grid"));
}

#[tokio::test]
async fn an_import_is_listed_with_every_line_that_it_left_out_and_is_taken_back() {
    let site = Site::start(Kind::Robust).await;
    let before = policy(&site);
    let text = String::from_iter((0..150).map(|n| format!("h{n}.example # note{n}.\nbad{n}\n")));
    let list =
        |text, confirmed| [("text", text), ("source", "a/b"), ("level", "blocked"), ("confirmed", confirmed)];
    assert!(submit(&site, "trust/import", &list(&text, "false")).await.text.contains("bad149"));
    submit(&site, "trust/import", &list(&text, "true")).await;
    assert!(get(&site, "trust/import").await.text.contains("bad149"));
    let imports = get(&site, "api/imports").await.json()["imports"].clone();
    assert_eq!((&imports[0]["rules"], imports[0]["left_out"].as_array().unwrap().len()), (&150.into(), 150));

    let longer = text.clone() + "new.example";
    let again = submit(&site, "trust/import", &list(&longer, "false")).await.text;
    assert_eq!((again.matches("added host").count(), again.matches("removed host").count()), (1, 0));

    for (query, rows) in [("find=a/b", 100), ("find=a/b&page=1", 50), ("find=NOTE77.", 1), ("find=none", 0)] {
        assert_eq!(
            get(&site, &format!("trust?{query}")).await.text.matches(">Remove<").count(),
            rows,
            "{query}"
        );
    }
    assert!(get(&site, "trust/import/retract?name=a/b").await.text.contains("removed host h149.example"));
    submit(&site, "trust/import/retract", &[("name", "a/b")]).await;
    assert_eq!(policy(&site), before);
}

#[tokio::test]
async fn bad_input_stays_in_its_form() {
    let site = Site::start(Kind::Robust).await;
    for reply in [
        get(&site, "trust/explain?grid=a.example&address=oops").await,
        get(&site, "trust/explain?grid=a.example&avatar=oops").await,
        get(&site, "trust/change?who=a.example&level=blocked&expires=oops").await,
        get(&site, "ban?who=oops").await,
        submit(&site, "trust/partners/invite", &[("url", "a b"), ("nickname", "oops")]).await,
        submit(&site, "trust/partners/accept", &[("code", "oops")]).await,
    ] {
        assert!(reply.text.contains("value=\"oops\"") && reply.text.contains("role=\"alert\""), "{reply:?}");
    }
}

#[tokio::test]
async fn an_export_that_would_admit_refused_visitors_says_so() {
    let (site, far) = (Site::start(Kind::Robust).await, support::stock(Kind::Robust));
    let closed = "version = 1\n[default]\nlevel = 'blocked'\n";
    site.set_policy(closed).await;
    assert!(support::traveller(&far).await.teleport(&site.grid.address("Docks")).await.is_err());
    site.recorded("arrival", "refused").await;
    for (export, change) in [
        (format!("observe_only = true\n{closed}"), "nobody is refused"),
        (closed.replace("blocked", "untrusted"), "this opens coming in"),
    ] {
        let fields = [("text", export.as_str()), ("source", "export"), ("level", "blocked")];
        let preview = submit(&site, "trust/import", &fields).await.text;
        assert!(preview.contains(change) && preview.contains("1 of 1 trip"), "{preview}");
    }
}
