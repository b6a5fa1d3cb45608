use super::*;

#[test]
fn each_fault_names_its_line_its_cause_and_a_mend() {
    let grid = "[grids.a]\nurl = 'a.test'\n";
    for (text, line, expected) in [
        ("[[rules]]\nhots = 'a.test'", 5, "unknown key `hots`; did you mean `host`?"),
        ("[[rules]]\nlevel = 'block'", 5, "did you mean `blocked`?"),
        ("[[rules]]\nlevel = 'blocked'", 4, "no condition"),
        ("[[rules]]\nmac = ' '\nlevel = 'blocked'", 5, "`mac` is empty"),
        ("[[rules]]\nhost = 'a.test'", 4, "gives no level"),
        ("[[rules]]\nhost = 'http://a.test'", 5, "for a URL use `grid`"),
        ("[[rules]]\nhost = ['a.test']", 5, "takes one value"),
        ("[[rules]]\nviewer = 'a('", 5, "unclosed group"),
        ("[[rules]]\nexpires = '01/02/2030'", 5, "write 2027-01-31"),
        ("[[rules]]\nexpires = 9999-12-31T23:00:00-05:00", 5, "not a date"),
        ("[[rules]]\nhost = 'a.test'\nlevel = 'partner'", 4, "only a grid can be a partner"),
        ("[[rules]]\nmac = 'aa'\nin = 'blocked'\npublish = true", 4, "can be published"),
        ("[[rules]]\nin = 'blocked'\nlevel = 'trusted'", 6, "keep one form"),
        ("[[rules]]\nhost = a.test", 5, "as key = \"value\""),
        ("[[rules]]\nhost =\u{a0}'a.test'", 5, "in place of U+00A0"),
        ("[[rules]]\nhost = “a.test”", 5, "in place of U+201C"),
        ("[level.trusted]", 4, "did you mean `levels`?"),
        ("[levels.trusted]\narrivals_per_minute = 0", 5, "would admit nobody"),
        ("observe_only = true", 4, "move it above"),
        ("[grids.'a b']\nurl = 'a.test'", 4, "cannot be a nickname"),
        ("[grids.a]\nlevel = 'trusted'", 4, "has no `url`"),
        (&format!("{grid}level = 'partner'"), 4, "has no key"),
        (&format!("{grid}keys = [\n'sha256:12']"), 7, "not a key pin"),
        (&format!("{grid}follow = 9"), 6, "up to 3"),
        (&format!("{grid}[grids.A]\nurl = 'b.test'"), 6, "the nickname a belongs to both"),
        (&format!("{grid}[grids.b]\nurl = 'https://A.test'"), 6, "the URL a.test:80 belongs to both"),
        (&format!("{grid}[[rules]]\ngrid = 'aa'\nin = 'blocked'"), 6, "did you mean `a`?"),
    ] {
        let error = Policy::parse(&format!("{OPEN}{text}\n")).unwrap_err();
        assert_eq!(error.line, line, "{error}");
        assert!(error.to_string().contains(expected), "{error}");
        assert_eq!(error.to_string().lines().count(), 1);
    }
}

#[test]
fn a_file_that_is_cut_short_or_from_a_later_release_opens_nothing() {
    for (text, expected) in [
        ("", "version = 1"),
        ("version = 1", "no [default]"),
        ("version = 1\n[default]\nin = 'blocked'", "a level for each way"),
        ("version = 2\nnovelty = 1", "upgrade Gridward"),
    ] {
        assert!(Policy::parse(text).unwrap_err().to_string().contains(expected), "{text}");
    }
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let text =
        format!("\u{feff}{OPEN}[[rules]]\nhost = ' A.test '\nlevel = 'Blocked'\n").replace('\n', "\r\n");
    assert_eq!(level_from(&Policy::parse(&text).unwrap(), "a.test:8002"), Level::Blocked);
}
