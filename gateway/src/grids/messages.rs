//! Instant messages from the gateway, which stay in a viewer's history where an alert would vanish.

use std::time::SystemTime;

use base64::{Engine, engine::general_purpose::STANDARD};
use gridward_wire::xmlrpc::Struct;
use uuid::Uuid;

use super::Grid;
use crate::refusal::Refusal;

/// Makes the viewer fetch the item, which it would else not show before its next login.
pub(crate) const INVENTORY_OFFERED: u8 = 4;
/// Shown in local chat, with nobody to reply to.
const FROM_OBJECT: u8 = 19;

impl Grid {
    /// Returns whether the grid took the message. `about` stands for the sender.
    pub(crate) async fn tell(&self, avatar: Uuid, about: Uuid, text: &str) -> bool {
        self.send_message(about, avatar, about, FROM_OBJECT, text, &[0]).await.unwrap_or(false)
    }

    /// Offers an item that is in the avatar's inventory already.
    pub(crate) async fn offer(&self, avatar: Uuid, item: Uuid, kind: u8, name: &str) -> bool {
        let bucket = [&[kind], &item.as_bytes()[..]].concat();
        self.send_message(item, avatar, item, INVENTORY_OFFERED, name, &bucket).await.unwrap_or(false)
    }

    /// Returns whether the grid took the message.
    pub(crate) async fn send_message(
        &self,
        from: Uuid,
        to: Uuid,
        session: Uuid,
        dialog: u8,
        text: &str,
        bucket: &[u8],
    ) -> Result<bool, Refusal> {
        let seconds = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
        let message = Struct::default()
            .with("from_agent_id", from)
            .with("from_agent_name", "Gridward")
            .with("to_agent_id", to)
            .with("im_session_id", session)
            .with("timestamp", seconds)
            .with("message", text)
            .with("dialog", STANDARD.encode([dialog]))
            .with("from_group", "FALSE")
            .with("offline", STANDARD.encode([0]))
            .with("region_id", Uuid::nil())
            .with("binary_bucket", STANDARD.encode(bucket));
        let zeros = ["parent_estate_id", "position_x", "position_y", "position_z"];
        let message = zeros.iter().fold(message, |message, name| message.with(name, 0));
        Ok(self.rpc("grid_instant_message", message).await?.is_true("success"))
    }
}
