//! YEngine's binary snapshot of a script's memory (`XMRInstAbstract.cs`, `MigrateIn`).
//!
//! The simulator builds whatever .NET types a snapshot names. A script that holds only LSL's own
//! values needs none of that.

/// An LSL value nests four deep: a frame's variables, a list, its array, a string.
const MAX_DEPTH: usize = 16;
/// The arrays of global variables, one for each type.
const GLOBAL_ARRAYS: usize = 11;
/// The engine's own short names for element types. It looks any other name up as a .NET type.
const ELEMENT_TYPES: [&str; 13] =
    ["bo", "ch", "de", "do", "fl", "in", "li", "ob", "ro", "sc", "st", "ve", "xa"];

/// Whether `snapshot` is whole, and holds only numbers, text, vectors and lists of them.
pub(super) fn is_plain(snapshot: &[u8]) -> bool {
    Reader { rest: snapshot, finished: Vec::new() }.snapshot().is_some()
}

struct Reader<'a> {
    rest: &'a [u8],
    /// For each object that can be referred to again, whether it has been read to its end.
    finished: Vec<bool>,
}

impl<'a> Reader<'a> {
    fn snapshot(mut self) -> Option<()> {
        // The version, the event's arguments, then a flag, the state and the event.
        self.skip(2)?;
        self.value(0)?;
        self.skip(9)?;
        (0..GLOBAL_ARRAYS).try_for_each(|_| self.value(0))?;
        loop {
            match self.text()? {
                "" => return self.rest.is_empty().then_some(()),
                "**newStateCode**" => self.skip(4)?,
                _function => self.skip(4).and_then(|()| self.value(0))?,
            }
        }
    }

    /// The codes are those of the engine's `Ser`.
    fn value(&mut self, depth: usize) -> Option<()> {
        let depth = Some(depth + 1).filter(|depth| *depth <= MAX_DEPTH)?;
        match self.take::<1>()? {
            // Null, and the script itself.
            [0 | 17] => Some(()),
            [16] => self.skip(1),
            [1 | 3 | 11 | 12] => self.skip(4),
            [2 | 10] => self.skip(8),
            [8] => self.skip(24),
            [6] => self.skip(32),
            // A character.
            [20] => self.take().filter(|[byte]: &[u8; 1]| byte.is_ascii()).map(drop),
            // A key or an LSL string, which wraps a text.
            [4 | 7] => self.value(depth),
            [13] => self.object(|this| this.text().map(drop)),
            // A list, which wraps an array.
            [5] => self.object(|this| this.value(depth)),
            [9] => self.object(|this| {
                let element = this.text()?;
                ELEMENT_TYPES.contains(&element.strip_suffix("[]").unwrap_or(element)).then_some(())?;
                (0..this.number()?).try_for_each(|_| this.value(depth))
            }),
            // An earlier object. One that held itself would have the simulator follow it for ever.
            [15] => self.number().and_then(|index| self.finished.get(index)?.then_some(())),
            _ => None,
        }
    }

    fn object(&mut self, read: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        let index = self.finished.len();
        self.finished.push(false);
        read(self)?;
        *self.finished.get_mut(index)? = true;
        Some(())
    }

    /// As .NET writes it: the length in groups of seven bits, then UTF-8.
    fn text(&mut self) -> Option<&'a str> {
        let mut length = 0;
        for shift in [0, 7, 14, 21] {
            let [byte] = self.take()?;
            length |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return str::from_utf8(self.rest.split_off(..length)?).ok();
            }
        }
        None
    }

    fn number(&mut self) -> Option<usize> {
        i32::from_le_bytes(self.take()?).try_into().ok()
    }

    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.rest.split_off(..N)?.try_into().ok()
    }

    fn skip(&mut self, bytes: usize) -> Option<()> {
        self.rest.split_off(..bytes).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A script at rest whose event arguments are `value`.
    fn holding(value: &[u8]) -> Vec<u8> {
        [&[10, 16], value, &[0; 9 + GLOBAL_ARRAYS + 1]].concat()
    }

    #[test]
    fn lists_of_lsl_values_are_plain() {
        assert!(is_plain(&holding(b"\x05\x09\x02ob\x03\0\0\0\x03\x07\0\0\0\x07\x0d\x02hi\x0f\x02\0\0\0")));
    }

    #[test]
    fn what_names_a_type_or_never_ends_is_not() {
        for (what, value) in [
            ("a serialised object", &b"\x15\0\0\0\0"[..]),
            ("a thrown exception", b"\x16\0\0\0\0\0"),
            ("a delegate", b"\x12\x01f\x01d\0"),
            ("an array of a named type", b"\x09\x0aSystem.Uri\0\0\0\0"),
            ("an array longer than its data", b"\x09\x02ob\xff\xff\xff\x7f"),
            ("an array that holds itself", b"\x09\x02ob\x01\0\0\0\x0f\0\0\0\0"),
            ("deep nesting", &[&[7; 100][..], &[0]].concat()),
            ("bytes after the end", b"\0\0"),
        ] {
            assert!(!is_plain(&holding(value)), "{what}");
        }
    }
}
