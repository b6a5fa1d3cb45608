//! The outlines by which large avatar data and asset uploads are judged without being held.
#![no_main]

use gridward_fuzz::accepted;
use gridward_wire::{
    avatar::{self, AvatarData},
    upload,
};

gridward_fuzz::target!(seeds, check);

/// Each of these in an input stands for a run that nearly fills one piece of a long text.
const RUN: u8 = b'~';
const RUN_BYTES: usize = 8180;
const MAX_RUNS: usize = 4;

fn seeds() -> Vec<&'static str> {
    vec![
        r#"{"message_type":"AgentData","attach_objects":[{"sog":"~\"\\é\u00e9\ud83d\ude00 ~","extra":""}]}"#,
        "<?xml version=\"1.0\"?><AssetBase><Data>YQ==\r\nYg==</Data>\
         <FullID><Guid>22222222-2222-4222-8222-222222222222</Guid></FullID>\
         <ID>22222222-2222-4222-8222-222222222222</ID><Name>Hat</Name></AssetBase>",
    ]
}

fn check(input: &[u8]) -> bool {
    if input.starts_with(b"<") { check_upload(input) } else { check_avatar(input) }
}

fn check_avatar(input: &[u8]) -> bool {
    let whole = Vec::from_iter(input.splitn(MAX_RUNS + 1, |byte| *byte == RUN)).join(&[b'z'; RUN_BYTES][..]);
    let is_avatar = AvatarData::parse(&whole).is_ok();
    assert_eq!(accepted(avatar::survey(&whole[..])), is_avatar.then_some(whole.len()));
    is_avatar
}

/// The grid reads the whole, so what the outline lets through must be the same asset there.
fn check_upload(input: &[u8]) -> bool {
    let mut outline = upload::Outline::default();
    let read = input.chunks(7).try_for_each(|piece| outline.add(piece));
    let Some((id, _)) = accepted(read.and_then(|()| upload::describe(&outline.text))) else { return false };
    assert_eq!(upload::describe(input).map(|(id, _)| id), Ok(id));
    true
}
