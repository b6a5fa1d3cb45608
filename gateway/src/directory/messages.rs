//! Instant messages, which are all that a stock region takes about an avatar without its session.

use std::time::SystemTime;

use base64::{Engine, engine::general_purpose::STANDARD};
use gridward_wire::{GridUrl, xmlrpc::Struct};
use uuid::{Uuid, uuid};

use crate::{
    grids::{Grid, Grids},
    refusal::Refusal,
};

/// Viewers show nothing for it, and grids do not keep it for someone who is offline.
const STOPPED_TYPING: u8 = 42;
/// With this sender, what a grid sends when it finds a second login (`GatekeeperService`).
const KICK: u8 = 250;
const GRID_GOD: Uuid = uuid!("6571e388-6218-4574-87db-f9379718315e");

/// Whether a region of `grid`, or else of our own, has the avatar now. No answer is no.
///
/// The presence service would not do: it is private, and keeps the avatars of a crashed simulator.
pub(crate) async fn is_present(grids: &Grids, grid: Option<&GridUrl>, avatar: Uuid) -> bool {
    let Ok(grid) = grids.at(grid.unwrap_or(&grids.config.public_url)) else { return false };
    send(&grid, avatar, avatar, STOPPED_TYPING, "").await.unwrap_or(false)
}

/// Has the avatar's region show `reason` and close its circuit. Says whether there was one.
pub(super) async fn kick(grid: &Grid, avatar: Uuid, reason: &str) -> Result<bool, Refusal> {
    send(grid, GRID_GOD, avatar, KICK, reason).await
}

/// Stock obeys a kick from anyone. It also reads base64 more loosely than we do.
pub(crate) fn may_be_a_kick(message: &Struct) -> bool {
    STANDARD
        .decode(message.text("dialog").unwrap_or(""))
        .ok()
        .is_none_or(|dialog| dialog.first() == Some(&KICK))
}

async fn send(grid: &Grid, from: Uuid, to: Uuid, dialog: u8, text: &str) -> Result<bool, Refusal> {
    let seconds = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
    let message = Struct::default()
        .with("from_agent_id", from)
        .with("from_agent_name", "Gridward")
        .with("to_agent_id", to)
        .with("im_session_id", Uuid::nil())
        .with("timestamp", seconds)
        .with("message", text)
        .with("dialog", STANDARD.encode([dialog]))
        .with("from_group", "FALSE")
        .with("offline", STANDARD.encode([0]))
        .with("region_id", Uuid::nil())
        .with("binary_bucket", STANDARD.encode([0]));
    let zeros = ["parent_estate_id", "position_x", "position_y", "position_z"];
    let message = zeros.iter().fold(message, |message, name| message.with(name, 0));
    Ok(grid.rpc("grid_instant_message", message).await?.is_true("success"))
}
