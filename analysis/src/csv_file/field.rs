//! One field of a table, as fgpu, a spreadsheet or pandas writes it.

use serde::de::value::Error;
use serde::de::{Deserializer, Error as _, IntoDeserializer, Visitor};

/// No run reaches this, and sums of many such numbers are still far from overflowing.
const TOO_LARGE: f64 = 1e15;
/// The columns whose names have one of these words hold a change in percent.
const CHANGES: [&str; 3] = ["slowdown", "variation", "error"];

#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub column: &'static str,
    pub text: &'a str,
}

impl Field<'_> {
    fn is_not(self, what: &str) -> Error {
        Error::custom(format_args!("{:?} is not {what}", self.text))
    }

    fn check_range(self, value: f64) -> Result<(), Error> {
        let is_change = || CHANGES.iter().any(|word| self.column.contains(word));
        if (0.0..TOO_LARGE).contains(&value) || ((-100.0..0.0).contains(&value) && is_change()) {
            return Ok(());
        }
        let text = self.text;
        Err(Error::custom(format_args!("{text} is no possible result")))
    }
}

impl<'de> IntoDeserializer<'de> for Field<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Field<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_borrowed_str(self.text)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.text {
            "" => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let value = self.text.to_ascii_lowercase().parse();
        visitor.visit_bool(value.map_err(|_| self.is_not("`true` or `false`"))?)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let value = self.text.parse();
        let value = value.map_err(|_| self.is_not("a plain number, such as 1234.5"))?;
        self.check_range(value)?;
        visitor.visit_f64(value)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        // Pandas adds this to each whole number in a column that has gaps.
        let value = self.text.strip_suffix(".0").unwrap_or(self.text).parse();
        let value = value.map_err(|_| self.is_not("a whole number of 0 or more, such as 1234"))?;
        self.check_range(value as f64)?;
        visitor.visit_u64(value)
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_u64(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_enum(self.text.into_deserializer())
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 f32 char str string bytes byte_buf unit unit_struct newtype_struct
        seq tuple tuple_struct map struct identifier ignored_any
    }
}
