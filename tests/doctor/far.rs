//! `gridward doctor ADDRESS`.

use std::time::{Duration, SystemTime};

use gridward_practice::{Builder, Kind};
use gridward_trust::policy::TEMPLATE;
use tokio::io::AsyncWriteExt;

use crate::{
    Diagnosis, configure,
    meddler::{Port, answer, not_found},
    nameless,
    support::{Site, address, gridward, named, stock},
};

#[tokio::test(flavor = "multi_thread")]
async fn a_stock_grid_is_walked_to_its_region() {
    let (site, far) = (Site::start(Kind::Standalone).await, stock(Kind::Robust));
    site.trust(&named("far", &far, "trusted")).await;
    let diagnosis = Diagnosis::of(&site, &["far", "Docks"]);
    assert_eq!(
        diagnosis.names(),
        "policy-out policy-in dns connect grid-info clock link name region coordinates"
    );
    assert_eq!(diagnosis.troubles(), [""; 0]);

    Diagnosis::of(&site, &[&far.address("Plaza")])
        .finds("coordinates warning same-coordinates", &far.address("Plaza"));
    Diagnosis::of(&site, &[&far.address("Dokcs")]).finds("link failed unknown-region", "Dokcs");
    Diagnosis::of(&site, &[&site.grid.address("Docks")])
        .finds("address failed own-grid", "without an address");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_policy_is_asked_both_ways() {
    let (site, far) = (Site::start(Kind::Standalone).await, stock(Kind::Robust));
    let blocked = named("far", &far, "blocked");
    site.trust(&blocked).await;
    Diagnosis::of(&site, &["far"])
        .finds("policy-out failed blocked", "grids.far")
        .finds("policy-in warning blocked", "explain --from");
    site.set_policy(&(TEMPLATE.replace("observe_only = false", "observe_only = true") + &blocked)).await;
    Diagnosis::of(&site, &["far"]).finds("policy-out warning would-block", "observe-only");
}

#[tokio::test(flavor = "multi_thread")]
async fn dead_destinations_are_told_apart() {
    let (site, closed, silent) = (Site::start(Kind::Standalone).await, Port::new(), Port::new());
    let walk = |address: &str| Diagnosis::of(&site, &[address]);
    walk(&format!("{}:8002", nameless())).finds("dns failed dns", "spelling");
    walk(&closed.url.authority()).finds("connect failed connection-refused", "another port");
    let (url, _listening) = (silent.url.authority(), silent.listen());
    walk(&url).finds("grid-info failed timeout", "stuck");

    let mail = Port::new();
    let (url, listener) = (mail.url.authority(), mail.listen());
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let _ = stream.write_all(b"220 mail\r\n").await;
        }
    });
    walk(&url).finds("grid-info failed bad-answer", "does not speak plain HTTP");

    configure(&site, |text| format!("{text}[connect]\n\"http://grid.example\" = \"{}\"\n", closed.url));
    walk("grid.example").finds("connect failed connection-refused", "try grid.example:8002");
    configure(&site, |text| text.replace("allow_private = [\"127.0.0.0/8\"]", "allow_private = []"));
    walk(&closed.url.authority()).finds("dns failed private-address", "allow_private");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_certificate_is_told_from_a_port_without_tls() {
    let (site, far) = tokio::join!(Site::start(Kind::Standalone), Site::start(Kind::Standalone));
    let walk = |url: &gridward_wire::GridUrl| Diagnosis::of(&site, &[&url.at(url.port(), true).to_string()]);
    walk(far.grid.url()).finds("tls failed tls", "is signed by no authority");
    walk(&far.inner).finds("tls failed tls", "with http://");
    configure(&site, |text| format!("accept_any_certificate = true\n{text}"));
    assert_eq!(walk(far.grid.url()).troubles(), [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_port_that_is_not_the_gatekeeper_leads_to_the_one_that_is() {
    let (site, builder) =
        (Site::start(Kind::Standalone).await, Builder::on(Kind::Robust, address()).unwrap());
    let simulator = builder.inner_simulator_url().clone();
    let far = builder.region(("Docks", 2000, 2000)).start().unwrap();
    let walk = |url: gridward_wire::GridUrl| Diagnosis::of(&site, &[&url.authority()]);
    let (usual, real) = (format!("{}:8002", simulator.host()), format!("Use {}", far.url().authority()));

    walk(simulator).finds("link failed not-a-gatekeeper", &usual);
    let login_host = Port::new().before(far.url(), |seen| (seen.path == "/").then(|| answer(404, "")));
    walk(login_host).finds("link failed wrong-gatekeeper", &real);
    walk(Port::new().before(far.url(), |_| None)).finds("name warning other-name", &real);
    let moved = async |_| {
        let mut moved = answer(301, "");
        moved.headers_mut().insert("location", "https://new.example:8002/".try_into().unwrap());
        moved
    };
    walk(Port::new().serve(moved)).finds("link failed redirected", "Use https://new.example:8002/");
    walk(Port::new().serve(async |_| answer(502, ""))).finds("link failed grid-down", "502");
    walk(Port::new().before(far.url(), |seen| not_found(seen, "link_region")))
        .finds("link failed no-default-region", "Name a region");
    walk(Port::new().before(far.url(), |seen| not_found(seen, "get_region")))
        .finds("region failed region-withheld", "on the map");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_simulator_that_is_down_is_told_from_its_grid() {
    let (site, closed) = (Site::start(Kind::Standalone).await, Port::new());
    let far = Builder::on(Kind::Robust, address()).unwrap().simulator_url(closed.url.clone());
    let far = far.region(("Docks", 2000, 2000)).start().unwrap();
    Diagnosis::of(&site, &[&far.address("Docks")])
        .finds("region failed simulator-unreachable", &format!("{}, refused", closed.url.authority()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wrong_clock_is_measured_and_a_hostile_name_stays_text() {
    let (site, far) = (Site::start(Kind::Standalone).await, stock(Kind::Robust));
    let url = Port::new().before(far.url(), |seen| {
        let mut info = answer(200, "<gridinfo><gridname>a\u{202e}\nb</gridname></gridinfo>");
        let date = httpdate::fmt_http_date(SystemTime::now() - Duration::from_secs(7200));
        info.headers_mut().insert("date", date.parse().unwrap());
        (seen.path == "/get_grid_info").then_some(info)
    });
    let diagnosis = Diagnosis::of(&site, &[&url.authority()]);
    diagnosis.finds("clock warning clock-skew", "120 minutes behind");
    assert!(
        diagnosis.steps().iter().any(|step| step["text"] == "It is “a\\u{202e}\\nb”."),
        "{:#}",
        diagnosis.0
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_partner_tests_the_way_back() {
    let (site, partner) = tokio::join!(Site::start(Kind::Standalone), Site::start(Kind::Robust));
    site.pair(&partner).await;
    let diagnosis = Diagnosis::of(&site, &["partner"]);
    assert_eq!(
        diagnosis.names(),
        "policy-out policy-in dns connect partner-key grid-info clock link name region coordinates transit \
         way-back way-back-ports way-back-private way-back-address"
    );
    assert_eq!(diagnosis.troubles(), [""; 0]);
    Diagnosis::of(&site, &[]).finds("partners ok ", "partner");
    let private = partner.grid.private_url().unwrap().port().to_string();
    Diagnosis::of(&partner, &["partner"]).finds("way-back-private warning private-port-open", &private);
}

#[tokio::test(flavor = "multi_thread")]
async fn what_is_wrong_with_a_partners_key_is_told_apart() {
    let (site, partner) = tokio::join!(Site::start(Kind::Standalone), Site::start(Kind::Standalone));
    let (walk, entry) = (|| Diagnosis::of(&site, &["partner"]), partner.as_partner());
    site.trust(&entry).await;
    walk().finds("partner-key warning not-their-partner", "trust invite");
    Diagnosis::of(&partner, &[&site.grid.address("Docks")])
        .finds("partner-key warning not-our-partner", "lower");
    site.trust(&entry.replace(&partner.key(), &site.key())).await;
    walk().finds("partner-key failed key-mismatch", &partner.key());
    site.trust(&entry.replace(&partner.grid.url().authority(), &partner.inner.authority())).await;
    walk().finds("partner-key failed no-gateway", "not on that port");
}

#[tokio::test(flavor = "multi_thread")]
async fn closed_ports_and_hidden_addresses_are_seen_from_the_other_side() {
    let (mut site, partner) = tokio::join!(Site::start(Kind::Standalone), Site::start(Kind::Standalone));
    site.pair(&partner).await;
    let (ip, other) = (site.ip, address());
    // The partner's calls come from 127.0.0.1, as they would through a proxy on our machine.
    configure(&site, |text| {
        text.replace(&format!("{ip}:8005"), &format!("{other}:8005")).replacen(
            "own_addresses = [",
            "own_addresses = [\"127.0.0.1\", ",
            1,
        )
    });
    site.restart().await;
    Diagnosis::of(&site, &["partner"])
        .finds("way-back-ports failed closed-from-outside", "UDP 8005.")
        .finds("way-back-address failed addresses-hidden", "as if from 127.0.0.1");
    Diagnosis::of(&partner, &["partner"]).finds("transit failed transit-closed", "UDP 8005,");

    configure(&site, |text| text.replacen("[\"127.0.0.1\"", "[\"127.0.0.0/8\"", 1));
    Diagnosis::of(&site, &["partner"]).finds("way-back-address warning shares-our-address", "own_addresses");
    site.kill();
    Diagnosis::of(&site, &["partner"]).finds("way-back failed no-way-back", "refused the connection");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_partner_makes_only_a_few_probes_at_once() {
    let (mut site, partner) = tokio::join!(Site::start(Kind::Standalone), Site::start(Kind::Standalone));
    site.pair(&partner).await;
    site.kill();
    let (_silent, dir) = (Port::at(site.ip, 8002).listen(), site.dir.path());
    let reports = std::thread::scope(|scope| {
        let doctors = [(); 6].map(|()| scope.spawn(|| gridward(dir, &["doctor", "partner"]).1));
        doctors.map(|doctor| Diagnosis(doctor.join().unwrap()))
    });
    let turned_down = reports.iter().find(|report| report.0["good"] == true).unwrap();
    turned_down.finds("way-back warning not-probed", "too busy");
}
