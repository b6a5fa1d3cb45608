//! The gateway's own troubles: a store that takes no writes, a lost directory, and being killed.

use std::time::Duration;

use gridward_practice::{Error, Kind, Traveller};
use serde_json::json;

use crate::support::{Site, http::request, last_body, stock, traveller};

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn when_nothing_can_be_recorded_only_residents_coming_home_get_through() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let (mut abroad, mut at_home, mut visitor) =
        (traveller(&site.grid).await, traveller(&site.grid).await, traveller(&far).await);
    let away = site.departure(&far, "Plaza");
    abroad.teleport(&away).await.unwrap();
    site.settled().await;
    // Runs anywhere; `machine.rs` fills a real disk.
    let database = rusqlite::Connection::open(site.dir.path().join("gridward.db")).unwrap();
    database.busy_timeout(Duration::from_secs(10)).unwrap();
    database
        .execute_batch(
            "CREATE TRIGGER no_room BEFORE INSERT ON records BEGIN SELECT RAISE(ABORT, 'no room'); END",
        )
        .unwrap();

    for trip in [at_home.teleport(&away).await, visitor.teleport(&site.grid.address("Docks")).await] {
        assert!(
            matches!(&trip, Err(Error::TeleportFailed(reason)) if reason.contains("cannot keep its records")),
            "{trip:?}"
        );
    }
    far.plant_on_leavers("Gift");
    abroad.teleport_home().await.unwrap();
    assert_eq!(site.grid.whereabouts(abroad.avatar()).unwrap().wearing(), ["Hat", "Counter HUD"]);
    assert!(site.log().contains("letting a resident come home unrecorded"));

    database.execute_batch("DROP TRIGGER no_room").unwrap();
    at_home.teleport(&away).await.unwrap();
    assert_eq!(site.run(&["audit", "verify"]).0, 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_backup_taken_amid_trips_restores_logins_snapshots_and_spent_cookies() {
    let (mut site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let (mut abroad, mut commuter) = (traveller(&site.grid).await, traveller(&site.grid).await);
    let away = site.departure(&far, "Plaza");
    let transit = abroad.teleport(&away).await.unwrap().remove(0);
    let (commuting, done) = tokio::sync::watch::channel(());
    let commute = tokio::spawn(async move {
        while done.has_changed().is_ok() {
            commuter.teleport(&away).await.unwrap();
            commuter.teleport_home().await.unwrap();
        }
    });
    site.recorded("homecoming", "arrived").await;
    let shelf = tempfile::tempdir().unwrap();
    let backup = shelf.path().join("monday");
    assert_eq!(site.run(&["backup", backup.to_str().unwrap()]).0, 0);
    drop(commuting);
    commute.await.unwrap();

    site.kill();
    std::fs::remove_dir_all(site.dir.path()).unwrap();
    std::fs::rename(backup, site.dir.path()).unwrap();
    assert_eq!(site.run(&["audit", "verify"]).0, 0);
    site.restart().await;

    let (path, _) = transit.seed.split_once("CAPS/").unwrap();
    let replay = request("QUERYACCESS", &format!("{path}agent/{}/{}/", abroad.avatar(), transit.id));
    assert!(replay.json(&json!({})).from(site.ip).send().await.text.contains("already been used"));
    // Only the snapshot can put back what is lost.
    far.strip_state_from_leavers();
    abroad.teleport_home().await.unwrap();
    let worn = last_body(&site.grid, "PUT /agent")["attach_objects"].clone();
    assert!(worn.as_array().unwrap().iter().any(|attachment| attachment["state"].is_string()), "{worn}");
}

/// `GRIDWARD_KILLS=200` makes this the long run of `docs/performance.md`.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_kill_at_any_moment_loses_no_acknowledged_trip_snapshot_or_spent_cookie() {
    const TRAVELLERS: usize = 4;
    let kills: u64 = std::env::var("GRIDWARD_KILLS").map_or(10, |kills| kills.parse().unwrap());
    let (mut site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let away = site.departure(&far, "Docks");
    let (mut acknowledged, mut snapshots) = (0, 0);
    for kill in 0..kills {
        let (killed, _) = tokio::sync::watch::channel(false);
        let mut crowd = tokio::task::JoinSet::new();
        let (first_trip, mut under_way) = tokio::sync::watch::channel(false);
        for number in 0..TRAVELLERS {
            let resident = site.grid.add_resident(&format!("Round{kill}"), &format!("Number{number}"));
            let mut traveller = Traveller::login(site.grid.url(), &resident).await.unwrap();
            let (away, first_trip, mut killed) = (away.clone(), first_trip.clone(), killed.subscribe());
            crowd.spawn(async move {
                let mut hops = Vec::new();
                for leaving in [true, false].into_iter().cycle() {
                    let trip = async {
                        if leaving {
                            traveller.teleport(&away).await
                        } else {
                            traveller.teleport_home().await
                        }
                    };
                    let trip = tokio::select! {
                        trip = trip => trip.ok(),
                        _ = killed.changed() => None,
                    };
                    hops.extend(traveller.hops());
                    if trip.is_none() {
                        break;
                    }
                    first_trip.send_replace(true);
                }
                (traveller, hops)
            });
        }
        drop(first_trip);
        let _ = under_way.wait_for(|begun| *begun).await;
        tokio::time::sleep(Duration::from_millis(kill * 137 % 400)).await;
        site.kill();
        killed.send_replace(true);
        let crowd = crowd.join_all().await;
        site.restart().await;

        let database = rusqlite::Connection::open(site.dir.path().join("gridward.db")).unwrap();
        for (traveller, hops) in crowd {
            // A viewer is let into a phantom only after its admission and its snapshot are on disk.
            let mut seen = std::collections::HashSet::new();
            let phantoms: Vec<_> =
                hops.iter().filter(|hop| hop.seed.contains("/t/") && seen.insert(hop.id)).collect();
            for phantom in &phantoms {
                let (path, _) = phantom.seed.split_once("CAPS/").unwrap();
                let query =
                    request("QUERYACCESS", &format!("{path}agent/{}/{}/", traveller.avatar(), phantom.id));
                let answer = query.json(&json!({})).from(site.ip).send().await.json();
                assert!(answer["reason"].as_str().unwrap().contains("already been used"), "{answer}");
                assert!(
                    database
                        .prepare("SELECT 1 FROM trips WHERE id = ?")
                        .unwrap()
                        .exists([phantom.id])
                        .unwrap()
                );
                acknowledged += 1;
            }
            // Out and home alternate, so after an odd number the last one was a departure.
            if let (Some(departure), 1) = (phantoms.last(), phantoms.len() % 2) {
                assert!(
                    database
                        .prepare("SELECT 1 FROM snapshots WHERE trip = ?")
                        .unwrap()
                        .exists([departure.id])
                        .unwrap()
                );
                snapshots += 1;
            }
        }
    }
    assert!(acknowledged > 0 && snapshots > 0);
    assert_eq!(site.run(&["audit", "verify"]).0, 0);
    println!("{kills} kills: {acknowledged} trips and {snapshots} snapshots checked");
}
