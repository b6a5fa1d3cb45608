//! Invites: `trust invite` makes one, `trust accept` presents it, and `POST /federation/join` redeems it.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Context, ensure};
use gridward_certs::invite::Code;
use gridward_datadir::{config::Config, files, keys, policy_file::PolicyFile};
use gridward_net::{Caller, client::Call, task};
use gridward_trust::{
    audit::Timestamp,
    policy::{Edit, Policy, Target},
};
use gridward_wire::{GridUrl, text::printable};
use http::Method;
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use super::{
    Partners, edit_policy,
    pairing::{Expected, Newcomer, Paired},
    with_files,
};
use crate::{cluster::shared, grids::Grids, refusal::Refusal};

const MAX_OPEN_INVITES: usize = 100;
const EXTENSION: &str = "invite";
const ID_CHARS: usize = 8;
/// The other side calls back twice before it answers, and gives each call 8 s.
const JOIN_WAIT: Duration = Duration::from_secs(30);

/// A file among the keys. Its name is the secret's digest, so it does not give the code away.
#[derive(Serialize, Deserialize)]
struct Invite {
    #[serde(flatten)]
    expected: Expected,
    /// Milliseconds since 1970.
    expires: i64,
}

/// An invite that can still be used.
#[derive(Serialize)]
pub(crate) struct Open {
    /// The start of its file's name.
    pub(crate) id: String,
    nickname: Option<String>,
    url: Option<GridUrl>,
    pub(crate) expires: Timestamp,
    #[serde(skip)]
    path: PathBuf,
}

/// The body of `POST /federation/join`. The key is the one that the caller shows in TLS.
#[derive(Serialize, Deserialize)]
pub(crate) struct Join {
    secret: String,
    url: GridUrl,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Welcome {
    /// What the caller is now called here.
    nickname: String,
}

/// Makes an invite. With a `url`, or the `nickname` of a known grid, only that grid can use it. Blocks.
pub(crate) fn create(
    dir: &Path,
    config: &Config,
    nickname: Option<String>,
    url: Option<GridUrl>,
    expires: SystemTime,
) -> anyhow::Result<Code> {
    let (file, now) = (PolicyFile::in_dir(dir), SystemTime::now());
    let policy = file.load(now)?.policy;
    if let Some(nickname) = &nickname {
        match policy.grid_named(nickname) {
            Some(known) => ensure!(
                url.as_ref().is_none_or(|url| url == known.url()),
                "the nickname {nickname} is taken by {}",
                known.url()
            ),
            // So that a nickname which the policy would not take is refused now, and on this side.
            None => {
                let trial = [("url", "nickname.invalid"), ("level", "blocked")];
                let trial = trial.map(|(key, value)| (key, vec![value.to_owned()]));
                file.preview(|_| Ok(Edit::Set(Target::Grid(nickname.clone()), trial.into())), now)?;
            }
        }
    }
    ensure!(
        list(dir)?.len() < MAX_OPEN_INVITES,
        "{MAX_OPEN_INVITES} invites are open already; withdraw some, or wait for them to expire"
    );
    let code =
        Code { url: config.public_url.clone(), key: keys::identity(dir)?.pin(), secret: keys::random()? };
    let invite = Invite {
        expected: Expected::new(&policy, nickname, url),
        expires: Timestamp::from(expires).millis(),
    };
    let (path, invite) = (path(dir, &hex::encode(code.secret)), serde_json::to_vec(&invite)?);
    shared::together(dir, || files::write_private(&path, &invite))?;
    Ok(code)
}

/// Ends the open invite with this id, if there is one. Blocks.
pub(crate) fn withdraw(dir: &Path, id: &str) -> anyhow::Result<Option<Open>> {
    shared::together(dir, || {
        let found = list(dir)?.into_iter().find(|open| open.id.eq_ignore_ascii_case(id.trim()));
        if let Some(Open { path, .. }) = &found {
            fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))?;
        }
        Ok(found)
    })
}

impl Open {
    /// Who can use it, in words that are safe to print.
    pub(crate) fn guest(&self) -> String {
        let whom = self.url.as_ref().map_or("any grid".to_owned(), GridUrl::authority);
        let called = self.nickname.as_ref().map(|nickname| format!(", to be called {}", printable(nickname)));
        whom + &called.unwrap_or_default()
    }
}

/// Has the grid that made `code` pair with us, and gives the edit that pairs us with it.
///
/// The inner error is a refusal, by either side.
pub(crate) async fn accept(
    dir: &Path,
    config: &Config,
    grids: &Grids,
    code: &Code,
    nickname: Option<String>,
) -> anyhow::Result<Result<(Edit, Paired), Refusal>> {
    let (file, policy) = (PolicyFile::in_dir(dir), grids.policy.load_full());
    // A grid that has no nickname yet can be named only by giving it one.
    let url = Some(code.url.clone()).filter(|url| nickname.is_some() && policy.grid_at(url).is_none());
    let expected = Expected::new(&policy, nickname, url);
    let planned = async {
        let newcomer = Newcomer::meet(config, grids, &code.url, code.key).await?;
        newcomer.plan(&policy, &expected)
    };
    let (edit, paired) = match planned.await {
        Ok(planned) => planned,
        Err(refusal) => return Ok(Err(refusal)),
    };
    // Before the code is spent: all that can fail on this side.
    let tried = edit.clone();
    task::blocking(move || file.preview(|_| Ok(tried), SystemTime::now())).await??;

    let join =
        serde_json::to_vec(&Join { secret: hex::encode(code.secret), url: config.public_url.clone() })?;
    let call = Call::new(Method::POST, format!("{}federation/join", code.url)).body("application/json", join);
    if let Err(refusal) = grids.holder(&code.url, code.key)?.ask::<Welcome>(call.wait(JOIN_WAIT)).await {
        return Ok(Err(refusal));
    }
    Ok(Ok((edit, paired)))
}

/// The inviter's side. A refusal leaves the invite good, so that the cause can be mended.
pub(crate) async fn redeem(
    partners: &Arc<Partners>,
    caller: &Caller,
    join: Join,
) -> Result<Welcome, Refusal> {
    let unknown = || Refusal::Pairing("the invite has been used or has expired; ask for a new one".into());
    let key = caller.key.ok_or_else(|| Refusal::Pairing("the call shows no key".into()))?;
    let path = path(&partners.dir, &join.secret);
    let file = path.clone();
    let invite = with_files(partners, move |_| open(&file)).await?.ok_or_else(unknown)?;

    let newcomer =
        Newcomer::meet(&partners.config, &partners.grids, &join.url, key).await.map_err(|cause| {
            let (us, cause) = (partners.config.public_url.authority(), cause.to_string());
            Refusal::Pairing(format!(
                "{us} called back and did not find your gateway, which must be serving: {}",
                cause.trim_end_matches('.')
            ))
        })?;
    let used = Some(path.clone());
    let pair = move |policy: &Policy| {
        // Of two callers at once, only the first finds it.
        path.exists().then_some(()).ok_or_else(unknown)?;
        let (edit, Paired { nickname, key, notes, .. }) = newcomer.plan(policy, &invite.expected)?;
        notes.iter().for_each(|note| tracing::warn!("{note}"));
        Ok((edit, format!("{nickname} accepted an invite, and is a partner with the key {key}."), nickname))
    };
    let nickname = edit_policy(partners, ("paired", join.url), used, pair).await?;
    Ok(Welcome { nickname })
}

fn path(dir: &Path, secret: &str) -> PathBuf {
    keys::path(dir, &format!("{}.{EXTENSION}", hex::encode(digest(&SHA256, secret.as_bytes()))))
}

/// The invite at `path`, unless it is gone or has expired.
fn open(path: &Path) -> anyhow::Result<Option<Invite>> {
    if !path.exists() {
        return Ok(None);
    }
    let invite: Invite =
        serde_json::from_str(&files::read_text(path)?).with_context(|| path.display().to_string())?;
    Ok((Timestamp::from(SystemTime::now()).millis() < invite.expires).then_some(invite))
}

/// Removes the invites that have expired, and gives the rest. Blocks.
pub(crate) fn list(dir: &Path) -> anyhow::Result<Vec<Open>> {
    let (folder, mut all) = (keys::path(dir, ""), Vec::new());
    for entry in fs::read_dir(&folder).with_context(|| format!("cannot read {}", folder.display()))? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == EXTENSION) {
            match open(&path)? {
                Some(Invite { expected: Expected { nickname, url, .. }, expires }) => {
                    let id = files::name_of(&path).chars().take(ID_CHARS).collect();
                    all.push(Open { id, nickname, url, expires: Timestamp::from_millis(expires), path });
                }
                // The gateway may have been quicker.
                None => _ = fs::remove_file(&path),
            }
        }
    }
    all.sort_by_key(|open| open.expires);
    Ok(all)
}
