//! `gridward audit` and `gridward backup`, run as an operator runs them.

#![allow(clippy::unwrap_used, clippy::indexing_slicing, reason = "helpers of tests may panic too")]

use std::{
    fs,
    io::{BufRead, BufReader},
    net::{TcpListener, UdpSocket},
    process::{Child, Command, Stdio},
    time::SystemTime,
};

use gridward_trust::{
    audit::{Direction, Entry, Head, Kind, Outcome, Timestamp, Trip},
    vetting,
};
use gridward_wire::{GridUrl, avatar::AvatarData};
use rusqlite::{Connection, params};
use serde_json::{Value, json};
use tempfile::TempDir;
use uuid::Uuid;

const ANY_PORT: &str = "127.0.0.1:0";
const ADA: Uuid = Uuid::from_u128(0xada0_1111_2222_4333_8444_5555_6666_7777);
const EVE: Uuid = Uuid::from_u128(0xe7e0_1111_2222_4333_8444_5555_6666_7777);
/// A formula, a terminal escape, and two characters that JSON does not have to escape.
const EVE_NAME: &str = "=Eve() \u{1b}[2J\u{9b}\u{202e}";

/// Oldest first: Ada leaves, Ada comes home with a planted object, Eve is refused.
const TRIPS: [Uuid; 3] =
    [Uuid::from_u128(0xa1 << 120), Uuid::from_u128(0xa2 << 120), Uuid::from_u128(0xb3 << 120)];

/// A directory in which `g` is a gateway that has seen [`TRIPS`].
struct Site(TempDir);

struct Ran {
    status: i32,
    out: String,
    err: String,
}

/// `gridward serve`, killed when this is dropped.
struct Serving {
    process: Child,
    _upstream: TcpListener,
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

impl Site {
    fn new() -> Self {
        let site = Self(TempDir::new().unwrap());
        site.ok("init --dir g --public-url http://home.example:8002 --upstream http://127.0.0.1:8012");
        assert_eq!(site.json("audit list --dir g --json")["trips"], json!([]));
        seed(&site.database());
        site
    }

    /// Serves on loopback ports that the system picks, before a grid that never answers.
    fn serve(&self) -> Serving {
        let upstream = TcpListener::bind(ANY_PORT).unwrap();
        let mut config: toml::Table = self.read("g/gridward.toml").parse().unwrap();
        config["upstream"] = format!("http://{}", upstream.local_addr().unwrap()).into();
        for (listener, free) in
            ["public", "departures", "admin"].map(|name| (name, TcpListener::bind(ANY_PORT)))
        {
            config["listen"][listener] = free.unwrap().local_addr().unwrap().to_string().into();
        }
        let free = [UdpSocket::bind(ANY_PORT), UdpSocket::bind(ANY_PORT)];
        config["listen"]["transit"] =
            free.map(|free| free.unwrap().local_addr().unwrap().to_string()).to_vec().into();
        self.write("g/gridward.toml", config.to_string());

        let process = self.command("serve --dir g").stderr(Stdio::piped()).spawn().unwrap();
        let mut serving = Serving { process, _upstream: upstream };
        let (mut log, mut said) = (BufReader::new(serving.process.stderr.as_mut().unwrap()), String::new());
        while !said.contains("serving") {
            assert!(log.read_line(&mut said).unwrap() > 0, "{said}");
        }
        serving
    }

    fn database(&self) -> Connection {
        Connection::open(self.0.path().join("g/gridward.db")).unwrap()
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gridward"));
        command.args(line.split(' ')).current_dir(&self.0).env("NO_COLOR", "1");
        command
    }

    fn run(&self, line: &str) -> Ran {
        let output = self.command(line).output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ran { status: output.status.code().unwrap(), out, err }
    }

    fn ok(&self, line: &str) -> String {
        let ran = self.run(line);
        assert_eq!(ran.status, 0, "{line}: {}{}", ran.out, ran.err);
        ran.out
    }

    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(line)).unwrap()
    }

    fn fails(&self, line: &str, status: i32, words: &str) {
        let ran = self.run(line);
        let said = ran.out + &ran.err;
        assert!(ran.status == status && said.contains(words), "{line}: exit {}: {said}", ran.status);
    }

    /// The places in [`TRIPS`] of those that are listed.
    fn listed(&self, options: &str) -> Vec<usize> {
        let page = self.json(format!("audit list --dir g --json {options}").trim());
        let place = |trip: &Value| TRIPS.iter().position(|id| trip["id"] == json!(id)).unwrap();
        page["trips"].as_array().unwrap().iter().map(place).collect()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), content).unwrap();
    }
}

/// Writes what serving those trips would have, a day apart and ending a minute ago.
fn seed(db: &Connection) {
    let before =
        AvatarData::parse(include_bytes!("../trust/tests/vetting/recorded/changed-out.json")).unwrap();
    let after =
        AvatarData::parse(include_bytes!("../trust/tests/vetting/recorded/changed-home.json")).unwrap();
    let vetted =
        vetting::homecoming(Some(&before), after, &Default::default(), gridward_trust::Mode::Restore);

    let crossing = |kind, avatar, name: &str, direction, [from, to]: [&str; 2]| Entry {
        kind,
        avatar: Some(avatar),
        name: Some(name.into()),
        direction: Some(direction),
        from: Some(format!("http://{from}.example:8002/")),
        to: Some(format!("http://{to}.example:8002/")),
        rule: Some("default".into()),
        ..Entry::default()
    };
    let end = Entry { kind: Kind::End, outcome: Some(Outcome::Arrived), ..Entry::default() };
    let verdict = Some(vetted.report.verdict.to_string());
    let stories = [
        vec![crossing(Kind::Admission, ADA, "Ada Lace", Direction::Departure, ["home", "beta"]), end.clone()],
        vec![
            crossing(Kind::Admission, ADA, "Ada Lace", Direction::Homecoming, ["beta", "home"]),
            Entry { kind: Kind::Vetting, verdict, detail: json!(vetted.report), ..Entry::default() },
            end,
        ],
        vec![Entry {
            reason: Some("That grid is blocked.".into()),
            ..crossing(Kind::Refusal, EVE, EVE_NAME, Direction::Arrival, ["gamma", "home"])
        }],
    ];

    let (mut head, now) = (Head::default(), Timestamp::from(SystemTime::now()).millis());
    for ((id, story), days_ago) in TRIPS.into_iter().zip(stories).zip([2, 1, 0]) {
        let (number, began) = (head.seq as i64 + 1, now - days_ago * 86_400_000 - 60_000);
        let mut trip = Trip::new(id, Timestamp::from_millis(began));
        for (entry, step) in story.into_iter().zip(0..) {
            let (at, mut entry) =
                (Timestamp::from_millis(began + step * 250), Entry { trip: Some(id), ..entry });
            let record = head.append(at, Uuid::new_v4().into_bytes(), &mut entry);
            let content = record.content.unwrap();
            let row =
                (record.seq as i64, at.millis(), id, record.digest, record.hash, content.salt, content.entry);
            db.execute("INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?)", row).unwrap();
            trip.fold(at, &entry);
        }
        let key = |url: &Option<String>| url.as_ref().map(|url| url.parse::<GridUrl>().unwrap().authority());
        let Trip { avatar, name, from, to, verdict, rule, reason, .. } = &trip;
        let (direction, outcome) = (trip.direction.unwrap().to_string(), trip.outcome.to_string());
        db.execute(
            "INSERT INTO trips VALUES (?, ?, ?, ?, ?, ?, NULL, ?, ?, ?, NULL, ?, ?, ?, NULL, ?, NULL, ?, ?)",
            params![
                number,
                id,
                began,
                trip.updated.millis(),
                avatar,
                name,
                direction,
                from,
                to,
                outcome,
                verdict,
                rule,
                reason,
                key(from),
                key(to)
            ],
        )
        .unwrap();
    }
    let held = &vetted.held[0];
    let row = (now, TRIPS[1], ADA, held.item, &held.name, &held.reason, &held.object);
    db.execute("INSERT INTO quarantine VALUES (1, ?, NULL, ?, ?, ?, ?, ?, ?)", row).unwrap();
}

#[test]
fn trips_are_listed_newest_first_by_any_filter_and_a_page_at_a_time() {
    let site = Site::new();
    site.write(
        "g/policy.toml",
        site.read("g/policy.toml") + "\n[grids.beta]\nurl = 'http://beta.example:8002'\nlevel = 'trusted'\n",
    );
    for (options, expected) in [
        ("--grid beta", &[1, 0][..]),
        ("", &[2, 1, 0]),
        (&format!("--avatar {ADA}"), &[1, 0]),
        ("--avatar lace --direction departure", &[0]),
        ("--grid HTTPS://Gamma.example:8002", &[2]),
        ("--verdict suspicious", &[1]),
        ("--verdict no-baseline", &[]),
        ("--outcome refused", &[2]),
        ("--since 36h --until 1h", &[1]),
        ("--until 2020-01-01", &[]),
    ] {
        assert_eq!(site.listed(options), expected, "{options}");
    }
    let page = site.json("audit list --dir g --json --limit 2");
    assert_eq!(site.listed(&format!("--after {}", page["next"].as_str().unwrap())), [0]);
    for field in ["id", "avatar", "name", "direction", "from", "to", "region", "outcome", "verdict", "reason"]
    {
        assert!(page["trips"][0].get(field).is_some(), "{field}");
    }
    assert_eq!(page["trips"][0]["name"], EVE_NAME);
    site.fails("audit list --dir g --since yesterday", 2, "is not a time");
}

#[test]
fn a_trip_is_told_from_the_start_of_its_id() {
    let site = Site::new();
    let story = site.ok("audit show --dir g a2");
    for words in ["Ada Lace", "+0.250 s  vetting", "suspicious", "rule: default", "Quarantine"] {
        assert!(story.contains(words), "{words}: {story}");
    }
    let story = site.json(&format!("audit show --dir g --json {}", TRIPS[1]));
    assert_eq!(story["records"][1]["detail"]["findings"][0]["class"], "suspicious");
    assert_eq!(story["held"][0]["number"], 1);
    site.fails("audit show --dir g a", 2, "more than one trip");
    site.fails("audit show --dir g c", 2, "there is no trip");
    site.fails("audit show --dir g Ada", 2, "there is no trip");
    site.fails("audit show --dir g Eve", 2, "not a trip's id");
}

#[test]
fn a_hostile_name_stays_text_in_every_output() {
    let site = Site::new();
    for command in ["list", "show b3", "export", "export --log", "export --log --format csv"] {
        for json in ["", " --json"] {
            let out = site.ok(&format!("audit {command} --dir g{json}"));
            assert!(out.contains("Eve()"), "{command}{json}");
            assert!(!out.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{command}{json}: {out:?}");
        }
    }
    for (command, rows) in [("export", 3), ("export --log --format csv", 6), ("export --outcome refused", 1)]
    {
        let table = site.ok(&format!("audit {command} --dir g"));
        let table: Vec<_> =
            csv::Reader::from_reader(table.as_bytes()).records().map(Result::unwrap).collect();
        assert_eq!(table.len(), rows, "{command}");
        assert_eq!(table.iter().flatten().filter(|cell| cell.starts_with("'=Eve()")).count(), 1, "{command}");
    }
}

#[test]
fn verify_exits_1_for_an_edit_or_a_wrecked_file() {
    let site = Site::new();
    assert_eq!(site.json("audit verify --dir g --json")["records"], 6);
    site.database().execute("UPDATE records SET entry = replace(entry, 'gamma', 'delta')", []).unwrap();
    site.fails("audit verify --dir g", 1, "record 6 was edited");
    site.fails("audit verify --dir g --json", 1, r#""intact":false"#);
    site.write("g/gridward.db", [7; 4096]);
    site.fails("audit verify --dir g", 1, "damaged");
}

#[test]
fn a_kept_checkpoint_shows_a_cut_tail_and_a_deleted_database() {
    let site = Site::new();
    let checkpoint = site.ok("audit export --dir g --checkpoint");
    site.write("kept", format!("\u{feff}{}\r\n\r\n", checkpoint.trim()));
    assert_eq!(site.json("audit verify --dir g --checkpoint kept --json")["signed_through"], 6);

    let cut =
        "DELETE FROM records WHERE seq = 6; DELETE FROM trips WHERE number = 6; DELETE FROM checkpoints";
    site.database().execute_batch(cut).unwrap();
    site.fails("audit verify --dir g --checkpoint kept", 1, "ends at record 5");
    fs::remove_file(site.0.path().join("g/gridward.db")).unwrap();
    site.fails("audit verify --dir g --checkpoint kept", 1, "ends at record 0");

    site.write("kept", "");
    site.fails("audit verify --dir g --checkpoint kept", 2, "holds no checkpoint");
}

#[test]
fn an_exported_log_is_verified_elsewhere_with_only_the_public_key() {
    let site = Site::new();
    site.ok(&format!("audit erase --dir g {EVE}"));
    let export = site.run("audit export --dir g --log --output log");
    let verify = format!("audit verify --file log --key {}", export.err.split_whitespace().last().unwrap());
    site.fails("audit export --dir g --output log", 2, "exists already");
    site.ok("audit export --dir g --json --output trips");
    fs::remove_dir_all(site.0.path().join("g")).unwrap();

    assert!(site.ok(&verify).contains("Intact: records 1 to 8"));
    site.fails(&format!("audit verify --file log --key sha256:{}", "0".repeat(64)), 1, "not signed by a key");
    site.fails("audit verify --dir g --file log", 2, "--key");
    site.fails(&verify.replace("--file log", "--file trips"), 2, "is not a log");

    let log = site.read("log");
    let lines: Vec<_> = log.lines().collect();
    for (changed, words) in [
        (log.replace("Ada Lace", "Ada Lice"), "record 1 was edited"),
        (lines[..5].join("\n"), "ends at record 4"),
        (lines[1..].join("\n"), "no checkpoint"),
        (log.clone() + "junk", "line 9"),
    ] {
        site.write("log", changed);
        site.fails(&verify, 1, words);
    }
}

#[test]
fn an_erased_person_is_in_no_file_and_the_log_still_verifies() {
    let site = Site::new();
    let erased = site.json(&format!("audit erase --dir g --json {ADA}"));
    assert_eq!(erased["erased"], json!({ "records": 5, "trips": 2, "other": 1, "mentions_kept": 0 }));
    for file in fs::read_dir(site.0.path().join("g")).unwrap().map(|entry| entry.unwrap().path()) {
        let bytes = if file.is_file() { fs::read(&file).unwrap() } else { continue };
        for trace in [&b"Ada Lace"[..], ADA.as_bytes(), ADA.to_string().as_bytes(), b"SceneObjectGroup"] {
            assert!(!bytes.windows(trace.len()).any(|window| window == trace), "{file:?}");
        }
    }
    assert_eq!(site.listed(""), [2]);
    assert_eq!(site.json("audit verify --dir g --json")["removed"], 5);
    assert!(site.ok(&format!("audit erase --dir g {ADA}")).starts_with("Nothing is kept"));
}

#[test]
fn a_quarantined_object_is_exported_and_stays_held_while_the_grid_is_down() {
    let site = Site::new();
    site.ok("audit export --dir g --held 1 --output object.xml");
    assert!(site.read("object.xml").starts_with("<scene><SceneObjectGroup"));
    assert!(site.json("audit export --dir g --held 1 --raw")["sog"].is_string());

    site.fails("audit release --dir g 1", 2, "It stays in quarantine");
    assert!(site.json("audit show --dir g --json a2")["held"][0]["released"].is_null());
    site.fails("audit release --dir g 2", 2, "nothing in quarantine has the number 2");
    site.fails("audit export --dir g --held 1 --verdict clean", 2, "cannot be used with");
}

#[test]
fn a_reader_that_has_gone_is_no_error_and_hides_no_fault() {
    let site = Site::new();
    for line in ["list", "show a2", "export", "export --log", "export --log --format csv"] {
        let (_, closed) = std::io::pipe().unwrap();
        let mut command = site.command(&format!("audit {line} --dir g"));
        assert!(command.stdout(closed).output().unwrap().status.success(), "{line}");
    }
    site.database().execute("DELETE FROM records WHERE seq = 2", []).unwrap();
    let (_, closed) = std::io::pipe().unwrap();
    assert_eq!(site.command("audit verify --dir g").stdout(closed).status().unwrap().code(), Some(1));
}

#[test]
fn a_directory_that_is_no_gateways_is_named_and_left_alone() {
    let site = Site(TempDir::new().unwrap());
    for command in ["audit list", "audit export", "backup ../copy"] {
        site.fails(&format!("{command} --dir ."), 2, "not a gateway's directory");
    }
    assert_eq!(fs::read_dir(&site.0).unwrap().count(), 0);
}

#[test]
fn a_backup_taken_while_serving_restores_the_log_the_keys_the_config_and_the_policy() {
    let site = Site::new();
    // While it serves, what follows is only in the write-ahead log.
    let serving = site.serve();
    site.ok("trust set --dir g spam.example blocked");
    site.ok("audit export --dir g --checkpoint --output kept");
    let settings = || ["g/gridward.toml", "g/policy.toml", "g/keys/identity.key"].map(|name| site.read(name));
    let before = settings();

    site.ok("backup --dir g backups/monday");
    site.fails("backup --dir g backups/monday", 2, "never overwrites");
    site.fails("backup --dir g g/inside", 2, "outside the directory");
    #[cfg(unix)]
    for (name, mode) in [
        ("backups/monday", 0o700),
        ("backups/monday/gridward.db", 0o600),
        ("backups/monday/keys/identity.key", 0o600),
    ] {
        use std::os::unix::fs::MetadataExt;
        assert_eq!(site.0.path().join(name).metadata().unwrap().mode() & 0o777, mode, "{name}");
    }

    drop(serving);
    fs::remove_dir_all(site.0.path().join("g")).unwrap();
    fs::rename(site.0.path().join("backups/monday"), site.0.path().join("g")).unwrap();
    assert_eq!(settings(), before);
    let _serving = site.serve();
    assert_eq!(site.listed(""), [2, 1, 0]);
    site.ok(&format!("audit erase --dir g {EVE}"));
    assert_eq!(site.json("audit verify --dir g --checkpoint kept --json")["removed"], 1);
}
