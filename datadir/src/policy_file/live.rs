//! The policy that is in force in one process.

use std::{ops::Deref, path::Path, sync::Arc, time::SystemTime};

use anyhow::Result;
use arc_swap::{ArcSwap, ArcSwapOption};
use gridward_trust::policy::Policy;
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use tokio::sync::Notify;

use super::{Loaded, PolicyFile};

/// A copy of the text that was last in force.
const LAST_GOOD: &str = "policy.last-good";

pub struct LivePolicy {
    file: PolicyFile,
    current: ArcSwap<Policy>,
    /// The digest of the text that it was parsed from.
    source: Mutex<Vec<u8>>,
    /// Why the policy on disk is not the one in force.
    pub fault: ArcSwapOption<String>,
    pub changed: Notify,
}

impl LivePolicy {
    pub fn open(dir: &Path) -> Result<Arc<Self>> {
        let file = PolicyFile::in_dir(dir);
        let text = file.text()?;
        Ok(Self::new(dir, file.parse(&text)?, &text))
    }

    /// For `serve`, which starts on the last good policy if the file is broken, so that people can log in.
    pub fn open_or_last_good(dir: &Path) -> Result<Arc<Self>> {
        let file = PolicyFile::in_dir(dir);
        let read = |text: Result<String>| text.and_then(|text| Ok((file.parse(&text)?, text)));
        let ((policy, text), fault) = match read(file.text()) {
            Ok(current) => (current, None),
            Err(fault) => match read(super::read_text(&dir.join(LAST_GOOD))) {
                Ok(last) => (last, Some(format!("{fault:#}"))),
                Err(_) => return Err(fault),
            },
        };
        let live = Self::new(dir, policy, &text);
        live.keep_as_last_good(&text);
        fault.iter().for_each(|fault| tracing::error!("starting on the last good policy: {fault}"));
        live.fault.store(fault.map(Arc::new));
        Ok(live)
    }

    fn keep_as_last_good(&self, text: &str) {
        if let Err(error) =
            crate::files::write_private(&self.file.path().with_file_name(LAST_GOOD), text.as_bytes())
        {
            tracing::warn!("{error:#}");
        }
    }

    /// `policy` was parsed from `text`.
    pub fn new(dir: &Path, policy: Policy, text: &str) -> Arc<Self> {
        let file = PolicyFile::in_dir(dir);
        let current = ArcSwap::new(with_lists(&file, policy));
        Arc::new(Self {
            file,
            current,
            source: digest_of(text).into(),
            fault: None.into(),
            changed: Notify::new(),
        })
    }

    /// Puts in force what was parsed from `text`. Nothing else changes the policy in force. Blocks.
    pub fn install(&self, policy: Policy, text: &str) {
        let mut source = self.source.lock();
        self.current.store(with_lists(&self.file, policy));
        *source = digest_of(text);
        self.keep_as_last_good(text);
        self.fault.store(None);
        self.changed.notify_one();
    }

    /// Takes up the file, unless it is in force and the lists are as they were. Says whether it did. Blocks.
    pub fn reload(&self, lists_changed: bool) -> Result<bool> {
        let reloaded = self.file.text().and_then(|text| {
            let is_new = lists_changed || digest_of(&text) != *self.source.lock();
            if is_new {
                self.install(self.file.parse(&text)?, &text);
            }
            Ok(is_new)
        });
        self.fault.store(reloaded.as_ref().err().map(|error| format!("{error:#}").into()));
        reloaded
    }
}

impl Deref for LivePolicy {
    type Target = ArcSwap<Policy>;

    fn deref(&self) -> &Self::Target {
        &self.current
    }
}

fn with_lists(file: &PolicyFile, policy: Policy) -> Arc<Policy> {
    let Loaded { policy, warnings } = file.add_lists(policy, SystemTime::now());
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    policy.into()
}

fn digest_of(text: &str) -> Vec<u8> {
    digest(&SHA256, text.as_bytes()).as_ref().to_vec()
}
