//! The exported audit log, through to its verifier, and entries on their way into it.

use std::{convert::Infallible, sync::LazyLock};

use gridward_fuzz::{accepted, assert_printable, now};
use gridward_trust::audit::{
    Checkpoint, Entry, Head, Kind, Record, Removal, Signature, Timestamp, Verifier,
    export::{Line, entry_cells},
};
use ring::hmac;
use serde_json::json;

/// An erased record, a whole one, and the erasure.
static RECORDS: LazyLock<[Record; 3]> = LazyLock::new(|| {
    let mut head = Head::default();
    let [mut erased, whole] = [(); 2].map(|()| head.append(now().into(), [1; 16], &mut entry()));
    erased.content = None;
    let Ok(removal) = Removal::sign(head, [(1, 1)], 0, sign);
    let mut erasure = Entry { kind: Kind::Erasure, detail: json!(removal), ..Entry::default() };
    [erased, whole, head.append(now().into(), [2; 16], &mut erasure)]
});

pub fn seeds() -> Vec<Vec<u8>> {
    let Ok(checkpoint) = Checkpoint::sign(RECORDS[2].head(), now().into(), sign);
    let lines = [Line::Checkpoint(checkpoint)].into_iter().chain(RECORDS.clone().map(Line::Record));
    let log: String = lines.map(|line| line.encode().unwrap() + "\n").collect();
    [log, json!(entry()).to_string(), "2030-01-02T03:04:05.678+01:00".into()].map(String::into_bytes).into()
}

pub fn check(text: &str) -> bool {
    let time =
        accepted(text.parse::<Timestamp>()).inspect(|time| assert_eq!(time.to_string().parse(), Ok(*time)));
    let entry = serde_json::from_str(text).map(check_entry);
    time.is_some() | entry.is_ok() | check_log(text)
}

/// What the verifier calls intact and signed is what was written.
fn check_log(text: &str) -> bool {
    let mut verifier = Verifier::new(|signature, message| Ok(signature) == sign(message).as_ref());
    let mut records = Vec::new();
    for line in text.lines().map_while(|line| accepted(Line::parse(line))) {
        let written = line.clone().encode().unwrap();
        assert_eq!(Line::parse(&written).unwrap().encode(), Ok(written));
        match line {
            Line::Checkpoint(checkpoint) => verifier.checkpoint(&checkpoint),
            Line::Record(record) => records.push(record),
        }
    }
    records.iter().for_each(|record| drop(verifier.record(record)));
    let found = verifier.finish();
    let is_vouched_for = found.intact && found.signed_through > 0;
    if is_vouched_for {
        records.retain(|record| record.seq <= found.signed_through);
        assert!(RECORDS.ends_with(&records) && records.len() >= 2, "{found:?}");
    }
    is_vouched_for
}

/// Any entry survives export byte for byte, and is harmless on a terminal and in a spreadsheet.
fn check_entry(mut entry: Entry) {
    let record = Head::default().append(now().into(), [1; 16], &mut entry);
    let written = Line::Record(record.clone()).encode().unwrap();
    assert_printable(&written);
    assert_eq!(Line::parse(&written), Ok(Line::Record(record)));
    for cell in entry_cells(1, now().into(), &entry) {
        assert_printable(&cell);
        assert!(cell.split(';').all(|part| !part.trim().starts_with(['=', '+', '-', '@'])), "{cell}");
    }
}

fn entry() -> Entry {
    Entry { name: Some("Ada; =1".into()), detail: json!({ "worn": [1.5, "é"] }), ..Entry::default() }
}

/// The chain does not care how signatures are made.
fn sign(message: &[u8]) -> Result<Signature, Infallible> {
    let value = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b"key"), message).as_ref().to_vec();
    Ok(Signature { key: b"key".to_vec(), value })
}
