//! Gzip, as simulators use it for agent calls.

use std::io::{self, Read, Write};

use flate2::{Compression, read::MultiGzDecoder, write::GzEncoder};

use crate::Malformed;

/// The first two bytes of every gzip stream. No JSON or XML document starts with them.
pub const MAGIC: [u8; 2] = [0x1f, 0x8b];

/// More than this is held only once a dry run has shown that all of it fits.
const TAKEN_ON_TRUST: usize = 8 << 20;

/// Inflates `packed`, unless the result would pass `limit` bytes.
pub fn inflate(packed: &[u8], limit: usize) -> Result<Vec<u8>, Malformed> {
    let broken = |error| Malformed::new(format_args!("broken gzip data: {error}"));
    let up_to = |most: usize| MultiGzDecoder::new(packed).take(most as u64 + 1);
    let (mut plain, first) = (Vec::new(), limit.min(TAKEN_ON_TRUST));
    if up_to(first).read_to_end(&mut plain).map_err(broken)? <= first {
        return Ok(plain);
    }
    let size = io::copy(&mut up_to(limit), &mut io::sink()).map_err(broken)?;
    if size > limit as u64 {
        return Err(Malformed::new(format_args!("larger than {limit} bytes once inflated")));
    }
    plain.clear();
    plain.reserve_exact(size as usize);
    up_to(limit).read_to_end(&mut plain).map_err(broken)?;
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
    fn it_is_exact_past_the_dry_run_too() {
        let plain = vec![7; TAKEN_ON_TRUST + 2];
        let packed = deflate(&plain);
        assert!(inflate(&packed, plain.len()).unwrap() == plain);
        assert!(inflate(&packed, plain.len() - 1).is_err());
    }

    #[test]
    fn truncated_data_is_refused() {
        let packed = deflate(b"some avatar");
        assert!(inflate(&packed[..packed.len() - 3], 1000).is_err());
    }
}
