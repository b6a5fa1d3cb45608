//! Finds out why teleports fail: in our own set-up, or on the way to a far grid.
//!
//! Nothing here changes anything, on any grid. Every text in a report is safe to print.

mod exposure;
mod far;
mod own;
mod probes;
mod report;
pub(crate) mod return_path;
mod seal;

use std::path::Path;

use gridward_datadir::config::Config;
use gridward_trust::policy::Policy;
use gridward_wire::Address;

pub(crate) use self::report::{Outcome, Report, Step};
use crate::grids::Grids;

/// A running gateway has all four at hand, and a command loads them.
pub(crate) struct Doctor<'a> {
    pub(crate) dir: &'a Path,
    pub(crate) config: &'a Config,
    pub(crate) policy: &'a Policy,
    pub(crate) grids: &'a Grids,
}

impl Doctor<'_> {
    /// Checks our own set-up. It calls none but our own hosts and our partners.
    pub(crate) async fn own(&self) -> Report {
        let mut report = Report::default();
        Box::pin(own::examine(self, &mut report)).await;
        Box::pin(far::partners(self, &mut report)).await;
        report
    }

    /// Walks to `address` step by step, as far as the steps hold.
    pub(crate) async fn far(&self, address: &Address) -> Report {
        let mut report = Report::default();
        Box::pin(far::walk(self, address, &mut report)).await;
        report
    }
}

/// Any Hypergrid address, or a nickname and perhaps a region.
pub(crate) fn address(text: &str, policy: &Policy) -> anyhow::Result<Address> {
    let (first, region) =
        text.split_once(' ').map_or((text, None), |(first, rest)| (first, Some(rest.trim().into())));
    Ok(match policy.grid_named(first) {
        Some(grid) => Address { grid: grid.url().clone(), region, position: None },
        None => text.parse()?,
    })
}
