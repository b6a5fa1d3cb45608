//! The LLUDP messages that only a real region or a viewer needs. Layouts follow
//! `message_template.msg`.

use gridward_wire::lludp::Message;
use uuid::Uuid;

const LOW: u32 = 0xffff_0000;
const TELEPORT_LOCATION_REQUEST: u32 = LOW | 63;
const TELEPORT_LOCAL: u32 = LOW | 64;
const TELEPORT_LANDMARK_REQUEST: u32 = LOW | 65;
const TELEPORT_START: u32 = LOW | 73;
const TELEPORT_FAILED: u32 = LOW | 74;
const REGION_HANDSHAKE_REPLY: u32 = LOW | 149;
const IMPROVED_INSTANT_MESSAGE: u32 = LOW | 254;
const MAP_NAME_REQUEST: u32 = LOW | 408;
const MAP_BLOCK_REPLY: u32 = LOW | 409;

pub(crate) const ACCESS_GENERAL: u8 = 13;
/// The access of the block that ends a search's results.
const ACCESS_NONEXISTENT: u8 = 255;
const MAX_SHORT_TEXT_BYTES: usize = 254;
const MAX_LONG_TEXT_BYTES: usize = 1024;

/// An instant message as a viewer receives it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct InstantMessage {
    /// The sender.
    pub from: Uuid,
    /// The name that the sender gave.
    pub from_name: String,
    /// Its kind: 0 is a plain message.
    pub dialog: u8,
    /// What it says.
    pub text: String,
}

/// A region on the map, at a position counted in cells.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct MapBlock {
    pub(crate) x: u16,
    pub(crate) y: u16,
    pub(crate) name: String,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Extra {
    MapNameRequest(String),
    /// The blocks found, and the text searched for.
    MapBlockReply(Vec<MapBlock>, String),
    TeleportLocationRequest {
        handle: u64,
        position: [f32; 3],
    },
    /// The zero id means home.
    TeleportLandmarkRequest(Uuid),
    TeleportStart {
        flags: u32,
    },
    TeleportLocal([f32; 3]),
    TeleportFailed(String),
    RegionHandshakeReply,
    InstantMessage(InstantMessage),
}

impl Extra {
    pub(crate) fn read(message: &Message) -> Option<Self> {
        let Message::Other { number, body } = message else { return None };
        let mut body = Reader(body);
        Some(match *number {
            MAP_NAME_REQUEST => Self::MapNameRequest(body.skip(32 + 9)?.short_text()?),
            MAP_BLOCK_REPLY => {
                let (mut blocks, mut search) = (Vec::new(), String::new());
                for _ in 0..body.skip(20)?.byte()? {
                    let (x, y) = (u16::from_le_bytes(body.array()?), u16::from_le_bytes(body.array()?));
                    match (body.short_text()?, body.byte()?) {
                        (name, ACCESS_NONEXISTENT) => search = name,
                        (name, _) => blocks.push(MapBlock { x, y, name }),
                    }
                    body.skip(4 + 1 + 1 + 16)?;
                }
                Self::MapBlockReply(blocks, search)
            }
            TELEPORT_LOCATION_REQUEST => Self::TeleportLocationRequest {
                handle: u64::from_le_bytes(body.skip(32)?.array()?),
                position: body.vector()?,
            },
            TELEPORT_LANDMARK_REQUEST => {
                Self::TeleportLandmarkRequest(Uuid::from_bytes(body.skip(32)?.array()?))
            }
            TELEPORT_START => Self::TeleportStart { flags: u32::from_le_bytes(body.array()?) },
            TELEPORT_LOCAL => Self::TeleportLocal(body.skip(20)?.vector()?),
            TELEPORT_FAILED => Self::TeleportFailed(body.skip(16)?.short_text()?),
            REGION_HANDSHAKE_REPLY => Self::RegionHandshakeReply,
            IMPROVED_INSTANT_MESSAGE => Self::InstantMessage(InstantMessage {
                from: Uuid::from_bytes(body.array()?),
                dialog: body.skip(16 + 1 + 16 + 4 + 16 + 12 + 1)?.byte()?,
                from_name: body.skip(16 + 4)?.short_text()?,
                text: body.long_text()?,
            }),
            _ => return None,
        })
    }

    /// The message, on the circuit of that avatar and session.
    pub(crate) fn write(&self, avatar: Uuid, session: Uuid) -> Message {
        let (avatar, session) = (avatar.as_bytes().as_slice(), session.as_bytes().as_slice());
        let east = vector([1.0, 0.0, 0.0]);
        let (number, body) = match self {
            Self::MapNameRequest(name) => {
                (MAP_NAME_REQUEST, [avatar, session, &[0; 9], &short_text(name)].concat())
            }
            Self::MapBlockReply(blocks, search) => {
                let block = |x: u16, y: u16, name: &str, access| {
                    [&x.to_le_bytes()[..], &y.to_le_bytes(), &short_text(name), &[access], &[0; 22]].concat()
                };
                let mut body = [avatar, &[0; 4], &[blocks.len() as u8 + 1]].concat();
                body.extend(
                    blocks.iter().flat_map(|found| block(found.x, found.y, &found.name, ACCESS_GENERAL)),
                );
                body.extend(block(0, 0, search, ACCESS_NONEXISTENT));
                (MAP_BLOCK_REPLY, body)
            }
            Self::TeleportLocationRequest { handle, position } => (
                TELEPORT_LOCATION_REQUEST,
                [avatar, session, &handle.to_le_bytes(), &vector(*position), &east].concat(),
            ),
            Self::TeleportLandmarkRequest(id) => {
                (TELEPORT_LANDMARK_REQUEST, [avatar, session, id.as_bytes()].concat())
            }
            Self::TeleportStart { flags } => (TELEPORT_START, flags.to_le_bytes().into()),
            Self::TeleportLocal(position) => {
                (TELEPORT_LOCAL, [avatar, &[0; 4], &vector(*position), &east, &[0; 4]].concat())
            }
            Self::TeleportFailed(reason) => (TELEPORT_FAILED, [avatar, &short_text(reason), &[0]].concat()),
            Self::RegionHandshakeReply => (REGION_HANDSHAKE_REPLY, [avatar, session, &[0; 4]].concat()),
            Self::InstantMessage(message) => {
                let route =
                    [message.from.as_bytes(), &[0; 16 + 1][..], avatar, &[0; 4 + 16 + 12 + 1]].concat();
                let words = [short_text(&message.from_name), long_text(&message.text)].concat();
                // After the words: an empty bucket, the estate's id, and no metadata.
                (
                    IMPROVED_INSTANT_MESSAGE,
                    [&route[..], &[message.dialog], &[0; 16 + 4], &words, &[0; 2 + 4 + 1]].concat(),
                )
            }
        };
        Message::Other { number, body }
    }
}

fn vector(vector: [f32; 3]) -> Vec<u8> {
    vector.map(f32::to_le_bytes).concat()
}

fn short_text(text: &str) -> Vec<u8> {
    let (text, _) = text.split_at(text.floor_char_boundary(MAX_SHORT_TEXT_BYTES));
    [&[text.len() as u8 + 1], text.as_bytes(), &[0]].concat()
}

fn long_text(text: &str) -> Vec<u8> {
    let (text, _) = text.split_at(text.floor_char_boundary(MAX_LONG_TEXT_BYTES));
    [&(text.len() as u16 + 1).to_le_bytes(), text.as_bytes(), &[0]].concat()
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn skip(&mut self, count: usize) -> Option<&mut Self> {
        self.0.split_off(..count).map(|_| self)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn vector(&mut self) -> Option<[f32; 3]> {
        Some([self.array()?, self.array()?, self.array()?].map(f32::from_le_bytes))
    }

    fn short_text(&mut self) -> Option<String> {
        self.byte().and_then(|length| self.text(length.into()))
    }

    fn long_text(&mut self) -> Option<String> {
        self.array().and_then(|length| self.text(u16::from_le_bytes(length).into()))
    }

    fn text(&mut self, length: usize) -> Option<String> {
        Some(String::from_utf8_lossy(self.0.split_off(..length)?).trim_end_matches('\0').to_owned())
    }
}
