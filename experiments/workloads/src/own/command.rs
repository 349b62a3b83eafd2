//! Any program that prints the times of its jobs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use fgpu_core::{
    BackendKind, BufferId, External, Mismatch, Outputs, ParamError, Program, Rounds, Seed, Warp,
    WarpOps, Workload, WorkloadKind,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::schema;

const COMMAND: &str = "command";

pub fn kind() -> WorkloadKind {
    let about = "a program that prints the times of its jobs, on a card";
    WorkloadKind::own(COMMAND, about, schema::<Params>(), Command::new)
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Params {
    /// The executable and its arguments. It runs in the manifest's folder, with no shell.
    #[schemars(with = "Vec<Value>", length(min = 1))]
    command: Value,
    /// Whether it joins its partition through the client library.
    #[serde(default)]
    joins: bool,
    /// Variables that it gets beside those that it inherits.
    #[serde(default)]
    environment: BTreeMap<String, Value>,
}

impl Default for Params {
    fn default() -> Self {
        Self {
            command: json!([]),
            joins: false,
            environment: BTreeMap::new(),
        }
    }
}

struct Command(Program);

impl Command {
    fn new(params: Params, _: Seed, folder: &Path) -> Result<Self, ParamError> {
        let words = params.command.as_array().into_iter().flatten().enumerate();
        let words = words.map(|(index, word)| text(&format!("{COMMAND}[{index}]"), word));
        let words: Vec<String> = words.collect::<Result<_, _>>()?;
        if words.first().is_none_or(String::is_empty) {
            let reason = "must be a list of the executable and its arguments, such as \
                          [\"python3\", \"bench.py\"], since no shell runs";
            return Err(ParamError::new(COMMAND, reason));
        }
        let variable = |(name, value): (String, Value)| {
            let key = format!("environment.{name}");
            if name.is_empty() || name.contains(['=', '\0']) {
                return Err(ParamError::new(&key, "no variable can have this name"));
            }
            Ok((name, text(&key, &value)?))
        };
        let environment = params.environment.into_iter().map(variable);

        let mut program = Program::new("");
        program.command = Some(External {
            words,
            folder: folder.to_owned(),
            environment: environment.collect::<Result<_, _>>()?,
            joins: params.joins,
        });
        Ok(Self(program))
    }
}

/// Other numbers than whole ones would not keep their spelling.
fn text(key: &str, value: &Value) -> Result<String, ParamError> {
    match value {
        Value::String(text) if text.contains('\0') => {
            Err(ParamError::new(key, "must not hold a NUL character"))
        }
        Value::String(text) => Ok(text.clone()),
        Value::Number(number) if !number.is_f64() => Ok(number.to_string()),
        _ => Err(ParamError::new(
            key,
            "must be text in quotes, or a whole number",
        )),
    }
}

impl Workload for Command {
    fn program(&self) -> &Program {
        &self.0
    }

    fn fill(&self, _: BufferId, _: &mut [u8]) {}

    fn accesses(&self, _: Warp, _: u32, _: &mut WarpOps) -> Rounds {
        Rounds::Done
    }

    fn check(&self, _: &Outputs<'_>) -> Result<(), Mismatch> {
        Err(Mismatch("a command has no outputs to check".into()))
    }

    fn refusal(&self, backend: BackendKind) -> Option<String> {
        let reason = "the simulator cannot run a command; use `--backend cuda`";
        (backend == BackendKind::Sim).then(|| reason.into())
    }

    fn further_files(&self) -> Vec<PathBuf> {
        let Some(External { words, folder, .. }) = &self.0.command else {
            return Vec::new();
        };
        External::files_in(words, folder)
            .map(|name| folder.join(name))
            .collect()
    }
}
