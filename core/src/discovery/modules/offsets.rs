//! Finds what each page XORs into the bank hash, by a row conflict with a reference page.

use std::collections::{BTreeMap, HashSet};

use rand::seq::IndexedRandom;

use super::banks::{RowConflicts, shuffled_lines};
use super::{LINES_PER_PAGE, lines_of};
use crate::discovery::{LINE_BITS, disturbed};
use crate::{BackendError, Probe, Seed, XorHash};

/// Where a module has several channels, a pair with the right offset conflicts only now and then.
const CONFIRMING_PAIRS: usize = 16;
/// The search gives up after this many failures in a row.
const PATIENCE: usize = 128;
const PAIRS_PER_BATCH: usize = 8 * LINES_PER_PAGE;

pub(super) struct BankOffsets<'a> {
    conflicts: RowConflicts,
    banks: &'a XorHash,
    reference: u64,
    /// The reference's lines, which take turns so that a card rarely needs a flush.
    firsts: std::iter::Cycle<std::vec::IntoIter<u64>>,
    /// In-page differences, by what they XOR into the hash.
    differences: Vec<Vec<u64>>,
    draws: u64,
}

impl<'a> BankOffsets<'a> {
    /// `banks` is the whole in-page hash, the module's bits included.
    pub fn new(
        probe: &mut dyn Probe,
        banks: &'a XorHash,
        reference: u64,
    ) -> Result<Self, BackendError> {
        let mut differences = vec![Vec::new(); 1 << banks.masks().len()];
        lines_of(0).for_each(|line| differences[banks.index(line)].push(line));
        Ok(Self {
            conflicts: RowConflicts::calibrate(probe, reference)?,
            banks,
            reference,
            firsts: shuffled_lines(reference, Seed(0)).into_iter().cycle(),
            differences,
            draws: 0,
        })
    }

    /// For each page that shares banks with the reference, an in-page difference that leads from a
    /// line of the reference to a line of that page with the same hash.
    pub fn of(
        &mut self,
        probe: &mut dyn Probe,
        pages: &[u64],
    ) -> Result<BTreeMap<u64, u64>, BackendError> {
        let mut known = BTreeMap::new();
        for batch in pages.chunks((PAIRS_PER_BATCH / self.differences.len()).max(1)) {
            let mut open = batch.to_vec();
            let mut failures = 0;
            while !open.is_empty() && failures < PATIENCE {
                let found = self.search(probe, &open)?;
                failures = if found.is_empty() {
                    failures + open.len()
                } else {
                    0
                };
                open.retain(|page| !found.contains_key(page));
                known.extend(found);
            }
        }
        // Another program may have started since.
        RowConflicts::calibrate(probe, self.reference)?;
        Ok(known)
    }

    /// Tries every offset once on each page, and then those that conflicted on other lines.
    fn search(
        &mut self,
        probe: &mut dyn Probe,
        pages: &[u64],
    ) -> Result<BTreeMap<u64, u64>, BackendError> {
        let offsets = self.differences.len();
        let every = pages.iter().map(|&page| (page, (0..offsets).collect()));
        let suspects = self.conflicting(probe, every.collect())?;
        let again =
            |(page, difference)| (page, vec![self.banks.index(difference); CONFIRMING_PAIRS]);
        let confirmed = self.conflicting(probe, suspects.into_iter().map(again).collect())?;
        let mut found = BTreeMap::new();
        for (page, difference) in confirmed {
            let first = *found.entry(page).or_insert(difference);
            if self.banks.index(first ^ difference) != 0 {
                return Err(disturbed("a page seems to have two offsets"));
            }
        }
        Ok(found)
    }

    /// Tries a new pair for each offset of each page. Gives each conflict's page and difference.
    fn conflicting(
        &mut self,
        probe: &mut dyn Probe,
        guesses: Vec<(u64, Vec<usize>)>,
    ) -> Result<Vec<(u64, u64)>, BackendError> {
        self.draws += 1;
        let mut rng = Seed(self.draws).rng();
        let mut pairs = Vec::new();
        for (page, offsets) in guesses {
            let mut used = HashSet::with_capacity(offsets.len());
            for (offset, first) in offsets.into_iter().zip(&mut self.firsts) {
                let difference = self.differences[offset].choose(&mut rng);
                let second = difference.map(|difference| page + ((first ^ difference) & LINE_BITS));
                // A line that came twice would cost a flush. A later round makes up for it.
                pairs.extend(
                    second
                        .filter(|&line| used.insert(line))
                        .map(|line| (first, line)),
                );
            }
        }
        let conflicts = self.conflicts.among(probe, &pairs)?.into_iter();
        let locate =
            |(first, second): (u64, u64)| (second & !LINE_BITS, (first ^ second) & LINE_BITS);
        Ok(conflicts.map(locate).collect())
    }
}
