//! Becoming partners with another gateway, and changing the keys by which it is known.

use std::time::SystemTime;

use anyhow::{Context, Result};
use gridward_certs::{Pin, invite::Code};
use gridward_datadir::{config::Config, keys};
use gridward_wire::GridUrl;

use super::{Operator, Unmet};
use crate::{
    cluster::shared,
    partners::{Hello, invite, pairing::Paired},
};

impl Operator {
    /// With a `url`, or the `nickname` of a known grid, only that grid can use the code.
    pub(crate) async fn invite(
        &self,
        nickname: Option<String>,
        url: Option<GridUrl>,
        expires: SystemTime,
    ) -> Result<Code> {
        self.see_through(async move |this| {
            let (whom, dir) = (url.as_ref().map(GridUrl::to_string).or(nickname.clone()), this.dir.clone());
            let code = this
                .on_policy(move |_, _| invite::create(&dir, &Config::load(&dir)?, nickname, url, expires))
                .await?;
            this.record("invite", &Vec::from_iter(whom.map(|whom| format!("invited {whom}")))).await?;
            Ok(code)
        })
        .await
    }

    /// Those that can still be used, the first to expire first.
    pub(crate) async fn invites(&self) -> Result<Vec<invite::Open>> {
        let dir = self.dir.clone();
        self.on_policy(move |_, _| invite::list(&dir)).await
    }

    pub(crate) async fn withdraw(&self, id: String) -> Result<()> {
        self.see_through(async move |this| {
            let dir = this.dir.clone();
            let withdrawn =
                this.on_policy(move |_, _| invite::withdraw(&dir, &id)).await?.ok_or_else(|| {
                    Unmet::Missing(
                        "No such invite is open. It has been used or withdrawn, or has expired.".into(),
                    )
                })?;
            this.record("withdraw-invite", &[format!("withdrew the invite for {}", withdrawn.guest())]).await
        })
        .await
    }

    /// The partner that made `code`, if each side has the other's key already.
    pub(crate) async fn paired_by(&self, code: &Code) -> Option<Paired> {
        let (grids, key) = (self.grids().ok()?, code.key.to_string());
        let policy = grids.policy.load_full();
        let partner =
            policy.partner_with_key(&key, SystemTime::now()).filter(|it| it.answers_to(&code.url))?;
        let paired =
            Paired { nickname: partner.nickname().into(), url: code.url.clone(), key, notes: Vec::new() };
        Hello::of(&grids.at(&code.url).ok()?).await.ok()?.partner.then_some(paired)
    }

    /// A refusal by either side is a [`crate::refusal::Refusal`].
    pub(crate) async fn accept(&self, code: Code, nickname: Option<String>) -> Result<Paired> {
        self.see_through(async move |this| {
            let grids = this.grids()?;
            let (edit, paired) = invite::accept(&this.dir, &grids.config, &grids, &code, nickname).await??;
            let edited = this.change_policy("accept-invite", Box::new(|_, _| Ok(edit))).await;
            edited.context("the other grid has paired, but this one has not").map(|_| paired)
        })
        .await
    }

    /// A running gateway takes the new key up, and tells its partners. Both rotations give a warning if
    /// they are not on record.
    pub(crate) async fn rotate_identity(&self) -> Result<(Pin, Option<String>)> {
        let pin = shared::together(&self.dir, || keys::rotate_identity(&self.dir))?;
        Ok((pin, self.record_change("rotate-key", &[format!("the gateway's key is now {pin}")]).await?))
    }

    pub(crate) async fn rotate_cookies(&self) -> Result<Option<String>> {
        shared::together(&self.dir, || keys::rotate_cookies(&self.dir))?;
        self.record_change("rotate-cookies", &["made a new cookie key".into()]).await
    }
}
