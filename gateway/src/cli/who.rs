//! `gridward who`.

use std::{array, path::Path, process::ExitCode};

use gridward_wire::{GridUrl, text::printable};
use serde_json::json;

use crate::{directory, store::Stay};

const HEADINGS: [&str; 6] = ["ID", "TRAVELLER", "HOME", "GRID", "LAST ENTERED", "LAST SEEN"];

pub(super) async fn run(dir: &Path, json: bool) -> anyhow::Result<ExitCode> {
    let stays = directory::who(&super::audit::open(dir)?).await?;
    let text = if stays.is_empty() { "Nobody is here or abroad.".into() } else { table(&stays) };
    super::print(json, &json!({ "travellers": stays }), text)?;
    Ok(ExitCode::SUCCESS)
}

fn table(stays: &[Stay]) -> String {
    let rows: Vec<_> = [HEADINGS.map(str::to_owned)].into_iter().chain(stays.iter().map(cells)).collect();
    let widths: [usize; 6] = array::from_fn(|column| {
        rows.iter().filter_map(|cells| Some(cells.get(column)?.chars().count())).max().unwrap_or(0)
    });
    let line = |cells: &[String; 6]| {
        let line: String = cells.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        line.trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

fn cells(stay: &Stay) -> [String; 6] {
    let grid = |grid: &Option<GridUrl>| grid.as_ref().map_or("here".into(), GridUrl::authority);
    [
        stay.id.to_string(),
        printable(&stay.avatar_name),
        grid(&stay.home),
        grid(&stay.abroad_at),
        printable(stay.region.as_deref().unwrap_or("-")),
        stay.seen.to_string(),
    ]
}
