//! Hypergrid addresses, in the spellings that people paste.

mod pasted;

use std::{fmt, str::FromStr};

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::{
    GridUrl, Malformed,
    grid::{default_port, parse_port},
};

/// A host name, a region name and a position, all percent-encoded, fit in this.
const MAX_ADDRESS_BYTES: usize = 2048;
/// What OpenSimulator takes for a coordinate that is left out (`RegionURI`).
const DEFAULT_POSITION: [f64; 3] = [127.0, 127.0, 2.0];
/// Twice the side of stock OpenSimulator's largest region (`Constants.MaximumRegionSize`).
const MAX_METRES: f64 = 8192.0;
const SCHEMES: [&str; 7] = ["http", "hop", "hg", "surl", "secondlife", "x-grid-info", "x-grid-location-info"];
/// What may stand between the port and the region's name.
const SEPARATORS: [char; 5] = [':', '/', '|', '+', ' '];

/// A place on the Hypergrid.
#[derive(Debug, Clone, PartialEq)]
pub struct Address {
    /// The grid's gatekeeper.
    pub grid: GridUrl,
    /// `None` means the grid's default region.
    pub region: Option<String>,
    /// Metres within the region.
    pub position: Option<[f64; 3]>,
}

impl FromStr for Address {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        if text.len() > MAX_ADDRESS_BYTES {
            return Err(Malformed::new(format_args!("an address is at most {MAX_ADDRESS_BYTES} bytes")));
        }
        let text = decode_separators(&pasted::isolate(text));
        let (text, has_query) = strip_query(&text);
        let (tls, rest) = strip_schemes(text)?;
        let (grid, has_port, rest) = take_grid(rest, tls)?;
        let place = take_place(rest);
        let is_web = text.get(..4).is_some_and(|scheme| scheme.eq_ignore_ascii_case("http"));
        // A link to a place gives its x and y, or no position at all.
        let has_odd_path =
            rest.trim_matches('/').matches('/').count() == 1 || (place.is_err() && rest.starts_with('/'));
        if is_web && !has_port && (has_odd_path || (has_query && !matches!(place, Ok((_, Some(_)))))) {
            return Err(Malformed::new(
                "this looks like a web page's address; open it, and copy the Hypergrid address that it shows",
            ));
        }
        let (region, position) = place?;
        Ok(Self { grid, region, position })
    }
}

impl Address {
    /// `host:port:Region`, with no scheme.
    pub fn short(&self) -> String {
        let region = self.region.as_ref().map(|region| format!(":{region}"));
        format!("{}{}", self.grid.authority(), region.unwrap_or_default())
    }

    /// What to type into a viewer's map search.
    pub fn search(&self) -> String {
        format!("{}{}", if self.grid.tls() { "https://" } else { "" }, self.short())
    }

    /// A link for chat or a web page. Viewers take whole numbers only.
    pub fn hop(&self) -> String {
        let [x, y, z] = self.position.unwrap_or([128.0, 128.0, 25.0]).map(f64::round);
        let region = utf8_percent_encode(self.region.as_deref().unwrap_or(""), NON_ALPHANUMERIC);
        format!("hop://{}/{region}/{x}/{y}/{z}", self.grid.authority())
    }
}

/// The form that a simulator keeps as a hyperlink's name, and matches later searches against.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.region {
            Some(region) => write!(f, "{} {region}", self.grid),
            None => self.grid.fmt(f),
        }
    }
}

/// Viewers encode a whole address when they put it in a `secondlife:` link.
fn decode_separators(text: &str) -> String {
    [("%3A", ":"), ("%7C", "|"), ("%21", "!"), ("%20", " "), ("%2F", "/")]
        .iter()
        .fold(text.to_owned(), |text, (code, plain)| {
            text.replace(code, plain).replace(&code.to_ascii_lowercase(), plain)
        })
}

/// Sites add `?from=feed` and the like to links. A question mark alone may be part of a name.
fn strip_query(text: &str) -> (&str, bool) {
    let is_field = |query: &str| query.split_once('=').is_some_and(|(key, _)| !key.contains(' '));
    text.split_once('?').filter(|(_, query)| is_field(query)).map_or((text, false), |(link, _)| (link, true))
}

/// Schemes nest: `secondlife:///app/teleport/http|!!g.example|80`.
fn strip_schemes(mut text: &str) -> Result<(bool, &str), Malformed> {
    let mut tls = false;
    loop {
        let end = text.find(|c: char| !c.is_ascii_alphabetic() && c != '-').unwrap_or(text.len());
        let (scheme, rest) = text.split_at(end);
        let Some(rest) = rest.strip_prefix("://").or_else(|| rest.strip_prefix("|!!")) else {
            return Ok((tls, text));
        };
        let scheme = scheme.to_ascii_lowercase();
        let plain = scheme.strip_suffix('s');
        if !SCHEMES.contains(&plain.unwrap_or(&scheme)) {
            return Err(Malformed::new(format_args!("{scheme}:// is not a Hypergrid scheme")));
        }
        tls = plain.is_some();
        text = strip_viewer_command(rest.trim_start_matches('/'));
    }
}

fn strip_viewer_command(text: &str) -> &str {
    ["app/teleport/", "app/region/", "app/worldmap/"]
        .iter()
        .find_map(|verb| text.strip_prefix(verb))
        .unwrap_or(text)
}

/// The grid, whether its port was written, and the rest.
fn take_grid(text: &str, tls: bool) -> Result<(GridUrl, bool, &str), Malformed> {
    let text = match text.split_once('@') {
        Some((user, rest)) if !user.contains(SEPARATORS) => rest,
        _ => text,
    };
    let host_end = match text.starts_with('[') {
        true => text.find(']').map(|bracket| bracket + 1),
        false => text.find(SEPARATORS),
    };
    let (host, rest) = text.split_at(host_end.unwrap_or(text.len()));
    if !host.trim_end_matches('.').contains(['.', ':']) && !host.eq_ignore_ascii_case("localhost") {
        return Err(Malformed::new(format_args!(
            "{text:?} names no grid; write it like grid.example:8002:Region Name"
        )));
    }
    let is_number = |word: &str| !word.is_empty() && word.bytes().all(|b| b.is_ascii_digit());
    if host.split('.').all(is_number) && host.parse::<std::net::Ipv4Addr>().is_err() {
        return Err(Malformed::new(format_args!(
            "{host:?} is not an IP address, which is four numbers from 0 to 255"
        )));
    }
    // In `g.example:3rd Rock` the digits belong to the name.
    let after_colon = rest.trim_start().strip_prefix([':', '|']).unwrap_or("").trim_start();
    let (word, after_word) = after_colon.split_at(after_colon.find(SEPARATORS).unwrap_or(after_colon.len()));
    if !is_number(word) && is_mistyped_port(word, after_word) {
        return Err(Malformed::new(format_args!(
            "{word:?} is not a port: it has a letter in place of a digit"
        )));
    }
    let (port, rest) = match is_number(word) {
        true => (parse_port(word)?, after_word),
        false => (default_port(tls), rest),
    };
    Ok((GridUrl::new(host, port, tls)?, is_number(word), rest))
}

/// Such as `8OO2`, or any word that starts with a digit and has a region's name after a colon.
fn is_mistyped_port(word: &str, after_word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_digit())
        && (after_word.starts_with(':') || word.chars().all(|c| c.is_ascii_digit() || "OoIl".contains(c)))
}

fn take_place(text: &str) -> Result<(Option<String>, Option<[f64; 3]>), Malformed> {
    let name_left_out = text.starts_with("//");
    let text = strip_viewer_command(text.trim_start_matches(SEPARATORS)).trim_end_matches(['/', ' ']);
    // `/region/Name/1/2/3` is a map link; `/region/1/2/3` is a region called "region".
    let text = text.strip_prefix("region/").filter(|rest| coordinates(rest, '/').is_none()).unwrap_or(text);
    let bad_position =
        |text: &str| Malformed::new(format_args!("{text:?} is not a position like 128/128/25"));

    let (name, position) = if name_left_out && let Some(position) = coordinates(text, '/') {
        ("", Some(position))
    } else if let Some((name, numbers)) = text.split_once('/') {
        (name, Some(coordinates(numbers, '/').ok_or_else(|| bad_position(numbers))?))
    } else if let Some((name, numbers)) = text.strip_suffix(')').and_then(|text| text.rsplit_once('('))
        && numbers.contains(',')
        && let Some(position) = coordinates(numbers, ',')
    {
        (name, Some(position))
    } else {
        (text, None)
    };

    if let Some([x, y, _]) = position.filter(|[x, y, _]| x.max(*y) > MAX_METRES) {
        return Err(Malformed::new(format_args!("the position {x}/{y} lies outside any region")));
    }
    let name = name.replace('+', " ");
    let name = percent_decode_str(&name)
        .decode_utf8()
        .map_err(|_| Malformed::new("the region's name is not UTF-8"))?;
    if name.chars().any(char::is_control) {
        return Err(Malformed::new("the region's name has a control character"));
    }
    Ok((Some(name.trim().to_owned()).filter(|name| !name.is_empty()), position))
}

fn coordinates(text: &str, separator: char) -> Option<[f64; 3]> {
    let text = text.split(['?', '#']).next()?.trim_end_matches('/');
    let mut position = DEFAULT_POSITION;
    for (axis, number) in text.split(separator).enumerate() {
        *position.get_mut(axis)? = number.trim().parse().ok().filter(|n: &f64| n.is_finite())?;
    }
    Some(position)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn read(text: &str) -> String {
        let Address { grid, region, position } = text.parse().unwrap();
        let position = position.map(|[x, y, z]| format!("{x},{y},{z}")).unwrap_or_default();
        format!("{grid}|{}|{position}", region.unwrap_or_default())
    }

    #[test]
    fn every_known_spelling_is_read() {
        for (text, expected) in [
            ("g.example:8002", "http://g.example:8002/||"),
            ("http://g.example:8002/", "http://g.example:8002/||"),
            ("https://g.example/", "https://g.example:443/||"),
            ("g.example:80:Old Plaza", "http://g.example:80/|Old Plaza|"),
            ("g.example:8002 Old Plaza/1/2/3", "http://g.example:8002/|Old Plaza|1,2,3"),
            ("g.example:8002+Old+Plaza", "http://g.example:8002/|Old Plaza|"),
            ("http://g.example:80/ North Shore", "http://g.example:80/|North Shore|"),
            ("hop://g.example:80/Old%20Plaza/128/128/25", "http://g.example:80/|Old Plaza|128,128,25"),
            ("hop://g.example/Harbour/1180/815/52", "http://g.example:80/|Harbour|1180,815,52"),
            ("secondlife://g.example:8002/Old%20Plaza/1/2/3", "http://g.example:8002/|Old Plaza|1,2,3"),
            ("secondlife://http|!!g.example|80+Old+Plaza", "http://g.example:80/|Old Plaza|"),
            (
                "secondlife:///app/teleport/g.example:8002:Plaza/10/20/21",
                "http://g.example:8002/|Plaza|10,20,21",
            ),
            ("G.Example:8002 Harbour (113, 116, 38)", "http://g.example:8002/|Harbour|113,116,38"),
            ("g.example:Harbour/116.5/136.25/21.75", "http://g.example:80/|Harbour|116.5,136.25,21.75"),
            (
                "secondlife:///app/teleport/g.example%3A8002%3AOld%20Plaza/1/2",
                "http://g.example:8002/|Old Plaza|1,2,2",
            ),
            ("secondlife://https|!!g.example+Plaza", "https://g.example:443/|Plaza|"),
            ("HOPS://user@g.example/Caf%C3%A9/1/2/-3/", "https://g.example:443/|Café|1,2,-3"),
            ("hop://g.example:8002/app/teleport/Plaza/1/2/3", "http://g.example:8002/|Plaza|1,2,3"),
            ("hop://g.example:8002//1/2/3", "http://g.example:8002/||1,2,3"),
            (
                "x-grid-location-info://g.example:8002/region/Plaza/1/2/3",
                "http://g.example:8002/|Plaza|1,2,3",
            ),
            (" <g.example:8002\u{a0}Plaza (old)>\r\n", "http://g.example:8002/|Plaza (old)|"),
            ("g.example:3rd Rock", "http://g.example:80/|3rd Rock|"),
            ("g.example:8002:42", "http://g.example:8002/|42|"),
            ("g.example:8002:A%2BB", "http://g.example:8002/|A+B|"),
            ("[::1]:9000:Plaza", "http://[::1]:9000/|Plaza|"),
            ("localhost:9000", "http://localhost:9000/||"),
        ] {
            assert_eq!(read(text), expected, "{text}");
        }
    }

    #[test]
    fn what_surrounds_a_pasted_address_is_left_out() {
        for (text, place) in [
            ("g.example:8002:Old Plaza.", "Old Plaza|"),
            ("g.example:8002:Old Plaza\u{200b}", "Old Plaza|"),
            ("hop://g.example:8002/Old%20Plaza?from=feed", "Old Plaza|"),
            ("hop://g.example:8002/Plaza/1/2/3?from=feed#top", "Plaza|1,2,3"),
            ("g.example:8002.", "|"),
            ("g.example: 8002: Old Plaza", "Old Plaza|"),
            ("g.example : 8002 : Old Plaza", "Old Plaza|"),
            ("(hop://g.example:8002/Plaza/1/2/3)", "Plaza|1,2,3"),
            ("“g.example:8002:Plaza”", "Plaza|"),
            ("Visit us: g.example:8002:Plaza", "Plaza|"),
            ("We're at “g.example:8002:Plaza”, all day.", "Plaza|"),
            ("We're at g.example:8002:Ada's Place!", "Ada's Place|"),
            ("Come (see g.example:8002:Plaza (old)).", "Plaza (old)|"),
            ("Party (free): g.example:8002:Plaza (old)", "Plaza (old)|"),
            ("[g.example:8002:Plaza]", "Plaza|"),
            ("g.example:8002:Why Not?", "Why Not?|"),
            ("g.example:8002:Wow!", "Wow!|"),
            ("hop://g.example:8002/Acme%20Inc./1/2/3", "Acme Inc.|1,2,3"),
            ("g.example:8002:Acme Inc%2E", "Acme Inc.|"),
        ] {
            assert_eq!(read(text), format!("http://g.example:8002/|{place}"), "{text}");
        }
    }

    #[test]
    fn what_is_written_is_read_back() {
        for text in ["g.example:8002", "g.example:80:Café 2/1/2/3", "https://g.example/Old Plaza"] {
            let address: Address = text.parse().unwrap();
            let [search, hop] =
                [address.search(), address.hop()].map(|text| text.parse::<Address>().unwrap());
            assert_eq!(search.to_string(), address.to_string());
            assert_eq!((hop.grid, hop.region), (address.grid, address.region));
        }
    }

    #[test]
    fn a_refusal_names_its_cause() {
        for (text, cause) in [
            ("", "names no grid"),
            ("Old Plaza", "names no grid"),
            ("secondlife://Ahern/1/2/3", "names no grid"),
            ("ftp://g.example", "not a Hypergrid scheme"),
            ("g.example:99999", "not a port"),
            ("g.example:8OO2:Plaza", "a letter in place of a digit"),
            ("g.example:80a2:Plaza", "a letter in place of a digit"),
            ("999.999.999.999:8002", "not an IP address"),
            ("https://listing.example/hop/74730", "a web page's address"),
            ("https://listing.example/regions/old-plaza/about", "a web page's address"),
            ("https://listing.example/view.php?id=3", "a web page's address"),
            ("hop://g.example:8002/hop/74730", "outside any region"),
            (".example:80", "not a host name"),
            ("g.example:80:Plaza/up/there", "not a position"),
            ("g.example:80:Plaza/1/NaN/3", "not a position"),
            ("g.example:80:a%1b[2J", "control character"),
        ] {
            let error = text.parse::<Address>().unwrap_err().to_string();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_mix_of_spellings_names_the_same_place(
            scheme in "(|http://|HOP://|hg://|secondlife://|http\\|!!|secondlife:///app/teleport/)",
            host in "[a-z]{1,8}\\.[a-z]{2,6}",
            colon in "[:|]",
            port in 1u16..,
            separator in "(:|/| |\\+|/ |:/)",
            words in prop::collection::vec("[A-Zé][a-z0-9']{0,8}", 1..4),
            space in "( |\\+|%20)",
            place in "(/7/8/9|/7/8/9/| \\(7, 8, 9\\)|\\(7,8,9\\))",
        ) {
            let text = format!("{scheme}{host}{colon}{port}{separator}{}{place}", words.join(&space));
            prop_assert_eq!(read(&text), format!("http://{host}:{port}/|{}|7,8,9", words.join(" ")));
        }
    }
}
