//! Changes an ini file's values, and keeps every other byte: comments, encoding and line ends.

use crate::Malformed;

/// A file as text that turns back into the same bytes.
pub struct Document {
    /// Outside UTF-16, each byte is one character, so that any encoding passes.
    pub text: String,
    encoding: Encoding,
}

#[derive(Clone, Copy, PartialEq)]
enum Encoding {
    Bytes,
    Utf16 { is_big_endian: bool },
}

impl Document {
    /// A byte order mark stays part of the text.
    pub fn read(bytes: &[u8]) -> Result<Self, Malformed> {
        let is_big_endian = match bytes {
            [0xfe, 0xff, ..] => true,
            [0xff, 0xfe, ..] => false,
            _ => {
                return Ok(Self {
                    text: bytes.iter().copied().map(char::from).collect(),
                    encoding: Encoding::Bytes,
                });
            }
        };
        let unit = if is_big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
        let (pairs, []) = bytes.as_chunks() else { return Err(Malformed::new("its UTF-16 is cut short")) };
        let text =
            String::from_utf16(&Vec::from_iter(pairs.iter().copied().map(unit))).map_err(Malformed::new)?;
        Ok(Self { text, encoding: Encoding::Utf16 { is_big_endian } })
    }

    /// The file.
    pub fn to_bytes(&self) -> Vec<u8> {
        match self.encoding {
            Encoding::Bytes => self.text.chars().map(|byte| byte as u8).collect(),
            Encoding::Utf16 { is_big_endian: true } => {
                self.text.encode_utf16().flat_map(u16::to_be_bytes).collect()
            }
            Encoding::Utf16 { .. } => self.text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        }
    }

    /// Gives the setting on `line`, counted from 1, a new value. Returns that line before and after.
    pub fn set(&mut self, line: usize, value: &str) -> Option<[String; 2]> {
        let (start, old) = self.lines().nth(line.checked_sub(1)?)?;
        let rest = old.split_once('=')?.1.trim_start_matches([' ', '\t']);
        let tail = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?.1,
            None => rest.strip_prefix(rest.split([';', '"']).next()?.trim_end_matches([' ', '\t']))?,
        };
        let (old, new) =
            (old.to_owned(), format!("{}\"{}\"{tail}", old.strip_suffix(rest)?, self.spell(value)));
        self.text.replace_range(start..start + old.len(), &new);
        Some([old, new])
    }

    /// Adds a setting below its section's last heading, or in a new section. Returns what was added.
    pub fn add(&mut self, section: &str, key: &str, value: &str) -> String {
        let is_heading = |line: &str| {
            let line = line.trim_start_matches(['\u{feff}', 'ï', '»', '¿', ' ', '\t']);
            line.strip_prefix('[')
                .and_then(|rest| rest.split_once(']'))
                .is_some_and(|(name, _)| name.trim() == section)
        };
        let (end, heading) = (self.line_end(), self.lines().filter(|(_, line)| is_heading(line)).last());
        let setting = format!("{end}    {key} = \"{}\"", self.spell(value));
        let (place, added) = match heading {
            Some((start, line)) => (start + line.len(), setting),
            None => (self.text.len(), format!("{end}[{section}]{setting}{end}")),
        };
        self.text.insert_str(place, &added);
        added
    }

    /// What ends the file's lines.
    pub fn line_end(&self) -> &'static str {
        ["\r\n", "\n", "\r"].into_iter().find(|end| self.text.contains(end)).unwrap_or("\n")
    }

    /// `text` as it must stand in [`Self::text`].
    pub fn spell(&self, text: &str) -> String {
        if self.encoding == Encoding::Bytes {
            text.bytes().map(char::from).collect()
        } else {
            text.to_owned()
        }
    }

    /// Each line without its end, and where it starts. They are those that [`super::Ini::parse`] counts.
    fn lines(&self) -> impl Iterator<Item = (usize, &str)> {
        let lines = self.text.lines().flat_map(|line| line.split('\r'));
        lines.map(|line| (line.as_ptr().addr() - self.text.as_ptr().addr(), line))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BEFORE: &str = "[A] ; caf\u{e9}\n\tport = 8002 ; the port\nurl = \"a;b\"; note\n";
    const AFTER: &str = "[A] ; caf\u{e9}\n    new = \"1\"\n\tport = \"18002\" ; the port\nurl = \"c\"; note\n\n[B]\n    key = \"2\"\n";

    #[test]
    fn only_the_values_change_in_any_encoding_and_with_any_line_end() {
        let encodings: [fn(&str) -> Vec<u8>; 5] = [
            |text| text.into(),
            |text| format!("\u{feff}{text}").into(),
            |text| text.chars().map(|c| c as u8).collect(),
            |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
        ];
        for (encode, end) in
            encodings.into_iter().flat_map(|encode| ["\n", "\r\n", "\r"].map(|end| (encode, end)))
        {
            let mut document = Document::read(&encode(&BEFORE.replace('\n', end))).unwrap();
            document.set(2, "18002").unwrap();
            document.set(3, "c").unwrap();
            document.add("A", "new", "1");
            document.add("B", "key", "2");
            assert_eq!(document.to_bytes(), encode(&AFTER.replace('\n', end)));
        }
    }
}
