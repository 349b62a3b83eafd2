//! The address translation, once as arithmetic and once as PTX.

use crate::Error;

const WORD: u64 = 1 << 32;
const CHUNK: u32 = 4 << 10;
const PAGE: u32 = 2 << 20;
const MAX_MASKS: usize = 6;

/// Picks, for each chunk of a logical page, the physical page in which it has the right color.
///
/// Kernels get pointers into an unmapped logical range. Right after it lie `2^masks` arenas of the
/// same length. An access keeps its offset in the range and goes to the arena whose number is the
/// parities of that offset under the masks. Only the address's high word changes, and there is no
/// table, which would be uncolored memory itself. Addresses outside the range pass unchanged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PageSelect {
    base: u64,
    length: u64,
    masks: Vec<u32>,
}

impl PageSelect {
    /// A logical range of `length` bytes at `base`, both multiples of [`Self::ALIGNMENT`].
    pub fn new(base: u64, length: u64, masks: &[u32]) -> Result<Self, Error> {
        if !base.is_multiple_of(WORD) || !length.is_multiple_of(WORD) || length == 0 {
            return Err(Error::BadMapping("a range of whole, aligned 4 GiB units"));
        }
        if masks.len() > MAX_MASKS || masks.iter().any(|mask| mask & !(PAGE - CHUNK) != 0) {
            return Err(Error::BadMapping(
                "at most 6 masks, of address bits 12 to 20",
            ));
        }
        let ranges = (1 << masks.len()) + 1;
        if length
            .checked_mul(ranges)
            .and_then(|all| all.checked_add(base))
            .is_none()
        {
            return Err(Error::BadMapping("its arenas to fit in 64 bits of address"));
        }
        Ok(Self {
            base,
            length,
            masks: masks.to_vec(),
        })
    }

    /// What the logical range's start and length must be multiples of.
    pub const ALIGNMENT: u64 = WORD;

    /// Where an arena starts.
    pub fn arena(&self, number: usize) -> u64 {
        self.base + self.length * (number as u64 + 1)
    }

    /// Where a rewritten kernel's access to `address` lands.
    pub fn translate(&self, address: u64) -> u64 {
        let offset = address.wrapping_sub(self.base);
        if offset >= self.length {
            return address;
        }
        let parity = |mask: &u32| (offset as u32 & mask).count_ones() as usize & 1;
        self.arena(
            self.masks
                .iter()
                .rev()
                .fold(0, |arena, mask| arena << 1 | parity(mask)),
        ) + offset
    }

    /// [`Self::translate`] on a 64-bit register, with the declarations that it needs.
    pub(super) fn instructions(&self, address: &str) -> Vec<String> {
        let (base, length) = (self.base / WORD, self.length / WORD);
        let mut lines = vec![
            ".reg .b32 %fgpu_low, %fgpu_high, %fgpu_bit, %fgpu_moved;".to_owned(),
            ".reg .pred %fgpu_inside;".to_owned(),
            format!("mov.b64 {{%fgpu_low, %fgpu_high}}, {address};"),
            format!("sub.u32 %fgpu_bit, %fgpu_high, {base};"),
            format!("setp.lt.u32 %fgpu_inside, %fgpu_bit, {length};"),
            format!("add.u32 %fgpu_moved, %fgpu_high, {length};"),
        ];
        for (bit, mask) in self.masks.iter().enumerate() {
            lines.extend([
                format!("and.b32 %fgpu_bit, %fgpu_low, {mask};"),
                "popc.b32 %fgpu_bit, %fgpu_bit;".to_owned(),
                "and.b32 %fgpu_bit, %fgpu_bit, 1;".to_owned(),
                format!(
                    "mad.lo.u32 %fgpu_moved, %fgpu_bit, {}, %fgpu_moved;",
                    length << bit
                ),
            ]);
        }
        lines.extend([
            "selp.b32 %fgpu_high, %fgpu_moved, %fgpu_high, %fgpu_inside;".to_owned(),
            format!("mov.b64 {address}, {{%fgpu_low, %fgpu_high}};"),
        ]);
        lines
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use proptest::prelude::*;

    use super::*;

    /// Executes the emitted PTX.
    fn interpret(lines: &[String], address: u64) -> u64 {
        let mut registers = HashMap::from([("%a", address)]);
        for line in lines.iter().filter(|line| !line.starts_with(".reg")) {
            let words: Vec<&str> = line
                .split([' ', ',', ';', '{', '}'])
                .filter(|word| !word.is_empty())
                .collect();
            let get = |i: usize| words[i].parse().unwrap_or_else(|_| registers[words[i]]);
            let result = match words[0] {
                "mov.b64" if words[1] == "%a" => get(2) | get(3) << 32,
                "mov.b64" => {
                    let value = get(3);
                    registers.insert(words[2], value >> 32);
                    value % WORD
                }
                "sub.u32" => get(2).wrapping_sub(get(3)) % WORD,
                "add.u32" => (get(2) + get(3)) % WORD,
                "mad.lo.u32" => (get(2) * get(3) + get(4)) % WORD,
                "setp.lt.u32" => (get(2) < get(3)).into(),
                "and.b32" => get(2) & get(3),
                "popc.b32" => get(2).count_ones().into(),
                "selp.b32" => get(if get(4) == 1 { 2 } else { 3 }),
                other => panic!("the test does not know {other}"),
            };
            registers.insert(words[1], result);
        }
        registers["%a"]
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_ptx_computes_the_translation(
            base in 1..30_000_u64,
            length in 1..24_u64,
            masks in prop::collection::vec((1..512_u32).prop_map(|mask| mask << 12), 0..4),
            unit in -1..26_i64,
            low: u32,
        ) {
            let select = PageSelect::new(base * WORD, length * WORD, &masks).unwrap();
            let address = base.wrapping_add_signed(unit) * WORD + u64::from(low);
            prop_assert_eq!(interpret(&select.instructions("%a"), address), select.translate(address));
        }
    }

    #[test]
    fn chunks_go_to_the_arena_of_their_parity() {
        let base = 8 * WORD;
        let select = PageSelect::new(base, WORD, &[0xB3000]).unwrap();
        assert_eq!(select.translate(base + 0x0010), 9 * WORD + 0x0010);
        assert_eq!(select.translate(base + 0x1010), 10 * WORD + 0x1010);
        assert_eq!(select.translate(base + 0x3010), 9 * WORD + 0x3010);
        assert_eq!(select.translate(base - 1), base - 1);
        assert_eq!(select.translate(base + WORD), base + WORD);
    }

    #[test]
    fn mappings_that_the_ptx_cannot_express_are_refused() {
        assert!(PageSelect::new(WORD + 4096, WORD, &[]).is_err());
        assert!(PageSelect::new(WORD, WORD, &[0x800]).is_err());
        assert!(PageSelect::new(WORD, WORD, &[0x20_0000]).is_err());
        assert!(PageSelect::new(WORD, 1 << 63, &[0x1000]).is_err());
    }
}
