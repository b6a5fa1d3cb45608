//! Gzip, as simulators use it for agent calls.

use std::io::{Read, Write};

use flate2::{Compression, read::MultiGzDecoder, write::GzEncoder};

use crate::Malformed;

/// The first two bytes of every gzip stream. No JSON or XML document starts with them.
pub const MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Inflates `packed`, giving up as soon as the result would pass `limit` bytes.
pub fn inflate(packed: &[u8], limit: usize) -> Result<Vec<u8>, Malformed> {
    let mut plain = Vec::new();
    MultiGzDecoder::new(packed)
        .take(limit as u64 + 1)
        .read_to_end(&mut plain)
        .map_err(|error| Malformed::new(format_args!("broken gzip data: {error}")))?;
    if plain.len() > limit {
        return Err(Malformed::new(format_args!("larger than {limit} bytes once inflated")));
    }
    Ok(plain)
}

/// Compresses for speed: avatar data is repetitive enough that more effort gains little.
pub fn deflate(plain: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    // Writing to a `Vec` cannot fail.
    encoder.write_all(plain).and_then(|()| encoder.finish()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_is_exact() {
        let packed = deflate(&[7; 1000]);
        assert_eq!(inflate(&packed, 1000).unwrap(), [7; 1000]);
        assert_eq!(inflate(&packed, 999).unwrap_err().to_string(), "larger than 999 bytes once inflated");
    }

    #[test]
    fn truncated_data_is_refused() {
        let packed = deflate(b"some avatar");
        assert!(inflate(&packed[..packed.len() - 3], 1000).is_err());
    }
}
