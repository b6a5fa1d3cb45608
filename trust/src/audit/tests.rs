use std::convert::Infallible;

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use ring::hmac;
use serde_json::json;
use uuid::Uuid;

use super::{entry::MAX_DETAIL_BYTES, export::*, *};

const OURS: &[u8] = b"our key";

/// The chain does not care how signatures are made.
fn signer(key: &[u8]) -> impl Fn(&[u8]) -> Result<Signature, Infallible> {
    move |message| {
        let value = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), message).as_ref().to_vec();
        Ok(Signature { key: key.to_vec(), value })
    }
}

fn at(millis: i64) -> Timestamp {
    Timestamp::from_millis(millis)
}

#[derive(Default, Clone)]
struct Log {
    head: Head,
    records: Vec<Record>,
    checkpoints: Vec<Checkpoint>,
}

impl Log {
    fn of(count: u8) -> Self {
        let mut log = Self::default();
        (0..count).for_each(|n| log.add(Entry { name: Some(format!("Traveller {n}")), ..Entry::default() }));
        log.checkpoint(OURS);
        log
    }

    fn add(&mut self, mut entry: Entry) {
        self.records.push(self.head.append(at(1000), [self.head.seq as u8; 16], &mut entry));
    }

    fn checkpoint(&mut self, key: &[u8]) {
        self.checkpoints.push(Checkpoint::sign(self.head, at(2000), signer(key)).unwrap());
    }

    fn account(&mut self, kind: Kind, run: (u64, u64), key: &[u8]) {
        let removal = Removal::sign(self.head, [run], 0, signer(key)).unwrap();
        self.add(Entry { kind, detail: json!(removal), ..Entry::default() });
    }

    fn verify(&self) -> Verification {
        let mut verifier =
            Verifier::new(|signature, message| Ok(signature) == signer(OURS)(message).as_ref());
        self.checkpoints.iter().for_each(|checkpoint| verifier.checkpoint(checkpoint));
        self.records.iter().for_each(|record| drop(verifier.record(record)));
        verifier.finish()
    }
}

#[test]
fn an_untouched_log_is_intact_and_says_how_far_it_is_signed() {
    let mut log = Log::of(5);
    log.add(Entry::default());
    let found = log.verify();
    assert!(found.intact);
    assert_eq!((found.records, found.first, found.last, found.signed_through), (6, 1, 6, 5));
}

/// Worked out with Python's hashlib from the description in docs/auditing.md.
#[test]
fn the_hashes_are_the_documented_ones() {
    let record = Head::default().append(at(1000), [7; 16], &mut Entry::default());
    assert_eq!(record.content.unwrap().entry, r#"{"kind":"step"}"#);
    assert_eq!(hex::encode(record.hash), "80e0ec9395b918d63c9dbe56168520af2392ba668ed46a739734f85bf152819d");
}

#[test]
fn each_kind_of_tampering_is_named() {
    let faults_after = |tamper: fn(&mut Vec<Record>)| {
        let mut log = Log::of(5);
        tamper(&mut log.records);
        log.verify().faults
    };
    assert_eq!(faults_after(|log| log[2].content.as_mut().unwrap().entry = "{}".into()), [Fault::Edited(3)]);
    assert_eq!(faults_after(|log| log[2].at = at(5)), [Fault::Unlinked(3)]);
    assert_eq!(faults_after(|log| log[2].content = None), [Fault::Emptied(3)]);
    assert_eq!(faults_after(|log| drop(log.remove(2))), [Fault::OutOfPlace { expected: 3, found: 4 }]);
    assert_eq!(faults_after(|log| drop(log.remove(0))), [Fault::CutStart(2)]);
    assert_eq!(faults_after(|log| log.truncate(3)), [Fault::CutTail { last: 3, signed: 5 }]);
    assert_eq!(faults_after(Vec::clear), [Fault::CutTail { last: 0, signed: 5 }]);
}

#[test]
fn a_chain_made_anew_does_not_fit_the_checkpoint() {
    let mut forged = Log { checkpoints: Log::of(3).checkpoints, ..Log::default() };
    (0..3).for_each(|_| forged.add(Entry::default()));
    assert_eq!(forged.verify().faults, [Fault::Rewritten(3)]);

    forged.checkpoints.clear();
    forged.checkpoint(b"their key");
    assert_eq!(forged.verify().faults, [Fault::ForgedCheckpoint(3)]);
}

#[test]
fn an_erasure_answers_for_the_records_that_it_lists_and_no_others() {
    let mut log = Log::of(5);
    log.records[1].content = None;
    log.account(Kind::Erasure, (2, 2), OURS);
    assert_eq!((log.verify().intact, log.verify().removed), (true, 1));

    log.records[2].content = None;
    assert_eq!(log.verify().faults, [Fault::Emptied(3)]);
}

#[test]
fn a_later_checkpoint_does_not_bless_a_forged_erasure() {
    let mut log = Log::of(5);
    log.records[1].content = None;
    log.account(Kind::Erasure, (2, 2), b"their key");
    log.checkpoint(OURS);
    assert_eq!(log.verify().faults, [Fault::ForgedRemoval(6), Fault::Emptied(2)]);
}

#[test]
fn a_removal_from_a_faulty_log_says_so_and_cannot_be_made_not_to() {
    let mut log = Log::of(5);
    let removal = Removal::sign(log.head, [], 2, signer(OURS)).unwrap();
    let mut denied = log.clone();
    log.add(Entry { kind: Kind::Erasure, detail: json!(removal), ..Entry::default() });
    assert_eq!(log.verify().faults, [Fault::FaultyBeforeRemoval(6)]);

    denied.add(Entry {
        kind: Kind::Erasure,
        detail: json!(Removal { faults: 0, ..removal }),
        ..Entry::default()
    });
    assert_eq!(denied.verify().faults, [Fault::ForgedRemoval(6)]);
}

#[test]
fn a_signed_erasure_is_good_in_its_own_place_only() {
    let mut log = Log::of(5);
    log.account(Kind::Erasure, (2, 2), OURS);
    let copy = serde_json::from_str(&log.records[5].content.as_ref().unwrap().entry).unwrap();
    log.add(copy);
    assert_eq!(log.verify().faults, [Fault::ForgedRemoval(7)]);
}

#[test]
fn retention_answers_for_the_start_of_the_log_as_far_as_it_signed() {
    let mut log = Log::of(2);
    (0..4).for_each(|_| log.add(Entry::default()));
    log.account(Kind::Retention, (1, 3), OURS);
    log.records.drain(..2);
    log.records[0].content = None;
    assert_eq!((log.verify().intact, log.verify().outlived_checkpoints), (true, 1));

    log.records.remove(0);
    log.records[0].content = None;
    assert_eq!(log.verify().faults, [Fault::CutStart(4), Fault::Emptied(4)]);
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_one_change_to_a_signed_log_is_found(place in 0..8usize, other in 1..8usize, byte in 0..16usize, how in 0..9) {
        let mut log = Log::of(8);
        let records = &mut log.records;
        match how {
            0 => records[place].seq += other as u64,
            1 => records[place].at = at(byte as i64),
            2 => records[place].digest[byte] ^= 1,
            3 => records[place].hash[byte] ^= 1,
            4 => records[place].content.as_mut().unwrap().salt[byte] ^= 1,
            5 => records[place].content.as_mut().unwrap().entry.insert(byte, ' '),
            6 => records.swap(place, (place + other) % 8),
            7 => records.insert(other, records[place].clone()),
            _ => drop(records.remove(place)),
        }
        prop_assert!(!log.verify().intact);
    }

    #[test]
    fn any_text_survives_export_and_cannot_steer_a_terminal(text in prop::collection::vec(any::<char>(), 0..40)) {
        let name = text.into_iter().chain("\u{9b}\u{202e}\u{7f}\n".chars()).collect::<String>();
        let mut log = Log::default();
        log.add(Entry { name: Some(name.clone()), ..Entry::default() });
        let line = Line::Record(log.records[0].clone());
        let encoded = line.clone().encode().unwrap();
        prop_assert!(!encoded.contains(|c: char| c.is_control() || c == '\u{202e}'), "{encoded:?}");
        prop_assert_eq!(&serde_json::from_str::<serde_json::Value>(&encoded).unwrap()["entry"]["name"], &json!(name));
        prop_assert_eq!(Line::parse(&encoded).unwrap(), line);
    }
}

#[test]
fn checkpoints_and_emptied_records_survive_export() {
    let mut log = Log::of(1);
    log.records[0].content = None;
    for line in [Line::Record(log.records.remove(0)), Line::Checkpoint(log.checkpoints.remove(0))] {
        assert_eq!(Line::parse(&line.clone().encode().unwrap()).unwrap(), line);
    }
}

#[test]
fn a_field_added_to_an_exported_record_is_refused() {
    let line = Line::Record(Log::of(1).records.remove(0)).encode().unwrap();
    assert!(Line::parse(&line.replacen('{', r#"{"name":"Another","#, 1)).is_err());
}

#[test]
fn names_stay_text_in_a_spreadsheet() {
    for (name, cell) in [
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("-2", "'-2"),
        ("a;+1", "a;'+1"),
        ("\t=1", "\\t=1"),
        ("Anne-Marie Ré", "Anne-Marie Ré"),
    ] {
        let entry = Entry { name: Some(name.into()), ..Entry::default() };
        let mut trip = Trip::default();
        trip.fold(at(0), &entry);
        assert_eq!(trip_cells(&trip)[4], cell);
        assert_eq!(entry_cells(1, at(0), &entry)[5], cell);
    }
}

#[test]
fn later_fields_win_unless_they_are_empty() {
    let mut trip = Trip::new(Uuid::max(), at(1));
    trip.fold(at(1), &Entry { name: Some("Ada".into()), region: Some("Old".into()), ..Entry::default() });
    assert_eq!(trip.outcome, Outcome::Open);
    let refusal =
        Entry { kind: Kind::Refusal, name: Some("".into()), region: Some("New".into()), ..Entry::default() };
    trip.fold(at(9), &refusal);
    assert_eq!((trip.name.as_deref(), trip.region.as_deref()), (Some("Ada"), Some("New")));
    assert_eq!((trip.began, trip.updated, trip.outcome), (at(1), at(9), Outcome::Refused));
}

#[test]
fn an_oversized_entry_is_recorded_cut_and_says_so() {
    let detail = json!("x".repeat(MAX_DETAIL_BYTES));
    let mut entry = Entry { name: Some("é".repeat(5000)), detail, ..Entry::default() };
    let text = Head::default().append(at(0), [0; 16], &mut entry).content.unwrap().entry;
    assert_eq!(serde_json::from_str::<Entry>(&text).unwrap(), entry);
    assert_eq!(entry.name.unwrap(), "é".repeat(1024) + "…");
    assert!(entry.detail["omitted_bytes"].as_u64().unwrap() > MAX_DETAIL_BYTES as u64);
}

#[test]
fn times_are_read_in_any_zone_and_written_in_utc() {
    let read = |text: &str| text.parse::<Timestamp>().map(|time| time.to_string());
    assert_eq!(read("2026-03-01T14:30:00.25+01:00").unwrap(), "2026-03-01T13:30:00.250Z");
    assert_eq!(read("2026-03-01").unwrap(), "2026-03-01T00:00:00.000Z");
    assert!(read("yesterday").is_err());
    assert_eq!(at(i64::MAX).to_string(), "9999-12-31T23:59:59.999Z");
}
