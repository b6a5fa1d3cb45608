//! The trip list.

use gridward_trust::audit::Trip;

use super::*;

fn numbers(trips: &[Trip]) -> Vec<u128> {
    trips.iter().map(|trip| trip.id.as_u128()).collect()
}

/// Every combination of conditions takes its own way through the indexes, so each is compared with
/// a plain filter over the same trips, a few at a time.
#[tokio::test]
async fn every_combination_of_filters_pages_through_just_the_trips_that_match() {
    let store = Fixture::new();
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
            grid: on(2).then(|| grid("beta").at(8002, true)),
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
    }
}

#[tokio::test]
async fn a_name_is_searched_as_plain_text() {
    let store = Fixture::new();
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
