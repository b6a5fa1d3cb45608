//! `gridward completions` and `gridward manual`. Both are made from the command line's definition.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::Context;
use clap::CommandFactory;
use serde_json::json;

use super::Cli;

#[derive(clap::Args)]
pub(super) struct Completions {
    /// The shell to complete in
    shell: clap_complete::Shell,
}

#[derive(clap::Args)]
pub(super) struct Manual {
    /// Write a page for every command into this folder, such as /usr/local/share/man/man1
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
}

impl Completions {
    pub(super) fn run(self, json: bool) -> anyhow::Result<ExitCode> {
        // The generator panics if it cannot write, as to a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "gridward", &mut script);
        show(json, &script)
    }
}

impl Manual {
    pub(super) fn run(self, json: bool) -> anyhow::Result<ExitCode> {
        let Some(folder) = self.out else {
            let mut page = Vec::new();
            clap_mangen::Man::new(Cli::command()).render(&mut page)?;
            return show(json, &page);
        };
        std::fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &folder))
            .with_context(|| format!("cannot write to {}", folder.display()))?;
        super::print(
            json,
            &json!({ "out": folder }),
            format_args!("Wrote the pages in {}.", folder.display()),
        )?;
        Ok(ExitCode::SUCCESS)
    }
}

fn show(json: bool, text: &[u8]) -> anyhow::Result<ExitCode> {
    match json {
        true => super::print(true, &json!({ "text": String::from_utf8_lossy(text) }), "")?,
        false => io::stdout().write_all(text)?,
    }
    Ok(ExitCode::SUCCESS)
}
