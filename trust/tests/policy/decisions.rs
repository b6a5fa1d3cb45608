use std::net::IpAddr;

use gridward_trust::{Level::*, Limits, Mode, policy::TEMPLATE};
use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

fn beta(more: &str) -> String {
    let grid = "[grids.Beta]\nurl = 'http://beta.test:9100'\naliases = ['old.test:8002']";
    format!("{OPEN}{grid}\nkeys = ['{}', '{}']\n{more}\n", pin('a'), pin('b'))
}

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

#[test]
fn the_template_admits_strangers_as_untrusted_both_ways() {
    let grid = url("a.test");
    for way in [Way::In, Way::Out] {
        let admission = policy(TEMPLATE, &[]).decide(&Crossing { way, ..arrival(&grid) }, now()).unwrap();
        assert_eq!(
            (admission.level(), admission.rule(), admission.vetting()),
            (Untrusted, "default", Mode::Restore)
        );
    }
}

#[test]
fn a_partner_is_found_by_nickname_alias_and_either_key_until_it_expires() {
    let policy = policy(&beta("level = 'partner'\nexpires = 2030-01-02"), &[]);
    assert_eq!(policy.grid_named("bETA").unwrap().nickname(), "Beta");
    assert!(policy.partner_at(&url("https://OLD.test:8002/"), now()).is_some());
    assert!(policy.partner_with_key(&pin('b'), now()).is_some());
    assert!(policy.partner_with_key(&pin('c'), now()).is_none());
    assert_eq!(level_from(&policy, "old.test:8002"), Partner);
    assert!(policy.partner_with_key(&pin('b'), now() + DAY).is_none());
    assert_eq!(policy.decide(&arrival(&url("old.test:8002")), now() + DAY).unwrap().level(), Untrusted);
}

#[test]
fn case_scheme_default_port_and_slash_do_not_get_past_a_block() {
    let policy = policy(OPEN, &["grid = 'HTTP://Bad.Test/'; level = 'blocked'"]);
    for spelling in ["bad.test", "https://BAD.test/", "http://bad.test:80", "bad.test.:443"] {
        assert_eq!(level_from(&policy, spelling), Blocked, "{spelling}");
    }
    assert_eq!(level_from(&policy, "bad.test:8002"), Untrusted);
}

#[test]
fn the_closest_name_for_a_grid_wins() {
    let policy = policy(
        OPEN,
        &[
            "grid = 'x.good.farm.test:9000'; level = 'blocked'",
            "host = '*.good.farm.test'; level = 'trusted'",
            "host = '*.farm.test'; level = 'blocked'",
        ],
    );
    for (grid, expected) in [
        ("farm.test", Blocked),
        ("a.b.farm.test:8002", Blocked),
        ("myfarm.test", Untrusted),
        ("x.good.farm.test:8002", Trusted),
        ("x.good.farm.test:9000", Blocked),
    ] {
        assert_eq!(level_from(&policy, grid), expected, "{grid}");
    }
}

#[test]
fn each_kind_of_condition_blocks_only_whom_it_names() {
    let grid = url("beta.test:9100");
    let addresses = [ip("2001:db8::1"), ip("::ffff:192.0.2.7")];
    let crossing = Crossing {
        avatar: Some(AVATAR),
        addresses: &addresses,
        viewer: Some("Firestorm-Release 7.1"),
        mac: Some("AB12"),
        id0: Some("cd34"),
        region: Some("Île Verte"),
        user_level: Some(50),
        ..arrival(&grid)
    };
    for (key, hit, miss) in [
        ("avatar", &*AVATAR.to_string(), "11111111-2222-4333-8444-000000000000"),
        ("address", "192.0.2.99/24", "192.0.3.0/24"),
        ("address", "::ffff:192.0.2.7", "192.0.2.8"),
        ("address", "2001:db8::/32", "2001:db9::/32"),
        ("viewer", "imprudence|^firestorm", "^Release"),
        ("viewer_except", "Singularity", "FIRE"),
        ("mac", "aB12", "cd34"),
        ("id0", "CD34", "cd3"),
        ("region", "île verte", "Île"),
        ("user_level", "..50", "51.."),
    ] {
        for (value, expected) in [(hit, Blocked), (miss, Partner)] {
            let policy = policy(&beta("level = 'partner'"), &[&format!("{key} = '{value}'; in = 'blocked'")]);
            assert_eq!(level(&policy, crossing), expected, "{key} = {value}");
            assert_eq!(level(&policy, Crossing { way: Way::Out, ..crossing }), Partner);
            assert_eq!(policy.uses_user_levels(), key == "user_level");
        }
    }
}

#[test]
fn only_an_exception_that_names_the_grid_lifts_its_block() {
    let (grid, block) = (url("bad.test"), "host = 'bad.test'; level = 'blocked'");
    let crossing = Crossing { avatar: Some(AVATAR), ..arrival(&grid) };
    let loose = policy(OPEN, &[block, &format!("avatar = '{AVATAR}'; level = 'trusted'")]);
    assert_eq!(level(&loose, crossing), Blocked);
    assert!(loose.explain(&crossing, now()).steps[1].ends_with("does not lift the block on host bad.test."));
    let tied = policy(OPEN, &[block, &format!("avatar = '{AVATAR}'; grid = 'bad.test'; level = 'trusted'")]);
    assert_eq!(level(&tied, crossing), Trusted);
}

#[test]
fn a_welcome_caller_does_not_excuse_a_blocked_client() {
    let policy = policy(
        OPEN,
        &[
            "address = '192.0.2.0/24'; level = 'blocked'",
            "address = '192.0.2.7'; level = 'trusted'",
            "address = '198.51.100.1'; level = 'trusted'",
        ],
    );
    let grid = url("a.test");
    let from = |addresses: &[IpAddr]| level(&policy, Crossing { addresses, ..arrival(&grid) });
    assert_eq!(from(&[ip("192.0.2.7")]), Trusted);
    assert_eq!(from(&[ip("192.0.2.8"), ip("198.51.100.1")]), Blocked);
    assert_eq!(level_from(&policy, "192.0.2.8:8002"), Blocked);
}

#[test]
fn a_refusal_shows_the_message_or_the_end_but_never_the_note_or_the_id() {
    let grid = url("a.test");
    let crossing = Crossing { avatar: Some(AVATAR), ..arrival(&grid) };
    let ban =
        format!("avatar = '{AVATAR}'; in = 'blocked'; note = 'secret'; expires = 2030-01-01T03:00:00+02:00");
    let denial = policy(OPEN, &[&ban]).decide(&crossing, now()).unwrap_err();
    assert_eq!(denial.rule(), "avatar rule at line 5");
    assert_eq!(
        denial.message(),
        "You are not allowed to visit this grid. The block ends 2030-01-01 01:00 UTC."
    );
    assert!(policy(OPEN, &[&ban]).decide(&crossing, now() + Duration::from_secs(3600)).is_ok());
    let worded = policy(OPEN, &[&format!("{ban}; message = 'Ask Ann.'")]);
    assert_eq!(worded.decide(&crossing, now()).unwrap_err().message(), "Ask Ann.");
}

#[test]
fn residents_always_come_home() {
    let policy = policy(CLOSED, &[&format!("avatar = '{AVATAR}'; level = 'blocked'")]);
    let grid = url("bad.test");
    let crossing = Crossing { avatar: Some(AVATAR), via: Some(&grid), resident: true, ..arrival(&grid) };
    assert_eq!(policy.decide(&crossing, now()).unwrap().vetting(), Mode::Restore);
    assert_eq!(level(&policy, Crossing { way: Way::Out, ..crossing }), Blocked);
}

#[test]
fn a_visitor_is_no_more_trusted_than_the_grid_just_left() {
    let head = beta("level = 'partner'").replace(OPEN, CLOSED);
    let policy = policy(&head, &["host = 'bad.test'; level = 'blocked'"]);
    let (home, stranger, bad) = (url("beta.test:9100"), url("a.test"), url("bad.test"));
    let admission = policy.decide(&Crossing { via: Some(&stranger), ..arrival(&home) }, now()).unwrap();
    assert_eq!((admission.level(), admission.vetting()), (Untrusted, Mode::Restore));
    assert_eq!(level(&policy, Crossing { via: Some(&bad), ..arrival(&home) }), Blocked);
}

#[test]
fn an_early_answer_refuses_only_when_no_exception_can_follow() {
    let policy = policy(CLOSED, &["host = 'a.test'; region = 'Welcome'; in = 'untrusted'"]);
    let (a, b) = (url("a.test"), url("b.test"));
    let early = |grid, region| Crossing { grid, region, ..Crossing::new(Way::In) };
    assert_eq!(level(&policy, early(None, None)), Untrusted);
    assert_eq!(level(&policy, early(Some(&a), None)), Untrusted);
    assert_eq!(level(&policy, early(Some(&a), Some("Vault"))), Blocked);
    assert_eq!(level(&policy, early(Some(&b), None)), Blocked);
    assert_eq!(level(&policy, arrival(&a)), Blocked);
}

#[test]
fn terms_come_with_the_level_and_observe_only_waives_them() {
    let head =
        format!("{OPEN}[levels.untrusted]\narrivals_per_minute = 5\nmax_scripts = 9\nconsent = true\n");
    let grid = url("a.test");
    let first_time = Crossing { avatar: Some(AVATAR), complete: false, ..arrival(&grid) };
    let enforced = policy(&head, &[]);
    assert!(enforced.decide(&first_time, now()).unwrap_err().needs_consent());
    let admission = enforced.decide(&Crossing { consented: true, ..first_time }, now()).unwrap();
    assert_eq!((admission.arrivals_per_minute(), admission.limits().scripts), (Some(5), Some(9)));

    let observed = policy(&format!("observe_only = true\n{head}"), &[]).decide(&first_time, now()).unwrap();
    assert_eq!(observed.would_refuse().unwrap().rule(), "levels.untrusted.consent");
    assert_eq!((observed.vetting(), observed.limits()), (Mode::Report, Limits::default()));
}

#[test]
fn a_homecoming_is_vetted_as_the_strictest_grid_visited_asks() {
    let rules = ["host = 'ok.test'; level = 'trusted'"];
    let visited = [url("beta.test:9100"), url("ok.test"), url("a.test")];
    let usual = policy(&beta("level = 'partner'"), &rules);
    let modes = [0, 1, 2, 3].map(|count| usual.vetting_after(&visited[..count], now()));
    assert_eq!(modes, [Mode::Restore, Mode::Off, Mode::Report, Mode::Restore]);
    let wary = policy(&beta("level = 'partner'\nvetting = 'restore'"), &rules);
    assert_eq!(wary.vetting_after(&visited[..1], now()), Mode::Restore);
    let lax_but_blocked = policy(&beta("level = 'blocked'\nvetting = 'off'"), &rules);
    assert_eq!(lax_but_blocked.vetting_after(&visited[..1], now()), Mode::Restore);
}

#[test]
fn a_block_covers_messages_assets_and_lookups_as_far_as_they_can_be_attributed() {
    let policy = policy(
        &format!("{CLOSED}[levels.trusted]\nexport_assets = false\n"),
        &["address = '192.0.2.0/24'; level = 'blocked'", "host = 'ok.test'; level = 'trusted'"],
    );
    let (ok, stranger) = (url("ok.test"), url("a.test"));
    let allowed = |grid, address| {
        let contact = policy.may_contact(grid, None, ip(address), now()).is_ok();
        [
            contact,
            policy.may_locate(grid, ip(address), now()),
            policy.exports_assets(grid, ip(address), now()),
        ]
    };
    // A closed grid tells no unknown caller where its residents are.
    assert_eq!(allowed(None, "198.51.100.1"), [true, false, true]);
    assert_eq!(allowed(None, "192.0.2.1"), [false; 3]);
    assert_eq!(allowed(Some(&stranger), "198.51.100.1"), [false; 3]);
    assert_eq!(allowed(Some(&ok), "198.51.100.1"), [true, true, false]);
}

#[test]
fn a_pattern_sees_only_the_start_of_an_endless_viewer_name() {
    let (policy, grid) = (policy(OPEN, &["viewer_except = 'Firestorm'; in = 'blocked'"]), url("a.test"));
    for (padding, expected) in [(300, Untrusted), (400, Blocked)] {
        let name = format!("{}Firestorm", "€".repeat(padding));
        assert_eq!(level(&policy, Crossing { viewer: Some(&name), ..arrival(&grid) }), expected);
    }
}

fn any_rule() -> impl Strategy<Value = String> {
    let one_of = |choices: &'static [&'static str]| proptest::sample::select(choices);
    (
        one_of(&["", "host = '*.test'; ", "host = 'a.test'; ", "grid = 'b.test'; "]),
        one_of(&["", "", "address = '192.0.2.0/24'; ", "address = '192.0.2.7'; "]),
        one_of(&["", "", "mac = 'aa'; ", "region = 'r'; ", "viewer_except = 'v'; "]),
        one_of(&["blocked", "blocked", "untrusted", "trusted"]),
    )
        .prop_filter("needs a condition", |(a, b, c, _)| a.len() + b.len() + c.len() > 0)
        .prop_map(|(a, b, c, level)| format!("{a}{b}{c}level = '{level}'"))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, cases: 200, ..ProptestConfig::default() })]

    #[test]
    fn an_address_meets_every_range_that_holds_it(
        ranges in proptest::collection::vec((any::<u8>(), 24..=32u8), 1..12),
        last: u8,
    ) {
        let rules: Vec<_> = ranges.iter().map(|(n, bits)| format!("address = '192.0.2.{n}/{bits}'; in = 'blocked'")).collect();
        let policy = policy(OPEN, &rules.iter().map(String::as_str).collect::<Vec<_>>());
        let (grid, addresses) = (url("a.test"), [IpAddr::from([192, 0, 2, last])]);
        let steps = policy.explain(&Crossing { addresses: &addresses, ..arrival(&grid) }, now()).steps;
        let holding = ranges.iter().filter(|(n, bits)| u32::from(n ^ last) >> (32 - bits) == 0).count();
        prop_assert_eq!(steps.iter().filter(|step| step.contains("says blocked")).count(), holding);
    }

    #[test]
    fn order_never_matters_and_an_early_refusal_is_never_overturned(
        rules in proptest::collection::vec(any_rule(), 0..6),
        closed: bool,
    ) {
        let head = format!("{}[levels.untrusted]\nconsent = {}\n", if closed { CLOSED } else { OPEN }, rules.len() == 3);
        let mut rules: Vec<_> = rules.iter().map(String::as_str).collect();
        let forward = policy(&head, &rules);
        rules.reverse();
        let backward = policy(&head, &rules);
        let (grid, addresses) = (url("a.test"), [ip("192.0.2.7")]);
        let knowing = |known: u8| Crossing {
            grid: (known & 1 > 0).then_some(&grid),
            addresses: if known & 2 > 0 { &addresses } else { &[] },
            mac: (known & 4 > 0).then_some("aa"),
            region: (known & 8 > 0).then_some("r"),
            viewer: (known & 16 > 0).then_some("w"),
            avatar: Some(AVATAR),
            ..Crossing::new(Way::In)
        };
        let all = Crossing { complete: true, ..knowing(31) };
        prop_assert_eq!(level(&forward, all), level(&backward, all));
        if level(&forward, all) != Blocked {
            for known in 0..32 {
                prop_assert_ne!(level(&forward, knowing(known)), Blocked, "knowing {}", known);
            }
        }
    }
}
