//! Lists what waits in quarantine, and dismisses what is not to be released.

use std::time::SystemTime;

use anyhow::Result;
use gridward_store::{Held, Waiting};
use serde::Serialize;

use super::{Operator, Unmet};

const PAGE: u32 = 100;

/// Some of what waits, newest first.
#[derive(Serialize)]
pub(crate) struct Listed {
    pub(crate) waiting: Vec<Waiting>,
    /// On all pages.
    pub(crate) total: u32,
    /// The `before` of the next page, if there is one.
    pub(crate) next: Option<i64>,
}

impl Operator {
    pub(crate) async fn quarantine(&self, before: Option<i64>) -> Result<Listed> {
        let (mut waiting, total) = self.store()?.waiting(true, before, PAGE + 1).await?;
        let has_more = waiting.len() > PAGE as usize;
        waiting.truncate(PAGE as usize);
        let next = waiting.last().filter(|_| has_more).map(|last| last.held.number);
        Ok(Listed { waiting, total, next })
    }

    /// Deletes the gateway's copy, for good.
    pub(crate) async fn dismiss(&self, number: i64) -> Result<Held> {
        self.see_through(async move |this| {
            this.held(number).await?;
            let held = this.store()?.dismiss(SystemTime::now(), number).await?;
            let held =
                held.ok_or(Unmet::Conflict("that object has been released, so it cannot be dismissed"))?;
            this.record("dismiss", &[format!("dismissed number {number}")]).await?;
            Ok(held)
        })
        .await
    }
}
