//! An erasure takes one person's data, and only theirs, for good.

use super::*;

#[tokio::test]
async fn an_import_stays_on_record_without_the_person_and_the_log_names_who_erased_them() {
    let (site, avatar) = (Site::start(Kind::Robust).await, uuid::Uuid::new_v4().to_string());
    let text = format!("203.0.113.0/24\n{avatar}\n");
    let list = [("text", &*text), ("source", "bans.txt"), ("level", "blocked"), ("confirmed", "true")];
    assert_eq!(submit(&site, "trust/import", &list).await.status, 303);
    assert!(get(&site, "log").await.text.contains(&avatar));

    assert_eq!(site.run(&["audit", "erase", &avatar]).0, 0);
    let log = get(&site, "log").await.text;
    assert!(
        !log.contains(&avatar) && log.contains("203.0.113.0/24") && log.contains("written again"),
        "{log}"
    );
    assert!(between(&log, ">erase<", "</tr>").contains("role: command line"), "{log}");
    assert_eq!(site.run(&["audit", "verify"]).0, 0);
}

#[tokio::test]
async fn a_resident_abroad_is_erased_with_a_warning_and_stays_erased() {
    let (site, far) = (Site::start(Kind::Robust).await, support::stock(Kind::Robust));
    let mut traveller = support::traveller(&site.grid).await;
    let avatar = traveller.avatar().to_string();
    let path = format!("avatars/{avatar}/erase");
    assert!(get(&site, &path).await.text.contains("Erase for good"));
    traveller.teleport(&site.departure(&far, "Docks")).await.unwrap();
    site.settled().await;

    let warning = get(&site, &path).await.text;
    assert!(warning.contains("cannot teleport home") && !warning.contains("Erase for good"), "{warning}");
    assert!(get(&site, &format!("{path}?warned=true")).await.text.contains("Erase for good"));
    let (_, erased) = site.run(&["audit", "erase", &avatar]);
    assert!(erased["warnings"][0].as_str().unwrap().contains(&far.url().authority()), "{erased}");

    let refusal = traveller.teleport_home().await.unwrap_err().to_string();
    assert!(refusal.contains("log out and log in again"), "{refusal}");
    site.recorded("homecoming", "refused").await;
    let log = support::command(site.dir.path(), &["audit", "export", "--log"]).output().unwrap().stdout;
    let log = String::from_utf8(log).unwrap();
    assert!(!log.contains(&avatar) && !log.contains("Traveller"), "{log}");
}
