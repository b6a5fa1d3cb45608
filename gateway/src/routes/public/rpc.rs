//! `POST /`, where OpenSimulator picks a handler by content type and then by method name.

use std::time::SystemTime;

use gridward_net::{Caller, Request, Response, body, reply, streamed};
use gridward_trust::policy::Policy;
use gridward_wire::{
    Address, llsd,
    llsd::Llsd,
    region::Hyperlink,
    xmlrpc::{self, Call, Struct},
};
use http::Uri;

use super::{Public, logins};
use crate::{
    refusal::Refusal,
    routes::services::{Services, deliveries, grid_in_name, profiles},
    trip::{Now, offer, untracked},
};

/// A login is 4 KB, and a status call that lists 2,000 friends 300 KB.
pub(crate) const MAX_CALL_BYTES: usize = 1 << 20;
pub(crate) const XML_RPC: &str = "text/xml";

/// Public methods that pass unread, even from a blocked grid: a resident who is on one needs them
/// to be themselves there, and to leave.
const ALWAYS_PASSED: [&str; 4] =
    ["get_grid_info", "verify_client", "agent_is_coming_home", "get_server_urls"];
/// Those that pass unread unless the caller is blocked.
const PASSED: [&str; 5] =
    ["get_uui", "get_uuid", "status_notification", "get_online_friends", "set_login_level"];

/// Whether [`handle`] would pass this call on as it is, and it changes nothing.
pub(super) fn passes(services: &Services, caller: &Caller, call: &[u8]) -> bool {
    xmlrpc::plain::method(call).is_some_and(|method| {
        ALWAYS_PASSED.contains(&method)
            || PASSED.contains(&method) && method != "set_login_level" && services.is_admitted(caller)
    })
}

pub(super) async fn handle(
    public @ Public { services, travel, .. }: &Public,
    caller: &Caller,
    request: Request,
) -> Result<Response, Refusal> {
    let (mut head, incoming) = request.into_parts();
    let bytes = body::read_plain(&head.headers, incoming, MAX_CALL_BYTES).await?;
    // `?method=` would pick a handler other than the one that was checked.
    head.uri = Uri::from_static("/");
    let content_type = match body::media_type(&head.headers) {
        profiles::JSON_RPC => return profiles::handle(services, caller, head, &bytes).await,
        llsd::CONTENT_TYPE => {
            let login = Llsd::parse(&bytes)?;
            let reply = services.upstream.resend(caller.address, head, llsd::CONTENT_TYPE, bytes).await?;
            return logins::learn(travel, caller, login.get("channel").text(), reply).await;
        }
        _ => {
            let call = Call::parse(&bytes)?;
            if call.method == "login_to_simulator" {
                let reply = services.upstream.resend(caller.address, head, XML_RPC, bytes).await?;
                return logins::learn(travel, caller, call.params.text("channel"), reply).await;
            }
            let for_simulator =
                services.config.sealed && crate::routes::sealed::allows_method(caller, &call.method);
            match answer(public, caller, &call.method, call.params).await {
                Err(Refusal::NoRoute) if for_simulator || ALWAYS_PASSED.contains(&call.method.as_str()) => {
                    XML_RPC
                }
                Err(Refusal::NoRoute)
                    if PASSED.contains(&call.method.as_str())
                        || services.config.extra_methods.contains(&call.method) =>
                {
                    match services.may_contact(caller, None, None) {
                        Ok(()) => XML_RPC,
                        Err(refusal) => return in_xmlrpc(services, Err(refusal)),
                    }
                }
                answer @ Err(Refusal::NoRoute) => {
                    services.journal.metrics.unrouted(Some("extra_methods"), &call.method);
                    return in_xmlrpc(services, answer);
                }
                answer => return in_xmlrpc(services, answer),
            }
        }
    };
    Ok(services.upstream.resend(caller.address, head, content_type, bytes).await?.map(streamed))
}

/// A refusal of what was asked is `result` false, which is how callers expect it.
pub(crate) fn in_xmlrpc(services: &Services, answer: Result<Struct, Refusal>) -> Result<Response, Refusal> {
    match answer {
        Ok(answer) => Ok(reply::xmlrpc(&answer)),
        Err(refusal) if refusal.is_bad_request() || refusal.status().is_server_error() => Err(refusal),
        Err(refusal) => {
            services.journal.count(refusal.code());
            Ok(reply::xmlrpc(
                &Struct::default().with("result", "False").with("success", "FALSE").with("message", refusal),
            ))
        }
    }
}

/// The methods that the gateway has a say in. What it sends on is written from what it read.
async fn answer(
    public @ Public { services, travel, .. }: &Public,
    caller: &Caller,
    method: &str,
    params: Struct,
) -> Result<Struct, Refusal> {
    let pass = async |params| services.grids.own().rpc_for(Some(caller.address), method, params).await;
    match method {
        "link_region" => {
            let (answer, link) = services.grids.own_link(params).await?;
            // Without room for a link, the real id still leads here, by the direct way.
            let id = travel.links.to_own(link.id).await.unwrap_or(link.id);
            // A simulator reuses a link whose name has the stock form, and only we know this id. Under the
            // other form it asks again at each search, so the link heals once the gateway is gone.
            let external_name =
                link.external_name.parse::<Address>().map_or(link.external_name.clone(), |it| it.short());
            Ok(Hyperlink { id, external_name, ..link }.write(answer))
        }
        "get_region" => offer::own_region(travel, caller.address, params, Now::read()).await,
        "get_home_region" => {
            // No block keeps a resident from coming home.
            if !services.store.is_abroad(params.id("userID")?).await {
                services.may_contact(caller, None, None)?;
            }
            offer::home_region(travel, caller.address, params, Now::read()).await
        }
        "verify_agent" => untracked::verify_agent(travel, caller, params, SystemTime::now()).await,
        "logout_agent" => logins::log_out(public, caller, params).await,
        "locate_user" | "get_user_info" => {
            let may = if method == "locate_user" { Policy::may_locate } else { Policy::may_describe };
            let grid = services.hosts.grid_of(caller);
            let may_ask =
                caller.own || may(&services.policy.load(), grid.as_ref(), caller.address, SystemTime::now());
            if may_ask { pass(params).await } else { Ok(Struct::default().with("result", "failure")) }
        }
        "grid_instant_message" if !caller.own && crate::directory::may_be_a_kick(&params) => {
            Err(Refusal::NotOurSimulator)
        }
        "grid_instant_message" => {
            let (sender, grid) =
                (params.id("from_agent_id").ok(), params.text("from_agent_name").and_then(grid_in_name));
            services.may_contact(caller, grid.as_ref(), sender)?;
            pass(deliveries::follow_renaming(services, params).await).await
        }
        _ => Err(Refusal::NoRoute),
    }
}
