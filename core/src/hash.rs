//! Hashes that are linear over GF(2): each output bit is the parity of some address bits.

use serde::{Deserialize, Serialize};

use crate::span::Span;

/// One address mask for each bit of an index, the least significant first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct XorHash {
    masks: Vec<u64>,
}

impl XorHash {
    /// The hash whose bit `i` is the parity of an address under `masks[i]`.
    pub fn new(masks: impl Into<Vec<u64>>) -> Self {
        Self {
            masks: masks.into(),
        }
    }

    /// The masks, the least significant bit's first.
    pub fn masks(&self) -> &[u64] {
        &self.masks
    }

    /// The index of `address`.
    #[inline]
    pub fn index(&self, address: u64) -> usize {
        let parity = |mask: &u64| (address & mask).count_ones() as usize & 1;
        self.masks
            .iter()
            .rev()
            .fold(0, |index, mask| index << 1 | parity(mask))
    }

    /// The dimension of the masks' span.
    pub fn rank(&self) -> usize {
        self.span().rank()
    }

    /// The one basis that all hashes with this span share, so that they compare equal.
    #[must_use]
    pub fn canonical(&self) -> Self {
        Self::new(self.span().basis())
    }

    /// The hash that both hashes determine.
    #[must_use]
    pub fn intersection(&self, other: &Self) -> Self {
        let blind_spots = [self, other].map(|hash| hash.span().orthogonal(u64::MAX));
        let either: Span = blind_spots.iter().flat_map(Span::basis).collect();
        Self::new(either.orthogonal(u64::MAX).basis())
    }

    /// The part of the hash that depends on no address bit but `bits`.
    #[must_use]
    pub fn within(&self, bits: u64) -> Self {
        self.intersection(&Self::new(Span::default().orthogonal(bits).basis()))
    }

    /// What the hash makes of addresses that differ only in `bits`.
    #[must_use]
    pub fn restricted_to(&self, bits: u64) -> Self {
        let masks = self.masks.iter().map(|mask| mask & bits);
        Self::new(masks.collect::<Span>().basis())
    }

    /// This hash of an address's index under `first`, as one hash of the address.
    #[must_use]
    pub fn after(&self, first: &Self) -> Self {
        let combine = |selector: &u64| {
            let selected = (0..)
                .zip(&first.masks)
                .filter(|(bit, _)| selector >> bit & 1 == 1);
            selected.fold(0, |sum, (_, mask)| sum ^ mask)
        };
        Self::new(self.masks.iter().map(combine).collect::<Vec<_>>())
    }

    /// The masks of this hash that complete `part`.
    pub(crate) fn beyond(&self, part: &Self) -> Self {
        let mut span = part.span();
        let new = self.masks.iter().filter(|&&mask| span.insert(mask));
        Self::new(new.copied().collect::<Vec<_>>())
    }

    fn span(&self) -> Span {
        self.masks.iter().copied().collect()
    }

    /// Whether no mask is empty or the XOR of others, so that every index occurs.
    pub fn is_independent(&self) -> bool {
        self.rank() == self.masks.len()
    }

    /// Whether an address's index under this hash determines its index under `other`.
    pub fn determines(&self, other: &Self) -> bool {
        Self::new([self.masks(), other.masks()].concat()).rank() == self.rank()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_bit_is_a_parity() {
        let hash = XorHash::new([0b0110, 0b1100]);
        let indices = [0b0010, 0b0100, 0b0110, 0b1001].map(|address| hash.index(address));
        assert_eq!(indices, [0b01, 0b11, 0b10, 0b10]);
    }

    #[test]
    fn dependent_and_empty_masks_add_no_rank() {
        assert_eq!(XorHash::new([0b011, 0b110, 0b101, 0]).rank(), 2);
        assert!(XorHash::new([0b011, 0b110, 0b111]).is_independent());
    }

    #[test]
    fn hashes_compare_by_span() {
        let colors = XorHash::new([0x139000, 0x18A000, 0xC4000]);
        assert!(colors.determines(&XorHash::new([0xB3000])));
        assert!(!colors.determines(&XorHash::new([0xAB000])));
        let other_basis = XorHash::new([0xB3000, 0xC4000, 0x139000]);
        assert_eq!(colors.canonical(), other_basis.canonical());
    }

    #[test]
    fn spans_intersect_and_shrink() {
        let (first, second) = (XorHash::new([0b011, 0b100]), XorHash::new([0b001, 0b110]));
        assert_eq!(first.intersection(&second).masks(), [0b111]);
        assert_eq!(first.within(0b110).masks(), [0b100]);
        assert_eq!(first.restricted_to(0b110).masks(), [0b010, 0b100]);
    }
}
