//! LLUDP datagrams: the header, zerocoding and appended acknowledgements.

mod message;

pub use message::Message;

use crate::Malformed;

/// The viewer's own receive buffer, and so the most that a body may expand to.
pub const MAX_PACKET_BYTES: usize = 8192;
/// The count of acknowledgements is one byte.
pub const MAX_ACKS: usize = 255;

const ZEROCODED: u8 = 0x80;
const RELIABLE: u8 = 0x40;
const RESENT: u8 = 0x20;
const ACKS_APPENDED: u8 = 0x10;

/// One datagram.
#[derive(Debug, Clone, PartialEq)]
pub struct Packet {
    /// The sender's running number.
    pub sequence: u32,
    /// Whether the sender wants it acknowledged.
    pub reliable: bool,
    /// Whether it was sent before.
    pub resent: bool,
    /// Acknowledgements riding along, at most [`MAX_ACKS`].
    pub acks: Vec<u32>,
    /// What it says.
    pub message: Message,
}

impl Packet {
    /// Reads a datagram.
    pub fn decode(datagram: &[u8]) -> Result<Self, Malformed> {
        let (&[flags, a, b, c, d, extra], mut body) = datagram.split_first_chunk().ok_or_else(truncated)?;
        let mut acks = Vec::new();
        if flags & ACKS_APPENDED != 0 {
            let (&count, rest) = body.split_last().ok_or_else(truncated)?;
            let (rest, tail) =
                rest.split_at(rest.len().checked_sub(usize::from(count) * 4).ok_or_else(truncated)?);
            acks.extend(tail.as_chunks().0.iter().copied().map(u32::from_be_bytes));
            body = rest;
        }
        let expanded;
        if flags & ZEROCODED != 0 {
            expanded = expand_zeros(body)?;
            body = &expanded;
        }
        let message = body.get(usize::from(extra)..).and_then(Message::decode).ok_or_else(truncated)?;
        Ok(Self {
            sequence: u32::from_be_bytes([a, b, c, d]),
            reliable: flags & RELIABLE != 0,
            resent: flags & RESENT != 0,
            acks,
            message,
        })
    }

    /// The datagram, zerocoded when that is shorter.
    pub fn encode(&self) -> Vec<u8> {
        let plain = self.message.encode();
        let packed = pack_zeros(&plain);
        let zerocoded = self.message.may_be_zerocoded() && packed.len() < plain.len();
        let flags = [
            (zerocoded, ZEROCODED),
            (self.reliable, RELIABLE),
            (self.resent, RESENT),
            (!self.acks.is_empty(), ACKS_APPENDED),
        ];
        let mut datagram = vec![flags.iter().filter(|(set, _)| *set).map(|(_, flag)| flag).sum()];
        datagram.extend(self.sequence.to_be_bytes());
        datagram.push(0);
        datagram.extend(if zerocoded { packed } else { plain });
        if !self.acks.is_empty() {
            datagram.extend(self.acks.iter().take(MAX_ACKS).flat_map(|ack| ack.to_be_bytes()));
            datagram.push(self.acks.len().min(MAX_ACKS) as u8);
        }
        datagram
    }
}

fn expand_zeros(packed: &[u8]) -> Result<Vec<u8>, Malformed> {
    let mut plain = Vec::with_capacity(packed.len());
    let mut bytes = packed.iter().copied();
    while let Some(byte) = bytes.next() {
        let run = if byte == 0 { bytes.next().ok_or_else(truncated)? } else { 1 };
        plain.extend(std::iter::repeat_n(byte, run.into()));
        if plain.len() > MAX_PACKET_BYTES {
            return Err(Malformed::new(format_args!("a packet expands past {MAX_PACKET_BYTES} bytes")));
        }
    }
    Ok(plain)
}

fn pack_zeros(plain: &[u8]) -> Vec<u8> {
    let mut packed = Vec::with_capacity(plain.len());
    for run in plain.chunk_by(|a, b| (*a == 0) == (*b == 0)) {
        match run {
            [0, ..] => packed.extend(run.chunks(255).flat_map(|zeros| [0, zeros.len() as u8])),
            _ => packed.extend(run),
        }
    }
    packed
}

fn truncated() -> Malformed {
    Malformed::new("a truncated packet")
}

#[cfg(test)]
mod tests;
