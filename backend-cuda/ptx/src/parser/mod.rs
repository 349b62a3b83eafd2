//! Finds the functions and instructions of a module, and the registers that they address with.

mod declaration;
mod lexer;

use std::collections::HashSet;
use std::mem::{replace, take};

use self::declaration::{
    Register, function_name, is_global, is_kernel_header, parameter, registers,
};
use self::lexer::{Token, is_plain, tokenize};
use crate::function::Function;
use crate::instruction::{Address, Instruction, is_name};
use crate::{Error, Module};

pub(crate) fn parse(source: &str) -> Result<Module, Error> {
    // Editors start a file with a byte-order mark, and NVRTC ends one with a NUL.
    let source = source.trim_start_matches('\u{feff}').trim_end_matches('\0');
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
            let declaration = parser.statement()?;
            parser.declare_global(declaration);
        }
        is_extern = token.text == ".extern";
    }
    Ok(Module {
        header,
        functions,
        trailer: parser.copy_to(source.len()),
    })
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

    /// The source that the parsed form does not hold yet, up to this offset. The driver refuses
    /// what is not plain even in a comment, so each such byte becomes a `?`.
    fn copy_to(&mut self, end: usize) -> String {
        let bytes = self.source[replace(&mut self.copied, end)..end].bytes();
        let plain = |c| if is_plain(c) { c } else { '?' };
        bytes.map(char::from).map(plain).collect()
    }

    fn error(&self, cause: &'static str) -> Error {
        Error::Syntax {
            line: self.line,
            cause,
        }
    }

    /// Reads through the next semicolon.
    fn statement(&mut self) -> Result<&'a [Token<'a>], Error> {
        let end = self.tokens.iter().position(|token| token.text == ";");
        end.and_then(|end| self.tokens.split_off(..=end))
            .ok_or(self.error("a statement lacks its semicolon"))
    }

    /// Reads through the brace that opens a body, or the semicolon that ends a declaration.
    fn function_header(&mut self) -> Result<&'a [Token<'a>], Error> {
        let mut is_in_pragma = false;
        let end = self.tokens.iter().position(|token| {
            is_in_pragma |= token.text == ".pragma";
            token.text == "{" || token.text == ";" && !take(&mut is_in_pragma)
        });
        end.and_then(|end| self.tokens.split_off(..=end))
            .ok_or(self.error("a function has no body"))
    }

    /// Skips a `.loc` or a `.file`, which has no semicolon and need not end its line.
    fn skip_location(&mut self) {
        while let (Some(last), Some(next)) = (self.next(), self.tokens.first()) {
            let goes_on = last.text == "function_name"
                || matches!(next.text, "," | "+" | "function_name" | "inlined_at")
                || next
                    .text
                    .starts_with(|c: char| c.is_ascii_digit() || c == '"');
            if !goes_on {
                return;
            }
        }
    }

    fn declare_global(&mut self, declaration: &[Token<'a>]) {
        let names = declaration
            .iter()
            .map(|token| token.text)
            .take_while(|text| *text != "=");
        // What `assert` prints is read only once a kernel has failed.
        let is_message = |name: &&str| name.starts_with("$str") || name.starts_with("__unnamed_");
        self.global_variables
            .extend(names.filter(|name| is_name(name) && !is_message(name)));
    }

    /// Reads what follows `.entry` or `.func`. A declaration gives `None`.
    fn function(&mut self, keyword: Token<'a>, is_extern: bool) -> Result<Option<Function>, Error> {
        let header = self.function_header()?;
        let name = function_name(header).ok_or(self.error("a function has no name"))?;
        if header.last().is_some_and(|token| token.text == ";") {
            if is_extern {
                self.external.insert(name);
            }
            return Ok(None);
        }
        if keyword.text == ".entry" && !is_kernel_header(header) {
            return Err(self.error("a kernel needs its name and then a list of `.param`s"));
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
            let is_label =
                first.is_word() && self.tokens.get(1).is_some_and(|token| token.text == ":");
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
                ".loc" | ".file" => self.skip_location(),
                _ if is_label => {
                    labels.push(first.text.to_owned());
                    self.tokens = &self.tokens[2..];
                }
                text => {
                    let statement = self.statement()?;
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
        let (guard, opcode, rest) = match &statement[..statement.len() - 1] {
            [at, not, name, opcode, rest @ ..]
                if [at.text, not.text] == ["@", "!"] && name.is_word() =>
            {
                (Some(format!("!{}", name.text)), opcode, rest)
            }
            [at, name, opcode, rest @ ..] if at.text == "@" && name.is_word() => {
                (Some(name.text.into()), opcode, rest)
            }
            [opcode, rest @ ..] => (None, opcode, rest),
            [] => unreachable!("an empty statement is skipped"),
        };
        if !opcode.is_word() {
            return Err(self.error("an instruction has no opcode"));
        }
        // Passes write operands with no space, which would make a comment of these.
        if rest
            .array_windows()
            .any(|[a, b]| a.text == "/" && matches!(b.text, "/" | "*"))
        {
            return Err(self.error("a `/` lacks its divisor"));
        }
        let opcode = opcode.text;
        let mut addresses = Vec::new();
        for rest in rest.split(|token| token.text == "[").skip(1) {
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
            operands: operands(rest),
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
        if inside
            .array_windows()
            .any(|[a, b]| a.is_word() && b.is_word())
        {
            return Err(self.error("an address lacks a sign between its terms"));
        }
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
