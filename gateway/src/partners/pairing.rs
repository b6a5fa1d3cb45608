//! What both sides of an invite do: find out who the other is, and write that into the policy.

use std::time::SystemTime;

use gridward_certs::Pin;
use gridward_datadir::config::Config;
use gridward_net::{client::Call, task::Tasks};
use gridward_trust::{
    Level,
    policy::{Crossing, Edit, Grid, Policy, Target, Way},
};
use gridward_wire::GridUrl;
use http::Method;
use serde::{Deserialize, Serialize};

use super::Hello;
use crate::{grids::Grids, refusal::Refusal};

/// Other URLs of a partner that are tried.
const MAX_ALIASES: usize = 8;
/// First labels that tell no two grids apart.
const PLAIN_LABELS: [&str; 5] = ["www", "grid", "hg", "login", "hypergrid"];

/// Whom the operator had in mind.
#[derive(Serialize, Deserialize)]
pub(crate) struct Expected {
    pub(crate) nickname: Option<String>,
    pub(crate) url: Option<GridUrl>,
    /// Whether that grid was blocked when the operator named it. A later block stands.
    #[serde(default)]
    lifts_block: bool,
}

/// A gateway that has shown its key at each of these URLs.
pub(crate) struct Newcomer {
    url: GridUrl,
    key: Pin,
    aliases: Vec<GridUrl>,
    /// Printable sentences on the URLs at which it has not.
    notes: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct Paired {
    pub(crate) nickname: String,
    pub(crate) url: GridUrl,
    pub(crate) key: String,
    pub(crate) notes: Vec<String>,
}

impl Expected {
    /// A nickname means the grid that has it now, whatever becomes of that entry.
    pub(crate) fn new(policy: &Policy, nickname: Option<String>, url: Option<GridUrl>) -> Self {
        let url = url.or_else(|| Some(policy.grid_named(nickname.as_ref()?)?.url().clone()));
        Self { lifts_block: url.as_ref().is_some_and(|url| is_blocked(policy, url)), nickname, url }
    }
}

impl Newcomer {
    pub(crate) async fn meet(
        config: &Config,
        grids: &Grids,
        url: &GridUrl,
        key: Pin,
    ) -> Result<Self, Refusal> {
        let is_ours = |url: &GridUrl| config.is_us(url);
        if is_ours(url) {
            return Err(Refusal::Pairing(
                "a grid cannot be its own partner; give the code to the other grid".into(),
            ));
        }
        let hello = Hello::proven(grids, url, key).await?;
        let others = hello.aliases.into_iter().take(MAX_ALIASES);
        let mut calls = Tasks::default();
        for alias in others.filter(|alias| alias != url && !is_ours(alias)) {
            let grid = grids.holder(&alias, key)?;
            // Any answer will do: it is the handshake that shows the key.
            calls.spawn(async move { (grid.client.exchange(Call::new(Method::GET, &alias)).await, alias) });
        }
        let mut newcomer = Self { url: url.clone(), key, aliases: Vec::new(), notes: Vec::new() };
        for (answer, alias) in calls.all().await? {
            match answer {
                Ok(_) => newcomer.aliases.push(alias),
                Err(error) => newcomer.notes.push(format!(
                    "{} is not taken as an alias, because it {error}. Once that is mended, pair again.",
                    alias.authority()
                )),
            }
        }
        Ok(newcomer)
    }

    /// The one edit that makes it a partner. What the policy already says of a grid is overruled
    /// only if the operator named that grid.
    pub(crate) fn plan(self, policy: &Policy, expected: &Expected) -> Result<(Edit, Paired), Refusal> {
        let Self { url, key, aliases: offered, mut notes } = self;
        let refuse = |cause: String| Err(Refusal::Pairing(cause));
        let (key, host, known) = (key.to_string(), url.authority(), policy.grid_at(&url));
        let named = expected.nickname.as_ref().and_then(|nickname| policy.grid_named(nickname));

        if named.map(Grid::url).into_iter().chain(&expected.url).any(|meant| *meant != url) {
            return refuse(format!("the invite or nickname is for another grid than {host}"));
        }
        if known.is_some_and(|known| *known.url() != url) {
            return refuse(format!("{host} is listed as an alias of another grid"));
        }
        if policy.grids().iter().any(|grid| grid.keys().contains(&key) && *grid.url() != url) {
            return refuse(format!("the key of {host} is pinned for another URL already"));
        }
        const NAME_IT: &str = "to overrule that, name it: by its URL when you invite (`--url`), or by what to \
                               call it when you accept (`--as`)";
        if expected.url.is_none()
            && known.is_some_and(|known| !known.keys().is_empty() && !known.keys().contains(&key))
        {
            return refuse(format!("{host} is known by another key; {NAME_IT}"));
        }
        if !expected.lifts_block && is_blocked(policy, &url) {
            return refuse(format!("{host} is blocked; {NAME_IT}"));
        }

        if is_blocked(policy, &url) {
            notes.push(format!("{host} was blocked here, and is not any more."));
        }

        let mut aliases = known.map_or(Vec::new(), |known| known.aliases().to_vec());
        for alias in offered {
            if aliases.contains(&alias) {
                continue;
            }
            // The operator named this host, and no other that the newcomer may bring along.
            let is_lifted = expected.lifts_block && alias.host() == url.host();
            match policy.grid_at(&alias).is_some() || !is_lifted && is_blocked(policy, &alias) {
                true => notes
                    .push(format!("{} is not taken as an alias: it has a rule already.", alias.authority())),
                false => aliases.push(alias),
            }
        }
        let nickname = known.map(|known| known.nickname().to_owned()).or(expected.nickname.clone());
        let nickname = nickname.unwrap_or_else(|| free_nickname(policy, &url));
        let settings = vec![
            ("url", vec![url.to_string()]),
            ("level", vec![Level::Partner.to_string()]),
            ("aliases", aliases.iter().map(GridUrl::to_string).collect()),
            ("keys", vec![key.clone()]),
        ];
        Ok((Edit::Set(Target::Grid(nickname.clone()), settings), Paired { nickname, url, key, notes }))
    }
}

/// By a rule or a list. A closed default is what invites are for.
fn is_blocked(policy: &Policy, url: &GridUrl) -> bool {
    [Way::In, Way::Out].into_iter().any(|way| {
        let crossing = Crossing { grid: Some(url), consented: true, complete: true, ..Crossing::new(way) };
        let decision = policy.decide(&crossing, SystemTime::now());
        let denial = decision.as_ref().map_or_else(Some, |admission| admission.would_refuse());
        denial.is_some_and(|denial| denial.rule() != "default")
    })
}

/// `beta` for `hg.beta.example`, then `beta-2` and so on.
fn free_nickname(policy: &Policy, url: &GridUrl) -> String {
    const MAX_STEM_CHARS: usize = 32;
    // `trust set default` must go on meaning the default.
    let is_telling = |label: &&str| !PLAIN_LABELS.contains(label) && *label != "default";
    let label = url.host().split('.').find(is_telling).filter(|_| url.ip().is_none());
    let stem: String = label.unwrap_or("partner").chars().take(MAX_STEM_CHARS).collect();
    let numbered = (2..=policy.grids().len() + 1).map(|number| format!("{stem}-{number}"));
    let mut names = std::iter::once(stem.clone()).chain(numbered);
    names.find(|name| policy.grid_named(name).is_none()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use gridward_trust::policy::TEMPLATE;

    use super::*;

    const BETA: &str = "[grids.beta]\nurl = 'beta.test:8002'\n";

    fn policy(entries: &str) -> Policy {
        Policy::parse(&format!("{TEMPLATE}{entries}")).unwrap()
    }

    /// The aliases with which `urls[0]` is taken, if `trust invite beta` was run under `then`.
    fn pair(then: &str, now: &str, urls: &[&str]) -> Result<Vec<String>, String> {
        let mut aliases = Vec::from_iter(urls.iter().map(|url| url.parse().unwrap()));
        let newcomer = Newcomer { url: aliases.remove(0), key: Pin::of(b"key"), aliases, notes: Vec::new() };
        let expected = Expected::new(&policy(then), Some("beta".into()), None);
        let (edit, _) = newcomer.plan(&policy(now), &expected).map_err(|refusal| refusal.to_string())?;
        let edited = edit.apply(&format!("{TEMPLATE}{now}"), SystemTime::now()).unwrap();
        Ok(edited.policy.grid_named("beta").unwrap().aliases().iter().map(GridUrl::authority).collect())
    }

    #[test]
    fn a_block_made_after_the_invite_stands() {
        let [trusted, blocked] = ["trusted", "blocked"].map(|level| format!("{BETA}level = '{level}'"));
        for then in ["", &trusted] {
            assert!(pair(then, &blocked, &["beta.test:8002"]).unwrap_err().contains("is blocked"));
        }
        assert_eq!(pair(&blocked, &blocked, &["beta.test:8002"]), Ok(vec![]));
    }

    #[test]
    fn an_invite_for_one_grid_stays_so_when_its_entry_is_removed() {
        let refusal = pair(&format!("{BETA}level = 'trusted'"), "", &["other.test:8002"]).unwrap_err();
        assert!(refusal.contains("for another grid"), "{refusal}");
    }

    #[test]
    fn a_named_grid_brings_no_other_blocked_host_in_as_an_alias() {
        let entries = format!("{BETA}level = 'blocked'\n[[rules]]\nhost = '*.test'\nlevel = 'blocked'");
        let aliases = pair(&entries, &entries, &["beta.test:8002", "beta.test:8004", "spam.test:8002"]);
        assert_eq!(aliases.unwrap(), ["beta.test:8004"]);
    }
}
