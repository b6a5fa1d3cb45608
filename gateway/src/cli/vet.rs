//! `gridward vet`: the comparison of a homecoming, on two files.

use std::{
    io,
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anstyle::{AnsiColor, Style};
use anyhow::{Context, ensure};
use gridward_datadir::files;
use gridward_trust::vetting::{self, Class, Report, Verdict};
use gridward_wire::{
    avatar::{AvatarData, MAX_BYTES},
    gzip,
    text::printable,
};

use crate::ops::story::outcome_words;

const RED: Style = AnsiColor::Red.on_default();
const GREEN: Style = AnsiColor::Green.on_default();
const YELLOW: Style = AnsiColor::Yellow.on_default();
const CYAN: Style = AnsiColor::Cyan.on_default();
const DIM: Style = Style::new().dimmed();

/// Compare an avatar that left with the one that came back
#[derive(clap::Args)]
pub(crate) struct Args {
    /// AgentData as it left, plain or gzip
    before: PathBuf,
    /// AgentData as it came back, plain or gzip
    after: PathBuf,
}

pub(crate) fn run(args: Args, json: bool) -> anyhow::Result<ExitCode> {
    let load = |path: &Path| read(path).with_context(|| format!("cannot read {}", path.display()));
    let report = vetting::compare(&load(&args.before)?, &load(&args.after)?);
    let mut out = anstream::stdout().lock();
    let printed = if json {
        writeln!(out, "{}", serde_json::to_string(&report)?)
    } else {
        print_report(&mut out, &report, false)
    };
    // A reader that has seen enough, such as `head`, does not change the verdict.
    printed.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })?;
    Ok(ExitCode::from(u8::from(report.verdict == Verdict::Suspicious)))
}

/// Writes each finding as a small diff, then the verdict. `out` should be an `anstream` stream,
/// which drops the colours when it is not a terminal.
/// Only a report that `was_applied` to a traveller says what became of each thing.
pub(crate) fn print_report(out: &mut impl Write, report: &Report, was_applied: bool) -> io::Result<()> {
    for finding in &report.findings {
        let style = match finding.class {
            Class::Suspicious => RED.bold(),
            Class::Lost => YELLOW,
            Class::Ordinary => CYAN,
        };
        let outcome =
            finding.outcome.filter(|_| was_applied).map(|outcome| format!(" ({})", outcome_words(outcome)));
        writeln!(
            out,
            "{style}{:<10}{style:#}  {}{}",
            finding.class,
            printable(&finding.text),
            outcome.unwrap_or_default()
        )?;
        let path = Some(&finding.path).filter(|path| !path.is_empty());
        for (style, sign, line) in
            [(DIM, '@', path), (RED, '-', finding.before.as_ref()), (GREEN, '+', finding.after.as_ref())]
        {
            if let Some(line) = line {
                writeln!(out, "{:12}{style}{sign} {}{style:#}", "", printable(line))?;
            }
        }
    }
    let style = match report.verdict {
        Verdict::Clean => GREEN.bold(),
        Verdict::Suspicious => RED.bold(),
        Verdict::NoBaseline => YELLOW.bold(),
    };
    writeln!(out, "Verdict: {style}{}{style:#}", report.verdict)
}

fn read(path: &Path) -> anyhow::Result<AvatarData> {
    let mut bytes = files::read_bytes(path, MAX_BYTES)?;
    if bytes.starts_with(&gzip::MAGIC) {
        bytes = gzip::inflate(&bytes, MAX_BYTES)?;
    }
    let (text, encoding, damaged) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!damaged, "it is not {} text", encoding.name());
    Ok(AvatarData::parse(text.as_bytes())?)
}

#[cfg(test)]
mod tests {
    use super::*;

    const AVATAR: &str = r#"{"message_type":"AgentData","packed_appearance":{"visualparams":[1,2]}}"#;

    fn read_bytes(bytes: &[u8]) -> anyhow::Result<AvatarData> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, bytes)?;
        read(file.path())
    }

    #[test]
    fn files_are_read_however_they_were_saved() {
        let marked = format!("\u{feff}{AVATAR}\r\n");
        let utf16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [AVATAR.into(), gzip::deflate(AVATAR.as_bytes()), marked.into_bytes(), utf16] {
            assert_eq!(read_bytes(&bytes).unwrap().to_json(), AVATAR.as_bytes());
        }
        assert_eq!(read_bytes(b"{\"\xe9\":1}").unwrap_err().to_string(), "it is not UTF-8 text");
    }

    #[test]
    fn a_report_prints_as_a_diff() {
        let [before, after] =
            [AVATAR, &AVATAR.replace('2', "9")].map(|it| read_bytes(it.as_bytes()).unwrap());
        let mut out = anstream::StripStream::new(Vec::new());
        print_report(&mut out, &vetting::compare(&before, &after), false).unwrap();
        let lines = [
            "ordinary    the shape changed (1 of 2 sliders)",
            "            @ visualparams",
            "            - 1=2",
            "            + 1=9",
            "Verdict: clean\n",
        ];
        assert_eq!(String::from_utf8(out.into_inner()).unwrap(), lines.join("\n"));
    }
}
