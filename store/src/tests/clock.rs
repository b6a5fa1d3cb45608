//! Which date is believed. Each question comes from a newly opened store, as after a restart.

use super::*;

on_both_databases! {
    a_jump_ahead_is_believed_after_a_day_of_service_and_a_jump_back_at_once,
    a_date_that_is_put_right_or_jumps_again_earns_nothing_from_the_probation_before,
}

const NONE: Duration = Duration::ZERO;
const HALF_DAY: Duration = Duration::from_hours(12);

async fn assert_believed(store: &Fixture, steps: &[(SystemTime, Duration, SystemTime)]) {
    for (n, &(shown, served, believed)) in steps.iter().enumerate() {
        assert_eq!(store.beside().believed_time(shown, served).await, Ok(believed), "step {n}");
    }
}

async fn a_jump_ahead_is_believed_after_a_day_of_service_and_a_jump_back_at_once(engine: Engine) {
    let steps = [
        (day(0), NONE, day(0)),
        (day(400), NONE, day(0)),
        (day(400), NONE, day(0)),
        (day(400) + HALF_DAY, HALF_DAY, day(0) + HALF_DAY),
        (day(401), HALF_DAY, day(401)),
        (day(1), NONE, day(1)),
    ];
    assert_believed(&Fixture::on(engine), &steps).await;
}

async fn a_date_that_is_put_right_or_jumps_again_earns_nothing_from_the_probation_before(engine: Engine) {
    let steps = [
        (day(0), NONE, day(0)),
        (day(400), NONE, day(0)),
        // Put right, after the gateway was off for a week.
        (day(7), HALF_DAY, day(0) + HALF_DAY),
        (day(7) + HALF_DAY, HALF_DAY, day(1)),
        (day(900), HALF_DAY, day(8)),
        (day(900) + HALF_DAY, HALF_DAY, day(8) + HALF_DAY),
    ];
    assert_believed(&Fixture::on(engine), &steps).await;
}
