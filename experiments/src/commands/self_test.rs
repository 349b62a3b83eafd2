//! `fgpu doctor --self-test`: runs tenants on the card, and checks where they ran, where they
//! wrote and what they computed.

use std::sync::atomic::{AtomicBool, Ordering};

use fgpu_core::{
    Arrivals, Backend, Confinement, Equal, Granted, Mechanism, Nanos, Params, Plan, Seed, Sharing,
    WorkloadRegistry, plan_for,
};
use fgpu_cuda::{CudaBackend, CudaOptions, Finding, Problem};

use super::own_tenant;
use crate::error::{Error, Result};

/// The paper's, which every card from Pascal on can run.
const WORKLOADS: [&str; 6] = ["mm", "sn", "va", "sp", "fwt", "cfd"];
/// Each chunk that it writes is timed, so it is small.
const AUDITED_ELEMENTS: u64 = 1 << 17;
const REMEDY: &str = "make sure that nothing else uses the card, and try again";

/// Reports each finding as it is made.
pub fn run(
    gpu: Option<&str>,
    workloads: &WorkloadRegistry,
    stop: &AtomicBool,
    mut report: impl FnMut(Finding) -> Result<()>,
) -> Result<()> {
    let mut check = |subject, outcome: Result<String>| {
        check_uninterrupted(stop)?;
        let outcome = outcome.map_err(|error| Problem::new(error.to_string(), REMEDY));
        report(Finding { subject, outcome })
    };
    let (card, survey) = match CudaBackend::probe_afresh(gpu, CudaOptions::default()) {
        Ok((card, survey, _)) => (card, survey),
        Err(error) => return check("probe", Err(error.into())),
    };
    let layout = card.layout();
    let (sms, sides, colors) = (layout.sm_count(), layout.side_count(), layout.color_count());
    let caveat = survey
        .caveat()
        .map_or(String::new(), |it| format!("; {it}"));
    check(
        "probe",
        Ok(format!(
            "SMs: {sms}, sides: {sides}, colors: {colors}{caveat}"
        )),
    )?;

    let test = SelfTest {
        card: &card,
        workloads,
        stop,
        mechanism: match colors {
            1 => Mechanism::Sm,
            _ => Mechanism::SmColor,
        },
    };
    // The card's own way, which on an old driver is the same as the other.
    for confinement in [None, Some(Confinement::Persistent)] {
        check("outputs", test.outputs(confinement))?;
        check("confinement", test.confinement(confinement))?;
    }
    check("colors", test.colors())
}

fn check_uninterrupted(stop: &AtomicBool) -> Result<()> {
    if stop.load(Ordering::Relaxed) {
        return Err(Error::failed("interrupted"));
    }
    Ok(())
}

struct SelfTest<'a> {
    card: &'a CudaBackend,
    workloads: &'a WorkloadRegistry,
    stop: &'a AtomicBool,
    mechanism: Mechanism,
}

impl SelfTest<'_> {
    fn outputs(&self, confinement: Option<Confinement>) -> Result<String> {
        let halves = self.plan(2, confinement)?;
        let mut how = String::new();
        for kind in WORKLOADS {
            how = self.describe(&self.run(&halves, kind, &Params::new())?);
        }
        Ok(format!("{} are correct in {how}", WORKLOADS.join(", ")))
    }

    /// A tenant's census sees where a green context's kernels run. Of persistent blocks it sees
    /// only that their SMs are there, so those are audited.
    fn confinement(&self, confinement: Option<Confinement>) -> Result<String> {
        let granted = self.run_finest(confinement)?;
        if granted.confinement == Some(Confinement::Persistent) {
            self.card.audit_sms()?;
        }
        let sms: Vec<usize> = granted.partitions.iter().map(|own| own.sm_count).collect();
        let how = self.describe(&granted);
        Ok(format!("blocks ran on {sms:?} SMs in {how}"))
    }

    fn colors(&self) -> Result<String> {
        if !self.mechanism.colors_memory() {
            return Err(Error::failed("none were found, so sm-color cannot run"));
        }
        let granted = self.run_finest(None)?;
        let written = self.card.written_chunks()?;
        for (tenant, (by_color, grant)) in written.iter().zip(&granted.partitions).enumerate() {
            let used = (0..by_color.len()).filter(|&color| by_color[color] > 0);
            let (used, own) = (used.collect(), grant.colors.clone().unwrap_or_default());
            if own != used {
                return Err(Error::failed(format!(
                    "tenant {tenant} has colors {own}, but wrote to colors {used}"
                )));
            }
        }
        let chunks: usize = written.iter().flatten().sum();
        let tenants = written.len();
        Ok(format!(
            "all {chunks} chunks that {tenants} tenants wrote have their own colors, by the probed masks"
        ))
    }

    fn run_finest(&self, confinement: Option<Confinement>) -> Result<Granted> {
        let plan = self.plan(8, confinement);
        let plan = plan.or_else(|_| self.plan(4, confinement));
        let plan = plan.or_else(|_| self.plan(2, confinement))?;
        let params = Params::from_iter([("elements".into(), AUDITED_ELEMENTS.into())]);
        self.run(&plan, "va", &params)
    }

    fn plan(&self, tenants: usize, confinement: Option<Confinement>) -> Result<Plan> {
        let layout = self.card.layout();
        let equal = plan_for(&mut Equal, layout, self.mechanism, tenants);
        let mut partitions = equal.map_err(Error::failed)?.partitions().to_vec();
        for partition in &mut partitions {
            partition.confinement = confinement;
        }
        Plan::new(layout, partitions, Sharing::Colors).map_err(Error::failed)
    }

    /// Runs a workload in every partition at once, and checks the outputs.
    fn run(&self, plan: &Plan, kind: &str, params: &Params) -> Result<Granted> {
        let tenant = own_tenant(self.workloads, kind, params, Seed(1), Arrivals::Saturating)?;
        let mut run = self.card.open(self.mechanism, Seed(1))?;
        let granted = run.apply(&vec![tenant; plan.partitions().len()], plan)?;
        run.advance(Nanos::millis(20))?;
        run.finish()?;
        check_uninterrupted(self.stop)?;
        Ok(granted)
    }

    fn describe(&self, granted: &Granted) -> String {
        let confinement = granted.confinement.map_or("", Confinement::name);
        let count = granted.partitions.len();
        format!("{count} partitions ({}, {confinement})", self.mechanism)
    }
}
