//! `gridward who`.

use std::{path::Path, process::ExitCode};

use gridward_store::Stay;
use gridward_wire::{GridUrl, text::printable};
use serde_json::json;

use crate::{directory, ops::Operator};

const HEADINGS: [&str; 7] = ["ID", "TRAVELLER", "AVATAR", "HOME", "GRID", "LAST ENTERED", "LAST SEEN"];

pub(super) async fn run(dir: &Path, json: bool) -> anyhow::Result<ExitCode> {
    let stays = directory::who(Operator::at_command_line(dir).store()?).await?;
    let text = if stays.is_empty() {
        "Nobody is here or abroad.".into()
    } else {
        super::table(HEADINGS, stays.iter().map(cells)).join("\n")
    };
    super::print(json, &json!({ "travellers": stays }), text)?;
    Ok(ExitCode::SUCCESS)
}

fn cells(stay: &Stay) -> [String; 7] {
    let grid = |grid: &Option<GridUrl>| grid.as_ref().map_or("here".into(), GridUrl::authority);
    [
        stay.id.to_string(),
        printable(&stay.avatar_name),
        stay.avatar.to_string(),
        grid(&stay.home),
        grid(&stay.abroad_at),
        printable(stay.region.as_deref().unwrap_or("-")),
        super::minute(stay.seen),
    ]
}
