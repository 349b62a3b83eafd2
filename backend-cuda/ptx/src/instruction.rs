//! A parsed instruction, and what several passes ask of it.

use std::ops::Range;

/// Operations whose results depend on their operands alone.
const ARITHMETIC: &str = "\
    abs add and bfe bfi bfind bmsk brev clz cnot copysign cos cvt cvta div dp2a dp4a ex2 fma lg2 \
    lop3 mad mad24 max min mov mul mul24 neg not or popc prmt rcp rem rsqrt sad selp set setp shf \
    shl shr sin slct sqrt sub szext tanh testp xor";

#[derive(Clone, Debug)]
pub(crate) struct Instruction {
    /// The text since the instruction before: declarations, labels, comments and space.
    pub leader: String,
    /// Code that passes add between the labels and the instruction.
    pub before: String,
    /// From the guard to the semicolon, or whatever passes have made of that.
    pub text: String,
    /// Code that passes add behind the instruction.
    pub after: String,
    pub line: usize,
    /// Only those that a branch may reach.
    pub labels: Vec<String>,
    /// The predicate after `@`, with its `!`.
    pub guard: Option<String>,
    /// The opcode with its modifiers, such as `ld.global.f32`.
    pub opcode: String,
    /// The tokens of each operand, as they were read.
    pub operands: Vec<Vec<String>>,
    /// The operands in square brackets.
    pub addresses: Vec<Address>,
    /// For a `call` of a function that the module only declares, that function's name.
    pub external_callee: Option<String>,
    pub has_predicate_operand: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Address {
    /// Where the text between the brackets lies in [`Instruction::text`], until it is replaced.
    pub span: Option<Range<usize>>,
    pub base: Base,
    /// The constant expression that is added to the base, if any.
    pub offset: Option<String>,
}

/// What an address starts from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Base {
    /// A register of 64 bits, the only kind that can point to a buffer.
    Pointer(String),
    NarrowRegister(String),
    GlobalVariable(String),
    /// A number, or a variable in another state space.
    Fixed,
    /// A name whose declaration the parser has not seen.
    Unknown,
}

impl Address {
    pub fn pointer(&self) -> Option<&str> {
        match &self.base {
            Base::Pointer(name) => Some(name),
            _ => None,
        }
    }

    pub fn register(&self) -> Option<&str> {
        match &self.base {
            Base::Pointer(name) | Base::NarrowRegister(name) => Some(name),
            _ => None,
        }
    }
}

/// The bytes of the scalar or vector type among these modifiers, such as `v4` and `f32`.
pub(crate) fn size_of_type<'a>(modifiers: impl Iterator<Item = &'a str> + Clone) -> usize {
    let number_after = |letters: &[char]| {
        let number = |modifier: &str| modifier.strip_prefix(letters)?.parse::<u8>().ok();
        modifiers.clone().find_map(number).map(usize::from)
    };
    number_after(&['v']).unwrap_or(1) * number_after(&['b', 'u', 's', 'f']).unwrap_or(32) / 8
}

impl Instruction {
    /// The tokens of all operands.
    pub fn tokens(&self) -> impl Iterator<Item = &str> {
        self.operands.iter().flatten().map(String::as_str)
    }

    /// The guard as it is written before an opcode, or nothing.
    pub fn guard_prefix(&self) -> String {
        let prefix = self.guard.as_ref().map(|guard| format!("@{guard} "));
        prefix.unwrap_or_default()
    }

    /// Whether it leaves the function or ends the thread.
    pub fn returns(&self) -> bool {
        matches!(self.operation(), "ret" | "exit")
    }

    /// Whether what runs next may be other than the instruction behind it.
    pub fn jumps(&self) -> bool {
        self.returns() || matches!(self.operation(), "bra" | "brx" | "call")
    }

    /// Whether it only computes its results from its operands.
    pub fn is_arithmetic(&self) -> bool {
        ARITHMETIC.split(' ').any(|it| it == self.operation())
    }

    /// Whether it is a barrier of more than one warp.
    pub fn is_barrier(&self) -> bool {
        matches!(self.operation(), "bar" | "barrier") && !self.has_modifier("warp")
    }

    /// The registers that it may set.
    pub fn results(&self) -> impl Iterator<Item = &str> {
        let sets_none = match self.operation() {
            "bra" | "brx" | "nanosleep" => true,
            "bar" | "barrier" => !self.has_modifier("red"),
            _ => false,
        };
        let first = self.operands.first();
        let tokens = first.filter(|tokens| !sets_none && tokens[0] != "[");
        let names = tokens.into_iter().flatten().map(|token| register(token));
        names.filter(|name| is_name(name))
    }

    pub fn operation(&self) -> &str {
        self.opcode.split('.').next().unwrap_or_default()
    }

    /// Whether the opcode has `.name`, with or without a `::` suffix.
    pub fn has_modifier(&self, name: &str) -> bool {
        self.opcode
            .split('.')
            .skip(1)
            .any(|modifier| modifier.split("::").next() == Some(name))
    }
}

/// The register in a guard such as `!%p1` or an element such as `%v.x`.
pub(crate) fn register(token: &str) -> &str {
    let name = token.trim_start_matches('!');
    name.split('.').next().unwrap_or(name)
}

/// Whether a token is an identifier, and not a number, a directive or a sign.
pub(crate) fn is_name(token: &str) -> bool {
    token.starts_with(|c: char| c.is_alphabetic() || "_$%".contains(c))
}
