//! Gaussian elimination over GF(2), on vectors of 64 bits.

/// A subspace, as a basis in which each vector's highest bit occurs in no other.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Span {
    /// In rising order.
    basis: Vec<u64>,
}

impl Span {
    pub fn rank(&self) -> usize {
        self.basis.len()
    }

    pub fn basis(&self) -> Vec<u64> {
        self.basis.clone()
    }

    pub fn contains(&self, vector: u64) -> bool {
        self.reduce(vector) == 0
    }

    /// Adds `vector`, and says whether that made the span larger.
    pub fn insert(&mut self, vector: u64) -> bool {
        let rest = self.reduce(vector);
        if rest != 0 {
            for known in &mut self.basis {
                *known = (*known).min(*known ^ rest);
            }
            self.basis.push(rest);
            self.basis.sort_unstable();
        }
        rest != 0
    }

    /// The masks of `bits` under which every vector, all of them of `bits`, has even parity.
    pub fn orthogonal(&self, bits: u64) -> Self {
        let pivot = |vector: &u64| 1 << vector.ilog2();
        let free = bits & !self.basis.iter().map(pivot).sum::<u64>();
        let mask = |bit: u64| {
            let odd = self.basis.iter().filter(|&vector| vector & bit != 0);
            bit | odd.map(pivot).sum::<u64>()
        };
        let singles = (0..u64::BITS).map(|place| 1 << place);
        singles.filter(|bit| free & bit != 0).map(mask).collect()
    }

    /// XOR lowers a value exactly when it clears a basis vector's highest bit.
    fn reduce(&self, vector: u64) -> u64 {
        let clear = |rest: u64, known: &u64| rest.min(rest ^ known);
        self.basis.iter().fold(vector, clear)
    }
}

impl FromIterator<u64> for Span {
    fn from_iter<I: IntoIterator<Item = u64>>(vectors: I) -> Self {
        let mut span = Self::default();
        vectors
            .into_iter()
            .for_each(|vector| _ = span.insert(vector));
        span
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn the_orthogonal_masks_are_those_that_trying_all_finds(
            vectors in prop::collection::vec(0..256_u64, 0..10),
        ) {
            let span: Span = vectors.iter().copied().collect();
            let masks = span.orthogonal(255);
            for mask in 0..256 {
                let is_even = vectors.iter().all(|vector| (vector & mask).count_ones() % 2 == 0);
                prop_assert_eq!(masks.contains(mask), is_even);
            }
            prop_assert_eq!(masks.orthogonal(255), span);
        }
    }
}
