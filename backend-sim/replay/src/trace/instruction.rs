//! The fields of an instruction's line.

use std::str::SplitAsciiWhitespace;

use foldhash::HashMap;

use super::header::Header;
use super::opcode::Class;
use super::words::{decimal, hex, unexpected};
use crate::Result;
use crate::error::refuse;

/// A kernel has a few hundred different opcodes at most.
const REMEMBERED_OPCODES: usize = 1024;

#[derive(Default)]
pub(super) struct Instruction {
    pub class: Class,
    /// A bit for each lane that runs it.
    pub mask: u32,
    /// Ordinary registers only: no load fills a uniform one or a predicate.
    pub results: Vec<u8>,
    pub sources: Vec<u8>,
    /// One for each lane that runs it, or none.
    pub addresses: Vec<u64>,
    /// 0 if the tracer wrote none.
    pub immediate: i128,
}

pub(super) struct Parser<'a> {
    header: &'a Header,
    classes: HashMap<String, Class>,
    instruction: Instruction,
}

impl<'a> Parser<'a> {
    pub fn new(header: &'a Header) -> Self {
        Self {
            header,
            classes: HashMap::default(),
            instruction: Instruction::default(),
        }
    }

    pub fn parse(&mut self, line: &str) -> Result<&Instruction> {
        let mut words = Words(line.split_ascii_whitespace());
        if self.header.has_line_numbers {
            decimal::<i64>(words.next(), "a line number")?;
        }
        hex(words.next(), "a program counter")?;
        let mask = words.next();
        self.instruction.mask = match u32::from_str_radix(mask, 16) {
            Ok(lanes) if mask.len() == 8 => lanes,
            _ => return Err(unexpected(mask, "a mask of eight hex digits")),
        };
        words.registers(&mut self.instruction.results)?;
        self.instruction.class = self.class(words.next())?;
        let own = &mut self.instruction;
        words.registers(&mut own.sources)?;
        own.addresses.clear();
        // The opcode gives the width, which NVBit sometimes reports wrongly.
        if decimal::<u32>(words.next(), "a number of bytes")? > 0 {
            words.addresses(own.mask, &mut own.addresses)?;
        }
        own.immediate = words.tail(self.header.version)?;
        Ok(own)
    }

    fn class(&mut self, opcode: &str) -> Result<Class> {
        if let Some(&class) = self.classes.get(opcode) {
            return Ok(class);
        }
        let class = Class::of(opcode)?;
        if self.classes.len() < REMEMBERED_OPCODES {
            self.classes.insert(opcode.into(), class);
        }
        Ok(class)
    }
}

struct Words<'a>(SplitAsciiWhitespace<'a>);

impl<'a> Words<'a> {
    /// Empty at the end of the line.
    fn next(&mut self) -> &'a str {
        self.0.next().unwrap_or_default()
    }

    fn registers(&mut self, numbers: &mut Vec<u8>) -> Result<()> {
        numbers.clear();
        for _ in 0..decimal::<u8>(self.next(), "a number of registers")? {
            let word = self.next();
            match word.strip_prefix('R').map(str::parse) {
                Some(Ok(number)) => numbers.push(number),
                None if word.starts_with(['U', 'P']) => {}
                _ => return Err(unexpected(word, "a register")),
            }
        }
        Ok(())
    }

    fn addresses(&mut self, mask: u32, addresses: &mut Vec<u64>) -> Result<()> {
        let (mode, lanes) = (self.next(), mask.count_ones());
        if mode == "0" {
            for _ in 0..lanes {
                addresses.push(hex(self.next(), "a lane's address")?);
            }
            return Ok(());
        }
        if mode != "1" && mode != "2" {
            return Err(unexpected(mode, "the address mode 0, 1 or 2"));
        }
        let mut address = hex(self.next(), "a base address")?;
        let stride = (mode == "1").then(|| decimal(self.next(), "a stride"));
        let stride: Option<i64> = stride.transpose()?;
        let is_one_run = mask.leading_zeros() + lanes + mask.trailing_zeros() >= u32::BITS;
        if stride.is_some() && !is_one_run {
            refuse!("a stride needs neighboring lanes, and the mask is {mask:08x}");
        }
        for lane in 0..lanes {
            let step = match stride {
                _ if lane == 0 => 0,
                Some(stride) => stride,
                None => decimal(self.next(), "a step to the next lane's address")?,
            };
            // The tracer subtracts in 64 bits.
            address = address.wrapping_add_signed(step);
            addresses.push(address);
        }
        Ok(())
    }

    /// The first immediate. Holding the line to its length shows a field too many or too few.
    fn tail(&mut self, version: u32) -> Result<i128> {
        let immediate = match self.next() {
            "" if version < 5 => return Ok(0),
            word => decimal(word, "an immediate")?,
        };
        if version >= 6 {
            let mut word = self.next();
            if word.parse::<i128>().is_ok() {
                word = self.next();
            }
            match word {
                "Val" => return Ok(immediate),
                "NoVal" => {}
                _ => return Err(unexpected(word, "`Val` or `NoVal`")),
            }
        }
        match self.next() {
            "" => Ok(immediate),
            word => Err(unexpected(word, "the end of the line")),
        }
    }
}
