//! `trust set` and `trust remove`.

use gridward_trust::policy::Policy;
use gridward_wire::GridUrl;

use crate::ops::{
    Operator,
    policy::{Changed, change::Subject},
};

const NAMED_GRID: &str = "For a grid with a nickname";

#[derive(clap::Args)]
pub(super) struct Whom {
    /// `default`, a nickname, a grid's URL, a host, *.domain, an address or range, an avatar's id, or
    /// one of mac:, id0:, viewer:, viewer_except:, region: and user_level: with its value
    who: String,
    /// A further condition, in the same forms, such as region:Vault
    #[arg(long, value_name = "WHO")]
    and: Vec<String>,
}

#[derive(clap::Args)]
pub(super) struct Set {
    #[command(flatten)]
    whom: Whom,
    /// partner, trusted, untrusted or blocked, both ways
    level: Option<String>,
    /// The level for coming in
    #[arg(long = "in", value_name = "LEVEL")]
    inbound: Option<String>,
    /// The level for going out
    #[arg(long = "out", value_name = "LEVEL")]
    outbound: Option<String>,
    /// When the level ends, and what stood before comes back: a date (UTC), a span such as 30m or
    /// "7 days", or `never`. With no level, it moves the present end
    #[arg(long, value_name = "WHEN")]
    expires: Option<String>,
    /// A private note; "" clears it
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
    /// What a refused traveller is told; "" clears it
    #[arg(long, value_name = "TEXT")]
    message: Option<String>,
    /// Put it on the list that partners can follow
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    publish: Option<bool>,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// Its gatekeeper
    #[arg(long, help_heading = NAMED_GRID)]
    url: Option<GridUrl>,
    /// Another URL that it goes by; repeat to give them all
    #[arg(long, value_name = "URL", help_heading = NAMED_GRID)]
    alias: Vec<GridUrl>,
    /// The pin of its key; repeat to give them all
    #[arg(long, value_name = "PIN", help_heading = NAMED_GRID)]
    key: Vec<String>,
    /// Skip the transit hop
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", help_heading = NAMED_GRID)]
    direct: Option<bool>,
    /// off, report or restore, in place of its level's
    #[arg(long, value_name = "MODE", help_heading = NAMED_GRID)]
    vetting: Option<String>,
    /// Follow a partner's list this many steps; 0 stops following
    #[arg(long, value_name = "STEPS", num_args = 0..=1, default_missing_value = "1", help_heading = NAMED_GRID)]
    follow: Option<u8>,
    /// The highest level that its list can give: trusted or untrusted
    #[arg(long, value_name = "LEVEL", help_heading = NAMED_GRID)]
    vouches_as: Option<String>,
}

impl Whom {
    pub(super) fn subject(self) -> Subject {
        Subject { who: self.who, and: self.and }
    }
}

impl Set {
    pub(super) async fn run(self, operator: &Operator) -> anyhow::Result<Changed> {
        let settings = vec![
            ("level", texts(&self.level)),
            ("in", texts(&self.inbound)),
            ("out", texts(&self.outbound)),
            ("note", texts(&self.note)),
            ("message", texts(&self.message)),
            ("publish", texts(&self.publish)),
            ("url", texts(&self.url)),
            ("aliases", texts(&self.alias)),
            ("keys", texts(&self.key)),
            ("direct", texts(&self.direct)),
            ("vetting", texts(&self.vetting)),
            ("follow", texts(&self.follow)),
            ("vouches_as", texts(&self.vouches_as)),
            ("expires", texts(&self.expires)),
        ];
        let plan = move |policy: &Policy, now| self.whom.subject().set(settings, policy, now);
        operator.edit_policy(Box::new(plan), self.dry_run).await
    }
}

fn texts<'a, T: ToString + 'a>(values: impl IntoIterator<Item = &'a T>) -> Vec<String> {
    values.into_iter().map(ToString::to_string).collect()
}
