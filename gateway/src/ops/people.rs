//! Acts on one person.

use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use uuid::Uuid;

use super::Operator;
use crate::{
    directory::{self, Kicked},
    store::Erased,
};

impl Operator {
    /// It calls the grid itself, so the gateway need not be running.
    pub(crate) async fn kick(&self, whom: String, reason: String) -> Result<Kicked> {
        self.see_through(async move |this| {
            Ok(directory::kick(&*this.grids()?, this.serving_store()?, &whom, &reason, json!(this.actor))
                .await?)
        })
        .await
    }

    pub(crate) async fn erase(&self, avatar: Uuid) -> Result<Erased> {
        ensure!(!avatar.is_nil(), "The id of all zeros stands for nobody.");
        self.see_through(async move |this| {
            let erased = this.store()?.erase(SystemTime::now(), avatar).await;
            let erased = erased.context("the erasure is not complete, and can safely be run again")?;
            if erased.records + erased.other > 0 {
                this.record("erase", &[]).await?;
            }
            Ok(erased)
        })
        .await
    }
}
