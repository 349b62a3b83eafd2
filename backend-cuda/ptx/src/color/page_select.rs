//! The address translation, once as arithmetic and once as PTX.

use super::selector::{CHUNK_BITS, Selector};
use crate::Error;

const WORD: u64 = 1 << 32;
const MAX_MASKS: usize = 6;
/// A cheaper translation may spread the arenas over so many bytes of address.
const ROOMY_SPAN: u64 = 8 << 40;
/// A process has no more addresses.
const MAX_SPAN: u64 = 1 << 47;

/// Picks, for each chunk of a logical page, the physical page in which it has the right color.
///
/// Kernels get pointers into an unmapped logical range. Above it lie `2^masks` arenas of the same
/// length. An access keeps its offset in the range and goes to the arena whose number is the
/// parities of that offset under the masks. Only the address's high word changes, and there is no
/// table, which would be uncolored memory itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PageSelect {
    base: u64,
    length: u64,
    masks: Vec<u32>,
    selector: Selector,
}

impl PageSelect {
    /// What the logical range's start is a multiple of.
    pub const ALIGNMENT: u64 = WORD;

    /// No [`Self::span`] is longer, up to a capacity of 128 GiB.
    pub const LONGEST_SPAN: u64 = ROOMY_SPAN + (128 << 30);

    /// A logical range at address 0 with room for `capacity` bytes.
    pub fn new(capacity: u64, masks: &[u32]) -> Result<Self, Error> {
        if masks.len() > MAX_MASKS || masks.iter().any(|mask| mask & !CHUNK_BITS != 0) {
            return Err(Error::BadMapping(
                "at most 6 masks, of address bits 12 to 20",
            ));
        }
        if capacity > MAX_SPAN >> (masks.len() + 1) {
            return Err(Error::BadMapping("its arenas to fit in 47 bits of address"));
        }
        let length = capacity.max(WORD).next_power_of_two();
        let width = (ROOMY_SPAN / length).checked_ilog2().unwrap_or(0);
        Ok(Self {
            base: 0,
            length,
            masks: masks.to_vec(),
            selector: Selector::new(masks, width),
        })
    }

    /// The same at the first multiple of [`Self::ALIGNMENT`] from `address` on.
    #[must_use]
    pub fn at(self, address: u64) -> Self {
        let base = address.next_multiple_of(WORD);
        Self { base, ..self }
    }

    /// Where the logical range starts.
    pub fn base(&self) -> u64 {
        self.base
    }

    /// The bytes of address from there to the end of the last arena.
    pub fn span(&self) -> u64 {
        let ends = (0..1 << self.masks.len()).map(|arena| self.arena(arena) + self.length);
        ends.fold(0, u64::max) - self.base
    }

    /// Where an arena starts.
    pub fn arena(&self, number: usize) -> u64 {
        self.base + self.length * (1 + u64::from(self.selector.slot(number)))
    }

    /// Where a rewritten kernel's access to `address` lands.
    pub fn translate(&self, address: u64) -> u64 {
        let offset = address.wrapping_sub(self.base);
        if offset >= self.length {
            return address;
        }
        let parity = |mask: &u32| (offset as u32 & mask).count_ones() as usize & 1;
        let masks = self.masks.iter().rev();
        self.arena(masks.fold(0, |arena, mask| arena << 1 | parity(mask))) + offset
    }

    /// PTX that declares `result`, and makes `result + offset` the translation of
    /// `pointer + offset`. Only for an address that is not known to be colored does it hold the base.
    pub(super) fn instructions(
        &self,
        result: &str,
        pointer: &str,
        offset: &str,
        is_colored: bool,
    ) -> Vec<String> {
        let (base, length) = (self.base / WORD, (self.length / WORD) as u32);
        let mut lines = split_words(result, pointer, offset, pointer);
        lines.extend(self.selector.instructions(length));
        if !is_colored {
            lines.extend([
                ".reg .pred %fgpu_inside;".into(),
                format!("sub.u32 %fgpu_high, %fgpu_high, {base};"),
                format!("setp.lt.u32 %fgpu_inside, %fgpu_high, {length};"),
                "selp.b32 %fgpu_moved, %fgpu_moved, %fgpu_own_high, %fgpu_inside;".into(),
            ]);
        }
        lines.push(format!("mov.b64 {result}, {{%fgpu_own_low, %fgpu_moved}};"));
        lines
    }

    /// PTX that declares `result`, and makes it the translation of `pointer + offset`, a colored
    /// address with the high word of `anchor`.
    ///
    /// The offset cannot stay in the access, since the pointer alone may have another high word.
    pub(super) fn anchored_instructions(
        &self,
        result: &str,
        pointer: &str,
        offset: &str,
        anchor: &str,
    ) -> Vec<String> {
        let mut lines = split_words(result, pointer, offset, anchor);
        lines.extend(self.selector.instructions((self.length / WORD) as u32));
        lines.push(format!("mov.b64 {result}, {{%fgpu_low, %fgpu_moved}};"));
        lines
    }
}

/// PTX that declares a translation's registers, and splits `pointer + offset` and `own` into words.
fn split_words(result: &str, pointer: &str, offset: &str, own: &str) -> Vec<String> {
    vec![
        format!(".reg .b64 {result};"),
        ".reg .b32 %fgpu_low, %fgpu_high, %fgpu_own_low, %fgpu_own_high, %fgpu_moved;".into(),
        format!("add.s64 {result}, {pointer}, {offset};"),
        format!("mov.b64 {{%fgpu_low, %fgpu_high}}, {result};"),
        format!("mov.b64 {{%fgpu_own_low, %fgpu_own_high}}, {own};"),
    ]
}
