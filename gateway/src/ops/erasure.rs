//! What an operator should know before erasing someone.

use anyhow::Result;
use gridward_store::TripFilter;
use gridward_trust::audit::Outcome;
use uuid::Uuid;

use super::Operator;

impl Operator {
    /// What erasing this avatar now would do to a journey of theirs.
    pub(crate) async fn erasure_warnings(&self, avatar: Uuid) -> Result<Vec<String>> {
        let store = self.store()?;
        let abroad = store.abroad(avatar).await?.and_then(|login| login.abroad_at).map(|grid| {
            format!(
                "This resident is abroad, on {}. Once erased they cannot teleport home, and must log out and in again.",
                grid.authority()
            )
        });
        let open = TripFilter { avatar: Some(avatar), outcome: Some(Outcome::Open), ..TripFilter::default() };
        let under_way = store.trips(open, None, 1).await?.trips.pop().map(|_| {
            "This person is in the middle of a teleport. It goes on, and the rest of it is not recorded."
                .to_owned()
        });
        Ok(abroad.into_iter().chain(under_way).collect())
    }
}
