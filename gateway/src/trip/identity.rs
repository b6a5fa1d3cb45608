//! Who a traveller is. A cookie binds a trip; these checks bind the person.

use gridward_net::{Caller, guard};
use gridward_store::{Change, Login};
use gridward_wire::{GridUrl, agent::CircuitData, xmlrpc::Struct};
use uuid::Uuid;

use super::Travel;
use crate::{
    grids::{Confirmation, Relation},
    refusal::Refusal,
};

/// The services that a login names when the grid lists none.
const SERVICES: [&str; 6] = [
    "HomeURI",
    "AssetServerURI",
    "InventoryServerURI",
    "ProfileServerURI",
    "FriendsServerURI",
    "IMServerURI",
];

/// The login of a resident. Stock `/homeagent/` checks neither its caller nor the login.
///
/// A login from before the gateway's time is taken on if `vouched` for by our own simulator.
pub(super) async fn resident(
    travel: &Travel,
    circuit: &CircuitData,
    vouched: bool,
) -> Result<Login, Refusal> {
    let gridward_wire::agent::Login { avatar, session, .. } = circuit.login();
    let mut login = travel.store.login(session).await?;
    if login.is_none() && (vouched || travel.policy.load().observe_only()) {
        let learn = Change::Login { session, avatar, name: circuit.name() };
        travel.record(false, vec![learn]).await?;
        login = travel.store.login(session).await?;
    }
    match login {
        Some(login) if login.avatar == avatar => Ok(login),
        Some(_) => Err(Refusal::OtherAvatarsLogin),
        None => Err(Refusal::UnknownLogin),
    }
}

/// Whether `caller` may send `avatar` abroad: as one of the grid's own hosts, or as the member's
/// simulator in which Robust has the avatar.
pub(crate) async fn may_send(travel: &Travel, caller: &Caller, avatar: Uuid) -> Result<(), Refusal> {
    if caller.own {
        return Ok(());
    }
    let robust = travel.grids.robust().filter(|_| !caller.is_borrowed).ok_or(Refusal::NotOurSimulator)?;
    for simulator in robust.simulators_of(avatar).await.unwrap_or_default() {
        if guard::resolve(&simulator, None)
            .await
            .is_ok_and(|all| all.iter().any(|at| at.ip() == caller.address))
        {
            return Ok(());
        }
    }
    Err(Refusal::NotOurSimulator)
}

/// Only our own simulators move a resident who is at home. Every grid visited still knows the
/// login's secrets, and a standalone does not even tell us when the login has ended.
pub(super) fn may_move(travel: &Travel, caller: &Caller, login: &Login) -> Result<(), Refusal> {
    let allowed = caller.own || login.abroad_at.is_some() || travel.policy.load().observe_only();
    if allowed { Ok(()) } else { Err(Refusal::NotAbroad) }
}

/// Replaces the URLs from which regions will fetch a resident's things with the grid's own.
pub(super) async fn pin_services(travel: &Travel, circuit: &mut CircuitData) -> Result<(), Refusal> {
    let params = Struct::default().with("userID", circuit.login().avatar);
    let answer = travel.grids.own().rpc("get_server_urls", params).await?;
    let ours = travel.config.public_url.to_string();
    let listed =
        answer.members().filter_map(|(name, _)| Some((name.strip_prefix("SRV_")?, answer.text(name)?)));
    let listed: Vec<_> = listed.filter(|(_, url)| !url.is_empty()).collect();
    circuit.set_service_urls(SERVICES.map(|name| (name, ours.as_str())).into_iter().chain(listed));
    Ok(())
}

/// Checks a visitor as far as the gateway can. The grid then asks the visitor's home itself.
pub(super) async fn visitor(travel: &Travel, circuit: &CircuitData) -> Result<(), Refusal> {
    let gridward_wire::agent::Login { avatar, session, .. } = circuit.login();
    if travel.config.is_us(circuit.home()) || is_resident(travel, avatar).await? {
        return Err(Refusal::ResidentAsVisitor);
    }
    let home = travel.grids.at(circuit.home())?;
    if home.relation != Relation::Partner {
        // OpenSimulator is about to call this address, and has no guard of its own.
        return home.client.may_call(&home.url).await.map_err(|error| unverified(&home.failed(error)));
    }
    let token = circuit.text("service_session_id").to_owned();
    home.confirm(&Confirmation { avatar, session, token }).await.map_err(|refusal| match refusal {
        Refusal::Target(_) => {
            Refusal::Identity(format!("{} does not confirm this visit", home.url.authority()))
        }
        other => unverified(&other),
    })
}

/// The home's side of [`visitor`]: whether our resident is really on the way to the caller.
///
/// A gateway that still has us as its partner goes on asking after we have ended the partnership. It is
/// answered for the grid that the token names: only that grid has the token, and it checks the name itself.
pub(crate) async fn confirm(travel: &Travel, caller: &Caller, asked: &Confirmation) -> Result<(), Refusal> {
    caller.key.ok_or(Refusal::NotAPartner)?;
    let asker = caller.partner.clone().or_else(|| token_grid(&asked.token));
    let policy = travel.policy.load_full();
    let is_partner = |url: GridUrl| {
        asker
            .as_ref()
            .is_some_and(|it| *it == url || policy.grid_at(it).is_some_and(|grid| grid.answers_to(&url)))
    };
    let own = travel.grids.own();
    let paired = match travel.store.login(asked.session).await? {
        Some(login) => login.avatar == asked.avatar,
        // A login straight to the partner is confirmed before its reply has passed through us.
        None => {
            let place = own.rpc("locate_user", Struct::default().with("userID", asked.avatar)).await?;
            place.parsed("URL").is_ok_and(is_partner)
        }
    };
    match paired
        && token_grid(&asked.token).is_some_and(is_partner)
        && own.verify_agent(asked.session, &asked.token).await?
    {
        true => Ok(()),
        false => Err(Refusal::Identity("this grid sent no such traveller to you".into())),
    }
}

/// Whether the home of `circuit` issued its token for `addressee`.
///
/// Stock has one text for six ways in which this fails, so this is also how to find out which.
pub(super) async fn verify(
    travel: &Travel,
    circuit: &CircuitData,
    addressee: &GridUrl,
    is_addressee: impl Fn(&GridUrl) -> bool,
) -> Result<(), Refusal> {
    let fails = |cause: String| Err(Refusal::Identity(cause));
    let token = circuit.text("service_session_id");
    match token_grid(token) {
        None => return fails("your home grid sent no readable token".into()),
        Some(grid) if !is_addressee(&grid) => {
            return fails(format!(
                "the token is for {}, and this is {}",
                grid.authority(),
                addressee.authority()
            ));
        }
        Some(_) if circuit.text("client_ip").is_empty() => {
            return fails("your home grid did not say which address you logged in from".into());
        }
        Some(_) => {}
    }
    match travel.grids.at(circuit.home())?.verify_agent(circuit.login().session, token).await {
        Ok(true) => Ok(()),
        Ok(false) => fails(format!("your home grid {} does not know this token", circuit.home().authority())),
        Err(refusal) => Err(unverified(&refusal)),
    }
}

/// Puts the real cause into our own grid's "Unable to verify identity".
pub(super) async fn explain(travel: &Travel, circuit: &CircuitData, refusal: Refusal) -> Refusal {
    if !matches!(&refusal, Refusal::Target(reason) if reason == "Unable to verify identity") {
        return refusal;
    }
    let ours = &travel.config.public_url;
    verify(travel, circuit, ours, |grid| travel.config.is_us(grid)).await.err().unwrap_or_else(|| {
        Refusal::Identity(format!(
            "your home grid confirms you to this gateway, but OpenSimulator behind it either cannot reach {} or \
             does not have {} as its GatekeeperURI or an alias",
            circuit.home().authority(),
            token_grid(circuit.text("service_session_id")).as_ref().unwrap_or(ours).authority(),
        ))
    })
}

/// The grid for which a token, `<url>;<uuid>`, was made.
pub(super) fn token_grid(token: &str) -> Option<GridUrl> {
    token.split_once(';')?.0.parse().ok()
}

async fn is_resident(travel: &Travel, avatar: Uuid) -> Result<bool, Refusal> {
    let account = travel.grids.own().rpc("get_user_info", Struct::default().with("userID", avatar)).await?;
    Ok(account.text("user_firstname").is_some())
}

fn unverified(cause: &Refusal) -> Refusal {
    Refusal::Identity(format!("your home grid {}", cause.to_string().trim_end_matches('.')))
}
