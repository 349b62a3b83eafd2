//! Seeds that follow from names, never from the order in which work is done.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

/// The root of a reproducible stream of random choices.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Seed(pub u64);

impl Seed {
    /// An independent seed for the purpose that `label` names.
    #[must_use]
    pub fn derive(self, label: &str) -> Self {
        label
            .bytes()
            .fold(self, |seed, byte| Self(seed.at(byte.into())))
    }

    /// The `index`th value of this seed's stream, without those before it (SplitMix64).
    #[inline]
    pub fn at(self, index: u64) -> u64 {
        let step = index.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let mut value = self.0.wrapping_add(step);
        value = (value ^ (value >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        value = (value ^ (value >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        value ^ (value >> 31)
    }

    /// A generator whose output is the same on every platform.
    #[doc(hidden)]
    pub fn rng(self) -> impl Rng + Send + use<> {
        ChaCha8Rng::seed_from_u64(self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stream_is_splitmix64() {
        assert_eq!(Seed(0).at(0), 0xE220_A839_7B1D_CDAF);
        assert_eq!(Seed(0).at(1), 0x6E78_9E6A_A1B9_65F4);
    }

    #[test]
    fn derived_seeds_depend_on_label_and_root() {
        assert_ne!(Seed(1).derive("ab"), Seed(1).derive("ba"));
        assert_ne!(Seed(1).derive("ab"), Seed(2).derive("ab"));
    }
}
