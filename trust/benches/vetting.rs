//! The cost of comparing two avatars of 38 attachments, by prims per attachment.
//!
//! The goals: `inflate_parse_and_compare` takes at most twice as long as
//! `inflate_and_parse_json`, and at most 12 times as long for ten times the prims.

#![expect(clippy::unwrap_used, clippy::indexing_slicing, reason = "a benchmark on its own data")]

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/vetting/outfit.rs"]
mod outfit;

use divan::Bencher;
use gridward_trust::vetting::{self, Verdict};
use gridward_wire::{
    avatar::{AvatarData, MAX_BYTES},
    gzip,
};
use outfit::Outfit;

const PRIMS: [u64; 2] = [50, 500];

fn main() {
    divan::main();
}

#[divan::bench(args = PRIMS, sample_count = 20)]
fn inflate_and_parse_json(bencher: Bencher, prims: u64) {
    let trip = trip(prims);
    bencher.bench(|| {
        trip.each_ref().map(|body| serde_json::from_slice::<serde_json::Value>(&inflate(body)).unwrap())
    });
}

#[divan::bench(args = PRIMS, sample_count = 20)]
fn inflate_parse_and_compare(bencher: Bencher, prims: u64) {
    let trip = trip(prims);
    bencher.bench(|| {
        let [before, after] = trip.each_ref().map(|body| AvatarData::parse(&inflate(body)).unwrap());
        assert_eq!(vetting::compare(&before, &after).verdict, Verdict::Clean);
        [before, after]
    });
}

fn inflate(body: &[u8]) -> Vec<u8> {
    gzip::inflate(body, MAX_BYTES).unwrap()
}

/// The two gzipped PUTs of an honest trip. Every prim differs, as it does in a real one.
fn trip(prims: u64) -> [Vec<u8>; 2] {
    let mut outfit = Outfit::new(38, prims);
    let out = gzip::deflate(outfit.json().to_string().as_bytes());
    for thing in &mut outfit.things {
        thing.prims[0].set("Text", "back home");
        thing.prims[1..].reverse();
        for (number, prim) in thing.prims.iter_mut().enumerate() {
            prim.set("LocalId", number).set("ParentID", 7).set("RegionHandle", 2_199_023_256_064_000_u64);
        }
    }
    [out, gzip::deflate(outfit.json().to_string().as_bytes())]
}
