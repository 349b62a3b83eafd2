//! Finds the functions and instructions of a module, and the registers that they address with.

use std::collections::HashSet;
use std::mem::{replace, take};

use crate::Error;
use crate::lexer::{Token, tokenize};
use crate::module::{
    Address, Function, Instruction, Module, Parameter, ParameterKind, size_of_type,
};

pub(crate) fn parse(source: &str) -> Result<Module, Error> {
    let tokens = tokenize(source)?;
    let header = tokens
        .windows(2)
        .position(|pair| pair[0].text == ".address_size" && pair[1].text == "64")
        .ok_or(Error::Syntax {
            line: 1,
            cause: "the module lacks `.address_size 64`",
        })?;
    let (header, rest) = tokens.split_at(header + 2);
    let mut parser = Parser {
        source,
        tokens: rest,
        line: 1,
        copied: 0,
        scopes: Vec::new(),
        external: HashSet::new(),
        global_variables: HashSet::new(),
    };
    let header = parser.copy_to(header[header.len() - 1].end());
    let mut functions = Vec::new();
    let mut is_extern = false;
    while let Some(token) = parser.next() {
        if matches!(token.text, ".entry" | ".func") {
            functions.extend(parser.function(token, is_extern)?);
        } else if is_global(token) {
            let declaration = parser.through(&[";"], "a statement lacks its semicolon")?;
            parser.declare_global(declaration);
        }
        is_extern = token.text == ".extern";
    }
    Ok(Module {
        header,
        functions,
        trailer: source[parser.copied..].to_owned(),
    })
}

/// A declared register, or the numbered family `name<count>`.
struct Register<'a> {
    name: &'a str,
    count: Option<u64>,
    is_wide: bool,
}

impl Register<'_> {
    fn declares(&self, name: &str) -> bool {
        match (name.strip_prefix(self.name), self.count) {
            (Some(number), Some(count)) => number.parse::<u64>().is_ok_and(|number| number < count),
            (rest, _) => rest == Some(""),
        }
    }
}

struct Parser<'a> {
    source: &'a str,
    /// The tokens not yet read.
    tokens: &'a [Token<'a>],
    line: usize,
    /// How much of the source the parsed form holds so far.
    copied: usize,
    scopes: Vec<Vec<Register<'a>>>,
    external: HashSet<&'a str>,
    global_variables: HashSet<&'a str>,
}

impl<'a> Parser<'a> {
    fn next(&mut self) -> Option<Token<'a>> {
        let token = *self.tokens.split_off_first()?;
        self.line = token.line;
        Some(token)
    }

    /// The source that the parsed form does not hold yet, up to this offset.
    fn copy_to(&mut self, end: usize) -> String {
        self.source[replace(&mut self.copied, end)..end].to_owned()
    }

    fn error(&self, cause: &'static str) -> Error {
        Error::Syntax {
            line: self.line,
            cause,
        }
    }

    /// Reads up to and including the first of `ends`.
    fn through(&mut self, ends: &[&str], cause: &'static str) -> Result<&'a [Token<'a>], Error> {
        let end = self
            .tokens
            .iter()
            .position(|token| ends.contains(&token.text));
        end.and_then(|end| self.tokens.split_off(..=end))
            .ok_or(self.error(cause))
    }

    fn declare_global(&mut self, declaration: &[Token<'a>]) {
        let names = declaration
            .iter()
            .map(|token| token.text)
            .take_while(|text| *text != "=");
        let is_name =
            |text: &&str| text.starts_with(|c: char| c.is_alphabetic() || "_$%".contains(c));
        // What `assert` prints is read only once a kernel has failed.
        let is_message = |name: &&str| name.starts_with("$str") || name.starts_with("__unnamed_");
        self.global_variables
            .extend(names.filter(is_name).filter(|name| !is_message(name)));
    }

    /// Reads what follows `.entry` or `.func`. A declaration gives `None`.
    fn function(&mut self, keyword: Token<'a>, is_extern: bool) -> Result<Option<Function>, Error> {
        let header = self.through(&["{", ";"], "a function has no body")?;
        let name = function_name(header).ok_or(self.error("a function has no name"))?;
        if header.last().is_some_and(|token| token.text == ";") {
            if is_extern {
                self.external.insert(name);
            }
            return Ok(None);
        }
        let parameters = header.split(|token| matches!(token.text, "(" | "," | ")"));
        self.scopes = vec![parameters.flat_map(registers).collect()];
        let list_end = header.iter().rposition(|token| token.text == ")");
        let list = &header[..list_end.unwrap_or(0)];
        let list = list.split(|token| matches!(token.text, "(" | "," | ")"));
        let name_token = header.iter().find(|token| token.text == name);
        let signature = self.copy_to(match list_end {
            Some(index) => header[index].start,
            None => name_token.unwrap_or(&keyword).end(),
        });
        let attributes = self.copy_to(header[header.len() - 1].end());
        let (instructions, closing) = self.body()?;
        Ok(Some(Function {
            name: name.to_owned(),
            line: keyword.line,
            is_kernel: keyword.text == ".entry",
            parameters: list.filter_map(parameter).collect(),
            signature,
            attributes,
            setup: String::new(),
            prologue: String::new(),
            instructions,
            closing,
            epilogue: String::new(),
        }))
    }

    /// The instructions, and the text between the last and the closing brace.
    fn body(&mut self) -> Result<(Vec<Instruction>, String), Error> {
        let (mut instructions, mut labels) = (Vec::new(), Vec::new());
        loop {
            let first = *self
                .tokens
                .first()
                .ok_or(self.error("a function is not closed"))?;
            self.line = first.line;
            let is_label = self.tokens.get(1).is_some_and(|token| token.text == ":");
            match first.text {
                "{" => {
                    self.scopes.push(Vec::new());
                    self.next();
                }
                "}" => {
                    self.scopes.pop();
                    self.next();
                    if self.scopes.is_empty() {
                        return Ok((instructions, self.copy_to(first.start)));
                    }
                }
                // The only statements that end with their line.
                ".loc" | ".file" => {
                    let length = self
                        .tokens
                        .partition_point(|token| token.line == first.line);
                    self.tokens = &self.tokens[length..];
                }
                _ if is_label => {
                    labels.push(first.text.to_owned());
                    self.tokens = &self.tokens[2..];
                }
                text => {
                    let statement = self.through(&[";"], "a statement lacks its semicolon")?;
                    match self.scopes.last_mut() {
                        _ if is_global(first) => self.declare_global(statement),
                        Some(scope) if text.starts_with('.') => scope.extend(registers(statement)),
                        _ if text == ";" => {}
                        _ => instructions.push(self.instruction(statement, take(&mut labels))?),
                    }
                }
            }
        }
    }

    fn instruction(
        &mut self,
        statement: &[Token<'a>],
        labels: Vec<String>,
    ) -> Result<Instruction, Error> {
        let (start, end) = (statement[0].start, statement[statement.len() - 1].end());
        let guards = usize::from(statement[0].text == "@");
        let mut words = (0..statement.len()).filter(|&index| statement[index].is_word());
        let at = words
            .nth(guards)
            .ok_or(self.error("an instruction has no opcode"))?;
        let opcode = statement[at].text;
        let guard = (guards > 0).then(|| statement[1..at].iter().map(|token| token.text).collect());
        let mut addresses = Vec::new();
        for rest in statement.split(|token| token.text == "[").skip(1) {
            let close = rest.iter().position(|token| token.text == "]");
            let inside = &rest[..close.ok_or(self.error("an address lacks its `]`"))?];
            addresses.push(self.address(inside, start)?);
        }
        let is_call = opcode.split('.').next() == Some("call");
        let callee = statement
            .iter()
            .find(|token| is_call && self.external.contains(token.text));
        Ok(Instruction {
            leader: self.copy_to(start),
            before: String::new(),
            text: self.copy_to(end),
            after: String::new(),
            line: self.line,
            labels,
            guard,
            opcode: opcode.to_owned(),
            operands: operands(&statement[at + 1..statement.len() - 1]),
            addresses,
            external_callee: callee.map(|token| token.text.to_owned()),
            names_global_variable: statement
                .iter()
                .any(|token| self.global_variables.contains(token.text)),
        })
    }

    fn address(&self, inside: &[Token<'a>], instruction_start: usize) -> Result<Address, Error> {
        let (Some(base), Some(last)) = (inside.first(), inside.last()) else {
            return Err(self.error("an address is empty"));
        };
        let mut innermost_first = self.scopes.iter().flatten().rev();
        let register = innermost_first.find(|register| register.declares(base.text));
        let offset: String = inside[1..].iter().map(|token| token.text).collect();
        Ok(Address {
            span: Some(base.start - instruction_start..last.end() - instruction_start),
            register: register.map(|_| base.text.to_owned()),
            pointer: register
                .filter(|register| register.is_wide)
                .map(|_| base.text.to_owned()),
            offset: (!offset.is_empty()).then(|| offset.trim_start_matches('+').to_owned()),
        })
    }
}

/// Directives may be written without spaces: `.global.u32`.
fn is_global(token: Token<'_>) -> bool {
    token.text.starts_with('.') && token.text.split('.').any(|word| word == "global")
}

/// The first word of a header that is neither a directive nor in parentheses.
fn function_name<'a>(header: &[Token<'a>]) -> Option<&'a str> {
    let mut depth = 0_i64;
    let name = header.iter().find(|token| {
        depth += i64::from(token.text == "(") - i64::from(token.text == ")");
        depth == 0 && token.is_word() && !token.text.starts_with('.')
    });
    name.map(|token| token.text)
}

/// Splits at the commas outside of any brackets.
fn operands(tokens: &[Token<'_>]) -> Vec<Vec<String>> {
    let mut depth = 0_i64;
    let operands = tokens.split(|token| {
        depth += i64::from(matches!(token.text, "(" | "[" | "{"));
        depth -= i64::from(matches!(token.text, ")" | "]" | "}"));
        depth == 0 && token.text == ","
    });
    let texts = |operand: &[Token<'_>]| operand.iter().map(|token| token.text.into()).collect();
    operands
        .filter(|operand| !operand.is_empty())
        .map(texts)
        .collect()
}

/// What a declaration such as `.param .align 8 .b8 name[16]` declares, if it is one.
fn parameter(tokens: &[Token<'_>]) -> Option<Parameter> {
    let is_name = |token: &Token<'_>| !token.text.starts_with(|c: char| c == '.' || c.is_numeric());
    let (directives, named) = tokens.split_at(tokens.iter().position(is_name)?);
    let modifiers = directives.iter().flat_map(|token| token.text.split('.'));
    let count = named.get(2).and_then(|count| count.text.parse().ok());
    let has_type = |letter| {
        let is_type = |word: &str| {
            word.strip_prefix(letter)
                .is_some_and(|bits| bits.parse::<u8>().is_ok())
        };
        modifiers.clone().any(is_type)
    };
    let kind = match () {
        () if count.is_some() => ParameterKind::Aggregate,
        () if modifiers.clone().any(|word| word == "ptr") => ParameterKind::Pointer,
        () if has_type('f') => ParameterKind::Float,
        () if has_type('b') => ParameterKind::Bits,
        () => ParameterKind::Integer,
    };
    modifiers
        .clone()
        .any(|word| matches!(word, "param" | "reg"))
        .then(|| Parameter {
            name: named[0].text.to_owned(),
            size: size_of_type(modifiers).saturating_mul(count.unwrap_or(1)),
            kind,
        })
}

/// The registers that a statement such as `.reg .b64 %rd<9>, top;` declares, if it is one.
fn registers<'a>(statement: &[Token<'a>]) -> Vec<Register<'a>> {
    // Directives may be written without spaces: `.reg.b64`.
    let directives = statement
        .iter()
        .take_while(|token| token.text.starts_with('.'));
    let words: Vec<&str> = directives
        .clone()
        .flat_map(|token| token.text.split('.'))
        .collect();
    if !words.contains(&"reg") {
        return Vec::new();
    }
    let is_wide = words
        .iter()
        .any(|word| matches!(*word, "b64" | "u64" | "s64"));
    let names = statement[directives.count()..].split(|token| token.text == ",");
    let register = |tokens: &[Token<'a>]| {
        let count = match tokens {
            // A count that is not plain decimal is taken to cover every number.
            [_, open, count, ..] if open.text == "<" => {
                Some(count.text.parse().unwrap_or(u64::MAX))
            }
            _ => None,
        };
        Some(Register {
            name: tokens.first()?.text,
            count,
            is_wide,
        })
    };
    names.filter_map(register).collect()
}
