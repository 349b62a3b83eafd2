//! What each column of a table holds, for readers in other languages.

use std::fmt::Display;
use std::iter::once;

use serde::de::value::MapDeserializer;
use serde::de::{DeserializeOwned, Deserializer, IntoDeserializer, Visitor};
use serde::{Serialize, de};

/// The type of a column. Any field may also be empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[serde(rename_all = "lowercase")]
#[error("{self:?}")]
#[allow(missing_docs)]
pub enum ColumnType {
    Text,
    Flag,
    Integer,
    Real,
}

impl ColumnType {
    /// Serde shows a field's type only by asking for it. So a row is read from a [`Question`], whose
    /// error is what it was asked for.
    pub(super) fn of<R: DeserializeOwned>(column: &str) -> Self {
        let row = R::deserialize(MapDeserializer::new(once((column, Question))));
        row.err().unwrap_or(Self::Text)
    }
}

impl de::Error for ColumnType {
    fn custom<T: Display>(_: T) -> Self {
        Self::Text
    }
}

struct Question;

impl IntoDeserializer<'_, ColumnType> for Question {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! answer {
    ($($method:ident => $type:ident,)*) => {$(
        fn $method<V: Visitor<'de>>(self, _: V) -> Result<V::Value, ColumnType> {
            Err(ColumnType::$type)
        }
    )*};
}

impl<'de> Deserializer<'de> for Question {
    type Error = ColumnType;

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ColumnType> {
        visitor.visit_some(self)
    }

    answer! {
        deserialize_any => Text,
        deserialize_bool => Flag,
        deserialize_u32 => Integer,
        deserialize_u64 => Integer,
        deserialize_f64 => Real,
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 f32 char str string bytes byte_buf unit unit_struct newtype_struct
        seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

#[cfg(test)]
mod tests {
    use super::ColumnType::{self, Flag, Integer, Real, Text};
    use crate::TenantRow;

    #[test]
    fn a_list_of_numbers_is_text_and_an_optional_field_has_its_values_type() {
        let columns = [
            "backend",
            "colors",
            "jobs",
            "missed",
            "slo_met",
            "p99_response_us",
        ];
        let types = [Text, Text, Integer, Integer, Flag, Real];
        assert_eq!(columns.map(ColumnType::of::<TenantRow>), types);
    }
}
