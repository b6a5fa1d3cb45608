//! `gridward address`.

use std::process::ExitCode;

use gridward_wire::{Address, Malformed, text::printable};
use serde_json::{Value, json};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Such as grid.example:8002:Old Plaza, or a hop:// link
    #[arg(required = true, value_name = "ADDRESS")]
    words: Vec<String>,
}

impl Args {
    /// An address with spaces need not be quoted.
    pub(super) fn parse(&self) -> Result<Address, Malformed> {
        self.words.join(" ").parse()
    }
}

pub(super) fn run(args: Args, json: bool) -> anyhow::Result<ExitCode> {
    let Address { grid, region, position } = args.parse()?;
    let number = |n: f64| if n.fract() == 0.0 && n.abs() < 1e15 { Value::from(n as i64) } else { n.into() };
    let value = json!({
        "host": grid.host(),
        "port": grid.port(),
        "tls": grid.tls(),
        "region": region,
        "position": position.map(|position| position.map(number)),
    });
    let region = region.map_or("(the grid's default)".into(), |name| printable(&name));
    let position = position.map(|[x, y, z]| format!("\nPosition  {x}, {y}, {z}")).unwrap_or_default();
    super::print(json, &value, format_args!("Grid      {grid}\nRegion    {region}{position}"))?;
    Ok(ExitCode::SUCCESS)
}
