//! Cheap ways to compute an address's parities under the color masks.
//!
//! An SM counts the bits of only 16 values a cycle, but multiplies or masks 64, so a count for each
//! of several masks bounds a kernel of small loads. A product can stand for all of them: it adds up
//! shifted copies of the address, and where no carry arrives, one bit of a sum is a parity. If the
//! address's bits are dealt into two or three groups, each group has a factor for which that holds
//! at a few chosen bits, and the XOR of the products has the parities there.

/// The bits of an address that tell the chunks of a page apart.
pub(super) const CHUNK_BITS: u32 = 0x1F_F000;
const TOP: u32 = u32::BITS - 1;

/// Computes an arena's *slot* from the low word of an address. A slot has one bit for each mask,
/// perhaps with gaps between them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Selector {
    /// From the lowest up.
    bits: Vec<SlotBit>,
    /// With none, each bit of the slot is counted.
    products: Vec<Product>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct SlotBit {
    /// In the XOR of the products.
    position: u32,
    /// It is the XOR of the parities under the masks whose indices are the set bits of this.
    combination: usize,
    /// The XOR of those masks.
    mask: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Product {
    group: u32,
    factor: u32,
}

impl Selector {
    /// The cheapest selector whose slots have at most `width` bits, or else one without gaps.
    pub fn new(masks: &[u32], width: u32) -> Self {
        let bit = |(position, combination): (u32, usize)| {
            let chosen = (masks.iter().enumerate()).filter(|(at, _)| combination >> at & 1 == 1);
            SlotBit {
                position,
                combination,
                mask: chosen.fold(0, |all, (_, mask)| all ^ mask),
            }
        };
        let layouts = Vec::from_iter(layouts(masks.len(), width));
        let with_products = |groups| {
            layouts.iter().find_map(|layout| {
                let bits = Vec::from_iter(layout.iter().copied().map(bit));
                let all = bits.iter().fold(0, |all, bit| all | bit.mask);
                let products = deal(&bits, all, groups)?;
                (!products.is_empty()).then_some(Self { bits, products })
            })
        };
        (2..=3).find_map(with_products).unwrap_or_else(|| {
            let positions = u32::BITS - masks.len() as u32..u32::BITS;
            Self {
                bits: positions.zip((0..).map(|at| 1 << at)).map(bit).collect(),
                products: Vec::new(),
            }
        })
    }

    /// The slot of the addresses whose parities are the bits of `parities`.
    pub fn slot(&self, parities: usize) -> u32 {
        let value = |bit: &SlotBit| ((parities & bit.combination).count_ones() & 1) << bit.position;
        let slot = self.bits.iter().map(value).sum::<u32>() >> self.lowest();
        // The PTX for one mask is shorter if the odd parity comes first.
        slot ^ u32::from(self.bits.len() == 1)
    }

    /// PTX that sets `%fgpu_moved` to `%fgpu_own_high` plus `step`, a power of two, times one more
    /// than the slot of `%fgpu_low`.
    pub fn instructions(&self, step: u32) -> Vec<String> {
        let mut lines = vec![".reg .b32 %fgpu_term, %fgpu_sum;".to_owned()];
        if let [SlotBit { mask, .. }] = self.bits[..] {
            // With all bits set but its lowest, the count is -2 or -1. So one product holds both
            // the first step and the slot's.
            let (upper, back) = (!1_u32, step.wrapping_neg());
            lines.extend(count(mask));
            lines.extend([
                format!("or.b32 %fgpu_term, %fgpu_term, {upper};"),
                format!("mad.lo.u32 %fgpu_moved, %fgpu_term, {back}, %fgpu_own_high;"),
            ]);
            return lines;
        }
        lines.push(format!("add.u32 %fgpu_moved, %fgpu_own_high, {step};"));
        if self.products.is_empty() {
            for SlotBit { position, mask, .. } in &self.bits {
                let weight = step << (position - self.lowest());
                lines.extend(count(*mask));
                lines.extend([
                    "and.b32 %fgpu_term, %fgpu_term, 1;".into(),
                    format!("mad.lo.u32 %fgpu_moved, %fgpu_term, {weight}, %fgpu_moved;"),
                ]);
            }
            return lines;
        }
        lines.push("mov.b32 %fgpu_sum, 0;".into());
        for Product { group, factor } in &self.products {
            lines.extend([
                format!("and.b32 %fgpu_term, %fgpu_low, {group};"),
                format!("mul.lo.u32 %fgpu_term, %fgpu_term, {factor};"),
                "xor.b32 %fgpu_sum, %fgpu_sum, %fgpu_term;".into(),
            ]);
        }
        let wanted: u32 = self.bits.iter().map(|bit| 1 << bit.position).sum();
        let shift = self.lowest() - step.ilog2();
        // ptxas makes one instruction of the last two.
        lines.extend([
            format!("and.b32 %fgpu_sum, %fgpu_sum, {wanted};"),
            format!("shr.u32 %fgpu_sum, %fgpu_sum, {shift};"),
            "add.u32 %fgpu_moved, %fgpu_moved, %fgpu_sum;".into(),
        ]);
        lines
    }

    fn lowest(&self) -> u32 {
        self.bits.first().map_or(0, |bit| bit.position)
    }
}

/// PTX that sets `%fgpu_term` to the number of set bits of `%fgpu_low` under `mask`.
fn count(mask: u32) -> [String; 2] {
    [
        format!("and.b32 %fgpu_term, %fgpu_low, {mask};"),
        "popc.b32 %fgpu_term, %fgpu_term;".into(),
    ]
}

/// The ways to give two or three masks' bits a position and an independent combination each, the
/// narrowest first. One mask is cheaper to count, and no card has more than three.
fn layouts(masks: usize, width: u32) -> impl Iterator<Item = Vec<(u32, usize)>> {
    let count = if (2..=3).contains(&masks) {
        1 << masks
    } else {
        0
    };
    let pairs = move || (1..count).flat_map(move |a| (1..count).map(move |b| (a, b)));
    let lows = (u32::BITS - width.min(12)..TOP).rev();
    lows.flat_map(move |low| {
        let pairs = pairs().filter(|(a, b)| a != b);
        pairs.flat_map(move |(a, b)| {
            let thirds = (1..count).filter(move |c| ![a, b, a ^ b].contains(c));
            let triples = thirds.flat_map(move |c| {
                (low + 1..TOP).map(move |middle| vec![(low, a), (middle, c), (TOP, b)])
            });
            triples.chain((masks == 2).then(|| vec![(low, a), (TOP, b)]))
        })
    })
}

/// Deals the address bits `rest` into at most so many groups that each have a factor.
fn deal(bits: &[SlotBit], rest: u32, groups: usize) -> Option<Vec<Product>> {
    if rest == 0 {
        return Some(Vec::new());
    }
    if groups == 1 {
        return Some(vec![product(bits, rest)?]);
    }
    // The order of the groups does not matter, so the first takes the lowest bit.
    let lowest = 1 << rest.trailing_zeros();
    let mut firsts = subsets(rest).filter(|group| group & lowest != 0);
    firsts.find_map(|group| {
        let first = product(bits, group)?;
        let mut products = deal(bits, rest ^ group, groups - 1)?;
        products.push(first);
        Some(products)
    })
}

/// The factor that shifts each bit of `group` to the slot's bits that it counts for, unless a stray
/// copy or a carry would spoil one of them.
fn product(bits: &[SlotBit], group: u32) -> Option<Product> {
    // Bit `i` reaches `position` through bit `position - i` of the factor.
    let shifts = |bit: &SlotBit| (bit.mask & group).reverse_bits() >> (TOP - bit.position);
    let factor = bits.iter().fold(0, |factor, bit| factor | shifts(bit));
    let is_right = |address: u32| {
        let sum = address.wrapping_mul(factor);
        (bits.iter()).all(|bit| (sum >> bit.position ^ (address & bit.mask).count_ones()) & 1 == 0)
    };
    subsets(group)
        .all(is_right)
        .then_some(Product { group, factor })
}

/// All that are not empty, from `bits` itself down.
fn subsets(bits: u32) -> impl Iterator<Item = u32> {
    let next = move |subset: &u32| Some((subset - 1) & bits).filter(|&next| next != 0);
    std::iter::successors(Some(bits), next)
}
