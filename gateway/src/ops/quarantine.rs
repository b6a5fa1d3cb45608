//! Acts on what is held in quarantine.

use std::time::SystemTime;

use anyhow::Result;

use super::{Operator, Unmet};
use crate::store::Held;

impl Operator {
    /// One held object, whole.
    pub(crate) async fn held(&self, number: i64) -> Result<(Held, Vec<u8>)> {
        Ok(self.store()?.held(number).await?.ok_or_else(|| not_held(number))?)
    }

    pub(crate) async fn release(&self, number: i64) -> Result<Held> {
        self.see_through(async move |this| {
            let (before, _) = this.held(number).await?;
            let held =
                this.store()?.release(SystemTime::now(), number).await?.ok_or_else(|| not_held(number))?;
            if before.released.is_none() {
                this.record("release", &[format!("released number {number}")]).await?;
            }
            Ok(held)
        })
        .await
    }
}

fn not_held(number: i64) -> Unmet {
    Unmet::Missing(format!(
        "nothing in quarantine has the number {number}; `gridward audit show TRIP` lists what a trip left there"
    ))
}
