//! Reads a map's members in any type that deployed OGP sent them in.

use base64::{Engine, engine::general_purpose::STANDARD};
use uuid::Uuid;

use crate::{Malformed, llsd::Llsd};

/// Above any URL with a cookie in it.
const MAX_TEXT_BYTES: usize = 4096;

#[derive(Clone, Copy)]
pub(super) struct Fields<'a>(pub(super) &'a Llsd);

pub(super) trait Field: Sized {
    /// Completes "x is not".
    const EXPECTED: &str;

    fn from(value: &Llsd) -> Option<Self>;
}

impl<'a> Fields<'a> {
    pub(super) fn of(value: &'a Llsd) -> Result<Self, Malformed> {
        match value {
            Llsd::Map(_) => Ok(Self(value)),
            _ => Err(Malformed::new("a map was expected")),
        }
    }

    /// `names` are the draft's name and then any older ones.
    pub(super) fn required<T: Field>(self, names: &[&str]) -> Result<T, Malformed> {
        let missing = || Malformed::new(format_args!("{} is missing", names.first().unwrap_or(&"")));
        self.optional(names)?.ok_or_else(missing)
    }

    pub(super) fn optional<T: Field>(self, names: &[&str]) -> Result<Option<T>, Malformed> {
        let found =
            names.iter().map(|name| (name, self.0.get(name))).find(|(_, value)| **value != Llsd::Undef);
        let Some((name, value)) = found else { return Ok(None) };
        T::from(value).map(Some).ok_or_else(|| Malformed::new(format_args!("{name} is not {}", T::EXPECTED)))
    }
}

impl Field for String {
    const EXPECTED: &str = "text of up to 4096 bytes";

    fn from(value: &Llsd) -> Option<Self> {
        value.text().filter(|text| text.len() <= MAX_TEXT_BYTES).map(str::to_owned)
    }
}

impl Field for Uuid {
    const EXPECTED: &str = "a UUID";

    fn from(value: &Llsd) -> Option<Self> {
        value.id()
    }
}

impl Field for bool {
    const EXPECTED: &str = "true or false";

    fn from(value: &Llsd) -> Option<Self> {
        match value {
            Llsd::Boolean(value) => Some(*value),
            Llsd::Integer(number) => Some(*number != 0),
            other => other.text()?.to_ascii_lowercase().parse().ok(),
        }
    }
}

impl Field for u32 {
    const EXPECTED: &str = "a whole number";

    fn from(value: &Llsd) -> Option<Self> {
        match value {
            // LLSD has no unsigned integer, and a circuit code is one.
            Llsd::Integer(number) => Some(number.cast_unsigned()),
            Llsd::Real(number) => number.to_string().parse().ok(),
            other => other.text()?.parse().ok(),
        }
    }
}

impl Field for [f32; 3] {
    const EXPECTED: &str = "three finite numbers";

    fn from(value: &Llsd) -> Option<Self> {
        let number = |value: &Llsd| match *value {
            Llsd::Real(number) => Some(number as f32).filter(|number| number.is_finite()),
            Llsd::Integer(number) => Some(number as f32),
            _ => None,
        };
        let Llsd::Array(items) = value else { return None };
        items.iter().map(number).collect::<Option<Vec<_>>>()?.try_into().ok()
    }
}

impl Field for Vec<u8> {
    const EXPECTED: &str = "binary, or base64 text";

    fn from(value: &Llsd) -> Option<Self> {
        match value {
            Llsd::Binary(bytes) => Some(bytes.clone()),
            other => STANDARD.decode(other.text()?).ok(),
        }
    }
}

pub(super) fn reals(vector: [f32; 3]) -> Llsd {
    Llsd::Array(vector.map(|number| Llsd::Real(number.into())).into())
}
