//! The date by which old things are removed.
//!
//! It is the system's, except that a jump ahead is believed only once it has lasted. A mistyped year
//! would otherwise erase the log, every snapshot, and the memory of spent cookies. The date is kept
//! in the database, so a restart or another node doubts the jump too.

use std::time::{Duration, SystemTime};

use gridward_trust::audit::Timestamp;

use super::{Store, StoreError, sql::Connection};

/// More than any time service corrects in passing.
const JUMP: Duration = Duration::from_hours(1);
/// How long the gateway must serve under a later date. It is long enough to notice a wrong one.
const PROBATION: Duration = Duration::from_hours(24);

#[derive(Clone, Copy)]
struct Clock {
    believed: Timestamp,
    /// A later date that the system shows, and for how long it has shown it.
    doubted: Option<(Timestamp, Duration)>,
}

impl Store {
    /// The latest date that can be believed, when the system clock shows `shown`. `served` is the
    /// time since this process last asked, by a clock that cannot be set.
    pub async fn believed_time(&self, shown: SystemTime, served: Duration) -> Result<SystemTime, StoreError> {
        let shown = Timestamp::from(shown);
        let work = move |db: &mut Connection| {
            let tx = db.write()?;
            let known = tx.first("SELECT believed, doubted, probation FROM clock", (), |row| {
                let probation = Duration::from_millis(row.get::<u32>(2)?.into());
                let doubted =
                    row.get::<Option<i64>>(1)?.map(|date| (Timestamp::from_millis(date), probation));
                Ok(Clock { believed: row.time(0)?, doubted })
            })?;
            let clock = known.map_or(Clock::at(shown), |known| known.judge(shown, served));
            let (doubted, probation) = clock.doubted.unzip();
            tx.execute("DELETE FROM clock", ())?;
            let row = (clock.believed, doubted, probation.unwrap_or_default().as_millis() as i64);
            tx.execute("INSERT INTO clock VALUES (?, ?, ?)", row)?;
            tx.commit().map(|()| clock.believed)
        };
        let believed = self.0.writer.alone(work).await?;
        Ok(SystemTime::UNIX_EPOCH + Duration::from_millis(believed.millis().unsigned_abs()))
    }
}

impl Clock {
    fn at(believed: Timestamp) -> Self {
        Self { believed, doubted: None }
    }

    fn judge(self, shown: Timestamp, served: Duration) -> Self {
        let mut believed = self.believed.plus(served);
        let mut doubted = self.doubted.map(|(date, lasted)| (date.plus(served), lasted + served));
        // A clock that has been set back from the doubted date has not borne it out.
        doubted.take_if(|(date, _)| shown < date.minus(JUMP));
        // Only the date that stood its probation is believed, and no further jump made meanwhile.
        if let Some((date, _)) = doubted.take_if(|(_, lasted)| *lasted >= PROBATION) {
            believed = date;
        }
        if shown <= believed.plus(JUMP) {
            return Self::at(shown);
        }
        Self { believed, doubted: doubted.or(Some((shown, Duration::ZERO))) }
    }
}
