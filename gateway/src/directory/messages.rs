//! Instant messages, which are all that a stock region takes about an avatar without its session.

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
    grid.send_message(avatar, avatar, Uuid::nil(), STOPPED_TYPING, "", &[0]).await.unwrap_or(false)
}

/// Has the avatar's region show `reason` and close its circuit. Says whether there was one.
pub(super) async fn kick(grid: &Grid, avatar: Uuid, reason: &str) -> Result<bool, Refusal> {
    grid.send_message(GRID_GOD, avatar, Uuid::nil(), KICK, reason, &[0]).await
}

/// Stock obeys a kick from anyone. It also reads base64 more loosely than we do.
pub(crate) fn may_be_a_kick(message: &Struct) -> bool {
    STANDARD
        .decode(message.text("dialog").unwrap_or(""))
        .ok()
        .is_none_or(|dialog| dialog.first() == Some(&KICK))
}
