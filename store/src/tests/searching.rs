//! The trip list.

use gridward_trust::audit::Trip;

use super::*;

on_both_databases! {
    every_combination_of_filters_pages_through_just_the_trips_that_match,
    a_name_is_searched_as_plain_text,
    any_text_can_be_kept_and_is_found_in_any_case,
    a_grid_is_found_by_any_url_and_anywhere_on_a_journey,
    the_start_of_an_id_finds_trips_and_avatars_and_still_names,
    a_second_vetting_does_not_clear_a_suspicious_trip,
    the_overview_counts_and_sorts_alike,
    an_export_that_stops_early_leaves_the_store_usable,
}

fn numbers(trips: &[Trip]) -> Vec<u128> {
    trips.iter().map(|trip| trip.id.as_u128()).collect()
}

/// Every combination of conditions takes its own way through the indexes, so each is compared with
/// a plain filter over the same trips, a few at a time.
async fn every_combination_of_filters_pages_through_just_the_trips_that_match(engine: Engine) {
    let store = Fixture::on(engine);
    let pick = |n: u64, salt: u64, of: u64| ((n + 1).wrapping_mul(salt).rotate_left(29) % 1009 % of) as usize;
    let mut all = Vec::new();
    for n in 0..300 {
        let place = |salt| Some(grid(["beta", "gamma", "home"][pick(n, salt, 3)]).to_string());
        let entry = Entry {
            trip: Some(id(n.into())),
            avatar: Some([ADA, BEN][pick(n, 31, 2)]),
            name: Some(["Ada Lace", "Ben Hur"][pick(n, 31, 2)].into()),
            direction: Some([Direction::Arrival, Direction::Departure][pick(n, 577, 2)]),
            outcome: Some([Outcome::Arrived, Outcome::Refused][pick(n, 7919, 2)]),
            verdict: Some(["clean", "suspicious"][pick(n, 104_729, 2)].into()),
            home: place(211),
            from: place(3571),
            to: place(65_537),
            ..Entry::default()
        };
        let began = day(pick(n, 13, 6) as u64);
        let mut trip = Trip::new(id(n.into()), began.into());
        trip.fold(began.into(), &entry);
        all.push(trip);
        store.note(began, entry);
    }
    store.flush().await.unwrap();
    all.sort_by_key(|trip| std::cmp::Reverse((trip.began, trip.id)));

    for chosen in 0..=u8::MAX {
        let on = |bit: u8| chosen >> bit & 1 == 1;
        let filter = TripFilter {
            avatar: on(0).then_some(ADA),
            name: on(1).then(|| "a la".into()),
            ids: None,
            grid: Vec::from_iter(on(2).then(|| grid("beta").at(8002, true))),
            since: on(3).then(|| day(1).into()),
            until: on(4).then(|| day(5).into()),
            verdict: on(5).then(|| "suspicious".into()),
            outcome: on(6).then_some(Outcome::Refused),
            direction: on(7).then_some(Direction::Arrival),
        };
        let mut expected = all.clone();
        expected.retain(|trip| {
            let holds = [
                trip.avatar == Some(ADA),
                trip.avatar == Some(ADA),
                [&trip.home, &trip.from, &trip.to].contains(&&Some(grid("beta").to_string())),
                trip.began >= day(1).into(),
                trip.began < day(5).into(),
                trip.verdict.as_deref() == Some("suspicious"),
                trip.outcome == Outcome::Refused,
                trip.direction == Some(Direction::Arrival),
            ];
            (0..8).all(|bit| !on(bit) || holds[usize::from(bit)])
        });
        assert!(!expected.is_empty(), "{filter:?}");

        let (mut found, mut after) = (Vec::new(), None);
        loop {
            let page = store.trips(filter.clone(), after, 20).await.unwrap();
            assert!(!page.trips.is_empty());
            found.extend(page.trips);
            let Some(next) = page.next else { break };
            after = Some(next.to_string().parse().unwrap());
        }
        assert_eq!(numbers(&found), numbers(&expected), "{filter:?}");
        assert_eq!(found, expected);
        assert_eq!(store.count_trips(filter).await, Ok(expected.len()));
    }
}

async fn a_name_is_searched_as_plain_text(engine: Engine) {
    let store = Fixture::on(engine);
    for (n, name) in [(1, "100% Real"), (2, "O'Hara_x!"), (3, "Plain")] {
        store.apply(visit(id(n), ADA, name, "beta")).await;
    }
    for (part, expected) in
        [("%", vec![1]), ("_", vec![2]), ("'h", vec![2]), ("!", vec![2]), ("' OR 1 --", vec![])]
    {
        let filter = TripFilter { name: Some(part.into()), ..TripFilter::default() };
        assert_eq!(numbers(&store.trips(filter, None, 10).await.unwrap().trips), expected, "{part}");
    }
}

async fn any_text_can_be_kept_and_is_found_in_any_case(engine: Engine) {
    let store = Fixture::on(engine);
    // As long as a record allows, and too varied to compress into an index entry.
    let long: String =
        (0..700).flat_map(|n| ['\0', char::from_u32(0x100 + n * n % 0x600).unwrap()]).collect();
    for (n, name) in
        [(1, "Émile ZOLA"), (2, "nul\0byte"), (3, r"back\slash?"), (4, &long), (5, "Иван ΟΔΥΣΣΕΥς [*]")]
    {
        let arrive = Change::Arrive {
            session: id(n),
            visitor: Some((id(n), name.into(), grid("beta"))),
            region: name.into(),
        };
        store.apply(visit(id(n), ADA, name, "beta").into_iter().chain([arrive])).await;
    }
    for (part, expected) in [
        ("Émile zola", vec![1]),
        ("éMILE z", vec![1]),
        ("emile", vec![]),
        ("οδυσσευσ [*]", vec![5]),
        ("ИВАН", vec![5]),
        ("é.ile", vec![]),
        ("é?ile", vec![]),
        ("é*", vec![]),
        ("é(\\^]", vec![]),
        (&"σ".repeat(60_000), vec![]),
        ("BYTE", vec![2]),
        ("l\0b", vec![2]),
        (r"k\s", vec![3]),
        ("?", vec![3]),
        (&"%".repeat(60_000), vec![]),
    ] {
        let filter = TripFilter { name: Some(part.into()), ..TripFilter::default() };
        assert_eq!(numbers(&store.trips(filter, None, 10).await.unwrap().trips), expected, "{part:.20}");
    }
    let story = store.story(id(2)).await.unwrap().unwrap();
    assert_eq!(story.trip.name.unwrap(), "nul\u{fffd}byte");
    assert_eq!(story.records[0].entry.name.as_deref(), Some("nul\0byte"));
    assert_eq!(store.stay_of(id(4)).await.unwrap().unwrap().avatar_name.chars().count(), 256);
    assert_eq!(store.check().await.faults, []);
}

async fn a_grid_is_found_by_any_url_and_anywhere_on_a_journey(engine: Engine) {
    let store = Fixture::on(engine);
    for (n, from) in [(1, "beta"), (2, "alias"), (3, "gamma"), (4, "subbeta")] {
        store.apply(visit(id(n), ADA, "Ada", from)).await;
    }
    for (n, first) in [(3, "beta"), (4, "notbeta")] {
        let visited = vec![grid(first).to_string(), grid("gamma").to_string()];
        store.apply([Change::Record(Entry { trip: Some(id(n)), visited, ..Entry::default() })]).await;
    }
    for (unused, avatar) in [(0, None), (0, Some(ADA)), (200, None)] {
        let urls = (0..unused).map(|n| grid(&format!("unused{n}"))).chain(["beta", "alias"].map(grid));
        let filter = TripFilter { grid: urls.collect(), avatar, ..TripFilter::default() };
        assert_eq!(numbers(&store.trips(filter, None, 10).await.unwrap().trips), [3, 2, 1]);
    }
    assert_eq!(store.check().await.faults, []);
    store.sql("UPDATE trips SET visited = NULL");
    assert_eq!(store.check().await.faults.len(), 2);
}

async fn the_start_of_an_id_finds_trips_and_avatars_and_still_names(engine: Engine) {
    let store = Fixture::on(engine);
    let face = |n: u128| id(0xface << 112 | n);
    for (trip, avatar, name) in
        [(id(1), face(9), "A"), (face(2), ADA, "B"), (id(3), ADA, "Surface"), (id(4), ADA, "D")]
    {
        store.apply(visit(trip, avatar, name, "beta")).await;
    }
    let filter =
        TripFilter { name: Some("face".into()), ids: Some([face(0), face(99)]), ..TripFilter::default() };
    assert_eq!(numbers(&store.trips(filter, None, 10).await.unwrap().trips), [3, face(2).as_u128(), 1]);
}

async fn a_second_vetting_does_not_clear_a_suspicious_trip(engine: Engine) {
    let store = Fixture::on(engine);
    for (verdict, expected) in [("clean", "clean"), ("suspicious", "suspicious"), ("clean", "suspicious")] {
        let vetting = Entry {
            kind: Kind::Vetting,
            trip: Some(id(1)),
            verdict: Some(verdict.into()),
            ..Entry::default()
        };
        store.apply([Change::Record(vetting)]).await;
        assert_eq!(store.story(id(1)).await.unwrap().unwrap().trip.verdict.unwrap(), expected);
    }
    assert_eq!(store.check().await.faults, []);
}

async fn the_overview_counts_and_sorts_alike(engine: Engine) {
    let store = Fixture::on(engine);
    // A language's collation would skip the hyphen, and put "ab" first.
    for (n, from) in [(1, "ab"), (2, "a-c"), (3, "zeta"), (4, "zeta")] {
        store.apply(visit(id(n), ADA, "Ada", from)).await;
    }
    let refusal = Entry {
        kind: Kind::Refusal,
        trip: Some(id(5)),
        from: Some(grid("a").to_string()),
        ..Entry::default()
    };
    store
        .apply([Change::Record(refusal), Change::Record(Entry::default()), quarantine(id(1), ADA, "<a/>")])
        .await;

    let traffic = store.traffic(day(0).into()).await.unwrap();
    let grids: Vec<_> = traffic.iter().map(|each| each.grid.trim_end_matches(".example:8002")).collect();
    assert_eq!(grids, ["zeta", "a-c", "ab", "a"]);
    let periods = store.periods(day(0).into(), Duration::from_secs(60), 2).await.unwrap();
    assert_eq!(periods, [Period { trips: 5, refused: 1, ..Period::default() }, Period::default()]);
    let (alarms, end) = store.alarms_after(0).await.unwrap();
    assert_eq!((alarms.len(), alarms[0].1.as_ref().unwrap().id, end), (1, id(5), 14));
    let (notes, next) = store.notes(None, 1).await.unwrap();
    assert_eq!((notes[0].seq, next), (14, Some(14)));
    assert_eq!(store.waiting(false, None, 10).await.unwrap().0[0].held.bytes, 4);
    assert_eq!(store.trips_between(id(2), id(9)).await.unwrap(), [id(2), id(3)]);
}

async fn an_export_that_stops_early_leaves_the_store_usable(engine: Engine) {
    let store = Fixture::on(engine);
    store.apply((0..200).flat_map(|n| visit(id(n), ADA, "Ada", "beta"))).await;
    let count = |lines: &mut u32, _| {
        *lines += 1;
        Ok(())
    };
    assert!(store.export_log((), |(), _| Err(std::io::ErrorKind::BrokenPipe.into())).await.unwrap().is_err());
    assert_eq!(store.export_log(0, count).await.unwrap().unwrap(), 600);
}
