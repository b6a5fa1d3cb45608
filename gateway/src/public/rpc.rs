//! `POST /`, where OpenSimulator picks a handler by content type and then by method name.

use std::time::SystemTime;

use gridward_trust::policy::Policy;
use gridward_wire::{
    GridUrl, llsd,
    llsd::Llsd,
    region::Hyperlink,
    xmlrpc::{Call, Struct},
};
use http::Uri;
use http_body_util::Either;

use super::{deliveries, logins, profiles};
use crate::{
    gateway::{Caller, Gateway},
    net::{Request, Response, body, reply},
    refusal::Refusal,
    travel::{offer, untracked},
};

/// A login is 4 KB, and a status call that lists 2,000 friends 300 KB.
pub(crate) const MAX_CALL_BYTES: usize = 1 << 20;
pub(super) const JSON_RPC: &str = "application/json-rpc";
pub(crate) const XML_RPC: &str = "text/xml";

/// Public methods that pass unread, even from a blocked grid: a resident who is on one needs them
/// to be themselves there, and to leave.
const ALWAYS_PASSED: [&str; 4] =
    ["get_grid_info", "verify_client", "agent_is_coming_home", "get_server_urls"];
/// Those that pass unread unless the caller is blocked.
const PASSED: [&str; 5] =
    ["get_uui", "get_uuid", "status_notification", "get_online_friends", "set_login_level"];

pub(super) async fn handle(
    gateway: &Gateway,
    caller: &Caller,
    request: Request,
) -> Result<Response, Refusal> {
    let (mut head, incoming) = request.into_parts();
    let bytes = body::read_plain(&head.headers, incoming, MAX_CALL_BYTES).await?;
    // `?method=` would pick a handler other than the one that was checked.
    head.uri = Uri::from_static("/");
    let content_type = match body::media_type(&head.headers) {
        JSON_RPC => return profiles::handle(gateway, caller, head, &bytes).await,
        llsd::CONTENT_TYPE => {
            Llsd::parse(&bytes)?;
            let reply = gateway.upstream.resend(caller.address, head, llsd::CONTENT_TYPE, bytes).await?;
            return logins::learn(gateway, reply).await;
        }
        _ => {
            let call = Call::parse(&bytes)?;
            if call.method == "login_to_simulator" {
                let reply = gateway.upstream.resend(caller.address, head, XML_RPC, bytes).await?;
                return logins::learn(gateway, reply).await;
            }
            let for_simulator = gateway.config.sealed && super::sealed::allows_method(caller, &call.method);
            match answer(gateway, caller, &call.method, call.params).await {
                Err(Refusal::NoRoute) if for_simulator || ALWAYS_PASSED.contains(&call.method.as_str()) => {
                    XML_RPC
                }
                Err(Refusal::NoRoute) if PASSED.contains(&call.method.as_str()) => {
                    match may_contact(gateway, caller, None, None) {
                        Ok(()) => XML_RPC,
                        Err(refusal) => return in_xmlrpc(gateway, Err(refusal)),
                    }
                }
                answer => return in_xmlrpc(gateway, answer),
            }
        }
    };
    Ok(gateway.upstream.resend(caller.address, head, content_type, bytes).await?.map(Either::Left))
}

/// A refusal of what was asked is `result` false, which is how callers expect it.
pub(crate) fn in_xmlrpc(gateway: &Gateway, answer: Result<Struct, Refusal>) -> Result<Response, Refusal> {
    match answer {
        Ok(answer) => Ok(reply::xmlrpc(&answer)),
        Err(refusal) if refusal.is_bad_request() || refusal.status().is_server_error() => Err(refusal),
        Err(refusal) => {
            gateway.journal.count(refusal.code());
            Ok(reply::xmlrpc(
                &Struct::default().with("result", "False").with("success", "FALSE").with("message", refusal),
            ))
        }
    }
}

/// The methods that the gateway has a say in. What it sends on is written from what it read.
async fn answer(gateway: &Gateway, caller: &Caller, method: &str, params: Struct) -> Result<Struct, Refusal> {
    let pass = async |params| gateway.grids.own().rpc_for(Some(caller.address), method, params).await;
    match method {
        "link_region" => {
            let (answer, link) = gateway.grids.own_link(params).await?;
            // Without room for a link, the real id still leads here, by the direct way.
            let id = gateway.links.to_own(link.id).await.unwrap_or(link.id);
            Ok(Hyperlink { id, ..link }.write(answer))
        }
        "get_region" => offer::own_region(gateway, params).await,
        "get_home_region" => offer::home_region(gateway, params).await,
        "verify_agent" => untracked::verify_agent(gateway, caller, params).await,
        "logout_agent" => logins::log_out(gateway, caller, params).await,
        "locate_user" | "get_user_info" => {
            let may = if method == "locate_user" { Policy::may_locate } else { Policy::may_describe };
            let grid = gateway.hosts.grid_of(caller);
            let may_ask =
                caller.own || may(&gateway.policy.load(), grid.as_ref(), caller.address, SystemTime::now());
            if may_ask { pass(params).await } else { Ok(Struct::default().with("result", "failure")) }
        }
        "grid_instant_message" if !caller.own && crate::directory::may_be_a_kick(&params) => {
            Err(Refusal::NotOurSimulator)
        }
        "grid_instant_message" => {
            let (sender, grid) =
                (params.id("from_agent_id").ok(), params.text("from_agent_name").and_then(grid_in_name));
            may_contact(gateway, caller, grid.as_ref(), sender)?;
            pass(deliveries::follow_renaming(gateway, params).await).await
        }
        _ => Err(Refusal::NoRoute),
    }
}

/// Whether no rule bars the caller's address, even in observe-only mode.
pub(super) fn is_admitted(gateway: &Gateway, caller: &Caller) -> bool {
    let grid = gateway.hosts.grid_of(caller);
    gateway.policy.load().contact_denial(grid.as_ref(), None, caller.address, SystemTime::now()).is_none()
}

/// Whether a call from outside is let in. `grid` and `avatar` are who it says that it is from.
pub(super) fn may_contact(
    gateway: &Gateway,
    caller: &Caller,
    grid: Option<&GridUrl>,
    avatar: Option<uuid::Uuid>,
) -> Result<(), Refusal> {
    if caller.own {
        return Ok(());
    }
    let (policy, now) = (gateway.policy.load(), SystemTime::now());
    // Both count: where the sender says they live, and where the call comes from.
    let host = gateway.hosts.grid_of(caller);
    let grids = [grid.or(host.as_ref()), host.as_ref().or(grid)];
    match grids.into_iter().find_map(|grid| policy.contact_denial(grid, avatar, caller.address, now)) {
        Some(denial) if !policy.observe_only() => return Err(denial.into()),
        Some(_) => gateway.journal.count("would-refuse-contact"),
        None => {}
    }
    Ok(())
}

/// The grid in a name like `First.Last @host:port`, which is the only place where a message has one.
pub(super) fn grid_in_name(name: &str) -> Option<GridUrl> {
    name.rsplit_once('@')?.1.parse().ok()
}
