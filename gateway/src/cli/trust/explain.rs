//! `trust explain`.

use std::net::IpAddr;

use anyhow::Result;
use serde_json::json;

use super::Report;
use crate::ops::{Operator, policy::explain::Question};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("way").required(true))]
pub(super) struct Explain {
    /// A visitor's home grid: a URL, a nickname, or a host for all its ports
    #[arg(long, group = "way", value_name = "GRID")]
    from: Option<String>,
    /// A resident's destination, in the same forms
    #[arg(long, group = "way", value_name = "GRID")]
    to: Option<String>,
    /// The grid that the visitor is leaving, if it is not their home
    #[arg(long, value_name = "GRID", conflicts_with = "to")]
    via: Option<String>,
    /// The traveller's id or name. Their last arrival gives the facts that are left out
    #[arg(long, value_name = "WHO")]
    avatar: Option<String>,
    /// The client's or the calling host's address; may be repeated
    #[arg(long, value_name = "IP")]
    address: Vec<IpAddr>,
    /// The viewer's name and version
    #[arg(long)]
    viewer: Option<String>,
    /// The digest of the client's network card
    #[arg(long)]
    mac: Option<String>,
    /// The digest of the client's disk
    #[arg(long)]
    id0: Option<String>,
    /// The target region
    #[arg(long)]
    region: Option<String>,
    /// The resident's user level
    #[arg(long, allow_negative_numbers = true, conflicts_with = "from")]
    user_level: Option<i32>,
    /// The visitor has given consent
    #[arg(long, conflicts_with = "to")]
    consented: bool,
}

impl Explain {
    pub(super) async fn run(self, operator: &Operator) -> Result<Report> {
        let Self { from, to, via, avatar, address, viewer, mac, id0, region, user_level, consented } = self;
        let (is_leaving, grid) = (to.is_some(), from.or(to).unwrap_or_default());
        let question = Question {
            is_leaving,
            grid,
            via,
            avatar,
            addresses: address,
            viewer,
            mac,
            id0,
            region,
            user_level,
            consented: Some(consented),
        };
        let answer = operator.explain(question).await?;
        let steps = answer.steps.iter().map(|step| format!("  {step}"));
        let notes = answer.warnings.iter().map(|warning| format!("note: {warning}"));
        let lines = [answer.headline.clone()].into_iter().chain(steps).chain(notes);
        Ok(Report { status: crate::cli::exit(answer.admitted), ..Report::new(lines, json!(answer)) })
    }
}
