//! `gridward trust invite` and `gridward trust accept`.

use std::{
    io,
    io::{BufRead, IsTerminal, Read},
    process::ExitCode,
    time::{Duration, SystemTime},
};

use gridward_certs::invite::Code;
use gridward_trust::audit::Timestamp;
use gridward_wire::GridUrl;
use serde_json::json;

use crate::ops::Operator;

/// Ten times the longest code.
const MAX_PASTED_BYTES: u64 = 8 << 10;

#[derive(clap::Args)]
pub(super) struct Invite {
    /// What to call the other grid. If the policy has this nickname, only that grid can accept
    nickname: Option<String>,
    /// Let only the grid at this URL accept
    #[arg(long)]
    url: Option<GridUrl>,
    /// How long the code is good for, up to a day
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u64).range(1..=1440))]
    minutes: u64,
}

#[derive(clap::Args)]
pub(super) struct Accept {
    /// The code; spaces and line breaks in it do no harm. Left out, it is read from standard input
    code: Vec<String>,
    /// What to call the other grid. Giving this also lifts a block on it
    #[arg(long = "as", value_name = "NICKNAME")]
    nickname: Option<String>,
}

#[derive(clap::Args)]
pub(super) struct Invites {
    /// End the invite with this id, so that its code no longer works
    #[arg(long, value_name = "ID")]
    withdraw: Option<String>,
}

impl Invites {
    pub(super) async fn run(self, operator: &Operator, json: bool) -> anyhow::Result<ExitCode> {
        let mut lines = Vec::new();
        if let Some(id) = self.withdraw {
            operator.withdraw(id).await?;
            lines.push("Withdrawn.".to_owned());
        }
        let invites = operator.invites().await?;
        let rows = invites.iter().map(|open| [open.id.clone(), open.guest(), super::minute(open.expires)]);
        match invites.is_empty() {
            true => lines.push("No invite is open.".to_owned()),
            false => lines.extend(super::table(["ID", "FOR", "GOOD UNTIL"], rows)),
        }
        super::print(json, &json!({ "invites": invites }), lines.join("\n")).map(|()| ExitCode::SUCCESS)
    }
}

impl Invite {
    pub(super) async fn run(self, operator: &Operator, json: bool) -> anyhow::Result<ExitCode> {
        let Self { nickname, url, minutes } = self;
        let expires = SystemTime::now() + Duration::from_secs(minutes * 60);
        let code = operator.invite(nickname, url, expires).await?.to_string();
        let text = format!(
            "Send this to the other grid's operator, and to nobody else:\n\n  gridward trust accept {code}\n\n\
             It works once, within {minutes} minutes, while both gateways are serving."
        );
        super::print(json, &json!({ "code": code, "expires": Timestamp::from(expires).to_string() }), text)?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Accept {
    pub(super) async fn run(self, operator: &Operator, json: bool) -> anyhow::Result<ExitCode> {
        let code = if self.code.is_empty() { pasted()? } else { self.code.concat() }.parse()?;
        let paired = match operator.accept(code, self.nickname).await {
            Ok(paired) => paired,
            Err(error) => return super::refused(json, &error.downcast()?),
        };
        let (nickname, address) = (&paired.nickname, paired.url.authority());
        let notes: String = paired.notes.iter().map(|note| format!("\nnote: {note}")).collect();
        let text = format!(
            "{address} and this grid are now partners. Here it is called {nickname}.\nIts key is {}\n\
             To go there, search the map for {address}\n\
             To test both ways, run: gridward doctor {nickname}{notes}",
            paired.key,
        );
        super::print(json, &paired, text).map(|()| ExitCode::SUCCESS)
    }
}

/// Reads lines until they make a code, or the input ends.
fn pasted() -> io::Result<String> {
    if io::stdin().is_terminal() {
        anstream::eprintln!("Paste the code, and press Enter (Ctrl-D gives up):");
    }
    let (mut input, mut text) = (io::stdin().lock().take(MAX_PASTED_BYTES), String::new());
    while text.parse::<Code>().is_err() && input.read_line(&mut text)? > 0 {}
    Ok(text)
}
