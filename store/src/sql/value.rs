//! What goes into a statement, and what comes out.

use std::borrow::Cow;

use gridward_trust::audit::Timestamp;
use rusqlite::types::{FromSql, ValueRef};
use uuid::Uuid;

use super::{StoreError, postgres};

/// The kinds of value that both databases hold.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Value<'a> {
    Null,
    Integer(i64),
    Text(Cow<'a, str>),
    Blob(&'a [u8]),
}

pub(crate) trait Param {
    fn value(&self) -> Value<'_>;
}

/// A statement's parameters: a tuple, an array or a slice.
pub(crate) trait Params {
    fn with_values<T>(self, run: impl FnOnce(&[Value]) -> T) -> T;
}

pub(crate) enum Row<'a> {
    Sqlite(&'a rusqlite::Row<'a>),
    Postgres(&'a tokio_postgres::Row),
}

impl Row<'_> {
    pub(crate) fn get<T: FromSql>(&self, column: usize) -> Result<T, StoreError> {
        T::column_result(self.raw(column)?).map_err(|error| unreadable(column, error))
    }

    pub(crate) fn time(&self, column: usize) -> Result<Timestamp, StoreError> {
        self.get(column).map(Timestamp::from_millis)
    }

    /// A column of any kind, as it would be written.
    pub(crate) fn value(&self, column: usize) -> Result<Value<'_>, StoreError> {
        Ok(match self.raw(column)? {
            ValueRef::Null => Value::Null,
            ValueRef::Integer(number) => Value::Integer(number),
            ValueRef::Text(text) => str::from_utf8(text).map_err(|error| unreadable(column, error))?.value(),
            ValueRef::Blob(bytes) => Value::Blob(bytes),
            ValueRef::Real(_) => return Err(unreadable(column, "it holds a fraction")),
        })
    }

    fn raw(&self, column: usize) -> Result<ValueRef<'_>, StoreError> {
        match self {
            Self::Sqlite(row) => Ok(row.get_ref(column)?),
            Self::Postgres(row) => postgres::column(row, column).map_err(|error| unreadable(column, error)),
        }
    }
}

impl Param for str {
    /// PostgreSQL refuses a NUL in text, and SQLite's searches stop at one, so neither is given any.
    /// A record keeps the exact text, since JSON escapes it.
    fn value(&self) -> Value<'_> {
        Value::Text(if self.contains('\0') { self.replace('\0', "\u{fffd}").into() } else { self.into() })
    }
}

impl<T: Param + ?Sized> Param for &T {
    fn value(&self) -> Value<'_> {
        T::value(self)
    }
}

impl<T: Param> Param for Option<T> {
    fn value(&self) -> Value<'_> {
        self.as_ref().map_or(Value::Null, T::value)
    }
}

/// A column's value that has outlived its row.
impl Param for rusqlite::types::Value {
    fn value(&self) -> Value<'_> {
        match self {
            Self::Integer(number) => Value::Integer(*number),
            Self::Text(text) => Value::Text(text.into()),
            Self::Blob(bytes) => Value::Blob(bytes),
            Self::Null | Self::Real(_) => Value::Null,
        }
    }
}

impl<const N: usize> Param for [u8; N] {
    fn value(&self) -> Value<'_> {
        Value::Blob(self)
    }
}

macro_rules! params {
    ($($kind:ty: |$this:ident| $value:expr,)*) => {$(
        impl Param for $kind {
            fn value(&self) -> Value<'_> {
                let $this = self;
                $value
            }
        }
    )*};
}

params! {
    bool: |flag| Value::Integer((*flag).into()),
    u32: |number| Value::Integer((*number).into()),
    i64: |number| Value::Integer(*number),
    Timestamp: |time| Value::Integer(time.millis()),
    String: |text| text.as_str().value(),
    [u8]: |bytes| Value::Blob(bytes),
    Vec<u8>: |bytes| Value::Blob(bytes),
    Uuid: |id| Value::Blob(id.as_bytes()),
}

impl Params for &[Value<'_>] {
    fn with_values<T>(self, run: impl FnOnce(&[Value]) -> T) -> T {
        run(self)
    }
}

impl<P: Param, const N: usize> Params for [P; N] {
    fn with_values<T>(self, run: impl FnOnce(&[Value]) -> T) -> T {
        run(&self.each_ref().map(P::value))
    }
}

macro_rules! tuples {
    ($(($($index:tt $kind:ident),*))*) => {$(
        impl<$($kind: Param),*> Params for ($($kind,)*) {
            fn with_values<T>(self, run: impl FnOnce(&[Value]) -> T) -> T {
                run(&[$(self.$index.value()),*])
            }
        }
    )*};
}

tuples! {
    ()
    (0 A, 1 B)
    (0 A, 1 B, 2 C)
    (0 A, 1 B, 2 C, 3 D)
    (0 A, 1 B, 2 C, 3 D, 4 E)
    (0 A, 1 B, 2 C, 3 D, 4 E, 5 F)
    (0 A, 1 B, 2 C, 3 D, 4 E, 5 F, 6 G)
}

fn unreadable(column: usize, error: impl std::fmt::Display) -> StoreError {
    StoreError::Damaged(format!("column {column} of a row cannot be read: {error}"))
}
