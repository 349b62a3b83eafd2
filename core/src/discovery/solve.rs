//! From pairs of addresses that share a bank, a set or a slice to the XOR hash that picks it.
//!
//! The masks are the null space of the pairs' differences. One false pair would destroy a mask,
//! so elimination runs on the pairs in many orders, and the smallest span that explains nearly all
//! of them wins.

use rand::seq::SliceRandom;

use crate::span::Span;
use crate::{Seed, XorHash};

/// A span that lacks one true dimension explains about half of the pairs.
const LEAST_EXPLAINED: f64 = 0.9;
const ORDERS: usize = 200;
/// Every this many pairs, one is kept from the solver to confirm its masks.
const HELD_OUT: usize = 4;
const LEAST_HELD_OUT: usize = 16;

/// The masks of `bits` under which the two addresses of nearly every pair agree, from the pairs'
/// `differences`. `None` if pairs that had no part in finding them do not confirm them.
pub(super) fn solve(differences: &[u64], bits: u64) -> Option<XorHash> {
    let mut rng = Seed(0).rng();
    let mut shuffled: Vec<u64> = differences.iter().map(|pair| pair & bits).collect();
    shuffled.shuffle(&mut rng);
    let (held_out, used) = shuffled.split_at_mut(differences.len() / HELD_OUT);
    let in_another_order = |_| {
        used.shuffle(&mut rng);
        first_span_to_explain(used)
    };
    let span = (0..ORDERS).map(in_another_order).min_by_key(Span::rank)?;
    // A small sample may hold more than its share of the false pairs.
    let is_confirmed =
        held_out.len() >= LEAST_HELD_OUT && explained(&span, held_out) >= LEAST_EXPLAINED.powi(2);
    is_confirmed.then(|| XorHash::new(span.orthogonal(bits).basis()))
}

fn first_span_to_explain(differences: &[u64]) -> Span {
    let mut span = Span::default();
    for &difference in differences {
        if span.insert(difference) && explained(&span, differences) >= LEAST_EXPLAINED {
            break;
        }
    }
    span
}

fn explained(span: &Span, differences: &[u64]) -> f64 {
    let inside = differences.iter().filter(|&&pair| span.contains(pair));
    inside.count() as f64 / differences.len() as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    const BITS: u64 = 0x1F_FF80;

    /// True pairs under `hash`, and a random one after each `run` of them.
    fn pairs(hash: &XorHash, count: usize, run: usize) -> Vec<u64> {
        let random = |seed| (0..).map(move |index| Seed(seed).at(index) & BITS);
        let mut alike = random(1).filter(|&difference| hash.index(difference) == 0);
        let pair = |(index, noise)| match index % run {
            0 => noise,
            _ => alike.next().unwrap(),
        };
        (1..=count).zip(random(2)).map(pair).collect()
    }

    #[test]
    fn false_pairs_destroy_no_mask() {
        let hash = XorHash::new([0x139000, 0x18A000, 0xC4000, 0x10480]);
        assert_eq!(solve(&pairs(&hash, 400, 15), BITS), Some(hash.canonical()));
    }

    #[test]
    fn random_pairs_have_no_mask_and_a_few_confirm_nothing() {
        let hash = XorHash::new([0x139000]);
        assert_eq!(solve(&pairs(&hash, 400, 1), BITS), Some(XorHash::default()));
        assert_eq!(solve(&pairs(&hash, 20, 100), BITS), None);
    }
}
