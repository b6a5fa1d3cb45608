//! The fields of a prim, a shape or an item of contents.
//!
//! OpenSimulator reads fields in a stream, lets a later one overwrite an earlier, and after a bad
//! value carries on from wherever it stopped (`ExternalRepresentationUtils.cs`). So a record is
//! accepted only if each known field appears once and has exactly its form.

use std::{borrow::Cow, fmt};

use base64::{Engine, prelude::BASE64_STANDARD};
use uuid::Uuid;

use super::{
    markup::{Reader, Tag, unescape},
    schema::{Form, PRIM, RESERVED, Schema},
};
use crate::{Malformed, json::parse_id};

/// Other versions and forks add a handful.
const MAX_UNKNOWN_FIELDS: usize = 128;
/// Older runtimes print seven digits of a float, newer ones up to nine.
const PRECISION: f32 = 1e-5;

/// The known fields of one element.
#[derive(Debug)]
pub struct Record<'a> {
    schema: Schema,
    /// Position in the schema and escaped text, in schema order.
    values: Vec<(usize, &'a str)>,
}

/// One field's value.
#[derive(Debug, Clone, Copy)]
pub struct Field<'a> {
    form: Form,
    pub(super) raw: &'a str,
}

/// A field that differs between two records by more than its spelling.
#[derive(Debug, Clone, Copy)]
pub struct Difference<'a> {
    /// The element's name.
    pub name: &'static str,
    /// Its earlier value, if it was there.
    pub before: Option<Field<'a>>,
    /// Its later value, if it is there.
    pub after: Option<Field<'a>>,
}

/// The fields of the last record that was read, each under the place of the one before it.
///
/// Linked prims agree in most fields. One that repeats a checked field byte for byte needs no second check.
#[derive(Default)]
pub(super) struct Checked<'a>(Vec<Option<CheckedField<'a>>>);

#[derive(Clone, Copy)]
struct CheckedField<'a> {
    index: usize,
    element: &'a str,
    /// Where the value starts in `element`, and ends.
    value: (usize, usize),
}

impl<'a> Record<'a> {
    /// Reads the children of `parent`. Those that hold further records are left to `section`.
    pub(super) fn read(
        reader: &mut Reader<'a>,
        parent: &Tag<'a>,
        schema: Schema,
        Checked(checked): &mut Checked<'a>,
        mut section: impl FnMut(&mut Reader<'a>, &Tag<'a>) -> Result<(), Malformed>,
    ) -> Result<Self, Malformed> {
        let mut values = Vec::with_capacity(schema.len());
        let (mut seen, mut next, mut floor, mut unknown) = (0u128, 0, 0, 0);
        checked.resize(schema.len() + 1, None);
        loop {
            let start = *reader;
            if let Some(&Some(CheckedField { index, element, value: (from, to) })) = checked.get(next)
                && !parent.empty
                && seen & (1 << index) == 0
                && index >= floor
                && reader.eat(element)
            {
                (seen, next) = (seen | (1 << index), index + 1);
                values.push((index, reader.since(start).get(from..to).unwrap_or_default()));
                continue;
            }
            let Some(tag) = reader.child(parent)? else { break };
            let Some((index, form)) = find(schema, next, tag.name) else {
                unknown += 1;
                if unknown > MAX_UNKNOWN_FIELDS {
                    return Err(Malformed::new(format_args!("<{}> has too many elements", parent.name)));
                }
                unreserved(&tag)?;
                reader.skip(&tag, unreserved)?;
                continue;
            };
            if seen & (1 << index) != 0 || index < floor {
                return Err(tag.misplaced());
            }
            let place = std::mem::replace(&mut next, index + 1);
            seen |= 1 << index;
            // These can cost the simulator what follows them, so nothing that matters may follow.
            if matches!(form, Form::Physics | Form::Media) {
                floor = index;
            }
            if let Form::Section = form {
                section(reader, &tag)?;
                continue;
            }
            let (raw, element) = (value(reader, &tag, form)?, reader.since(start));
            values.push((index, raw));
            let from = raw.as_ptr().addr().wrapping_sub(element.as_ptr().addr());
            if let Some(slot) = checked.get_mut(place).filter(|_| from <= element.len() && floor != index) {
                *slot = Some(CheckedField { index, element, value: (from, from + raw.len()) });
            }
        }
        values.sort_unstable_by_key(|&(index, _)| index);
        if values.len() < schema.len() / 2 {
            values.shrink_to_fit();
        }
        Ok(Self { schema, values })
    }

    /// The field with this element name.
    pub fn get(&self, name: &str) -> Option<Field<'a>> {
        let (index, form) = find(self.schema, 0, name)?;
        let at = self.values.binary_search_by_key(&index, |&(index, _)| index).ok()?;
        self.values.get(at).map(|&(_, raw)| Field { form, raw })
    }

    /// An id field; nil when it is missing, as in a simulator.
    pub fn id(&self, name: &str) -> Uuid {
        self.get(name).and_then(Field::id).unwrap_or_default()
    }

    /// A whole-number field; zero when it is missing.
    pub fn number(&self, name: &str) -> i64 {
        self.get(name).and_then(Field::number).unwrap_or_default()
    }

    /// A text field; empty when it is missing.
    pub fn text(&self, name: &str) -> Cow<'a, str> {
        self.get(name).map(Field::text).unwrap_or_default()
    }

    /// The fields in which `later`, a record of the same kind, differs.
    pub fn differences(&self, later: &Self) -> impl Iterator<Item = Difference<'a>> {
        let (mut old, mut new) = (self.values.as_slice(), later.values.as_slice());
        std::iter::from_fn(move || {
            loop {
                let same = old.iter().zip(new).take_while(|(before, after)| before == after).count();
                (old, new) = (old.get(same..)?, new.get(same..)?);
                let position = |values: &[(usize, &str)]| values.first().map_or(usize::MAX, |value| value.0);
                let index = position(old).min(position(new));
                let &(name, form) = self.schema.get(index)?;
                let next = |values: &mut &[(usize, &'a str)]| {
                    let (_, raw) = (position(values) == index).then(|| values.split_off_first())??;
                    Some(Field { form, raw })
                };
                let (before, after) = (next(&mut old), next(&mut new));
                if before != after {
                    return Some(Difference { name, before, after });
                }
            }
        })
    }
}

impl<'a> Field<'a> {
    /// The value as an id.
    pub fn id(self) -> Option<Uuid> {
        parse_id(self.raw)
    }

    /// The value as a whole number.
    pub fn number(self) -> Option<i64> {
        self.raw.trim_ascii().parse().ok()
    }

    /// Whether the value is true.
    pub fn is_set(self) -> bool {
        self.raw == "1" || self.raw.eq_ignore_ascii_case("true")
    }

    /// The value as text.
    pub fn text(self) -> Cow<'a, str> {
        unescape(self.raw)
    }

    pub(super) fn bytes(self) -> Option<Vec<u8>> {
        BASE64_STANDARD.decode(self.raw.split_ascii_whitespace().collect::<String>()).ok()
    }

    /// One number, or the components of a vector, rotation or colour.
    fn reals(self) -> impl Iterator<Item = f32> {
        self.raw.split(['<', '>']).filter_map(real)
    }
}

/// Equal in meaning, however each is spelled.
impl PartialEq for Field<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.raw == other.raw
            || match self.form {
                Form::Flag => self.is_set() == other.is_set(),
                Form::Int | Form::Long => self.number() == other.number(),
                Form::Id => self.id() == other.id(),
                Form::Bytes => self.bytes() == other.bytes(),
                Form::Real | Form::Vector | Form::Rotation | Form::Colour | Form::Physics => {
                    self.reals().count() == other.reals().count()
                        && self.reals().zip(other.reals()).all(|(a, b)| {
                            a.to_bits() == b.to_bits()
                                || (a - b).abs() <= PRECISION * a.abs().clamp(1.0, 1e30)
                        })
                }
                // A simulator reads blank text as none.
                Form::Text | Form::Tree | Form::Media | Form::Section => {
                    self.text() == other.text()
                        || [self, other].iter().all(|it| it.raw.trim_ascii().is_empty())
                }
            }
    }
}

impl fmt::Display for Field<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.form {
            Form::Vector | Form::Rotation | Form::Colour => {
                write!(f, "<{}>", self.reals().map(|it| it.to_string()).collect::<Vec<_>>().join(", "))
            }
            _ => f.write_str(&self.text()),
        }
    }
}

/// Refuses an element that a simulator would find here although it does not belong here.
pub(super) fn unreserved(tag: &Tag) -> Result<(), Malformed> {
    if RESERVED.contains(&tag.name) { Err(tag.misplaced()) } else { Ok(()) }
}

/// Searches from `start`, where the element nearly always is.
#[inline]
fn find(schema: Schema, start: usize, name: &str) -> Option<(usize, Form)> {
    (start..schema.len()).chain(0..start).find_map(|index| {
        schema.get(index).filter(|(known, _)| *known == name).map(|&(_, form)| (index, form))
    })
}

#[inline]
pub(super) fn value<'a>(reader: &mut Reader<'a>, tag: &Tag<'a>, form: Form) -> Result<&'a str, Malformed> {
    let valid = match form {
        Form::Text => Some(reader.leaf(tag)?),
        Form::Flag => Some(reader.leaf(tag)?)
            .filter(|text| ["false", "true", "0", "1"].iter().any(|it| text.eq_ignore_ascii_case(it))),
        Form::Int => Some(reader.leaf(tag)?).filter(|text| text.trim_ascii().parse::<i32>().is_ok()),
        Form::Long => Some(reader.leaf(tag)?).filter(|text| text.trim_ascii().parse::<i64>().is_ok()),
        Form::Real => Some(reader.leaf(tag)?).filter(|text| is_real(text)),
        Form::Bytes => Some(reader.leaf(tag)?).filter(|text| is_base64(text)),
        Form::Id => id(reader, tag)?.filter(|text| parse_id(text).is_some()),
        Form::Vector => components(reader, tag, &["X", "Y", "Z"], is_real)?,
        Form::Rotation => components(reader, tag, &["X", "Y", "Z", "W"], is_real)?,
        Form::Colour => components(reader, tag, &["R", "G", "B", "A"], |text| {
            real(text).is_some_and(|level| (0.0..256.0).contains(&level))
        })?,
        Form::Tree | Form::Section => Some(reader.skip(tag, unreserved)?),
        Form::Physics => Some(reader.skip(tag, |inner| match find(PRIM, 0, inner.name) {
            Some(_) => Err(inner.misplaced()),
            None => unreserved(inner),
        })?)
        .filter(|inside| !inside.is_empty()),
        Form::Media => Some(reader.leaf(tag)?).filter(|text| is_document(&unescape(text))),
    };
    valid.ok_or_else(|| Malformed::new(format_args!("<{}> does not hold what it should", tag.name)))
}

fn id<'a>(reader: &mut Reader<'a>, tag: &Tag<'a>) -> Result<Option<&'a str>, Malformed> {
    if !reader.at_element() {
        return reader.leaf(tag).map(Some);
    }
    let Some(inner) = reader.child(tag)?.filter(|inner| matches!(inner.name, "UUID" | "Guid")) else {
        return Ok(None);
    };
    let text = reader.leaf(&inner)?;
    Ok(reader.child(tag)?.is_none().then_some(text))
}

/// A simulator takes components by position, whatever their names.
fn components<'a>(
    reader: &mut Reader<'a>,
    tag: &Tag<'a>,
    names: &[&str],
    valid: impl Fn(&str) -> bool,
) -> Result<Option<&'a str>, Malformed> {
    let start = *reader;
    for name in names {
        match reader.child(tag)? {
            Some(inner) if inner.name.eq_ignore_ascii_case(name) && valid(reader.leaf(&inner)?) => {}
            _ => return Ok(None),
        }
    }
    let inside = reader.since(start);
    Ok(reader.child(tag)?.is_none().then_some(inside))
}

#[inline]
fn is_real(text: &str) -> bool {
    matches!(text, "0" | "1") || real(text).is_some()
}

/// Rust reads more spellings of the special values than .NET does.
fn real(text: &str) -> Option<f32> {
    let text = text.trim_ascii();
    let special = matches!(text, "NaN" | "INF" | "-INF" | "Infinity" | "-Infinity");
    text.parse().ok().filter(|_| special || !text.contains(['n', 'N']))
}

fn is_base64(text: &str) -> bool {
    let digits = text.trim_end_matches('=');
    let digit = |byte: u8| byte.is_ascii_alphanumeric() | (byte == b'+') | (byte == b'/');
    // Without an early exit this compiles to vector instructions.
    let plain = digits.bytes().fold(true, |all, byte| all & digit(byte));
    (plain && text.len().is_multiple_of(4) && text.len() - digits.len() <= 2)
        || Field { form: Form::Bytes, raw: text }.bytes().is_some()
}

fn is_document(text: &str) -> bool {
    Reader::document(text)
        .and_then(|(mut reader, root)| reader.skip(&root, |_| Ok(())).and_then(|_| reader.finish()))
        .is_ok()
}
