//! The home's side of a resident's move by OGP: the policy, snapshot, vetting and record that the
//! same move would meet by Hypergrid. The trip itself is run by the gateway of the region entered.

use std::{collections::HashMap, time::SystemTime};

use bytes::Bytes;
use gridward_net::{
    Caller,
    budget::{Reservation, Share},
};
use gridward_store::Change;
use gridward_trust::{
    Mode,
    audit::{Direction, Entry, Kind, Outcome},
    vetting::{Finding, Report},
};
use gridward_wire::{
    GridUrl,
    agent::{CircuitData, Login},
    avatar::{AvatarData, Delivery},
    gzip,
    llsd::Llsd,
    ogp::Cargo,
    xmlrpc::Struct,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Travel, admission, comparison, payload::PackedAvatar, record, record::Trip, url_text, work};
use crate::refusal::{Fault, Refusal};

/// The moves under way, by session, each with its far grid if it has one.
#[derive(Default)]
pub(super) struct OgpMoves(Mutex<HashMap<Uuid, Option<GridUrl>>>);

pub(crate) struct OgpMove<'a> {
    travel: &'a Travel,
    login: Login,
    trip: Trip,
    /// Whether the avatar's data comes from one of our regions, or from our own keeping.
    from_home: bool,
    /// Where the login was noted to be, and where it is going. Each is `None` for our own grid.
    noted_at: Option<GridUrl>,
    far: Option<GridUrl>,
    /// Whether the trip has records whose end is ours to write.
    is_open: bool,
    /// Whether the trip is that of one of our regions, which writes its own end.
    is_joined: bool,
    /// The report and the traveller's notice, if there was any vetting.
    report: Option<(Report, Option<String>)>,
}

impl OgpMoves {
    /// Whether the agent domain itself is sending this login to `far`, or with `None` to our grid.
    pub(super) fn lead_to(&self, session: Uuid, far: Option<&GridUrl>) -> bool {
        self.0.lock().get(&session).is_some_and(|to| to.as_ref() == far)
    }

    pub(super) fn is_moving(&self, session: Uuid) -> bool {
        self.0.lock().contains_key(&session)
    }
}

impl<'a> OgpMove<'a> {
    /// Asks the policy about a far grid, and notes the visit before that grid learns of the login.
    pub(crate) async fn begin(
        travel: &'a Travel,
        caller: &Caller,
        circuit: &CircuitData,
        from: Option<GridUrl>,
        far: Option<GridUrl>,
        now: SystemTime,
    ) -> Result<Self, Refusal> {
        let login = circuit.login();
        let direction = if far.is_some() { Direction::Departure } else { Direction::Homecoming };
        let known = travel.store.login(login.session).await?.ok_or(Refusal::UnknownLogin)?;
        let about = Entry {
            visited: record::journey(&known.visited),
            from: url_text(from.as_ref().unwrap_or(&travel.config.public_url)),
            ..record::describe(&travel.config.public_url, direction, circuit, far.as_ref())
        };
        let trip = Trip { id: Uuid::new_v4(), session: login.session, about };
        let noted_at = known.abroad_at;
        if let Some(grid) = &far {
            let admission = admission::decide(travel, caller, circuit, Some(grid), None, true, now).await;
            let admission = admission
                .inspect_err(|refusal| travel.journal.refused(caller, refusal, trip.entry(Kind::Refusal)))?;
            travel
                .record(false, trip.departure(noted_at.is_none(), grid.clone(), trip.admission(&admission)))
                .await?;
        }
        travel.ogp_moves.0.lock().insert(login.session, far.clone());
        Ok(Self {
            travel,
            login,
            trip,
            from_home: from.is_none(),
            noted_at,
            is_open: far.is_some(),
            far,
            is_joined: false,
            report: None,
        })
    }

    pub(crate) fn id(&self) -> Uuid {
        self.trip.id
    }

    pub(crate) fn far(&self) -> Option<&GridUrl> {
        self.far.as_ref()
    }

    /// Asks the policy again, now that a far region has told its name.
    pub(crate) async fn check_region(
        &self,
        caller: &Caller,
        circuit: &CircuitData,
        name: &str,
        now: SystemTime,
    ) -> Result<(), Refusal> {
        let Some(far) = self.far.as_ref().filter(|_| !name.is_empty()) else { return Ok(()) };
        admission::decide(self.travel, caller, circuit, Some(far), Some(name), true, now).await.map(drop)
    }

    /// A move into our own region is one trip with the one that its request began.
    pub(crate) fn join(&mut self, trip: Option<Uuid>) {
        if let Some(trip) = trip.filter(|_| self.far.is_none()) {
            (self.trip.id, self.is_joined) = (trip, true);
        }
    }

    pub(crate) async fn check_whose(&self, cargo: &Cargo) -> Result<(), Refusal> {
        read_own(self.login, cargo).await.map(drop)
    }

    /// Stored data, perhaps of an earlier login, as this one sends it.
    pub(crate) async fn readdress(&self, cargo: Cargo, position: [f32; 3]) -> Result<Cargo, Refusal> {
        let Some(avatar) = read(&cargo).await?.filter(|_| cargo.entities.has_avatar()) else {
            return Ok(Cargo { agent_data: None, ..cargo });
        };
        let Login { avatar: agent, session, .. } = self.login;
        let to = Delivery {
            agent,
            session,
            region: Uuid::nil(),
            name: "",
            x: 0,
            y: 0,
            callback: "",
            position: Some(position),
        };
        Ok(Cargo {
            agent_data: Some(work(move || gzip::deflate(&avatar.deliver(&to))).await?.into()),
            ..cargo
        })
    }

    /// Takes the snapshot, if the data comes from home.
    pub(crate) async fn keep(&mut self, cargo: &Cargo) -> Result<(), Refusal> {
        let Some(packed) = cargo.agent_data.clone().filter(|_| self.from_home) else { return Ok(()) };
        let Some(avatar) = read(cargo).await? else { return Ok(()) };
        let packed = PackedAvatar { bytes: Bytes::from_owner(packed), gzipped: true };
        self.record(comparison::snapshot(&self.trip, avatar, packed).await?).await
    }

    /// Compares the avatar with `before`. `findings` are those about the entities.
    pub(crate) async fn vet(
        &mut self,
        before: &Cargo,
        after: Cargo,
        findings: Vec<Finding>,
        mode: Mode,
    ) -> Result<Cargo, Refusal> {
        if mode == Mode::Off {
            return Ok(after);
        }
        let Self { travel, trip, .. } = &*self;
        let (agent_data, report, notice, changes) =
            if let Some(worn) = read(&after).await?.filter(|_| after.entities.has_avatar()) {
                let sides = (read(before).await?, worn);
                let (vetted, changes) = comparison::vet(travel, trip, sides, mode, findings).await?;
                let packed = work(move || gzip::deflate(&vetted.avatar.to_json())).await?;
                (Some(packed.into()), vetted.report, vetted.notice, changes)
            } else {
                // A region that sends no avatar has lost it, and a spectator cannot have gained one.
                let report = Report::default().with(findings);
                let changes = comparison::put_on_record(
                    &travel.journal.metrics,
                    trip,
                    &report,
                    Vec::new(),
                    mode,
                    Value::Null,
                );
                (before.agent_data.clone(), report, None, changes)
            };
        self.record(changes).await?;
        self.report = Some((report, notice));
        Ok(Cargo { agent_data, ..after })
    }

    /// The member of a reply that tells the traveller what vetting found.
    pub(crate) fn vetting(&self) -> Option<(&'static str, Llsd)> {
        let (Report { verdict, findings, .. }, notice) = self.report.as_ref()?;
        let told = json!({ "verdict": verdict, "findings": findings, "notice": notice });
        Some(("vetting", Llsd::parse_json(told.to_string().as_bytes()).ok()?))
    }

    /// Records how the move went, and where that leaves the resident.
    pub(crate) async fn end<T>(&self, result: Result<T, Refusal>, region: &str) -> Result<T, Refusal> {
        let session = self.login.session;
        // Our own region vets what we have already cleared, and its verdict must not be the last word.
        let verdict = self.report.as_ref().map(|(report, _)| report.verdict.to_string());
        let end = Entry { verdict, region: Some(region.to_owned()), ..self.trip.entry(Kind::End) };
        let entry = match &result {
            _ if self.is_joined => end.verdict.is_some().then(|| Entry {
                kind: Kind::Step,
                detail: json!({ "step": "vetted-exit" }),
                ..end
            }),
            _ if !self.is_open => None,
            Ok(_) => Some(Entry { outcome: Some(Outcome::Arrived), ..end }),
            Err(refusal) => {
                Some(Entry { kind: Kind::End, outcome: Some(Outcome::Failed), ..refusal.to_entry(end) })
            }
        };
        let place = self.far.as_ref().map(|_| match (&result, &self.noted_at) {
            (Ok(_), _) => Change::Arrive { session, visitor: None, region: region.to_owned() },
            (Err(_), Some(grid)) => Change::Abroad { session, grid: grid.clone() },
            (Err(_), None) => Change::Home { session },
        });
        self.travel
            .record_anyway(self.trip.avatar(), entry.map(Change::Record).into_iter().chain(place).collect())
            .await;
        result
    }

    /// Does what the last region of a login does when it closes.
    pub(crate) async fn log_out(&self) -> Result<(), Refusal> {
        let Login { avatar, session, .. } = self.login;
        self.end(Ok(()), "").await?;
        let params = Struct::default().with("userID", avatar).with("sessionID", session);
        self.travel.grids.own().rpc("logout_agent", params).await?;
        self.travel.record_anyway(self.trip.avatar(), vec![Change::Logout { session }]).await;
        Ok(())
    }

    async fn record(&mut self, changes: Vec<Change>) -> Result<(), Refusal> {
        self.is_open = true;
        Ok(self.travel.record(self.far.is_none(), changes).await?)
    }
}

impl Drop for OgpMove<'_> {
    fn drop(&mut self) {
        self.travel.ogp_moves.0.lock().remove(&self.login.session);
    }
}

/// How strictly a resident's things are vetted, after where this login has been.
pub(crate) async fn vetting_of(travel: &Travel, login: Login, now: SystemTime) -> Result<Mode, Refusal> {
    let visited = travel.store.login(login.session).await?.map(|login| login.visited);
    Ok(comparison::mode_after(&travel.policy, &travel.store, login.avatar, &visited.unwrap_or_default(), now)
        .await)
}

/// The avatar in `cargo`, which must be that of `login`: a region believes the data, not the path.
pub(super) async fn read_own(login: Login, cargo: &Cargo) -> Result<Option<AvatarData>, Refusal> {
    let avatar = read(cargo).await?;
    let is_own = |avatar: &AvatarData| (avatar.agent(), avatar.session()) == (login.avatar, login.session);
    match cargo.agent == login.avatar && avatar.as_ref().is_none_or(is_own) {
        true => Ok(avatar),
        false => Err(Fault::OtherAgent.into()),
    }
}

async fn read(cargo: &Cargo) -> Result<Option<AvatarData>, Refusal> {
    let Some(packed) = cargo.agent_data.clone() else { return Ok(None) };
    let packed_avatar = PackedAvatar { bytes: Bytes::from_owner(packed), gzipped: true };
    Ok(Some(packed_avatar.open(Some(Reservation::new(Share::Known))).await?.0))
}
