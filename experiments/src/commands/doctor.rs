//! `fgpu doctor`: what `--backend cuda` needs, and what to do about whatever is missing.

use fgpu_core::WorkloadRegistry;
use fgpu_cuda::Finding;

use super::{print, self_test};
use crate::error::{Error, Result};
use crate::interrupt;

const WIDTH: usize = "confinement".len();

/// With `workloads`, a machine that is ready also runs the self-test.
pub fn doctor(gpu: Option<&str>, workloads: Option<&WorkloadRegistry>) -> Result<()> {
    let findings = fgpu_cuda::diagnose(gpu);
    findings.iter().try_for_each(report)?;
    if findings.iter().any(|finding| finding.outcome.is_err()) {
        return Err(Error::failed(
            "this machine is not ready for `--backend cuda`; the simulator needs none of this",
        ));
    }
    if let Some(workloads) = workloads {
        let mut has_passed = true;
        self_test::run(gpu, workloads, &*interrupt::flag()?, |finding| {
            has_passed &= finding.outcome.is_ok();
            report(&finding)
        })?;
        if !has_passed {
            return Err(Error::failed("the card failed the self-test"));
        }
    }
    print("\nThis machine is ready for `--backend cuda`.\n")
}

fn report(Finding { subject, outcome }: &Finding) -> Result<()> {
    print(match outcome {
        Ok(found) => format!("ok       {subject:WIDTH$}  {found}\n"),
        Err(problem) => format!(
            "problem  {subject:WIDTH$}  {}\n         {:WIDTH$}  remedy: {}\n",
            problem.cause, "", problem.remedy
        ),
    })
}
