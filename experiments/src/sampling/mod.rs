//! Which jobs are samples, and when a cell has enough of them.

mod causes;
mod rules;
mod sampler;

pub use rules::{RuleChanges, Rules, Time};
pub use sampler::Sampler;

#[cfg(test)]
mod tests;
