//! The text that one operator sends to another: where to call, whose key to expect, and a secret.

use std::{fmt, str::FromStr};

use crate::Pin;
use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD as BASE64};
use gridward_wire::GridUrl;
use ring::digest::{SHA256, digest};

const PREFIX: &str = "gridward1:";

/// What the inviting gateway knows the invite by.
pub type Secret = [u8; 16];

/// It has no `Debug`, because of the secret.
pub struct Code {
    /// The grid that invites.
    pub url: GridUrl,
    /// Its gateway's key.
    pub key: Pin,
    /// It works once.
    pub secret: Secret,
}

/// Why pasted text is no code.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadCode {
    /// Something else was pasted.
    #[error("that is not an invite code, which starts with {PREFIX}")]
    NotACode,
    /// The checksum does not fit.
    #[error("the code is cut short or mistyped; paste all of it")]
    Damaged,
}

/// Nothing in it means anything to a shell, or looks like a link to a chat program.
impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut bytes = [&self.key.to_bytes()[..], &self.secret, self.url.to_string().as_bytes()].concat();
        bytes.extend(checksum(&bytes));
        write!(f, "{PREFIX}{}", BASE64.encode(bytes))
    }
}

/// Passes over what mail and chat add: line breaks, spaces, quotation marks and `>`.
impl FromStr for Code {
    type Err = BadCode;

    fn from_str(pasted: &str) -> Result<Self, BadCode> {
        let text: String =
            pasted.chars().filter(|c| c.is_ascii_alphanumeric() || "+/:".contains(*c)).collect();
        let (_, encoded) = text.rsplit_once(PREFIX).ok_or(BadCode::NotACode)?;
        BASE64.decode(encoded).ok().and_then(|bytes| read(&bytes)).ok_or(BadCode::Damaged)
    }
}

fn read(bytes: &[u8]) -> Option<Code> {
    let (fields, _) = bytes.split_last_chunk().filter(|(fields, sum)| checksum(fields) == **sum)?;
    let (key, rest) = fields.split_first_chunk()?;
    let (secret, url) = rest.split_first_chunk()?;
    Some(Code { url: str::from_utf8(url).ok()?.parse().ok()?, key: Pin::from_bytes(*key), secret: *secret })
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    digest(&SHA256, bytes).as_ref().first_chunk().copied().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn code() -> String {
        Code { url: "https://g.example:8002".parse().unwrap(), key: Pin::of(b"key"), secret: [7; 16] }
            .to_string()
    }

    #[test]
    fn a_code_survives_mail_and_chat() {
        let code = code();
        let lines: Vec<_> = code.as_bytes().chunks(7).map(|line| str::from_utf8(line).unwrap()).collect();
        for pasted in [
            lines.join("\r\n> "),
            lines.join("\u{a0}\u{200b}"),
            format!("“{code}”."),
            format!("`gridward trust accept {code}`"),
        ] {
            assert_eq!(pasted.parse::<Code>().unwrap().to_string(), code);
        }
    }

    #[test]
    fn a_code_that_lost_any_character_is_called_damaged() {
        for place in PREFIX.len()..code().len() {
            let (mut holed, mut cut) = (code(), code());
            holed.remove(place);
            cut.truncate(place);
            assert_eq!(
                [holed, cut].map(|text| text.parse::<Code>().err()),
                [const { Some(BadCode::Damaged) }; 2]
            );
        }
    }
}
