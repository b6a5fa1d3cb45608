//! Which nodes there are. Each writes its row every second, and reads the others'.
//!
//! A node is lost when its row has not changed for a while by the reader's own clock, so clock
//! drift cannot make a node look lost. The node that has served longest leads.

use std::{
    collections::BTreeMap,
    fmt,
    net::SocketAddr,
    path::PathBuf,
    sync::atomic::{AtomicI64, Ordering::Relaxed},
    time::{Duration, SystemTime},
};

use anyhow::ensure;
use gridward_datadir::config::{Config, Node};
use gridward_store::{NodeRow, Store};
use gridward_trust::audit::Timestamp;
use gridward_wire::{GridUrl, text::printable};
use serde::{Deserialize, Serialize};
use tokio::{
    sync::{Mutex, watch},
    time::{Instant, timeout},
};

pub(crate) const BEAT: Duration = Duration::from_secs(1);
/// Inside the 10 s for which a simulator waits, so that the traveller reads our refusal.
const LOST_AFTER: Duration = Duration::from_secs(5);
/// A lost node is reported for so long, and then taken to be retired.
const RETIRED_AFTER: Duration = Duration::from_hours(1);

pub(crate) struct Roster {
    pub(super) number: u8,
    store: Store,
    report: Report,
    /// Locked for a whole heartbeat, so that an older reading never replaces a newer one.
    row: Mutex<NodeRow>,
    view: watch::Sender<View>,
    /// How far the webhook has got in the audit log, on whichever node.
    pub(crate) alerted: AtomicI64,
}

/// What a node says of itself, and what `status` shows.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Report {
    pub(crate) address: SocketAddr,
    pub(crate) version: String,
    pub(crate) public_url: GridUrl,
    pub(crate) departures_url: GridUrl,
    /// Where viewers find its transit regions.
    pub(crate) transit: Vec<String>,
    pub(crate) trips_under_way: usize,
    pub(crate) stopping: bool,
    /// What `move-database` left in its directory. An erasure on another node cannot reach these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) moved_files: Vec<PathBuf>,
}

/// Another node.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Peer {
    pub(super) number: u8,
    pub(super) address: SocketAddr,
}

struct View {
    /// By number; this node is among them.
    members: BTreeMap<u8, Member>,
    /// The last heartbeat that succeeded, and the first success after the latest failure.
    beat: Instant,
    steady_since: Instant,
    is_ousted: bool,
}

struct Member {
    report: Report,
    since: i64,
    seen: i64,
    moved: Instant,
    is_live: bool,
}

/// How busy this node is.
pub(crate) struct Load {
    pub(crate) trips: usize,
    pub(crate) is_stopping: bool,
}

impl Roster {
    pub(super) async fn join(store: &Store, config: &Config, node: &Node) -> anyhow::Result<Self> {
        let (ours, now) = (Report::new(config, node), SystemTime::now());
        for row in store.nodes().await?.iter().filter(|row| row.seen > millis(now - LOST_AFTER)) {
            let theirs = serde_json::from_str::<Report>(&row.report).ok();
            theirs
                .filter(|theirs| theirs.address != ours.address)
                .map_or(Ok(()), |theirs| ours.fits(&theirs))?;
        }
        let (address, report) = (ours.address.to_string(), serde_json::to_string(&ours)?);
        let row = store.enrol_node(address, report, millis(now), millis(now - RETIRED_AFTER)).await?;
        let mut view = View::new(Instant::now());
        view.update(&store.nodes().await?, Instant::now(), now);
        Ok(Self {
            number: row.number,
            store: store.clone(),
            report: ours,
            row: Mutex::new(row),
            view: watch::Sender::new(view),
            alerted: 0.into(),
        })
    }

    /// Renews this node's row, and reads the others'.
    pub(crate) async fn beat(&self, load: Load) {
        let mut row = self.row.lock().await;
        let report = Report {
            trips_under_way: load.trips,
            stopping: load.is_stopping,
            moved_files: self.store.moved_files().unwrap_or_default(),
            ..self.report.clone()
        };
        row.report = serde_json::to_string(&report).unwrap_or_default();
        (row.seen, row.alerted) = (millis(SystemTime::now()), self.alerted.load(Relaxed));
        let Ok(Ok(rows)) = timeout(LOST_AFTER, self.store.renew_node(row.clone())).await else { return };
        self.alerted.fetch_max(rows.iter().map(|row| row.alerted).max().unwrap_or(0), Relaxed);
        self.view.send_modify(|view| {
            view.is_ousted = !rows.iter().any(|held| (held.number, held.since) == (row.number, row.since));
            view.update(&rows, Instant::now(), SystemTime::now());
        });
    }

    /// Takes this node off the list, so that the others neither call it nor miss it.
    pub(crate) async fn leave(&self) {
        let row = self.row.lock().await.clone();
        if let Ok(Err(error)) = timeout(LOST_AFTER, self.store.remove_node(row)).await {
            tracing::warn!(%error, "cannot tell the other nodes that this one has stopped");
        }
    }

    /// Why this node should get no new callers.
    pub(crate) fn fault(&self) -> Option<String> {
        let view = self.view.borrow();
        if view.is_ousted {
            return Some(
                "Another gateway has taken this node's place; is node.listen the same on both?".into(),
            );
        }
        (view.beat.elapsed() > LOST_AFTER - BEAT).then(|| "This node cannot write to the database.".into())
    }

    pub(super) fn leads(&self) -> bool {
        self.fault().is_none() && self.view.borrow().leader() == Some(self.number)
    }

    /// The live nodes, this one included.
    pub(super) fn reports(&self) -> Vec<Report> {
        self.view.borrow().live().map(|(_, member)| member.report.clone()).collect()
    }

    /// Those of the other live nodes, as of their last heartbeat.
    pub(crate) fn trips_elsewhere(&self) -> BTreeMap<u8, usize> {
        let view = self.view.borrow();
        let others = view.live().filter(|(number, _)| *number != self.number);
        others.map(|(number, member)| (number, member.report.trips_under_way)).collect()
    }

    pub(super) fn others(&self) -> Vec<Peer> {
        let view = self.view.borrow();
        let others = view.live().filter(|(number, _)| *number != self.number);
        others.map(|(number, member)| Peer { number, address: member.report.address }).collect()
    }

    pub(super) fn lost(&self) -> Vec<SocketAddr> {
        let view = self.view.borrow();
        view.members.values().filter(|member| !member.is_live).map(|member| member.report.address).collect()
    }

    /// The node with this number, live or lost.
    pub(super) fn find(&self, number: u8) -> Option<Peer> {
        Some(Peer { number, address: self.view.borrow().members.get(&number)?.report.address })
    }

    /// Returns once `peer` is lost or has left.
    pub(super) async fn loss_of(&self, peer: Peer) {
        let is_gone = |view: &View| !view.members.get(&peer.number).is_some_and(|member| member.is_live);
        let _ = self.view.subscribe().wait_for(is_gone).await;
    }
}

impl Report {
    fn new(config: &Config, node: &Node) -> Self {
        let transit = config.listen.transit.iter().map(|at| config.transit_url(at.port()).authority());
        Self {
            address: node.listen,
            version: env!("CARGO_PKG_VERSION").into(),
            public_url: config.public_url.clone(),
            departures_url: config.departures_url(),
            transit: transit.collect(),
            trips_under_way: 0,
            stopping: false,
            moved_files: Vec::new(),
        }
    }

    fn fits(&self, other: &Self) -> anyhow::Result<()> {
        let Self { address, public_url, departures_url, transit, .. } = other;
        ensure!(self.public_url == *public_url, "the node at {address} serves another grid, {public_url}");
        ensure!(
            self.departures_url.port() == departures_url.port(),
            "the node at {address} has port {} in listen.departures, and every node needs the same",
            departures_url.port()
        );
        // The transit ports divide among them the map rows in which transit regions stand.
        ensure!(
            self.transit.len() == transit.len(),
            "the node at {address} has {} ports in listen.transit, and every node needs as many",
            transit.len()
        );
        ensure!(
            !self.transit.iter().any(|ours| transit.contains(ours)),
            "viewers are sent to {} for the node at {address} too; give this one its own node.transit_host, or \
             other ports in listen.transit",
            transit.join(" and ")
        );
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { address, version, trips_under_way, .. } = self;
        let (doing, transit) = (if self.stopping { "stopping" } else { "serving" }, self.transit.join(", "));
        let line =
            format!("Node {address} ({version}) is {doing} with {trips_under_way} trips, at {transit}.");
        f.write_str(&printable(&line))
    }
}

impl View {
    fn new(now: Instant) -> Self {
        Self { members: BTreeMap::new(), beat: now, steady_since: now, is_ousted: false }
    }

    fn update(&mut self, rows: &[NodeRow], now: Instant, wall: SystemTime) {
        // When the database comes back, every row is stale until its node has written it again.
        if now - std::mem::replace(&mut self.beat, now) > BEAT * 3 {
            self.steady_since = now;
        }
        let mut before = std::mem::take(&mut self.members);
        for NodeRow { number, since, seen, report, .. } in rows {
            let Ok(report) = serde_json::from_str::<Report>(report) else { continue };
            let known = before.remove(number);
            let (moved, is_live) = match &known {
                Some(Member { moved, is_live, seen: earlier, .. }) if earlier == seen => {
                    (*moved, *is_live && now - self.steady_since.max(*moved) < LOST_AFTER)
                }
                Some(_) => (now, true),
                // A row that is read for the first time can be judged only by its own node's clock.
                None => (now, *seen > millis(wall - LOST_AFTER)),
            };
            if known.is_some_and(|known| known.is_live != is_live) {
                tracing::warn!("the node at {} is {}", report.address, if is_live { "back" } else { "lost" });
            }
            if is_live || *seen > millis(wall - RETIRED_AFTER) {
                self.members.insert(*number, Member { report, since: *since, seen: *seen, moved, is_live });
            }
        }
    }

    fn live(&self) -> impl Iterator<Item = (u8, &Member)> {
        self.members.iter().filter(|(_, member)| member.is_live).map(|(number, member)| (*number, member))
    }

    fn leader(&self) -> Option<u8> {
        self.live().min_by_key(|(_, member)| member.since).map(|(number, _)| number)
    }
}

fn millis(time: SystemTime) -> i64 {
    Timestamp::from(time).millis()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Who leads after a reading at each of `readings`: the second, and that of node 1's last beat.
    fn leaders(readings: impl IntoIterator<Item = (u32, u32)>) -> Vec<u8> {
        let (start, wall) = (Instant::now(), SystemTime::now());
        let report = r#"{"address": "10.0.0.1:1", "version": "", "public_url": "a.example:1", "transit": [],
                         "departures_url": "a.example:2", "trips_under_way": 0, "stopping": false}"#;
        let row = |number: u8, second| {
            let seen = millis(wall + BEAT * second);
            NodeRow {
                number,
                address: String::new(),
                since: number.into(),
                seen,
                alerted: 0,
                report: report.into(),
            }
        };
        let mut view = View::new(start);
        let read = |(second, theirs)| {
            view.update(&[row(1, theirs), row(2, second)], start + BEAT * second, wall + BEAT * second);
            view.leader().unwrap()
        };
        readings.into_iter().map(read).collect()
    }

    #[test]
    fn the_eldest_leads_until_it_has_been_silent_for_five_beats() {
        assert_eq!(leaders((0..7).map(|second| (second, 0)).chain([(7, 7)])), [1, 1, 1, 1, 1, 2, 2, 1]);
    }

    #[test]
    fn nobody_is_lost_because_the_database_was_away() {
        assert_eq!(leaders([(0, 0), (60, 0), (61, 0), (62, 62)]), [1; 4]);
    }

    /// Nodes of other releases read this, and so does the store, for `moved_files`.
    #[test]
    fn a_report_is_as_recorded() {
        let recorded = include_str!("report.json").trim();
        assert_eq!(
            serde_json::to_string(&serde_json::from_str::<Report>(recorded).unwrap()).unwrap(),
            recorded
        );
    }
}
