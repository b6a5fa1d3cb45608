//! The messages that a phantom region sends or acts on. Layouts follow `message_template.msg`.

use uuid::Uuid;

use super::MAX_ACKS;
use crate::agent::Login;

/// Message numbers as they stand on the wire, read as big-endian integers.
mod number {
    const fn low(n: u32) -> u32 {
        0xffff_0000 | n
    }
    pub(super) const START_PING_CHECK: u32 = 1;
    pub(super) const COMPLETE_PING_CHECK: u32 = 2;
    pub(super) const USE_CIRCUIT_CODE: u32 = low(3);
    pub(super) const TELEPORT_CANCEL: u32 = low(72);
    pub(super) const ALERT_MESSAGE: u32 = low(134);
    pub(super) const REGION_HANDSHAKE: u32 = low(148);
    pub(super) const DISABLE_SIMULATOR: u32 = low(152);
    pub(super) const TELEPORT_START: u32 = low(73);
    pub(super) const TELEPORT_FAILED: u32 = low(74);
    pub(super) const CHAT_FROM_VIEWER: u32 = low(80);
    /// To a location, by a landmark or home, and by an offer.
    pub(super) const TELEPORT_REQUESTS: [u32; 3] = [low(63), low(65), low(71)];
    pub(super) const MUTE_LIST_REQUEST: u32 = low(262);
    pub(super) const USE_CACHED_MUTE_LIST: u32 = low(319);
    pub(super) const KICK_USER: u32 = low(163);
    pub(super) const COMPLETE_AGENT_MOVEMENT: u32 = low(249);
    pub(super) const AGENT_MOVEMENT_COMPLETE: u32 = low(250);
    pub(super) const LOGOUT_REQUEST: u32 = low(252);
    pub(super) const LOGOUT_REPLY: u32 = low(253);
    pub(super) const PACKET_ACK: u32 = low(0xfffb);
    pub(super) const CLOSE_CIRCUIT: u32 = low(0xfffd);
}

/// Keeps a message with long text inside one Ethernet frame.
const MAX_LONG_TEXT_BYTES: usize = 1000;
const MAX_SHORT_TEXT_BYTES: usize = 254;
/// "General", so that no viewer's maturity setting objects to the hop.
const ACCESS_GENERAL: u8 = 13;
const WATER_HEIGHT: f32 = 20.0;
/// Says "OpenSimulator". Bit 0 must stay clear: it would announce server-side baking.
const REGION_PROTOCOLS: u64 = 1 << 63;

/// The body of a packet.
#[derive(Debug, Clone, PartialEq)]
#[allow(missing_docs, reason = "variants and fields carry the protocol's own names")]
#[non_exhaustive]
pub enum Message {
    UseCircuitCode(Login),
    CompleteAgentMovement(Login),
    RegionHandshake {
        name: String,
        region: Uuid,
    },
    AgentMovementComplete {
        avatar: Uuid,
        session: Uuid,
        position: [f32; 3],
        handle: u64,
        /// Seconds since 1970.
        timestamp: u32,
        version: String,
    },
    TeleportCancel {
        avatar: Uuid,
        session: Uuid,
    },
    LogoutRequest {
        avatar: Uuid,
        session: Uuid,
    },
    LogoutReply {
        avatar: Uuid,
        session: Uuid,
    },
    KickUser {
        avatar: Uuid,
        session: Uuid,
        reason: String,
    },
    AlertMessage(String),
    StartPingCheck {
        id: u8,
        oldest_unacked: u32,
    },
    CompletePingCheck {
        id: u8,
    },
    PacketAck(Vec<u32>),
    DisableSimulator,
    CloseCircuit,
    /// Any other message. `number` is its one, two or four bytes as a big-endian integer.
    Other {
        number: u32,
        body: Vec<u8>,
    },
}

impl Message {
    /// A `TeleportFailed`, which ends the teleport that a viewer is waiting for.
    pub fn teleport_failed(avatar: Uuid, reason: &str) -> Self {
        let Writer(body) = Writer(Vec::new()).put(avatar).short_text(reason).put([0]);
        Self::Other { number: number::TELEPORT_FAILED, body }
    }

    /// A `TeleportStart`, which has a viewer show its teleport screen.
    pub fn teleport_start(flags: u32) -> Self {
        Self::Other { number: number::TELEPORT_START, body: flags.to_le_bytes().into() }
    }

    /// A `UseCachedMuteList`, which has a viewer load its own copy.
    pub fn use_cached_mute_list(avatar: Uuid) -> Self {
        Self::Other { number: number::USE_CACHED_MUTE_LIST, body: avatar.into() }
    }

    /// Whether it is a `MuteListRequest`.
    pub fn asks_for_mute_list(&self) -> bool {
        matches!(self, Self::Other { number: number::MUTE_LIST_REQUEST, .. })
    }

    /// Whether it asks for a teleport.
    pub fn asks_for_teleport(&self) -> bool {
        matches!(self, Self::Other { number, .. } if number::TELEPORT_REQUESTS.contains(number))
    }

    /// The text, if it is a `ChatFromViewer`.
    pub fn chat(&self) -> Option<String> {
        let Self::Other { number: number::CHAT_FROM_VIEWER, body } = self else { return None };
        Reader(body).skip(16 + 16)?.text::<2>()
    }

    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        let mut body = Reader(bytes);
        let width = match bytes {
            [0xff, 0xff, ..] => 4,
            [0xff, ..] => 2,
            _ => 1,
        };
        let number = body.take(width)?.iter().fold(0, |number, byte| number << 8 | u32::from(*byte));
        Some(match number {
            number::USE_CIRCUIT_CODE => {
                Self::UseCircuitCode(Login { code: body.u32()?, session: body.id()?, avatar: body.id()? })
            }
            number::COMPLETE_AGENT_MOVEMENT => Self::CompleteAgentMovement(Login {
                avatar: body.id()?,
                session: body.id()?,
                code: body.u32()?,
            }),
            number::REGION_HANDSHAKE => Self::RegionHandshake {
                name: body.skip(5)?.text::<1>()?,
                region: body.skip(16 + 1 + 8 + 16 + 8 * 16 + 8 * 4)?.id()?,
            },
            number::AGENT_MOVEMENT_COMPLETE => Self::AgentMovementComplete {
                avatar: body.id()?,
                session: body.id()?,
                position: [body.u32()?, body.u32()?, body.u32()?].map(f32::from_bits),
                handle: u64::from_le_bytes(body.skip(12)?.array()?),
                timestamp: body.u32()?,
                version: body.text::<2>()?,
            },
            number::TELEPORT_CANCEL => Self::TeleportCancel { avatar: body.id()?, session: body.id()? },
            number::LOGOUT_REQUEST => Self::LogoutRequest { avatar: body.id()?, session: body.id()? },
            number::LOGOUT_REPLY => Self::LogoutReply { avatar: body.id()?, session: body.id()? },
            number::KICK_USER => {
                Self::KickUser { avatar: body.skip(6)?.id()?, session: body.id()?, reason: body.text::<2>()? }
            }
            number::ALERT_MESSAGE => Self::AlertMessage(body.text::<1>()?),
            number::START_PING_CHECK => Self::StartPingCheck { id: body.u8()?, oldest_unacked: body.u32()? },
            number::COMPLETE_PING_CHECK => Self::CompletePingCheck { id: body.u8()? },
            number::PACKET_ACK => {
                Self::PacketAck((0..body.u8()?).map(|_| body.u32()).collect::<Option<_>>()?)
            }
            number::DISABLE_SIMULATOR => Self::DisableSimulator,
            number::CLOSE_CIRCUIT => Self::CloseCircuit,
            number => Self::Other { number, body: body.0.to_vec() },
        })
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let start = Writer::start;
        let writer = match self {
            Self::UseCircuitCode(login) => start(number::USE_CIRCUIT_CODE)
                .put(login.code.to_le_bytes())
                .put(login.session)
                .put(login.avatar),
            Self::CompleteAgentMovement(login) => start(number::COMPLETE_AGENT_MOVEMENT)
                .put(login.avatar)
                .put(login.session)
                .put(login.code.to_le_bytes()),
            Self::RegionHandshake { name, region } => start(number::REGION_HANDSHAKE)
                .put([0, 0, 0, 0, ACCESS_GENERAL]) // region flags, access
                .short_text(name)
                .put([0; 16 + 1]) // owner, is-manager
                .put(WATER_HEIGHT.to_le_bytes())
                .put([0; 4]) // billable factor
                .put(Uuid::nil()) // cache id
                .put([0; 8 * 16 + 8 * 4]) // terrain textures and heights
                .put(region)
                .put([0; 4 + 4 + 3]) // CPU class and ratio; colo, SKU, product
                .put([1, 0, 0, 0, 0, 0, 0, 0, 0]) // one block: extended flags,
                .put(REGION_PROTOCOLS.to_le_bytes()),
            Self::AgentMovementComplete { avatar, session, position, handle, timestamp, version } => {
                start(number::AGENT_MOVEMENT_COMPLETE)
                    .put(avatar)
                    .put(session)
                    .put(position.map(f32::to_le_bytes).as_flattened())
                    .put([1.0, 0.0, 0.0].map(f32::to_le_bytes).as_flattened()) // looking east
                    .put(handle.to_le_bytes())
                    .put(timestamp.to_le_bytes())
                    .long_text(version)
            }
            Self::TeleportCancel { avatar, session } => {
                start(number::TELEPORT_CANCEL).put(avatar).put(session)
            }
            Self::LogoutRequest { avatar, session } => start(number::LOGOUT_REQUEST).put(avatar).put(session),
            Self::LogoutReply { avatar, session } => {
                start(number::LOGOUT_REPLY).put(avatar).put(session).put([1]).put(Uuid::nil())
            }
            Self::KickUser { avatar, session, reason } => {
                start(number::KICK_USER).put([0; 6]).put(avatar).put(session).long_text(reason)
            }
            Self::AlertMessage(text) => start(number::ALERT_MESSAGE).short_text(text).put([0, 0]),
            Self::StartPingCheck { id, oldest_unacked } => {
                start(number::START_PING_CHECK).put([*id]).put(oldest_unacked.to_le_bytes())
            }
            Self::CompletePingCheck { id } => start(number::COMPLETE_PING_CHECK).put([*id]),
            Self::PacketAck(acks) => {
                let counted = start(number::PACKET_ACK).put([acks.len().min(MAX_ACKS) as u8]);
                acks.iter().take(MAX_ACKS).fold(counted, |writer, ack| writer.put(ack.to_le_bytes()))
            }
            Self::DisableSimulator => start(number::DISABLE_SIMULATOR),
            Self::CloseCircuit => start(number::CLOSE_CIRCUIT),
            Self::Other { number, body } => start(*number).put(body),
        };
        writer.0
    }

    /// Any receiver takes a plain packet; only the messages that the template marks may be packed.
    pub(super) fn may_be_zerocoded(&self) -> bool {
        matches!(self, Self::RegionHandshake { .. } | Self::LogoutReply { .. })
    }
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn skip(&mut self, count: usize) -> Option<&mut Self> {
        self.take(count).map(|_| self)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.try_into().ok()
    }

    fn u8(&mut self) -> Option<u8> {
        self.array().map(u8::from_le_bytes)
    }

    fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    fn id(&mut self) -> Option<Uuid> {
        self.array().map(Uuid::from_bytes)
    }

    /// Text behind a length of `WIDTH` bytes, less its final NUL.
    fn text<const WIDTH: usize>(&mut self) -> Option<String> {
        let length = self.take(WIDTH)?.iter().rfold(0, |length, byte| length << 8 | usize::from(*byte));
        Some(String::from_utf8_lossy(self.take(length)?).trim_end_matches('\0').to_owned())
    }
}

struct Writer(Vec<u8>);

impl Writer {
    fn start(number: u32) -> Self {
        let [high @ .., low] = number.to_be_bytes();
        Self(high.into_iter().skip_while(|byte| *byte == 0).chain([low]).collect())
    }

    fn put(mut self, bytes: impl AsRef<[u8]>) -> Self {
        self.0.extend(bytes.as_ref());
        self
    }

    fn short_text(self, text: &str) -> Self {
        let (text, _) = text.split_at(text.floor_char_boundary(MAX_SHORT_TEXT_BYTES));
        self.put([text.len() as u8 + 1]).put(text).put([0])
    }

    fn long_text(self, text: &str) -> Self {
        let (text, _) = text.split_at(text.floor_char_boundary(MAX_LONG_TEXT_BYTES));
        self.put((text.len() as u16 + 1).to_le_bytes()).put(text).put([0])
    }
}
