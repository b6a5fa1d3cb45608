//! `gridward doctor`.

use std::{
    fs,
    net::{Ipv4Addr, UdpSocket},
};

use gridward_practice::Kind;
use time::{Duration, OffsetDateTime};

use crate::{
    Diagnosis, configure,
    meddler::{Port, answer, not_found},
    nameless,
    support::{BOTH_KINDS, Site, address},
};

#[tokio::test(flavor = "multi_thread")]
async fn a_sound_grid_is_told_only_what_is_open_and_nothing_is_left_behind() {
    for kind in BOTH_KINDS {
        let site = Site::start(kind).await;
        let diagnosis = Diagnosis::of(&site, &[]);
        assert_eq!(
            diagnosis.names(),
            "gateway policy certificate upstream urls forwarded-address own-addresses public-name public-port \
             departures transit private-ports sealed"
        );
        match site.grid.private_url() {
            Some(private) => {
                _ = diagnosis.finds("private-ports warning private-port-open", &private.authority())
            }
            None => assert_eq!(diagnosis.troubles().len(), 0),
        }
        assert_eq!((&diagnosis.0["good"], site.trips()), (&true.into(), Vec::new()));

        site.grid.set_hook(None);
        Diagnosis::of(&site, &[]).finds("sealed failed not-sealed", "can go round the gateway");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_gateway_that_is_not_running_is_told_from_a_port_that_is_taken() {
    let mut site = Site::start(Kind::Standalone).await;
    site.kill();
    Diagnosis::of(&site, &[]).finds("gateway failed not-running", "gridward serve");
    let region = UdpSocket::bind((site.ip, 8006)).unwrap();
    Diagnosis::of(&site, &[]).finds("gateway failed port-taken", "free port for listen.transit");
    drop(region);
    Port::at(site.ip, 8002).before(&site.inner, |_| None);
    Diagnosis::of(&site, &[]).finds("gateway failed port-taken", &format!("port {}", site.inner.port()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_broken_policy_and_an_unused_list_are_named() {
    let (site, partner) = (Site::start(Kind::Standalone).await, Port::new());
    let entry = format!("[grids.beta]\nurl = \"{}\"\nlevel = \"partner\"\nfollow = true\n", partner.url);
    site.trust(&format!("{entry}keys = [\"sha256:{}\"]", "0".repeat(64))).await;
    Diagnosis::of(&site, &[]).finds("policy warning list-unused", "beta's list is not used");
    fs::write(site.dir.path().join("policy.toml"), "version = 1\nobserve_olny = true").unwrap();
    Diagnosis::of(&site, &[]).finds("policy failed broken-policy", "line 2");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_certificate_is_judged_by_its_last_day() {
    let mut site = Site::start(Kind::Standalone).await;
    configure(&site, |text| text.replace("public_url = \"http:", "public_url = \"https:"));
    Diagnosis::of(&site, &[]).finds("certificate warning self-signed", "[tls]");
    configure(&site, |text| text + "[tls]\ncertificate = \"own.pem\"\nkey = \"own.pem\"\n");
    Diagnosis::of(&site, &[]).finds("certificate failed bad-certificate", "own.pem");

    let lasting = |site: &Site, hours| {
        let (key, mut params) = (rcgen::KeyPair::generate().unwrap(), rcgen::CertificateParams::default());
        params.not_after = OffsetDateTime::now_utc() + Duration::hours(hours);
        let pem = params.self_signed(&key).unwrap().pem() + &key.serialize_pem();
        fs::write(site.dir.path().join("own.pem"), pem).unwrap();
        Diagnosis::of(site, &[])
    };
    lasting(&site, 60).finds("certificate failed certificate-not-served", "than the one on disk");
    site.kill();
    lasting(&site, -1).finds("certificate failed certificate-expired", "Renew");
    lasting(&site, 60).finds("certificate warning certificate-expiring", "within 3 days");
    assert!(!lasting(&site, 24 * 15).troubles().concat().contains("certificate"));
}

#[tokio::test(flavor = "multi_thread")]
async fn what_is_wrong_with_the_upstream_is_told_apart() {
    let (site, closed) = (Site::start(Kind::Robust).await, Port::new());
    let with = |upstream: &gridward_wire::GridUrl| {
        let line = |line: &str| match line.starts_with("upstream =") {
            true => format!("upstream = \"{upstream}\"\n"),
            false => format!("{line}\n"),
        };
        configure(&site, |text| text.lines().map(line).collect());
        Diagnosis::of(&site, &[])
    };
    let down = with(&closed.url);
    down.finds("upstream failed upstream-down", "refused the connection");
    assert!(!down.names().contains("private-ports"));
    with(site.grid.private_url().unwrap()).finds("upstream failed not-a-gatekeeper", "public services");
    with(&Port::new().before(&site.inner, |seen| not_found(seen, "link_region")))
        .finds("upstream failed no-default-region", "DefaultHGRegion");
    with(&Port::new().before(&site.inner, |_| None))
        .finds("forwarded-address failed forwarded-ignored", "127.0.0.1");
    with(&Port::new().before(&site.inner, |seen| seen.path.contains("agent").then(|| answer(200, "{}"))))
        .finds("forwarded-address warning forwarded-unknown", "did not say");

    for (member, verdict, words) in [
        ("home", "urls failed home-differs", "does not support"),
        ("login", "urls warning login-differs", "log in at http://other.example:8002/"),
    ] {
        let info = format!("<gridinfo><{member}>http://other.example:8002/</{member}></gridinfo>");
        let upstream = Port::new().before(&site.inner, move |seen| {
            (seen.path == "/get_grid_info").then(|| answer(200, info.clone()))
        });
        with(&upstream).finds(verdict, words);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_grid_that_advertises_its_inner_port_is_shown_both_urls() {
    let moved = |builder: gridward_practice::Builder, _| {
        let inner = builder.inner_url().clone();
        builder.public_url(inner)
    };
    let site = Site::start_with(Kind::Standalone, moved, |config| config).await;
    let words = format!("is {}, and public_url is http://{}:8002/", site.inner, site.ip);
    Diagnosis::of(&site, &[]).finds("urls failed gatekeeper-differs", &words);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_public_port_that_does_not_lead_here_is_named() {
    let mut site = Site::start(Kind::Standalone).await;
    let ip = site.ip;
    configure(&site, |text| {
        text.replace(&format!("public = \"{ip}:8002"), &format!("public = \"{ip}:8010"))
            .replace(&format!("own_addresses = [\"{ip}\"]\n"), "")
    });
    site.restart().await;
    let public = Port::at(ip, 8002);
    let diagnosis = Diagnosis::of(&site, &[]);
    diagnosis.finds("public-port warning no-loopback", "hosts file");
    diagnosis.finds("own-addresses warning behind-forwarder", "hides callers' addresses");
    assert_eq!(diagnosis.0["good"], true);

    public.before(&site.inner, |_| None);
    Diagnosis::of(&site, &[]).finds("public-port failed leads-elsewhere", &format!("{ip}:8010"));
}

#[tokio::test(flavor = "multi_thread")]
async fn ports_that_listen_on_another_address_are_found_closed() {
    let mut site = Site::start(Kind::Standalone).await;
    let (ip, other) = (site.ip, address());
    configure(&site, |text| {
        text.replace(&format!("{ip}:8004"), &format!("{other}:8004"))
            .replace(&format!("{ip}:8006"), &format!("{other}:8006"))
            .replace(&format!("own_addresses = [\"{ip}"), &format!("own_addresses = [\"{other}"))
    });
    Diagnosis::of(&site, &[]).finds("departures failed departures-closed", "TCP port 8004");
    site.restart().await;
    Diagnosis::of(&site, &[])
        .finds("departures warning hook-outdated", "gridward init")
        .finds("transit failed transit-closed", "UDP 8006,")
        .finds("own-addresses warning simulator-not-own", &ip.to_string());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_transit_port_on_every_address_answers_from_the_one_that_was_called() {
    let mut site = Site::start(Kind::Standalone).await;
    let (ip, free) = (site.ip, UdpSocket::bind("0.0.0.0:0").unwrap().local_addr().unwrap());
    configure(&site, |text| text.replace(&format!("{ip}:8005"), &free.to_string()));
    site.restart().await;
    Diagnosis::of(&site, &[]).finds("transit ok ", &free.port().to_string());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_name_without_an_address_and_a_listener_behind_a_local_proxy_are_named() {
    let site = Site::start(Kind::Standalone).await;
    let public_url = |host: &str| format!("public_url = \"http://{host}");
    configure(&site, |text| text.replace(&public_url(&site.ip.to_string()), &public_url(&nameless())));
    Diagnosis::of(&site, &[])
        .finds("public-name failed dns", "A record")
        .finds("own-addresses failed addresses-hidden", "only through a forwarder");

    configure(&site, |text| format!("trusted_proxies = [\"127.0.0.20\"]\n{text}"));
    assert!(!Diagnosis::of(&site, &[]).troubles().concat().contains("addresses-hidden"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_seal_is_tried_and_not_taken_on_trust() {
    for (port, is_tight) in [(9000, true), (9001, false)] {
        let mut inner = None;
        let advertise = |builder: gridward_practice::Builder, ip: Ipv4Addr| {
            inner = Some(builder.inner_simulator_url().clone());
            builder.simulator_url(format!("{ip}:9000").parse().unwrap())
        };
        let mut site = Site::start_with(Kind::Robust, advertise, |config| config).await;
        let (ip, inner) = (site.ip, inner.unwrap());
        site.grid.set_hook(None);
        let sealed = format!(
            "[[simulators]]\nurl = \"{ip}:9000\"\nlisten = \"{ip}:{port}\"\nupstream = \"{inner}\"\n"
        );
        configure(&site, |text| text + &sealed);
        site.restart().await;
        if is_tight {
            let diagnosis = Diagnosis::of(&site, &[]);
            assert!(diagnosis.names().ends_with("sealed") && !diagnosis.troubles().concat().contains("seal"));
        } else {
            Port::at(ip, 9000).before(&inner, |_| None);
            Diagnosis::of(&site, &[]).finds("sealed failed not-sealed", &format!("{ip}:9000"));
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn check_names_a_service_that_lies_past_the_gateway_until_it_is_fronted() {
    let site = Site::start(Kind::Robust).await;
    let is_named = || site.run(&["check"]).1["warnings"].to_string().contains("stores.example:8012 serves");
    configure(&site, |text| text.replace("service_urls = []", "service_urls = [\"stores.example:8012\"]"));
    assert!(is_named());
    let fronted = "url = \"stores.example:8012\"\nlisten = \"0.0.0.0:8012\"\nupstream = \"127.0.0.1:18012\"";
    configure(&site, |text| format!("{text}[services.inventory]\n{fronted}"));
    assert!(site.run(&["check"]).0 == 0 && !is_named());
}
