//! The types of a buffer's elements.

use std::ops::RangeInclusive;

use half::{bf16, f16};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Type {
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    F16,
    Bf16,
    F32,
    F64,
}

impl Type {
    /// In bytes.
    pub fn size(self) -> usize {
        match self {
            Self::U8 | Self::I8 => 1,
            Self::U16 | Self::I16 | Self::F16 | Self::Bf16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
            Self::U64 | Self::I64 | Self::F64 => 8,
        }
    }

    /// The values of an integer type.
    pub fn integers(self) -> Option<RangeInclusive<i128>> {
        let count = 1 << (8 * self.size());
        match self {
            Self::U8 | Self::U16 | Self::U32 | Self::U64 => Some(0..=count - 1),
            Self::I8 | Self::I16 | Self::I32 | Self::I64 => Some(-count / 2..=count / 2 - 1),
            Self::F16 | Self::Bf16 | Self::F32 | Self::F64 => None,
        }
    }

    /// The bits of `value`, rounded to a float type.
    #[inline]
    pub fn encode(self, value: f64) -> u64 {
        match self {
            Self::F16 => f16::from_f32_const(value as f32).to_bits().into(),
            Self::Bf16 => bf16::from_f32(value as f32).to_bits().into(),
            Self::F32 => (value as f32).to_bits().into(),
            _ => value.to_bits(),
        }
    }

    /// The value of an element of a float type.
    #[inline]
    pub fn decode(self, bits: u64) -> f64 {
        match self {
            Self::F16 => f16::from_bits(bits as u16).to_f64_const(),
            Self::Bf16 => bf16::from_bits(bits as u16).to_f64(),
            Self::F32 => f32::from_bits(bits as u32).into(),
            _ => f64::from_bits(bits),
        }
    }

    /// The bits of each element in `bytes`.
    pub fn elements(self, bytes: &[u8]) -> impl Iterator<Item = u64> + Clone {
        bytes.chunks_exact(self.size()).map(|element| {
            let from_highest = element.iter().rev();
            from_highest.fold(0, |bits, &byte| bits << 8 | u64::from(byte))
        })
    }

    /// An element as messages have it.
    pub fn show(self, bits: u64) -> String {
        match self.integers() {
            Some(range) if i128::from(bits) > *range.end() => {
                (i128::from(bits) + 2 * range.start()).to_string()
            }
            Some(_) => bits.to_string(),
            None if self.decode(bits).is_nan() => format!("NaN ({bits:#x})"),
            None if self == Self::F64 => format!("{:?}", self.decode(bits)),
            None => format!("{:?}", self.decode(bits) as f32),
        }
    }
}
