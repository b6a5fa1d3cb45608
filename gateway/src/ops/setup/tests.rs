use std::fs;

use super::*;

const ROBUST: &str = r#"[Const]
BaseURL = "http://${Const|Host}"
PublicPort = "8002"
PrivatePort = 8003
[ServiceList]
Accounts = "${Const|PrivatePort}/H.dll:UserAccountServiceConnector"
Gate = "${Const|PublicPort}/H.dll:GatekeeperServiceInConnector"
Assets = "HGAssetService@${Const|PublicPort}/H.dll:AssetServiceConnector"
[Network]
port = ${Const|PrivatePort}
[Hypergrid]
GatekeeperURI = "${Const|BaseURL}:${Const|PublicPort}";
GatekeeperURIAlias = old.test:8002 , grid.test:8002
Include-Own = "own\*.ini"
Include-Far = "http://user:hunter2@config.test/a.xml"
[DatabaseService]
ConnectionString = "User ID=opensim;Password=hunter2;"
[GatekeeperService]
AllowExcept = "http://overridden.test:8002"
"#;
const OWN: &str = "[Const]\nHost = grid.test\nInclude-Back = main.ini\n[GatekeeperService]\nAllowExcept = http://bad.test:8002";

/// Reads the first of `files`.
fn survey(files: &[(&str, &str)]) -> Result<Installation> {
    let folder = tempfile::Builder::new().prefix("open [sim]").tempdir()?;
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap())?;
        fs::write(path, text)?;
    }
    read(&folder.path().join(files[0].0), SystemTime::now())
}

fn changes(stock: &Installation) -> Vec<String> {
    let brief = |c: &Change| {
        format!(
            "{}:{} {} = {}",
            gridward_datadir::files::name_of(c.file.as_ref()),
            c.line.unwrap_or(0),
            c.key,
            c.value
        )
    };
    stock.changes.iter().map(brief).collect()
}

#[test]
fn robust_moves_only_its_public_services() {
    let stock = survey(&[("main.ini", ROBUST), ("own/a.ini", OWN)]).unwrap();
    let urls = format!("{} {:?} {} {:?}", stock.public_url, stock.aliases, stock.upstream, stock.private_url);
    assert_eq!(
        urls,
        "http://grid.test:8002/ [http://old.test:8002/] http://127.0.0.1:18002/ Some(http://127.0.0.1:8003/)"
    );
    assert_eq!(
        changes(&stock),
        [
            "main.ini:7 Gate = 18002/H.dll:GatekeeperServiceInConnector",
            "main.ini:8 Assets = HGAssetService@18002/H.dll:AssetServiceConnector",
            "main.ini:0 LoginServerIP = 0.0.0.0",
        ]
    );
    assert_eq!(
        stock.imported,
        ["added grid http://bad.test:8002/: blocked coming in (note: “AllowExcept”; source: main.ini)"]
    );
    assert!(stock.warnings[0].contains("Include-Far: a URL is not fetched"));
    assert!(!format!("{stock:?}").contains("hunter2"));
}

#[test]
fn a_grid_that_has_moved_already_is_not_moved_again() {
    let moved =
        ROBUST.replace("${Const|PublicPort}/", "18002/") + "[UserAgentService]\nLoginServerIP = 0.0.0.0";
    let stock = survey(&[("main.ini", &moved), ("own/a.ini", OWN)]).unwrap();
    assert_eq!((stock.upstream.port(), changes(&stock)), (18002, vec![]));
}

#[test]
fn a_standalone_moves_its_listener_and_keeps_what_it_advertises() {
    let stock = survey(&[
        ("OpenSim.ini", "[Architecture]\nInclude-Architecture = inc/StandaloneHypergrid.ini"),
        ("OpenSimDefaults.ini", "[Network]\nhttp_listener_port = 9100"),
        ("inc/StandaloneHypergrid.ini", "[GridService]\nGatekeeper = http://old.test:1"),
        ("config/z.ini", "[GridService]\nGatekeeper = http://s.test:${Network|http_listener_port}"),
    ])
    .unwrap();
    assert_eq!(
        (stock.kind, stock.public_url.authority(), stock.upstream.port()),
        (Kind::Standalone, "s.test:9100".into(), 19100)
    );
    assert_eq!(
        changes(&stock),
        ["OpenSim.ini:0 http_listener_port = 19100", "z.ini:2 Gatekeeper = http://s.test:9100"]
    );
    assert_eq!(stock.policy, TEMPLATE);
}

#[test]
fn the_wrong_file_is_named_for_what_it_is() {
    for (text, cause) in [
        ("[Architecture]\nInclude-Architecture = inc/GridHypergrid.ini", "belongs to a grid"),
        ("[Region One]\nInternalPort = 9000", "is neither"),
        ("[ServiceList]\n[Hypergrid]\nGatekeeperURI = g.test", "starts no gatekeeper"),
        ("[ServiceList]", "does not give the grid's URL"),
        ("[ServiceList]\n[Hypergrid]\nGatekeeperURI = http://u:hunter2@g.test", "is not a URL"),
        (ROBUST, "${Const|Host} is set in no file read"),
    ] {
        let error = format!("{:#}", survey(&[("main.ini", text)]).unwrap_err());
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_password_in_a_listed_url_is_not_quoted() {
    let list = "\"http://a.test:8002, http://u:hunter2@b.test:8002,http://c.test:8002\"";
    let own = format!("{OWN}\n[UserAgentService]\nAllowExcept_Level_0 = {list}");
    let own = own.replace("http://bad.test:8002", list);
    let stock = survey(&[("main.ini", ROBUST), ("own/a.ini", &own)]).unwrap();
    assert_eq!(stock.imported.len(), 2);
    assert_eq!(stock.warnings.iter().filter(|warning| warning.contains("with a password")).count(), 2);
    assert!(!format!("{stock:?}").contains("hunter2"));
}

#[test]
fn a_home_that_is_not_the_gatekeeper_is_named() {
    let stock =
        survey(&[("a.ini", "[Network]\n[Hypergrid]\nGatekeeperURI = g.test:9000\nHomeURI = h.test:9000")]);
    assert!(stock.unwrap().warnings[0].contains("HomeURI: it must be the GatekeeperURI"));
}

#[test]
fn what_the_public_port_served_is_carried_over_and_the_regions_ports_are_left_free() {
    let more = r#"Wifi = "${Const|PublicPort}/Diva.Wifi.dll:WifiServerConnector"
Offline = "${Const|PrivatePort}/O.dll:OfflineIMServiceRobustConnector"
[WifiService]
ServerPort = ${Const|PublicPort}
[GridInfoService]
welcome = ${Const|BaseURL}:8002/?page=welcome
register = http://old.test:8002/join/new?from=viewer
password = ${Const|BaseURL}:8002/Accounts/reset
about = http://elsewhere.test/about
economy = ${Const|BaseURL}:8002/
[LoginService]
SRV_InventoryServerURI = http://inventory.test:8012
"#;
    let region = ("Regions/Docks/Region/Docks.ini", "\u{feff}[Docks]\r\nInternalPort = 8005\r\n");
    let stock = survey(&[
        ("main.ini", &ROBUST.replace("[Network]", &format!("{more}[Network]"))),
        ("own/a.ini", OWN),
        region,
    ])
    .unwrap();
    assert_eq!(stock.extras.routes, ["/", "/currency.php", "/join", "/landtool.php", "/wifi"]);
    assert!(stock.extras.methods.contains(&"getCurrencyQuote".to_owned()));
    assert!(changes(&stock).iter().any(|change| change.ends_with("ServerPort = 18002")));
    assert!(stock.warnings.iter().any(|warning| warning.contains("inventory.test:8012/ past the gateway")));
    assert!(stock.warnings.iter().any(|warning| warning.contains("/Accounts is not carried over")));
    assert_eq!(stock.extras.service_urls, ["http://inventory.test:8012/"]);
    assert_eq!(stock.region_ports, [8005]);
}

#[test]
fn regions_are_found_in_the_folder_that_the_ini_names_and_a_standalones_wifi_is_kept() {
    let ini = "[Hypergrid]\nGatekeeperURI = g.test:9000\n[Network]\n[Startup]\nregionload_regionsdir = Land\n\
               [WifiService]\nEnabled = true\nServerPort = 9000";
    let old = "<Root><Config sim_name='Old' internal_ip_port = \"9003\" /></Root>";
    let stock = survey(&[("main.ini", ini), ("Land/a.ini", "[A]\nInternalPort = 9002"), ("Land/b.xml", old)])
        .unwrap();
    assert_eq!((&stock.region_ports, &stock.extras.routes), (&vec![9002, 9003], &vec!["/wifi".into()]));
    assert!(changes(&stock).iter().any(|change| change.ends_with("ServerPort = 19000")));
}

#[test]
fn a_public_service_without_a_route_is_named_and_the_private_ports_password_is_kept_unseen() {
    let more = "Mutes = 8002/H.dll:MuteListServiceConnector\n[Network]\nAuthType = BasicHttpAuthentication\n\
                HttpAuthUsername = sim\nHttpAuthPassword = hunter2";
    let stock = survey(&[("main.ini", &ROBUST.replace("[Network]", more)), ("own/a.ini", OWN)]).unwrap();
    assert!(stock.warnings.iter().any(|warning| warning.contains("no route to MuteListServiceConnector on")));
    assert_eq!(stock.private_login.as_deref(), Some("sim:hunter2"));
    assert!(!serde_json::to_string(&stock).unwrap().contains("hunter2"));
}

#[test]
fn a_closed_grid_stays_closed_and_a_placeholder_is_no_name() {
    let ini = "[Hypergrid]\nGatekeeperURI = http://SYSTEMIP:9000\n[Architecture]\nInclude-Architecture = Standalone.ini";
    let stock = survey(&[("main.ini", ini)]).unwrap();
    assert!(stock.policy.contains("\nin = \"blocked\"\nout = \"blocked\""));
    assert!(stock.warnings.iter().any(|warning| warning.starts_with("other grids cannot reach")));
}
