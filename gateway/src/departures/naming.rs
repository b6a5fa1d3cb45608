//! How a far address rides in a region's name: `beta Beta Docks`, or `beta~example=8002 Beta Docks`.
//!
//! A map search refuses names that hold `. , : ; \ /` (`RegionURI`), so dots become `~`, the port
//! follows `=` (then `s` for https), and such characters in the region's name become `=2E`.

use gridward_trust::policy::Policy;
use gridward_wire::{Address, GridUrl};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

/// What a map search refuses, ends a name at, or decodes; and the escape itself.
const ESCAPED: [char; 11] = ['.', ',', ':', ';', '\\', '/', '(', '+', '%', '|', '='];

/// Three ways to ask a simulator for one name at the departures listener.
pub(crate) struct Shortcut {
    pub(crate) search: String,
    pub(crate) hop: String,
    /// For the simulator's console or start-up commands.
    pub(crate) console: String,
}

impl Shortcut {
    pub(crate) fn new(departures: &GridUrl, name: &str, position: Option<[f64; 3]>) -> Self {
        /// A hyperlink needs a free cell of its own in row 0, below this column.
        const COLUMNS: u32 = 32_767;
        let column = name.bytes().fold(0, |hash, byte| (hash * 31 + u32::from(byte)) % COLUMNS);
        // A map search takes whole numbers only.
        let [x, y, z] = position.unwrap_or([128.0, 128.0, 25.0]).map(f64::round);
        let authority = departures.authority();
        Self {
            search: format!("{authority}:{name}"),
            hop: format!("hop://{authority}/{}/{x}/{y}/{z}", utf8_percent_encode(name, NON_ALPHANUMERIC)),
            console: format!("link-region {column} 0 {departures} {name}"),
        }
    }
}

/// The name to search for at the departures listener.
pub(crate) fn write(address: &Address, policy: &Policy) -> String {
    let url = &address.grid;
    let grid = match policy.grid_at(url) {
        Some(grid) => grid.nickname().to_owned(),
        None => format!(
            "{}={}{}",
            url.host().replace('.', "~").replace(':', "!"),
            url.port(),
            if url.tls() { "s" } else { "" }
        ),
    };
    let escape = |c: char| if ESCAPED.contains(&c) { code(c) } else { c.to_string() };
    match &address.region {
        Some(region) => format!("{grid} {}", region.chars().map(escape).collect::<String>()),
        None => grid,
    }
}

/// `None` if the name is neither a nickname of the policy's nor an encoded address.
pub(crate) fn read(name: &str, policy: &Policy) -> Option<Address> {
    let (grid, region) = name.trim().split_once(' ').unwrap_or((name.trim(), ""));
    let grid = match grid.split_once('=') {
        None => policy.grid_named(grid)?.url().clone(),
        Some((host, port)) => {
            let plain = port.strip_suffix(['s', 'S']);
            let host = host.replace('~', ".").replace('!', ":");
            GridUrl::new(&host, plain.unwrap_or(port).parse().ok()?, plain.is_some()).ok()?
        }
    };
    // `=` is last in the list, so that what it gives back is not read as another escape.
    let region =
        ESCAPED.iter().fold(region.trim().to_owned(), |region, c| region.replace(&code(*c), &c.to_string()));
    Some(Address { grid, region: Some(region).filter(|region| !region.is_empty()), position: None })
}

fn code(c: char) -> String {
    format!("={:02X}", u32::from(c))
}

#[cfg(test)]
mod tests {
    use gridward_trust::policy::TEMPLATE;
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn policy() -> Policy {
        Policy::parse(&format!("{TEMPLATE}[grids.beta]\nurl = \"beta.example:9100\"\nlevel = \"trusted\""))
            .unwrap()
    }

    #[test]
    fn a_nickname_is_used_where_there_is_one() {
        let name = |text: &str| write(&text.parse().unwrap(), &policy());
        assert_eq!(name("beta.example:9100:Beta Docks"), "beta Beta Docks");
        assert_eq!(name("https://g.example/St. Ives"), "g~example=443s St=2E Ives");
        assert_eq!(read("BETA", &policy()).unwrap().to_string(), "http://beta.example:9100/");
        assert_eq!(read("gamma Docks", &policy()), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_address_survives_a_map_search(
            host in "[a-z][a-z0-9_-]{0,8}(\\.[a-z]{1,5}){1,3}|::1", port in 1u16.., tls: bool,
            region in prop::option::of("[A-Zé]([a-z .,:;/(+%|=\\\\]|2E|3D){0,20}[a-z]"),
        ) {
            let address = Address { grid: GridUrl::new(&host, port, tls).unwrap(), region, position: None };
            let name = write(&address, &policy());
            prop_assert!(!name.contains(['.', ',', ':', ';', '\\', '/', '(', '+', '%']), "{}", name);
            prop_assert_eq!(read(&name, &policy()).unwrap().to_string(), address.to_string());
        }
    }
}
