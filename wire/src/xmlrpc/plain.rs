//! Finds the method of a call that is written plainly, without building anything.
//!
//! It takes only what [`Call::parse`](super::Call::parse) takes too, and with the same method: one flat
//! struct of strings, with no entity, comment or repeated name. Simulators write nearly every call so.

use foldhash::{HashSet, HashSetExt};

const DECLARATIONS: [&str; 3] =
    [r#"<?xml version="1.0" encoding="utf-8"?>"#, r#"<?xml version="1.0"?>"#, "<?xml version='1.0'?>"];
/// The shortest member that a simulator writes.
const MEMBER_BYTES: usize = 64;

/// `None` if the call must be read in full.
pub fn method(bytes: &[u8]) -> Option<&str> {
    let text = str::from_utf8(bytes).ok()?;
    let mut rest = Rest(DECLARATIONS.iter().find_map(|start| text.strip_prefix(start)).unwrap_or(text));
    let method = rest.tag("<methodCall>")?.tag("<methodName>")?.text("</methodName>")?;
    rest.tag("<params>")?.tag("<param>")?.tag("<value>")?.tag("<struct>")?;
    let mut names = HashSet::with_capacity(text.len() / MEMBER_BYTES);
    while rest.tag("<member>").is_some() {
        names.insert(rest.tag("<name>")?.text("</name>")?).then_some(())?;
        if rest.tag("<value>")?.tag("<string>").is_some() {
            rest.text("</string>")?;
        } else {
            rest.tag("<string />")?;
        }
        rest.tag("</value>")?.tag("</member>")?;
    }
    rest.tag("</struct>")?.tag("</value>")?.tag("</param>")?.tag("</params>")?.tag("</methodCall>")?;
    rest.0.trim_matches(is_space).is_empty().then_some(method)
}

struct Rest<'a>(&'a str);

impl<'a> Rest<'a> {
    #[inline(always)]
    fn tag(&mut self, tag: &str) -> Option<&mut Self> {
        self.0 =
            self.0.strip_prefix(tag).or_else(|| self.0.trim_start_matches(is_space).strip_prefix(tag))?;
        Some(self)
    }

    #[inline(always)]
    fn text(&mut self, end: &str) -> Option<&'a str> {
        let (text, rest) = self.0.split_at_checked(memchr::memchr2(b'<', b'&', self.0.as_bytes())?)?;
        self.0 = rest.strip_prefix(end)?;
        Some(text)
    }
}

fn is_space(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\r' | '\n')
}

#[cfg(test)]
mod tests {
    use proptest::{
        collection::vec,
        prelude::*,
        sample::{Index, select},
        test_runner::RngSeed,
    };

    use super::*;
    use crate::xmlrpc::{Call, Struct};

    const PIECES: [&str; 12] = [
        "",
        " ",
        "<",
        "&lt;",
        "b",
        "<member>",
        "</value>",
        "<string>",
        "<!-- -->",
        "<![CDATA[a]]>",
        "<methodName>other</methodName>",
        "<member><name>a</name><value><string /></value></member>",
    ];

    fn call() -> String {
        Call::new("get_uui", Struct::default().with("a", 1).with("ab", "")).to_xml()
    }

    #[test]
    fn what_a_simulator_writes_is_plain() {
        assert_eq!(method(call().as_bytes()), Some("get_uui"));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 8192, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn whatever_is_plain_is_the_same_call_when_read_in_full(
            edits in vec((any::<Index>(), 0..3usize, select(&PIECES[..])), 1..3),
        ) {
            let mut text = call();
            for (place, cut, piece) in edits {
                let start = place.index(text.len());
                text.replace_range(start..text.len().min(start + cut), piece);
            }
            if let Some(method) = method(text.as_bytes()) {
                prop_assert_eq!(Call::parse(text.as_bytes()).map(|call| call.method), Ok(method.to_owned()));
            }
        }
    }
}
