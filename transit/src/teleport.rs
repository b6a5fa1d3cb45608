//! One trip, from the moment its agent exists in the target region until nothing is left open.
//!
//! ```text
//! Boarding ─▶ Entering ─▶ (Pausing) ─▶ (Waiting) ─▶ Sending ─▶ Delivering ─▶ Arriving ─▶ Closing ─▶ Done
//!                                                      ▲            │
//!                                                      └─ Rescuing ◀┘
//! ```
//!
//! Boarding is the only stage in which the source can keep the avatar, so the viewer is let into
//! the phantom only once the avatar's data is safely in hand. The direct way has no phantom, and
//! goes from Boarding straight to Delivering.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use gridward_wire::{
    agent::Login,
    llsd::Llsd,
    lludp::{Message, Packet},
};

use crate::{
    Hop,
    event_queue::VIA_LOCATION,
    phantom::{Phantom, Wish},
};

mod outcome;

pub use outcome::{Failure, Outcome};

/// For the viewer and the avatar's data. A stock simulator waits as long.
const BOARDING: Duration = Duration::from_secs(30);
/// A viewer that is logging in loads its inventory before it connects.
const BOARDING_AT_LOGIN: Duration = Duration::from_secs(120);
/// For the data of a full outfit to cross a slow line and be vetted. The source waits 200 s.
const RECEIVING: Duration = Duration::from_secs(120);
/// For the viewer to acknowledge its arrival in the phantom.
const ENTERING: Duration = Duration::from_secs(10);
/// Between two notices to a traveller who waits for the target.
const PROGRESS: Duration = Duration::from_secs(10);
/// For a viewer to draw a frame after `TeleportStart`. Only then does it restart its teleport's timer.
const ANNOUNCING: Duration = Duration::from_secs(1);
/// For the viewer to fetch the second `TeleportFinish`.
const SENDING: Duration = Duration::from_secs(30);
/// For it to confirm the event. A target that gets the avatar before the viewer looks for the
/// viewer only four times a second (`Scene.WaitGetScenePresence`), so waiting is quicker.
const HEAD_START: Duration = Duration::from_millis(500);
/// A stock target waits 30 s for the viewer and 25 s for it to enter.
const DELIVERING: Duration = Duration::from_secs(60);
/// For the target's release. The source gives up on it after 15 s.
const ARRIVING: Duration = Duration::from_secs(12);
/// For the driver to find a region that takes the traveller.
const RESCUING: Duration = Duration::from_secs(90);
/// For the viewer to acknowledge the last packet.
const CLOSING: Duration = Duration::from_secs(10);

/// How a trip began.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// From a region, whose simulator will send the avatar's data.
    Teleport,
    /// From a login service.
    Login,
}

/// Work for the driver, to be started in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// Create the agent as soon as the target answers, then call [`Teleport::handle_wake`].
    AwaitTarget,
    /// PUT the avatar to the current target, then call [`Teleport::handle_delivery`].
    Deliver,
    /// Abandon any delivery and close the agent at the current target.
    CloseTarget,
    /// Create an agent in another region, then call [`Teleport::handle_refuge`].
    FindRefuge,
    /// Answer the source's PUT: `true` gives the avatar up, `false` keeps it there.
    AnswerSource(bool),
    /// Let the source close its circuit.
    ReleaseSource,
    /// Tell the avatar's home that the login is over.
    LogOut,
    /// Record how the trip ended. Comes exactly once.
    Conclude(Outcome),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    Boarding { viewer: bool, avatar: bool },
    Entering { packet: Option<u32> },
    Pausing,
    Waiting { until: Instant },
    Sending { handed_over: bool },
    Delivering,
    Arriving,
    Rescuing,
    Closing { packet: Option<u32> },
    Done,
}

/// The state of one trip.
///
/// After each `handle_*` call, drain [`Self::poll_transmit`] and [`Self::poll_action`], offer any
/// waiting event-queue poll to [`Self::poll_events`], and wake at [`Self::poll_timeout`]. Every
/// stage has a deadline, so every trip ends.
pub struct Teleport {
    stage: Stage,
    deadline: Instant,
    /// With the hop that leaves it. `None` on the direct way.
    phantom: Option<(Phantom, Hop)>,
    /// Set once the source has been let go and the trip is a rescue.
    setback: Option<Failure>,
    has_left_source: bool,
    /// The name of a target that does not answer yet, and how long to wait for it.
    sleeper: Option<(String, Duration)>,
    /// The deadline for boarding, while a longer one runs for the avatar's data.
    suspended: Option<Instant>,
    actions: VecDeque<Action>,
}

impl Teleport {
    /// A trip through `phantom` and on to `hop`, or with `None` the direct way.
    pub fn new(now: Instant, origin: Origin, through: Option<(Phantom, Hop)>) -> Self {
        Self {
            stage: Stage::Boarding { viewer: through.is_none(), avatar: false },
            deadline: now + if origin == Origin::Login { BOARDING_AT_LOGIN } else { BOARDING },
            phantom: through,
            setback: None,
            has_left_source: false,
            sleeper: None,
            suspended: None,
            actions: VecDeque::new(),
        }
    }

    /// Has the traveller wait in the phantom, for up to `limit`, until the target `region` answers.
    pub fn wait_for(&mut self, region: &str, limit: Duration) {
        self.sleeper = Some((region.to_owned(), limit));
    }

    /// Has the traveller fly on in the next region.
    pub fn keep_flying(&mut self) {
        self.phantom.iter_mut().for_each(|(phantom, _)| phantom.events.is_flying = true);
    }

    /// A packet from the viewer's address.
    pub fn handle_packet(&mut self, now: Instant, packet: Packet) {
        let Some((phantom, _)) = &mut self.phantom else { return };
        let wish = phantom.receive(now, packet);
        match (wish, self.stage) {
            (Some(Wish::Enter), Stage::Boarding { avatar, .. }) => self.board(now, true, avatar),
            (Some(Wish::Cancel | Wish::Leave), Stage::Boarding { .. }) => self.stay(now, Failure::Cancelled),
            // Once the viewer has the second `TeleportFinish` it is too late, as on any grid.
            (
                Some(Wish::Cancel),
                Stage::Entering { .. } | Stage::Pausing | Stage::Sending { handed_over: false },
            ) if self.setback.is_none() => {
                self.rescue(now, Failure::Cancelled);
            }
            (Some(Wish::Cancel | Wish::StopWaiting), Stage::Waiting { .. }) => {
                self.rescue(now, Failure::Cancelled)
            }
            (Some(Wish::LogOut), Stage::Boarding { .. }) => {
                self.send(now, logout_reply);
                self.stay(now, Failure::LoggedOut);
            }
            (Some(Wish::LogOut), Stage::Arriving | Stage::Closing { .. } | Stage::Done) => {}
            (Some(Wish::LogOut), _) => self.end_login(now, Failure::LoggedOut),
            _ => {}
        }
        self.follow_acks(now);
    }

    /// The source has begun to send the avatar's data.
    pub fn handle_upload(&mut self, now: Instant) {
        if let (Stage::Boarding { avatar: false, .. }, None) = (self.stage, self.suspended) {
            self.suspended = Some(std::mem::replace(&mut self.deadline, now + RECEIVING));
        }
    }

    /// The avatar's data has come, has been vetted, and is on record.
    pub fn handle_avatar(&mut self, now: Instant) {
        if let Stage::Boarding { viewer, .. } = self.stage {
            self.deadline = self.suspended.take().unwrap_or(self.deadline);
            self.board(now, viewer, true);
        }
    }

    /// Gives the trip up, if the source can still keep the avatar. A gateway that stops ends a wait too.
    pub fn handle_abort(&mut self, now: Instant, failure: Failure) {
        match self.stage {
            Stage::Boarding { .. } => self.stay(now, failure),
            Stage::Waiting { .. } if failure == Failure::Stopping => self.rescue(now, failure),
            _ => {}
        }
    }

    /// The answer to [`Action::AwaitTarget`]: whether the target has taken the agent.
    pub fn handle_wake(&mut self, now: Instant, is_created: bool) {
        match self.stage {
            Stage::Waiting { .. } if is_created => self.end_wait(now),
            Stage::Waiting { .. } => self.rescue(now, Failure::TargetFailed),
            _ => {}
        }
    }

    /// An event-queue poll has come, acknowledging `ack`.
    pub fn handle_poll(&mut self, now: Instant, ack: Option<i32>) {
        let taken = self.phantom.as_mut().is_some_and(|(phantom, _)| phantom.events.acknowledge(ack));
        if taken && matches!(self.stage, Stage::Sending { .. }) {
            self.deliver(now);
        }
    }

    /// The target's answer to [`Action::Deliver`].
    pub fn handle_delivery(&mut self, now: Instant, accepted: bool) {
        match self.stage {
            Stage::Delivering if accepted => self.arrive(now),
            Stage::Delivering if self.phantom.is_some() => self.rescue(now, Failure::TargetFailed),
            Stage::Delivering => self.stay(now, Failure::TargetFailed),
            _ => {}
        }
    }

    /// The current target has sent its release: the viewer is there. This may overtake the answer.
    pub fn handle_release(&mut self, now: Instant) {
        self.handle_delivery(now, true);
        if self.stage == Stage::Arriving {
            if self.setback.is_none() {
                self.actions.push_back(Action::ReleaseSource);
            }
            // Any sooner, the phantom is the viewer's current region, and this would disconnect it.
            self.close(now, |_| Message::DisableSimulator);
        }
    }

    /// The answer to [`Action::FindRefuge`]; `None` when no region is left to try.
    pub fn handle_refuge(&mut self, now: Instant, refuge: Option<Hop>) {
        match (self.stage, refuge, &mut self.phantom) {
            (Stage::Rescuing, Some(refuge), Some((_, hop))) => {
                *hop = refuge;
                if self.sleeper.is_some() { self.end_wait(now) } else { self.send_on(now) }
            }
            (Stage::Rescuing, ..) => self.end_login(now, self.setback.unwrap_or(Failure::TargetFailed)),
            _ => {}
        }
    }

    /// Shows the traveller a short notice, if the viewer is connected to the phantom.
    pub fn tell(&mut self, now: Instant, notice: &str) {
        self.send(now, |_| Message::AlertMessage(notice.to_owned()));
    }

    /// The time given by [`Self::poll_timeout`] has come.
    pub fn handle_timeout(&mut self, now: Instant) {
        if let Some((phantom, _)) = &mut self.phantom {
            phantom.circuit.handle_timeout(now);
        }
        if now < self.deadline {
            return;
        }
        match self.stage {
            Stage::Boarding { avatar: true, .. } => self.stay(now, Failure::ViewerNeverCame),
            Stage::Boarding { .. } => self.stay(now, Failure::AvatarNeverCame),
            // The viewer may have entered and only its acknowledgements been lost. Going on is
            // right either way, since it takes a `TeleportFinish` in any state.
            Stage::Entering { .. } | Stage::Pausing => self.send_on(now),
            Stage::Waiting { until } if now < until => self.wait(now, until),
            Stage::Waiting { .. } => self.rescue(now, Failure::TargetAsleep),
            Stage::Sending { handed_over: true } => self.deliver(now),
            Stage::Sending { handed_over: false } => self.end_login(now, Failure::ViewerStuck),
            Stage::Delivering => self.handle_delivery(now, false),
            Stage::Arriving => self.handle_release(now),
            Stage::Rescuing => self.handle_refuge(now, None),
            Stage::Closing { .. } | Stage::Done => self.stage = Stage::Done,
        }
    }

    /// Whether the viewer has been let into the phantom. From then on [`Action::AnswerSource`] can
    /// only be `true`, so the source is best told at once: one that hangs up first keeps a copy.
    pub fn has_left_source(&self) -> bool {
        self.has_left_source
    }

    /// The reply for a waiting event-queue poll, if there is one to give.
    pub fn poll_events(&mut self, now: Instant) -> Option<Llsd> {
        let events = self.phantom.as_mut()?.0.events.hand_over()?;
        if self.stage == (Stage::Sending { handed_over: false }) {
            self.enter(now, Stage::Sending { handed_over: true }, HEAD_START);
        }
        Some(events)
    }

    /// The next datagram for the viewer.
    pub fn poll_transmit(&mut self) -> Option<Vec<u8>> {
        self.phantom.as_mut()?.0.circuit.poll_transmit()
    }

    /// The next thing for the driver to do.
    pub fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// When to call [`Self::handle_timeout`]; `None` once the trip is over.
    pub fn poll_timeout(&self) -> Option<Instant> {
        let resend = self.phantom.as_ref().and_then(|(phantom, _)| phantom.circuit.poll_timeout());
        (self.stage != Stage::Done).then(|| resend.map_or(self.deadline, |resend| resend.min(self.deadline)))
    }

    fn board(&mut self, now: Instant, viewer: bool, avatar: bool) {
        match &mut self.phantom {
            _ if !(viewer && avatar) => self.stage = Stage::Boarding { viewer, avatar },
            Some((phantom, _)) => {
                let packet = phantom.admit(now);
                self.has_left_source = true;
                self.enter(now, Stage::Entering { packet }, ENTERING);
            }
            None => self.deliver(now),
        }
    }

    fn follow_acks(&mut self, now: Instant) {
        let Some((phantom, _)) = &self.phantom else { return };
        let acked = |packet: Option<u32>| packet.is_none_or(|packet| !phantom.circuit.is_pending(packet));
        match self.stage {
            // Any sooner, a late `AgentMovementComplete` of ours could pass for the target's.
            Stage::Entering { packet } if acked(packet) => match phantom.least_stay {
                Some(stay) => self.enter(now, Stage::Pausing, stay),
                None => self.send_on(now),
            },
            Stage::Closing { packet } if acked(packet) => self.stage = Stage::Done,
            _ => {}
        }
    }

    fn wait(&mut self, now: Instant, until: Instant) {
        let (region, left) = (self.sleeper.as_ref().map_or("", |(name, _)| name), until - now);
        let seconds = left.as_secs_f32().round();
        let notice =
            format!("{region} is starting. Waiting up to {seconds} seconds more. Say \"cancel\" to go back.");
        self.tell(now, &notice);
        self.enter(now, Stage::Waiting { until }, left.min(PROGRESS));
    }

    /// The viewer's teleport is long over, so it is told that another begins.
    fn end_wait(&mut self, now: Instant) {
        self.sleeper = None;
        self.send(now, |_| Message::teleport_start(VIA_LOCATION));
        self.enter(now, Stage::Pausing, ANNOUNCING);
    }

    fn send_on(&mut self, now: Instant) {
        if let Some((_, limit)) = self.sleeper.as_ref().filter(|_| self.setback.is_none()) {
            self.actions.push_back(Action::AwaitTarget);
            return self.wait(now, now + *limit);
        }
        if let Some((phantom, hop)) = &mut self.phantom {
            if let Stage::Entering { packet: Some(packet) } = self.stage {
                phantom.circuit.withdraw(packet);
            }
            phantom.events.send_to(phantom.login().avatar, hop);
        }
        self.enter(now, Stage::Sending { handed_over: false }, SENDING);
    }

    fn deliver(&mut self, now: Instant) {
        self.actions.push_back(Action::Deliver);
        self.enter(now, Stage::Delivering, DELIVERING);
    }

    fn arrive(&mut self, now: Instant) {
        match self.setback {
            None => self.actions.extend([Action::Conclude(Outcome::Arrived), Action::AnswerSource(true)]),
            Some(failure) => self.actions.push_back(Action::Conclude(Outcome::Returned(failure))),
        }
        self.withdraw_events();
        self.enter(now, Stage::Arriving, ARRIVING);
    }

    /// The viewer has not moved, so the source keeps the avatar.
    fn stay(&mut self, now: Instant, failure: Failure) {
        // A newer trip of this login may have its agent in the very same region.
        if failure != Failure::Superseded {
            self.actions.push_back(Action::CloseTarget);
        }
        self.actions.extend([Action::Conclude(Outcome::Stayed(failure)), Action::AnswerSource(false)]);
        self.close(now, |_| Message::DisableSimulator);
    }

    fn rescue(&mut self, now: Instant, failure: Failure) {
        if self.setback.is_none() {
            self.tell(now, &format!("{failure} Taking you back."));
        }
        // A viewer that takes one teleport at a time must first hear that the last one is over.
        if self.phantom.as_ref().is_some_and(|(phantom, _)| phantom.least_stay.is_some()) {
            self.send(now, |login| Message::teleport_failed(login.avatar, &failure.to_string()));
        }
        self.abandon_hop(failure);
        self.actions.push_back(Action::FindRefuge);
        self.enter(now, Stage::Rescuing, RESCUING);
    }

    fn end_login(&mut self, now: Instant, failure: Failure) {
        self.abandon_hop(failure);
        self.actions.extend([Action::LogOut, Action::Conclude(Outcome::Ended(failure))]);
        self.close(now, |login| match failure {
            Failure::LoggedOut => logout_reply(login),
            _ => Message::KickUser {
                avatar: login.avatar,
                session: login.session,
                reason: format!("{failure} No region could take you back. Please log in again."),
            },
        });
    }

    /// The viewer is in the phantom, so neither the target nor the source can have the avatar.
    fn abandon_hop(&mut self, failure: Failure) {
        self.withdraw_events();
        self.actions.push_back(Action::CloseTarget);
        if self.setback.is_none() {
            self.setback = Some(failure);
            self.actions.extend([Action::AnswerSource(true), Action::ReleaseSource]);
        }
    }

    fn close(&mut self, now: Instant, last_word: impl FnOnce(Login) -> Message) {
        match self.send(now, last_word) {
            None => self.stage = Stage::Done,
            packet => self.enter(now, Stage::Closing { packet }, CLOSING),
        }
    }

    fn send(&mut self, now: Instant, message: impl FnOnce(Login) -> Message) -> Option<u32> {
        let (phantom, _) = self.phantom.as_mut()?;
        phantom.send(now, message(phantom.login()))
    }

    fn withdraw_events(&mut self) {
        if let Some((phantom, _)) = &mut self.phantom {
            phantom.events.clear();
        }
    }

    fn enter(&mut self, now: Instant, stage: Stage, patience: Duration) {
        (self.stage, self.deadline) = (stage, now + patience);
    }
}

fn logout_reply(Login { avatar, session, .. }: Login) -> Message {
    Message::LogoutReply { avatar, session }
}

#[cfg(test)]
mod tests;
