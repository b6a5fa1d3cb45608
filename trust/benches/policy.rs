//! Deciding among, and loading, 100,000 rules: `cargo bench -p gridward-trust --bench policy`.
#![allow(clippy::unwrap_used)]

use std::{
    fmt::Write,
    net::{IpAddr, Ipv4Addr},
    sync::LazyLock,
    time::SystemTime,
};

use divan::{Bencher, black_box};
use gridward_trust::policy::{Crossing, Policy, TEMPLATE, Way};
use gridward_wire::GridUrl;
use uuid::Uuid;

const RULES: u32 = 100_000;
const VIEWER_PATTERNS: u32 = 20;
/// Enough different travellers that their rules are not all in the processor's cache.
const TRAVELLERS: u32 = 20_000;

/// Grids, wildcards, ranges of 17 lengths, avatars and MACs in equal parts, as an import writes them.
static TEXT: LazyLock<String> = LazyLock::new(|| {
    let mut text = TEMPLATE.to_owned();
    for n in 0..RULES {
        let (key, value) = match n % 5 {
            _ if n < VIEWER_PATTERNS => ("viewer", format!("Copybot{n}|Ripper {n}")),
            0 => ("grid", format!("http://hg.grid{n}.example:8002")),
            1 => ("host", format!("*.farm{n}.example")),
            2 => ("address", format!("{}/{}", Ipv4Addr::from((n / 5) << 16), 16 + n % 17)),
            3 => ("avatar", Uuid::from_u128(n.into()).to_string()),
            _ => ("mac", format!("{n:032x}")),
        };
        let rest = "level = \"blocked\"\nsource = \"bans.txt\"\nadded = 2030-01-01";
        write!(text, "\n[[rules]]\n{key} = \"{value}\"\n{rest}\n").unwrap();
    }
    text
});

fn main() {
    divan::main();
}

#[divan::bench(sample_count = 5)]
fn load(bencher: Bencher) {
    let text = &*TEXT;
    bencher.bench(|| Policy::parse(text).unwrap());
}

/// Every fact is known, and the traveller comes by way of a third grid, which is judged too.
#[divan::bench(args = ["admitted", "refused"], sample_count = 200, sample_size = 1000)]
fn decide(bencher: Bencher, outcome: &str) {
    let policy = Policy::parse(&TEXT).unwrap();
    let first = if outcome == "refused" { 0 } else { RULES };
    let travellers: Vec<(GridUrl, Uuid, String, [IpAddr; 2])> = (VIEWER_PATTERNS..TRAVELLERS)
        .map(|n| {
            let id = first + n * 5;
            let home = format!("http://hg.grid{id}.example:8002").parse().unwrap();
            let addresses = [0xc000_0000, 0xd000_0000].map(|net| Ipv4Addr::from(net + n * 4099).into());
            (home, Uuid::from_u128((id + 3).into()), format!("{:032x}", id + 4), addresses)
        })
        .collect();
    let via = "http://hg.elsewhere.example:8002".parse().unwrap();
    let now = SystemTime::now();
    let mut crossings = travellers.iter().cycle().map(|(home, avatar, digest, addresses)| Crossing {
        grid: Some(home),
        via: Some(&via),
        avatar: Some(*avatar),
        addresses,
        viewer: Some("Firestorm-Releasex64 7.1.11.76496"),
        mac: Some(digest),
        id0: Some("0123456789abcdef0123456789abcdef"),
        region: Some("Welcome Plaza"),
        complete: true,
        ..Crossing::new(Way::In)
    });
    bencher.bench_local(|| {
        let verdict = policy.decide(black_box(&crossings.next().unwrap()), now);
        assert_eq!(verdict.is_err(), first == 0);
    });
}
