//! What a spreadsheet would run.

/// Whether a cell that begins with `text` is taken for a formula.
pub(crate) fn starts_formula(text: &str) -> bool {
    text.trim_start_matches(|c: char| c.is_whitespace() || c == '"')
        .starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}
