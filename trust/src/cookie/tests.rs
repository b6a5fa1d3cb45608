use super::*;

const AVATAR: Uuid = Uuid::from_u128(1);

fn url(text: &str) -> GridUrl {
    text.parse().unwrap()
}

fn now() -> SystemTime {
    from_seconds(1_800_000_000).unwrap()
}

fn claims() -> Claims {
    Claims {
        trip: Uuid::from_u128(2),
        issuer: url("ours.example:8002"),
        asker: Some(url("partner.example:8002")),
        direction: Direction::Arrival,
        avatar: Some(AVATAR),
        home: Some(url("https://home.example")),
        grid: url("ours.example:8002"),
        region: Uuid::from_u128(3),
        berth: Some(Berth { slot: 1, x: 256_000, y: 512 }),
        expires: now() + LIFETIME,
    }
}

#[test]
fn a_cookie_gives_back_its_claims() {
    let keys = Keyring::new([1; 32]);
    let longest = url(&format!("{0}.{0}.{0}.{1}", "a".repeat(63), "a".repeat(61)));
    let bare = Claims { asker: None, avatar: None, home: None, berth: None, ..claims() };
    let long =
        Claims { asker: Some(longest.clone()), home: Some(longest.clone()), grid: longest, ..claims() };
    for claims in [claims(), bare, Claims { issuer: long.grid.clone(), ..long }] {
        assert_eq!(keys.open(&keys.issue(&claims), &claims.issuer), Ok(claims));
    }
}

#[test]
fn every_flipped_bit_and_every_cut_is_called_altered() {
    let keys = Keyring::new([1; 32]);
    let bytes = URL_SAFE_NO_PAD.decode(keys.issue(&claims())).unwrap();
    for bit in 0..bytes.len() * 8 {
        let mut altered = bytes.clone();
        altered[bit / 8] ^= 1 << (bit % 8);
        for bytes in [&altered[..], &bytes[..bit / 8]] {
            assert_eq!(keys.open(&URL_SAFE_NO_PAD.encode(bytes), &claims().issuer), Err(Rejection::Altered));
        }
    }
}

#[test]
fn another_gateways_cookie_is_called_another_grids() {
    let (ours, theirs) = (Keyring::new([1; 32]), Keyring::new([2; 32]));
    for keys in [&theirs, &ours] {
        assert_eq!(ours.open(&keys.issue(&claims()), &url("other.example")), Err(Rejection::OtherGrid));
    }
}

#[test]
fn each_wrong_use_has_its_own_reason() {
    let (claims, elsewhere) = (claims(), url("elsewhere.example"));
    let good = Attempt { avatar: AVATAR, home: claims.home.as_ref(), region: claims.trip };
    let second = Duration::from_secs(1);
    for (attempt, now, expected) in [
        (good, now() + LIFETIME, Ok(())),
        (Attempt { region: claims.region, home: None, ..good }, now(), Ok(())),
        (good, now() + LIFETIME + second, Err(Rejection::Expired)),
        (good, now() - CLOCK_SLACK - second, Err(Rejection::Expired)),
        (Attempt { avatar: Uuid::max(), ..good }, now(), Err(Rejection::OtherAvatar)),
        (Attempt { region: Uuid::max(), ..good }, now(), Err(Rejection::OtherRegion)),
        (Attempt { home: Some(&elsewhere), ..good }, now(), Err(Rejection::OtherGrid)),
    ] {
        assert_eq!(claims.check(&attempt, now), expected, "{attempt:?}");
    }
    assert_eq!(claims.check_caller(claims.asker.as_ref()), Ok(()));
    assert_eq!(claims.check_caller(Some(&elsewhere)), Err(Rejection::OtherGrid));
    assert_eq!(claims.check_caller(None), Err(Rejection::OtherGrid));
}

#[test]
fn a_cookie_outlives_two_rotations_and_a_restart_but_not_a_third() {
    let first = Keyring::new([1; 32]);
    let cookie = first.issue(&claims());
    let third: Keyring = first.rotated([2; 32]).rotated([3; 32]).to_secret_text().parse().unwrap();
    assert_ne!(third.issue(&claims()), cookie);
    assert!(third.open(&cookie, &claims().issuer).is_ok());
    assert!(third.rotated([4; 32]).open(&cookie, &claims().issuer).is_err());
}

#[test]
fn a_trip_id_opens_only_for_its_traveller_and_in_its_own_era() {
    let (keys, home) = (Keyring::new([1; 32]), url("home.example"));
    let ticket = Ticket { link: 0xab_cdef, slot: Some(1), expires: now() + LIFETIME, nonce: [7, 8, 9] };
    let trip = keys.trip_id(&ticket, Some(AVATAR), Some(&home));
    assert_eq!(
        keys.rotated([2; 32]).ticket(trip, AVATAR, &url("https://home.example:80"), now()),
        Some(ticket)
    );
    assert_eq!(keys.ticket(trip, Uuid::max(), &home, now()), None);
    assert_eq!(keys.ticket(trip, AVATAR, &url("other.example"), now()), None);
    assert_eq!(keys.ticket(trip, AVATAR, &home, now() + Duration::from_secs(1 << 24)), None);
    assert_eq!(keys.ticket(Uuid::from_u128(trip.as_u128() ^ 1 << 72), AVATAR, &home, now()), None);
    assert_eq!(keys.ticket(keys.trip_id(&ticket, None, None), AVATAR, &home, now()), Some(ticket));
}
