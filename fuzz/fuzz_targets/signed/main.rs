//! What carries a signature or a checksum. Each part also seals the input itself, so that fuzzing
//! reaches what lies behind the seal.
#![no_main]

mod audit;
mod lists;
mod tokens;

gridward_fuzz::target!(seeds, check);

fn seeds() -> Vec<Vec<u8>> {
    [tokens::seeds(), lists::seeds(), audit::seeds()].concat()
}

fn check(input: &[u8]) -> bool {
    tokens::check(input) | str::from_utf8(input).is_ok_and(|text| lists::check(text) | audit::check(text))
}
