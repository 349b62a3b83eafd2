//! Finds the functions and instructions of a module, and the registers that they address with.

mod declaration;
mod lexer;
mod variable;

use std::collections::{HashMap, HashSet};
use std::mem::{replace, take};

use self::declaration::{Register, function_name, is_kernel_header, parameter, registers};
use self::lexer::{Token, is_plain, tokenize};
use crate::Error;
use crate::declaration::Declaration;
use crate::function::{Additions, Function};
use crate::instruction::{Address, Base, Instruction, is_name};
use crate::module::Module;

impl Module {
    /// Reads PTX for 64-bit addresses. What is not ASCII in comments and strings is replaced, since
    /// no driver would load it.
    pub fn parse(source: &str) -> Result<Self, Error> {
        parse_module(source)
    }
}

fn parse_module(source: &str) -> Result<Module, Error> {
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
        symbols: HashMap::new(),
        ambiguous: HashSet::new(),
        variables: Vec::new(),
        dynamic_alignment: 1,
    };
    let span_after = |directive| {
        let pair = header.array_windows().find(|[it, _]| it.text == directive);
        pair.map_or(0..0, |[_, value]| value.start..value.end())
    };
    let (version, target) = (span_after(".version"), span_after(".target"));
    let header = parser.copy_to(header[header.len() - 1].end());
    let (mut functions, mut aliases) = (Vec::new(), HashMap::new());
    let mut is_extern = false;
    while let Some(token) = parser.next() {
        let has = |word| token.has_directive(word);
        if has("entry") || has("func") {
            functions.extend(parser.function(token, is_extern || has("extern"))?);
        } else if ["global", "const", "shared", "local"].into_iter().any(has) {
            let rest = parser.statement()?;
            parser.declare(&[&[token], rest].concat());
        } else if has("alias")
            && let [alias, _, function, _] = parser.statement()?
        {
            aliases.insert(alias.text.to_owned(), function.text.to_owned());
        }
        is_extern = has("extern");
    }
    for variable in &mut parser.variables {
        variable.cannot_move |= parser.ambiguous.contains(&*variable.name);
    }
    Ok(Module {
        header,
        version,
        target,
        functions,
        trailer: parser.copy_to(source.len()),
        variables: parser.variables,
        aliases,
        dynamic_alignment: parser.dynamic_alignment,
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
    /// Each variable of any state space, and whether it is in global memory.
    symbols: HashMap<&'a str, bool>,
    /// The names of variables that also mean something else in some scope.
    ambiguous: HashSet<&'a str>,
    /// Those in global and constant memory.
    variables: Vec<Declaration>,
    dynamic_alignment: u64,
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

    fn declare(&mut self, statement: &[Token<'a>]) {
        let is_global = statement.iter().any(|token| token.has_directive("global"));
        for name in variable::names(statement) {
            let earlier = self.symbols.insert(name, is_global);
            self.ambiguous.extend(earlier.map(|_| name));
        }
        let alignment = variable::dynamic_alignment(statement);
        self.dynamic_alignment = self.dynamic_alignment.max(alignment.unwrap_or(1));
        self.variables.extend(variable::declarations(statement));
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
        let is_kernel = keyword.has_directive("entry");
        if is_kernel && !is_kernel_header(header) {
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
        let (mut instructions, closing) = self.body()?;
        retain_targets(&mut instructions);
        Ok(Some(Function {
            name: name.to_owned(),
            line: keyword.line,
            is_kernel,
            is_live: true,
            additions: Additions::default(),
            start: 0,
            parameters: list.filter_map(parameter).collect(),
            signature,
            attributes,
            anchor: None,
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
                        Some(scope) if text.starts_with('.') => match registers(statement) {
                            registers if registers.is_empty() => self.declare(statement),
                            registers => scope.extend(registers),
                        },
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
        for token in rest {
            if self.symbols.contains_key(token.text) && self.register(token.text).is_some() {
                self.ambiguous.insert(token.text);
            }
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
            has_predicate_operand: (rest.iter())
                .any(|token| self.register(token.text).is_some_and(|it| it.is_predicate)),
        })
    }

    fn register(&self, name: &str) -> Option<&Register<'a>> {
        let mut innermost_first = self.scopes.iter().flatten().rev();
        innermost_first.find(|register| register.declares(name))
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
        let name = base.text.to_owned();
        let kind = match self.register(base.text) {
            Some(register) if register.is_wide => Base::Pointer(name),
            Some(_) => Base::NarrowRegister(name),
            None => match self.symbols.get(base.text) {
                Some(true) => Base::GlobalVariable(name),
                None if is_name(base.text) => Base::Unknown,
                _ => Base::Fixed,
            },
        };
        let offset: String = inside[1..].iter().map(|token| token.text).collect();
        Ok(Address {
            span: Some(base.start - instruction_start..last.end() - instruction_start),
            base: kind,
            offset: (!offset.is_empty()).then(|| offset.trim_start_matches('+').to_owned()),
        })
    }
}

/// Forgets the labels that no branch can reach. Triton marks lines with such, for a debugger.
fn retain_targets(instructions: &mut [Instruction]) {
    let with = |operation| (instructions.iter()).filter(move |it| it.operation() == operation);
    // An indirect branch has its targets in a directive, which may abbreviate them.
    if with("brx").next().is_none() {
        let targets = with("bra").flat_map(Instruction::tokens).map(str::to_owned);
        let targets: HashSet<String> = targets.collect();
        for instruction in instructions {
            instruction.labels.retain(|it| targets.contains(it));
        }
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
