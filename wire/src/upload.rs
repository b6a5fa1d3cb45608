//! Reads an asset upload without holding its data.

use crate::{Malformed, json::parse_id, xml::Element};
use uuid::Uuid;

/// An upload has about a dozen elements, which is two dozen tags.
const MAX_TAGS: usize = 256;
/// What is left of a real upload is under 2 KB.
const MAX_OUTLINE_BYTES: usize = 16 << 10;

/// An upload without the base64 that follows `<Data>`. That is text, so this parses as the whole would.
#[derive(Default)]
pub struct Outline {
    /// What has been kept so far.
    pub text: Vec<u8>,
    in_data: bool,
}

impl Outline {
    /// Takes the next piece of the upload.
    pub fn add(&mut self, piece: &[u8]) -> Result<(), Malformed> {
        for &byte in piece {
            // Not `||`, whose jumps are mispredicted on every other byte of base64.
            let is_base64 = byte.is_ascii_alphanumeric() | matches!(byte, b'+' | b'/' | b'=' | b'\r' | b'\n');
            if !(self.in_data && is_base64) {
                self.text.push(byte);
                self.in_data = self.text.ends_with(b"<Data>");
            }
        }
        if self.text.len() > MAX_OUTLINE_BYTES {
            let cause = format_args!("an asset has at most {MAX_OUTLINE_BYTES} bytes besides its data");
            return Err(Malformed::new(cause));
        }
        Ok(())
    }
}

/// An upload's id and name. It says its id twice, and whichever comes last would win.
pub fn describe(document: &[u8]) -> Result<(Uuid, String), Malformed> {
    if document.iter().filter(|byte| **byte == b'<').count() > MAX_TAGS {
        return Err(Malformed::new(format_args!("an asset has at most {MAX_TAGS} tags")));
    }
    let asset = Element::parse(document)?;
    let mut ids = asset.children.iter().flat_map(|field| match field.name.as_str() {
        "ID" => std::slice::from_ref(field),
        "FullID" => &field.children,
        _ => &[],
    });
    let id = ids.next().and_then(|id| parse_id(&id.text)).filter(|id| !id.is_nil());
    let is_plain = asset.name == "AssetBase" && asset.children.iter().all(|field| !field.name.contains(':'));
    match id {
        Some(id) if is_plain && ids.all(|other| parse_id(&other.text) == Some(id)) => {
            Ok((id, asset.child("Name").map(|name| name.text.clone()).unwrap_or_default()))
        }
        _ => Err(Malformed::new("not an asset with one id")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outline_leaves_out_the_data_and_no_part_of_a_tag() {
        let tail = format!("</Data><Other{}/><ID>1</ID>", "\n".repeat(2000));
        let mut outline = Outline::default();
        for piece in format!("<Data>{}{tail}", "a/b+\r\n".repeat(10_000)).as_bytes().chunks(5) {
            outline.add(piece).unwrap();
        }
        assert_eq!(String::from_utf8(outline.text).unwrap(), format!("<Data>{tail}"));
    }
}
