//! Comparing outputs with references.

use std::fmt::{Debug, Display};
use std::sync::OnceLock;

use bytemuck::Pod;
use fgpu_core::{BufferId, Mismatch, Outputs, Program};
use rayon::prelude::*;

use super::data::BATCH;

/// An output buffer of the size that its program declares.
pub struct Output<'a, T> {
    name: &'a str,
    pub values: &'a [T],
}

impl<'a, T: Pod + Debug + Sync> Output<'a, T> {
    pub fn new(
        program: &'a Program,
        outputs: &Outputs<'a>,
        buffer: BufferId,
    ) -> Result<Self, Mismatch> {
        let declared = &program.buffers[buffer.index()];
        let (name, size) = (declared.name.as_str(), declared.size.0);
        let bytes = outputs.get(buffer)?;
        if bytes.len() as u64 != size {
            let found = bytes.len();
            return Err(Mismatch(format!("`{name}` has {found} bytes, not {size}")));
        }
        let values = bytemuck::cast_slice(bytes);
        Ok(Self { name, values })
    }

    /// The first index at which `is_right` fails.
    pub fn first_wrong(&self, is_right: impl Fn(u64, T) -> bool + Sync) -> Option<u64> {
        let batches = self.values.par_chunks(BATCH).enumerate();
        batches.find_map_first(|(batch, values)| {
            let mut indexed = ((batch * BATCH) as u64..).zip(values);
            indexed.find_map(|(index, &value)| (!is_right(index, value)).then_some(index))
        })
    }

    /// Requires every element to equal `expected` of its index.
    pub fn equals(&self, expected: impl Fn(u64) -> T + Sync) -> Result<(), Mismatch>
    where
        T: PartialEq,
    {
        match self.first_wrong(|index, value| value == expected(index)) {
            Some(index) => Err(self.mismatch(index, format_args!("{:?}", expected(index)))),
            None => Ok(()),
        }
    }

    /// Reports that the element at `index` is not `expected`.
    pub fn mismatch(&self, index: u64, expected: impl Display) -> Mismatch {
        let (name, value) = (self.name, self.values[index as usize]);
        Mismatch(format!("`{name}[{index}]` is {value:?}, not {expected}"))
    }
}

impl Output<'_, f32> {
    /// Requires every element to lie within `tolerance` of `expected` of its index.
    pub fn is_near(
        &self,
        expected: impl Fn(usize) -> f64 + Sync,
        tolerance: f64,
    ) -> Result<(), Mismatch> {
        let is_near =
            |index, value| (f64::from(value) - expected(index as usize)).abs() <= tolerance;
        self.first_wrong(is_near).map_or(Ok(()), |index| {
            let expected = expected(index as usize);
            Err(self.mismatch(index, format_args!("{expected} ± {tolerance:.1e}")))
        })
    }
}

pub fn root_mean_square(values: &[f64]) -> f64 {
    (values.iter().map(|value| value * value).sum::<f64>() / values.len() as f64).sqrt()
}

/// A reference that is computed on first use.
pub struct Cached<T>(OnceLock<T>);

impl<T> Cached<T> {
    pub fn new() -> Self {
        Self(OnceLock::new())
    }

    /// `compute` runs outside the lock: while it waits for rayon, its thread may take up a task
    /// that asks for the same value, which would otherwise deadlock.
    pub fn get(&self, compute: impl FnOnce() -> T) -> &T {
        self.0.get().unwrap_or_else(|| {
            let value = compute();
            self.0.get_or_init(|| value)
        })
    }
}
