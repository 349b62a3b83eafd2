//! Runs the address translation that the color pass wrote into a module.

use std::collections::HashMap;

const START: &str = ".reg .b64 %fgpu_address;";
const WORD: u64 = 1 << 32;

/// Where an access to `pointer` lands, by the first translation in `ptx`, if it has any.
pub fn translate(ptx: &str, pointer: u64) -> u64 {
    let Some((_, code)) = ptx.split_once(START) else {
        return pointer;
    };
    // A kernel's anchor has the high word of all its pointers.
    let mut registers = HashMap::from([("%fgpu_anchor", pointer)]);
    for statement in code.split(';') {
        let words = statement.split(|c: char| c.is_whitespace() || ",{}".contains(c));
        let words = Vec::from_iter(words.filter(|word| !word.is_empty()));
        let get = |at: usize| words[at].parse().unwrap_or_else(|_| registers[words[at]]);
        let result = match words[0] {
            ".reg" => continue,
            "mov.b64" if words[1] == "%fgpu_address" => return get(2) | get(3) << 32,
            "mov.b64" => {
                let both = get(3);
                registers.insert(words[2], both / WORD);
                both % WORD
            }
            "mov.b32" => get(2),
            // The first instruction names the kernel's pointer and its offset.
            "add.s64" => {
                registers.insert(words[2], pointer);
                pointer
            }
            "add.u32" => (get(2) + get(3)) % WORD,
            "sub.u32" => get(2).wrapping_sub(get(3)) % WORD,
            "mul.lo.u32" => get(2) * get(3) % WORD,
            "mad.lo.u32" => (get(2) * get(3) + get(4)) % WORD,
            "and.b32" => get(2) & get(3),
            "or.b32" => get(2) | get(3),
            "xor.b32" => get(2) ^ get(3),
            "shr.u32" => get(2) >> get(3),
            "popc.b32" => get(2).count_ones().into(),
            "setp.lt.u32" => (get(2) < get(3)).into(),
            "selp.b32" => get(if get(4) == 1 { 2 } else { 3 }),
            other => panic!("the stand-in does not know {other}"),
        };
        registers.insert(words[1], result);
    }
    unreachable!("a translation ends with its address")
}
