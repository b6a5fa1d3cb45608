//! Rules as CSV, one on each row.

use csv::{Position, ReaderBuilder, StringRecord, Trim};

use super::{Import, one_line, recognise, refuse_name};
use crate::{
    Level,
    policy::{Condition, Fault, Grid, Policy, Rule},
};

/// How far down the header may stand, below titles and remarks.
const MAX_TITLE_ROWS: usize = 50;

/// A column whose cells are [recognised](recognise) by their shape.
const ANY: &str = "value";
const LEVEL_KEYS: [&str; 3] = ["level", "in", "out"];

/// Headings that people and other programs use, besides a rule's own keys.
const HEADINGS: [(&str, &[&str]); 9] = [
    (
        ANY,
        &[
            "value",
            "target",
            "entry",
            "url",
            "uri",
            "gridurl",
            "griduri",
            "homeuri",
            "loginuri",
            "gatekeeper",
            "domain",
        ],
    ),
    ("address", &["ip", "ipaddress", "cidr", "range"]),
    ("avatar", &["uuid", "avatarid", "avataruuid", "agentid"]),
    ("level", &["action", "severity", "status", "trust", "trustlevel"]),
    ("note", &["notes", "comment", "comments", "reason", "privatecomment"]),
    ("message", &["publiccomment", "publicmessage"]),
    ("expires", &["expiry", "until"]),
    ("added", &["date", "dateadded"]),
    ("host", &["hostname"]),
];

struct Header {
    delimiter: u8,
    /// Its place among the rows.
    row: usize,
    cells: StringRecord,
    keys: Vec<Option<&'static str>>,
}

/// Reads a table split by commas, semicolons or tabs. A row that gives no level gets `level`.
pub fn csv(text: &str, level: Level) -> Import {
    let mut import = Import::default();
    let Some(header) = Header::find(text) else {
        let mend = "add a first row that names the columns, such as: url,level,note";
        import.faults.push(Fault::new("there is no header row", mend).at(1));
        return import;
    };
    let mut lines = Lines { text: text.as_bytes(), offset: 0, line: 1 };
    let line = lines.of(&header.cells);
    for (place, (cell, key)) in header.cells.iter().zip(&header.keys).enumerate() {
        match key {
            Some(key) if header.keys.iter().take(place).flatten().any(|earlier| earlier == key) => {
                let cause = format!("the column `{cell}` means the same as an earlier one");
                import.faults.push(Fault::new(cause, "remove or rename one").at(line));
                return import;
            }
            None if !cell.is_empty() => {
                import.warn(format_args!("line {line}"), format_args!("the column `{cell}` is not used"))
            }
            _ => {}
        }
    }
    for row in rows(text, header.delimiter).skip(header.row + 1) {
        let is_remark = row.get(0).is_some_and(|cell| cell.starts_with('#'));
        if !is_remark && row.iter().any(|cell| !cell.is_empty()) && row != header.cells {
            let line = lines.of(&row);
            match header.blocks_nobody(&row) {
                Some(cause) => import.warn(format_args!("line {line}"), cause),
                None => import.add(line, header.rule(&row, level)),
            }
        }
    }
    import
}

/// The policy's rules as a table that [`csv`] reads back.
///
/// A table has no nicknames or keys: a named grid gets a row for each URL, and a partner is trusted.
/// A change with an end date gets a row beside the one that it lies over.
pub fn to_csv(policy: &Policy) -> Result<Vec<u8>, csv::Error> {
    let columns = [&Condition::KEYS[..], &Rule::ATTRIBUTES].concat();
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(&columns)?;
    let rules = policy.grids().iter().map(Grid::rule).chain(policy.rules());
    for rule in rules.flat_map(Rule::unstacked) {
        let mut cells = rule.attributes();
        cells.extend(rule.conditions().iter().map(|condition| (condition.key(), condition.to_string())));
        let cell =
            |column| cells.iter().find(|(key, _)| *key == column).map_or("", |(_, value)| value.as_str());
        let grids = match policy.grid_named(cell("grid")) {
            Some(grid) => grid.urls().map(ToString::to_string).collect(),
            None => vec![cell("grid").to_owned()],
        };
        for grid in &grids {
            writer.write_record(columns.iter().map(|&column| match (column, cell(column)) {
                ("grid", _) => grid.clone(),
                (_, "partner") if LEVEL_KEYS.contains(&column) => Level::Trusted.to_string(),
                (_, text) => disarm(&one_line(text)),
            }))?;
        }
    }
    writer.into_inner().map_err(|error| error.into_error().into())
}

pub(super) fn has_header(text: &str) -> bool {
    Header::find(text).is_some()
}

impl Header {
    /// The row, under any delimiter, that names the most columns; it must name a condition.
    fn find(text: &str) -> Option<Self> {
        let candidates = b",;\t".iter().flat_map(|&delimiter| {
            // A row that opens with a value is no title, so what follows it is no header.
            let is_title = |row: &StringRecord| row.get(0).is_none_or(|cell| recognise(cell).is_err());
            rows(text, delimiter).take(MAX_TITLE_ROWS).take_while(is_title).enumerate().map(
                move |(row, cells)| Self { delimiter, row, keys: cells.iter().map(key_of).collect(), cells },
            )
        });
        let names_condition = |key: &&str| *key == ANY || Condition::KEYS.contains(key);
        // Mastodon heads a column `#domain`, but `# by address, viewer` is a remark.
        let is_remark = |cell: &str| cell.starts_with("# ") || cell.starts_with("//");
        let holds_no_value =
            |header: &Self| header.cells.iter().all(|cell| recognise(cell).is_err() && !is_remark(cell));
        candidates
            .filter(|header| header.keys.iter().flatten().any(names_condition) && holds_no_value(header))
            .min_by_key(|header| std::cmp::Reverse(header.keys.iter().flatten().count()))
    }

    fn cell<'a>(&self, row: &'a StringRecord, key: &str) -> &'a str {
        self.keys.iter().zip(row).find(|(own, _)| **own == Some(key)).map_or("", |(_, cell)| cell)
    }

    /// Why a row of a Mastodon block list gives no rule.
    fn blocks_nobody(&self, row: &StringRecord) -> Option<String> {
        let (value, severity) = (self.cell(row, ANY), self.cell(row, "level").to_lowercase());
        let name = value.trim_start_matches("*.");
        if ["silence", "limit", "noop"].contains(&&*severity) {
            return Some(format!("`{value}` is marked {severity}, which blocks nobody; left out"));
        }
        let is_hidden = name.contains('*') && name.contains(char::is_alphabetic) && !name.contains(':');
        is_hidden.then(|| format!("`{value}` is partly hidden by stars, so it blocks nobody; left out"))
    }

    fn rule(&self, row: &StringRecord, level: Level) -> Result<Rule, Fault> {
        if row.iter().skip(self.keys.len()).any(|cell| !cell.is_empty()) {
            return Err(Fault::new(
                "the row has more cells than the header",
                "quote any cell with a separator in it",
            ));
        }
        let mut rule = Rule::default();
        if LEVEL_KEYS.iter().all(|key| self.cell(row, key).is_empty()) {
            rule.set("level", &level.to_string())?;
        }
        let mut cells: Vec<_> =
            self.keys.iter().zip(row).filter_map(|(key, cell)| Some(((*key)?, cell))).collect();
        // `in` and `out` are more exact than `level`, wherever their columns stand.
        cells.sort_by_key(|(key, _)| *key != "level");
        for (key, cell) in cells.into_iter().filter(|(_, cell)| !cell.is_empty()) {
            // A quote that is never closed swallows the rows below it.
            if cell
                .lines()
                .skip(1)
                .any(|line| line.split(char::from(self.delimiter)).any(|c| c.contains("://")))
            {
                return Err(Fault::new("a quoted cell runs on into the next rows", "close its quote"));
            }
            let cell = rearm(&one_line(cell));
            match key {
                ANY | "grid" | "host" | "address" | "avatar" => {
                    let condition = match key {
                        ANY | "grid" => match recognise(&cell)? {
                            // Mastodon's word for a block on a domain and all below it.
                            host if host.key() == "host"
                                && self.cell(row, "level").eq_ignore_ascii_case("suspend") =>
                            {
                                Condition::parse(
                                    "host",
                                    &format!("*.{}", host.to_string().trim_start_matches("*.")),
                                )?
                            }
                            condition => condition,
                        },
                        _ if refuse_name(&cell).is_err() => recognise(&cell)?,
                        _ => Condition::parse(key, &cell).or_else(|fault| recognise(&cell).or(Err(fault)))?,
                    };
                    if rule.conditions().iter().any(|other| other.key() == condition.key()) {
                        let cause = format!("two cells of the row each name a {}", condition.key());
                        return Err(Fault::new(cause, "give each a row"));
                    }
                    rule.require(condition);
                }
                _ if LEVEL_KEYS.contains(&key) => rule.set(key, level_word(&cell))?,
                _ => rule.set(key, &cell)?,
            }
        }
        if rule.gives(Level::Partner) {
            return Err(Fault::new("a partner is known by key, which a table cannot give", "use trusted"));
        }
        Ok(rule)
    }
}

fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = StringRecord> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All);
    // Text in memory, with rows of any length, gives the reader nothing to fail on.
    builder.from_reader(text.as_bytes()).into_records().map_while(Result::ok)
}

/// Counts lines as an editor does. The reader's own count stops short of blank lines and of CRLF's LF.
struct Lines<'a> {
    text: &'a [u8],
    offset: usize,
    line: usize,
}

impl Lines<'_> {
    /// Rows must be asked for in order.
    fn of(&mut self, row: &StringRecord) -> usize {
        let start = usize::try_from(row.position().map_or(0, Position::byte)).unwrap_or(0);
        while let Some(&byte) = self.text.get(self.offset)
            && (self.offset < start || b"\r\n".contains(&byte))
        {
            self.line += usize::from(byte == b'\n');
            self.offset += 1;
        }
        self.line
    }
}

fn key_of(heading: &str) -> Option<&'static str> {
    let letters =
        |text: &str| text.to_lowercase().replace(|c: char| c.is_whitespace() || "#_-*".contains(c), "");
    let heading = letters(heading);
    let own = Condition::KEYS.into_iter().chain(Rule::ATTRIBUTES).find(|key| letters(key) == heading);
    own.or_else(|| HEADINGS.iter().find(|(_, others)| others.contains(&&*heading)).map(|(key, _)| *key))
}

fn level_word(cell: &str) -> &str {
    match &*cell.to_lowercase() {
        "block" | "ban" | "banned" | "deny" | "denied" | "suspend" => "blocked",
        "allow" | "allowed" => "untrusted",
        _ => cell,
    }
}

/// Puts an apostrophe wherever a spreadsheet could start a formula: it may split cells at `;` too.
fn disarm(text: &str) -> String {
    let parts = text.split(';').map(|part| if is_armed(part) { format!("'{part}") } else { part.to_owned() });
    parts.collect::<Vec<_>>().join(";")
}

fn rearm(text: &str) -> String {
    let parts =
        text.split(';').map(|part| part.strip_prefix('\'').filter(|rest| is_armed(rest)).unwrap_or(part));
    parts.collect::<Vec<_>>().join(";")
}

fn is_armed(part: &str) -> bool {
    // An apostrophe of the text's own gets one too, so that reading it back is exact.
    crate::spreadsheet::starts_formula(part) || part.trim_start_matches([' ', '"']).starts_with('\'')
}
