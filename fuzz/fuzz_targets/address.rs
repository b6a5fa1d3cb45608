//! Addresses, grid URLs and forms.
#![no_main]

use gridward_fuzz::{accepted, assert_printable, recorded};
use gridward_wire::{Address, GridUrl, form::Form};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

gridward_fuzz::target!(seeds, check);

fn seeds() -> Vec<String> {
    let addresses = [
        "beta.example:9100:Beta Docks",
        "<hop://user@g.example:8002/Caf%C3%A9/1/2.5/3>",
        "secondlife:///app/teleport/http|!!g.example|80+St. Ives (1,2,3)",
        "https://[2001:db8::1]:8002/region/Name/1/2/3?title=x",
    ];
    addresses.map(str::to_owned).into_iter().chain(recorded(&["METHOD="])).collect()
}

fn check(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let split = accepted(GridUrl::split(&text)).inspect(|(grid, path)| {
        assert!(text.ends_with(path) && (path.is_empty() || path.starts_with('/')));
        check_grid(grid);
    });
    let address = accepted(text.parse()).inspect(check_address);
    let form = accepted(Form::parse(input))
        .inspect(|form| assert_eq!(Form::parse(form.to_body().as_bytes()).as_ref(), Ok(form)));
    split.is_some() || address.is_some() || form.is_some()
}

/// It reads back, and the HTTP client calls the host that the policy judged.
fn check_grid(grid: &GridUrl) {
    let again: GridUrl = grid.to_string().parse().unwrap();
    assert_eq!((&again, again.tls()), (grid, grid.tls()));
    let uri: http::Uri = grid.to_string().parse().unwrap();
    assert_eq!(uri.host().map(|host| host.trim_matches(['[', ']'])), Some(grid.host()));
    assert_eq!((uri.port_u16(), uri.path()), (Some(grid.port()), "/"));
}

fn check_address(address: &Address) {
    check_grid(&address.grid);
    assert_printable(&address.to_string());
    assert!(address.position.iter().flatten().all(|metres| metres.is_finite()));

    // As a viewer copies it. Separators before a name are dropped, and long links are refused.
    let is_plain = |name: &&String| name.len() < 500 && !name.starts_with([':', '|']);
    if let Some(region) = address.region.as_ref().filter(is_plain) {
        let link = format!("{}{}/1/2/3", address.grid, utf8_percent_encode(region, NON_ALPHANUMERIC));
        assert_eq!(link.parse(), Ok(Address { position: Some([1.0, 2.0, 3.0]), ..address.clone() }));
    }
}
