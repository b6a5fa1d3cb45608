//! Inflates avatar data without holding much that turns out not to be any.
//!
//! A real outfit can be 60 MB, so no limit on size stops a bomb. But nearly all of that is a few
//! long texts. With those checked in passing and left out, what remains is small, and is avatar
//! data if the whole is.

use std::io::Read;

use flate2::read::MultiGzDecoder;

use super::{AvatarData, MAX_BYTES};
use crate::{Malformed, gzip};

/// Less than this is inflated with no questions asked.
const TAKEN_ON_TRUST: usize = 4 << 20;
/// Longer than any text that [`AvatarData::parse`] looks into.
const PIECE_BYTES: usize = 8 << 10;
/// Above one piece for each text of each attachment. A real outline is under 1 MB.
const MAX_OUTLINE_BYTES: usize = 8 << 20;

/// Inflates avatar data, if `make_room` agrees to its size. A large body is first checked without
/// being held.
pub fn inflate<E: From<Malformed>>(
    packed: &[u8],
    make_room: impl FnOnce(usize) -> Result<(), E>,
) -> Result<Vec<u8>, E> {
    if let Ok(plain) = gzip::inflate(packed, TAKEN_ON_TRUST) {
        return make_room(plain.len()).map(|()| plain);
    }
    let size = survey(MultiGzDecoder::new(packed))?;
    make_room(size)?;
    let mut plain = Vec::with_capacity(size);
    MultiGzDecoder::new(packed).read_to_end(&mut plain).map_err(broken)?;
    Ok(plain)
}

/// The size of `document`, if it is avatar data.
pub fn survey(mut document: impl Read) -> Result<usize, Malformed> {
    let (mut outline, mut buffer, mut size) = (Outline::default(), vec![0; 64 << 10], 0);
    loop {
        let length = document.read(&mut buffer).map_err(broken)?;
        if length == 0 {
            return AvatarData::parse(&outline.kept).map(|_| size);
        }
        size += length;
        if size > MAX_BYTES {
            return Err(Malformed::new(format_args!("larger than {MAX_BYTES} bytes once inflated")));
        }
        buffer.iter().take(length).try_for_each(|byte| outline.push(*byte))?;
        if outline.kept.len() > MAX_OUTLINE_BYTES {
            let cause = format_args!("avatar data has over {MAX_OUTLINE_BYTES} bytes besides its long texts");
            return Err(Malformed::new(cause));
        }
    }
}

fn broken(error: std::io::Error) -> Malformed {
    Malformed::new(format_args!("broken gzip data: {error}"))
}

/// JSON in which each long text keeps only its end.
#[derive(Default)]
struct Outline {
    kept: Vec<u8>,
    /// Where in `kept` the latest text has its opening quote.
    quote: usize,
    place: Place,
}

#[derive(Default, Clone, Copy)]
enum Place {
    #[default]
    BetweenTexts,
    InText,
    AfterBackslash,
    /// With how many digits of a `\u` escape are still to come.
    InDigits(u8),
}

impl Outline {
    fn push(&mut self, byte: u8) -> Result<(), Malformed> {
        self.place = match (self.place, byte) {
            (Place::BetweenTexts, b'"') => {
                self.quote = self.kept.len();
                Place::InText
            }
            (Place::BetweenTexts, _) | (Place::InText, b'"') => Place::BetweenTexts,
            (Place::InText, b'\\') => Place::AfterBackslash,
            // Here neither a character nor a pair of escapes can be split.
            (Place::InText, ..0x80) if self.kept.len() - self.quote > PIECE_BYTES => {
                self.drop_piece()?;
                Place::InText
            }
            (Place::AfterBackslash, b'u') => Place::InDigits(4),
            (Place::InDigits(left @ 2..), _) => Place::InDigits(left - 1),
            (Place::InText | Place::AfterBackslash | Place::InDigits(_), _) => Place::InText,
        };
        self.kept.push(byte);
        Ok(())
    }

    #[cold]
    fn drop_piece(&mut self) -> Result<(), Malformed> {
        self.kept.push(b'"');
        serde_json::from_slice::<String>(self.kept.get(self.quote..).unwrap_or_default())
            .map_err(|error| Malformed::new(format_args!("bad avatar data: {error} of a long text")))?;
        self.kept.truncate(self.quote);
        // So that the end cannot pass for an id.
        self.kept.extend("\"…".as_bytes());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wearing(text: &[u8]) -> Vec<u8> {
        [br#"{"message_type":"AgentData","attach_objects":[{"sog":""#, text, b"\"}]}"].concat()
    }

    #[test]
    fn the_outline_is_judged_as_the_whole_is_wherever_a_piece_ends() {
        let good = ["é", "😀", r#"\""#, r"\\", r#"\\\""#, r"\u00e9", r"\ud83d\ude00"].map(str::as_bytes);
        let bad: [&[u8]; 6] = [b"\xff", b"\n", b"\"", br"\x", br"\u00", br"\ud83d"];
        for (oddities, is_good) in [(&good[..], true), (&bad[..], false)] {
            for (oddity, before) in oddities.iter().flat_map(|it| (0..16).map(move |n| (it, n))) {
                let text = [&vec![b'z'; PIECE_BYTES - before + 2][..], oddity, &[b'z'; 2 * PIECE_BYTES]];
                let whole = wearing(&text.concat());
                assert_eq!(AvatarData::parse(&whole).is_ok(), is_good);
                assert_eq!(survey(&whole[..]).ok(), is_good.then_some(whole.len()), "{oddity:?} at {before}");
            }
        }
    }

    #[test]
    fn no_room_is_asked_for_a_large_body_that_is_not_avatar_data() {
        let whole = wearing(&vec![b'a'; 2 * MAX_OUTLINE_BYTES]);
        let unpack = |body: &[u8]| {
            let mut asked = None;
            let plain = inflate::<Malformed>(&gzip::deflate(body), |size| {
                asked = Some(size);
                Ok(())
            });
            (asked, plain.is_ok_and(|plain| plain == body))
        };
        assert_eq!(unpack(&whole), (Some(whole.len()), true));
        assert_eq!(unpack(&whole[..whole.len() - 1]), (None, false));
        assert_eq!(unpack(&vec![b' '; 2 * MAX_OUTLINE_BYTES]), (None, false));
    }
}
