//! Gives one trip's state machine its sockets, its clock and its calls.

use std::{
    pin::Pin,
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant, SystemTime},
};

use gridward_net::{task, task::Task};
use gridward_transit::{Action, Failure, Hop, Origin, Outcome, Phantom, Teleport};
use gridward_wire::{llsd::Llsd, lludp::Packet, region::Footprint};
use tokio::sync::{mpsc, oneshot};
use uuid::Uuid;

use super::{
    admitted::Admitted,
    payload::{PackedAvatar, Payload},
    rescue,
    rescue::{Leg, Rescue},
    rez, waiting,
};
use crate::refusal::Refusal;

/// What the listeners tell a trip. Large parts are boxed, since its channel keeps room for 32.
pub(crate) enum Event {
    Packet(Box<Packet>),
    /// The source's PUT has begun.
    Upload,
    /// The source's PUT has come.
    Avatar(Box<(PackedAvatar, Source)>),
    /// The viewer asks for the real region's seed.
    Seed,
    /// An event-queue poll, and who waits for its answer.
    Poll(Option<i32>, Option<oneshot::Sender<Llsd>>),
    /// From the target that was given this id.
    Release(Uuid),
    Abort(Failure),
}

/// A source that waits to hear whether its avatar was taken.
pub(crate) type Source = oneshot::Sender<Result<bool, Refusal>>;

/// The result of the one slow thing that a trip does at a time.
enum Done {
    Received(Result<Payload, Refusal>),
    Woken(Result<(), Refusal>),
    Delivered(Result<(), Refusal>),
    Searched(Rescue, Option<Box<(Leg, Hop)>>),
}

struct Driver {
    admitted: Arc<Admitted>,
    teleport: Teleport,
    /// Where the avatar is going; `None` between one target and the next.
    leg: Option<Leg>,
    payload: Option<Payload>,
    /// Replacing it drops the old one, so a late reply cannot touch a newer attempt.
    job: Option<Pin<Box<dyn Future<Output = Done> + Send>>>,
    /// The last target being closed, which must be over before the login goes anywhere else.
    closing: Option<Task<()>>,
    rescue: Rescue,
    source: Option<Source>,
    poller: Option<oneshot::Sender<Llsd>>,
    /// Why the first target failed, or the avatar was refused.
    cause: Option<Refusal>,
    /// Whether the avatar stands in the first target, where a message can reach it.
    arrived: bool,
}

/// Returns when the trip is over and its circuit closed.
pub(super) async fn drive(admitted: Arc<Admitted>, hop: Hop, mut events: mpsc::Receiver<Event>) {
    let mut driver = Driver::new(admitted, hop);
    loop {
        driver.flush().await;
        let Some(deadline) = driver.teleport.poll_timeout() else { break };
        let job = async {
            match &mut driver.job {
                Some(job) => job.await,
                None => std::future::pending().await,
            }
        };
        let hang_up = async {
            match &mut driver.source {
                Some(source) => source.closed().await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            Some(event) = events.recv() => driver.handle(event),
            done = job => driver.finish(done),
            () = hang_up => driver.lose_source(),
            () = tokio::time::sleep_until(deadline.into()) => driver.teleport.handle_timeout(Instant::now()),
        }
    }
    drop((events, driver.poller));
    if let Some(closing) = driver.closing {
        let _ = closing.await;
    }
    if driver.arrived {
        Box::pin(rez::follow_up(&driver.admitted, driver.payload.and_then(|payload| payload.notice))).await;
    }
}

impl Driver {
    fn new(admitted: Arc<Admitted>, hop: Hop) -> Self {
        let (handle, origin) = (&admitted.handle, admitted.origin);
        let phantom = handle.plan.claims.berth.map(|at| {
            let now = (Instant::now(), SystemTime::now());
            Phantom::new(now, handle.login, &admitted.viewer, admitted.trip.id, Footprint::cell(at.x, at.y))
                .resembling(admitted.source_name.clone(), admitted.version.clone())
        });
        let through_transit = phantom.is_some();
        let mut driver = Self {
            teleport: Teleport::new(Instant::now(), origin, phantom.map(|phantom| (phantom, hop))),
            leg: Some(Leg::first(admitted.target().clone())),
            payload: None,
            job: None,
            closing: None,
            rescue: Rescue::default(),
            source: None,
            poller: None,
            cause: None,
            arrived: false,
            admitted,
        };
        if driver.admitted.wait.is_some() {
            let limit = Duration::from_secs(driver.admitted.travel.config.transit.wait_seconds);
            driver.teleport.wait_for(&driver.admitted.target().region.name, limit);
        }
        if origin == Origin::Login {
            driver.admitted.handle.avatar_sent.store(true, Ordering::Release);
            if through_transit {
                driver.board_login();
            }
        }
        driver
    }

    fn handle(&mut self, event: Event) {
        let now = Instant::now();
        match event {
            Event::Packet(packet) => self.teleport.handle_packet(now, *packet),
            Event::Upload => self.teleport.handle_upload(now),
            Event::Avatar(put) => {
                let (packed_avatar, source) = *put;
                self.source = Some(source);
                let (admitted, leg) = (self.admitted.clone(), self.leg.clone());
                self.start(async move {
                    let Some(leg) = leg else { return Done::Received(Err(Refusal::NoTrip)) };
                    Done::Received(rez::receive(&admitted, &leg, packed_avatar, SystemTime::now()).await)
                });
            }
            // The target waits only 30 s for a viewer after our PUT, and a login can take longer.
            Event::Seed if self.admitted.origin == Origin::Login && self.payload.is_none() => {
                self.board_login()
            }
            Event::Seed => {}
            Event::Poll(ack, poller) => {
                self.teleport.handle_poll(now, ack);
                self.poller = poller;
            }
            Event::Release(id) if self.leg.as_ref().is_some_and(|leg| leg.id == id) => {
                self.teleport.handle_release(now)
            }
            Event::Release(_) => {}
            Event::Abort(failure) => self.teleport.handle_abort(now, failure),
        }
    }

    fn finish(&mut self, done: Done) {
        let now = Instant::now();
        self.job = None;
        match done {
            Done::Received(Ok(payload)) => {
                if payload.is_flying {
                    self.teleport.keep_flying();
                }
                self.payload = Some(payload);
                self.teleport.handle_avatar(now);
            }
            Done::Received(Err(refusal)) => {
                self.answer_source(Err(refusal.clone()));
                self.cause = Some(refusal);
                self.teleport.handle_abort(now, Failure::AvatarRefused);
            }
            Done::Woken(result) => {
                self.teleport.handle_wake(now, result.is_ok());
                self.cause = result.err();
            }
            Done::Delivered(result) => {
                self.teleport.handle_delivery(now, result.is_ok());
                self.cause = self.cause.take().or(result.err());
            }
            Done::Searched(rescue, found) => {
                let (leg, hop) = found.map(|found| *found).unzip();
                (self.rescue, self.leg) = (rescue, leg);
                self.teleport.handle_refuge(now, hop);
            }
        }
    }

    /// Does everything that the state machine has asked for since the last event.
    async fn flush(&mut self) {
        // First, so that a trip is on record before its circuit closes.
        while let Some(action) = self.teleport.poll_action() {
            Box::pin(self.perform(action)).await;
        }
        if self.teleport.has_left_source() {
            self.answer_source(Ok(true));
        }

        let handle = &self.admitted.handle;
        let travel = &self.admitted.travel;
        let socket = handle.slot().and_then(|slot| travel.sockets.get(usize::from(slot)));
        while let Some(datagram) = self.teleport.poll_transmit() {
            if let Some((socket, viewer)) = socket.zip(handle.viewer.get())
                && !travel.trips.is_displaced(handle)
            {
                socket.reply(viewer, &datagram);
            }
        }
        if self.poller.as_ref().is_some_and(|poller| !poller.is_closed())
            && let Some(events) = self.teleport.poll_events(Instant::now())
            && let Some(poller) = self.poller.take()
        {
            let _ = poller.send(events);
        }
    }

    async fn perform(&mut self, action: Action) {
        let admitted = self.admitted.clone();
        match action {
            Action::AwaitTarget => {
                admitted.note("waiting", Some(admitted.target().region.name.clone()));
                self.start(async move { Done::Woken(waiting::create_agent(&admitted).await) });
            }
            Action::Deliver => {
                let (Some(leg), Some(payload)) = (self.leg.clone(), self.payload.clone()) else { return };
                admitted.note("delivering", Some(leg.target.region.name.clone()));
                self.start(async move { Done::Delivered(payload.deliver(&admitted, &leg).await) });
            }
            Action::CloseTarget => {
                self.job = None;
                if let Some(leg) = self.leg.take() {
                    self.closing =
                        Some(task::spawn(async move { rescue::close_agent(&admitted, &leg.target).await }));
                }
            }
            Action::FindRefuge => {
                let (closing, mut rescue) = (self.closing.take(), std::mem::take(&mut self.rescue));
                self.start(async move {
                    if let Some(closing) = closing {
                        let _ = closing.await;
                    }
                    let found = rescue.find_refuge(&admitted).await;
                    Done::Searched(rescue, found.map(Box::new))
                });
            }
            Action::AnswerSource(taken) => self.answer_source(Ok(taken)),
            Action::ReleaseSource => {
                if let Some(callback) = self.payload.as_ref().and_then(|payload| payload.callback.clone()) {
                    task::spawn(async move { callback.release(&admitted).await });
                }
            }
            Action::LogOut => rescue::log_out(&admitted).await,
            Action::Conclude(outcome) => {
                self.arrived = outcome == Outcome::Arrived;
                // From here on the same call again is no repeat.
                let replayed = gridward_trust::cookie::Rejection::Replayed.into();
                admitted.handle.created.send_replace(Some(Err(replayed)));
                admitted
                    .conclude(outcome, self.cause.as_ref().map(Refusal::to_string).as_deref(), Instant::now())
                    .await;
            }
        }
    }

    fn answer_source(&mut self, answer: Result<bool, Refusal>) {
        if let Some(source) = self.source.take() {
            let _ = source.send(answer);
        }
    }

    /// A source whose PUT breaks off keeps the avatar, so the viewer must stay too if it still can.
    fn lose_source(&mut self) {
        self.source = None;
        self.teleport.handle_abort(Instant::now(), Failure::SourceGaveUp);
    }

    fn board_login(&mut self) {
        self.payload = Some(Payload::default());
        self.teleport.handle_avatar(Instant::now());
    }

    fn start(&mut self, job: impl Future<Output = Done> + Send + 'static) {
        self.job = Some(Box::pin(job));
    }
}
