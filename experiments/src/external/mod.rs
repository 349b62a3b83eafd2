//! Policies in any language: programs that exchange lines of JSON, as `docs/how-to/policy.md` says.

mod messages;
mod process;

use std::collections::BTreeMap;
use std::path::PathBuf;

use fgpu_core::{Infeasible, Nanos, Params, Plan, Policy, Predictor, View};
use serde::Serialize;

use messages::{Reply, view_message};
use process::Process;

/// A policy that asks this often for one plan is taken to be stuck.
const MOST_QUESTIONS: usize = 100_000;

/// A program, and all that its plans depend on.
#[derive(Clone, Serialize)]
pub struct PolicyCommand {
    /// The executable and its arguments.
    pub command: Vec<String>,
    /// By name, the hash of each of its files.
    pub files: BTreeMap<String, String>,
    pub params: Params,
    #[serde(rename = "period_ns")]
    pub period: Option<Nanos>,
    /// How long it may take for each line.
    #[serde(skip)]
    pub timeout: Nanos,
    /// Where it runs.
    #[serde(skip)]
    pub folder: PathBuf,
}

/// A [`PolicyCommand`] for one run. It starts when it is first asked.
pub struct ExternalPolicy {
    command: PolicyCommand,
    process: Option<Process>,
    failure: Option<String>,
}

impl ExternalPolicy {
    pub fn new(command: PolicyCommand) -> Self {
        Self {
            command,
            process: None,
            failure: None,
        }
    }

    /// Its plan or its reason, unless it fails to give one.
    fn converse(
        &mut self,
        view: &View<'_>,
        model: &dyn Predictor,
    ) -> Result<Result<Plan, Infeasible>, String> {
        let process = match &mut self.process {
            Some(process) => process,
            none => none.insert(Process::start(&self.command)?),
        };
        let mut message = view_message(view, &self.command.params);
        for _ in 0..MOST_QUESTIONS {
            match Reply::parse(&process.exchange(&message)?)? {
                Reply::Ask(question) => message = question.answer(view, model),
                Reply::Plan(partitions) => {
                    let plan = messages::plan(view, partitions);
                    return plan
                        .map(Ok)
                        .map_err(|it| format!("sent an invalid plan: {it}"));
                }
                Reply::Refusal(reason) => return Ok(Err(Infeasible(reason))),
            }
        }
        Err(format!("asked {MOST_QUESTIONS} questions and sent no plan"))
    }
}

impl Policy for ExternalPolicy {
    fn plan(&mut self, view: &View<'_>, model: &dyn Predictor) -> Result<Plan, Infeasible> {
        self.converse(view, model).unwrap_or_else(|cause| {
            let failure = format!("the policy `{}` {cause}", self.command.command.join(" "));
            Err(Infeasible(self.failure.insert(failure).clone()))
        })
    }

    fn period(&self) -> Option<Nanos> {
        self.command.period
    }

    fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }
}
