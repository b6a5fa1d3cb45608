//! Lets a traveller wait in transit for one of our regions that does not answer, and asks for it to be woken.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use gridward_net::Caller;
use gridward_trust::audit::{Direction, Entry};
use gridward_wire::agent::AccessQuery;
use quick_cache::sync::Cache;
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use uuid::Uuid;

use super::{Travel, admission, admitted::Admitted, cache};
use crate::{grids::Target, refusal::Refusal};

/// More than a simulator holds. Past it a teleport fails, with the traveller where they were.
const MAX_WAITING: usize = 200;
const MAX_REGIONS: usize = 4096;
const ASK_EVERY: Duration = Duration::from_secs(1);
/// A region that is still asleep after this long is asked for again.
const WAKE_EVERY: Duration = Duration::from_secs(90);
/// For the first who enters. A fresh simulator that starts two avatars' scripts at once may fail to run one.
const HEAD_START: Duration = Duration::from_secs(6);

pub(super) struct Room {
    places: Arc<Semaphore>,
    /// When each region was last asked for.
    woken: Cache<Uuid, Instant>,
    /// Which trip first found each region awake, and when.
    firsts: Cache<Uuid, (Uuid, Instant)>,
}

/// A trip whose agent is yet to be created.
pub(super) struct Wait {
    caller: Caller,
    _place: OwnedSemaphorePermit,
}

impl Room {
    pub(super) fn new() -> Self {
        Self {
            places: Arc::new(Semaphore::new(MAX_WAITING)),
            woken: cache(MAX_REGIONS),
            firsts: cache(MAX_REGIONS),
        }
    }

    /// When `trip` may enter `region`, which it has found awake.
    fn turn(&self, region: Uuid, trip: Uuid, now: Instant) -> Instant {
        self.firsts.remove_if(&region, |(_, at)| now >= *at + WAKE_EVERY);
        match self.firsts.get_or_insert_with(&region, || Ok::<_, ()>((trip, now))) {
            Ok((first, at)) if first != trip => at + HEAD_START,
            _ => now,
        }
    }

    pub(super) fn enter(&self, caller: &Caller) -> Result<Wait, Refusal> {
        let place = self.places.clone().try_acquire_owned().map_err(|_| Refusal::Busy)?;
        Ok(Wait { caller: caller.clone(), _place: place })
    }
}

/// Puts on record that `target` is wanted, which the webhook passes on.
pub(super) fn wake(travel: &Travel, Target { region, .. }: &Target, now: Instant) {
    let woken = &travel.waiting_room.woken;
    woken.remove_if(&region.id, |at| now >= *at + WAKE_EVERY);
    _ = woken.get_or_insert_with(&region.id, || {
        let detail = json!({ "step": "wake", "region_id": region.id });
        travel.note(Entry { region: Some(region.name.clone()), detail, ..Entry::default() });
        Ok::<_, ()>(now)
    });
}

/// Creates the agent as soon as the region takes it. The trip's own deadline ends the wait.
pub(super) async fn create_agent(admitted: &Admitted) -> Result<(), Refusal> {
    let Admitted { travel, handle, wait: Some(Wait { caller, .. }), .. } = admitted else { return Ok(()) };
    loop {
        let created = async {
            let mut circuit = admitted.circuit()?;
            let query = AccessQuery::new(&admitted.home, circuit.position());
            admitted.target().query_access(handle.login.avatar, &query).await?;
            let turn =
                travel.waiting_room.turn(admitted.target().region.id, admitted.trip.id, Instant::now());
            tokio::time::sleep_until(turn.into()).await;
            let is_resident = admitted.direction() == Direction::Homecoming;
            admission::create_here(travel, caller, is_resident, admitted.target(), &mut circuit).await
        };
        match created.await {
            Err(refusal) if refusal.means_asleep() => tokio::time::sleep(ASK_EVERY).await,
            created => return created,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_to_find_a_region_awake_has_a_head_start() {
        let (room, now, [region, first, second]) =
            (Room::new(), Instant::now(), [1, 2, 3].map(Uuid::from_u128));
        assert_eq!(
            [first, second, first].map(|trip| room.turn(region, trip, now)),
            [now, now + HEAD_START, now]
        );
        assert_eq!(room.turn(region, second, now + WAKE_EVERY), now + WAKE_EVERY);
    }

    #[test]
    fn a_full_room_takes_another_only_when_one_has_left() {
        let caller = Caller {
            address: [192, 0, 2, 1].into(),
            own: false,
            is_borrowed: false,
            partner: None,
            key: None,
        };
        let room = Room::new();
        let mut waiting = Vec::from_iter((0..=MAX_WAITING).flat_map(|_| room.enter(&caller)));
        assert_eq!(waiting.len(), MAX_WAITING);
        waiting.pop();
        assert!(room.enter(&caller).is_ok());
    }
}
