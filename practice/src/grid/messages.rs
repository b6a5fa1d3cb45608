//! `grid_instant_message` (`InstantMessageServerConnector`, `HGInstantMessageService`).

use base64::{Engine, engine::general_purpose::STANDARD};
use gridward_wire::xmlrpc::Struct;
use uuid::{Uuid, uuid};

use super::Shared;
use crate::packets::{Extra, InstantMessage};

/// Stock drops a message that lacks any of these.
#[rustfmt::skip]
const REQUIRED: [&str; 15] = [
    "from_agent_id", "to_agent_id", "im_session_id", "timestamp", "from_agent_name", "message", "dialog",
    "from_group", "offline", "parent_estate_id", "position_x", "position_y", "position_z", "region_id",
    "binary_bucket",
];

/// From this sender, this dialog closes the agent (`GodsModule`).
const GRID_KICK: (Uuid, u8) = (uuid!("6571e388-6218-4574-87db-f9379718315e"), 250);

impl Shared {
    pub(super) async fn instant_message(&self, params: Struct) -> Struct {
        let delivered = self.deliver(params).await.is_some();
        Struct::default().with("success", if delivered { "TRUE" } else { "FALSE" })
    }

    async fn deliver(&self, params: Struct) -> Option<()> {
        REQUIRED.iter().try_for_each(|name| params.text(name).map(drop))?;
        let to = params.id("to_agent_id").ok()?;
        let Some(agent) = self.root_agent(to) else {
            let reply = self.call(&self.locate(to)?, "grid_instant_message", params).await?;
            return (reply.text("success")? == "TRUE").then_some(());
        };
        let message = InstantMessage {
            from: params.id("from_agent_id").unwrap_or_default(),
            from_name: params.parsed("from_agent_name").ok()?,
            dialog: STANDARD.decode(params.text("dialog")?).ok()?.first().copied().unwrap_or(0),
            text: params.parsed("message").ok()?,
        };
        match (message.from, message.dialog) {
            GRID_KICK => agent.kick(&message.text),
            _ => agent.tell(&Extra::InstantMessage(message)),
        }
        Some(())
    }
}
