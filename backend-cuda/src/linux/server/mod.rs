//! A broker that leases its partitions to other programs.

mod estimate;
mod handover;
mod policy;
mod policy_run;

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use fgpu_core::{Backend, BackendError, Layout, Plan, Sharing, Weighted, plan_for};

use self::policy::PolicyHost;
use super::backend::CudaBackend;
use super::broker::ServedPartitions;
use super::card::CardFault;
use super::lease::LeaseManager;
use super::runtime::Connection;
use super::socket::Socket;
use super::{failed, unsupported};
use crate::{ServerEvent, ServerOptions, Status};

/// The server checks this often for signals and for lease holders that have died.
const TICK: Duration = Duration::from_millis(20);

/// A server's socket. It is bound before the card is probed, so that a second server fails before
/// it can disturb the first.
pub struct Server(Socket);

impl Server {
    /// Listens on `socket`, or where clients look by default.
    pub fn bind(socket: Option<&Path>) -> Result<Self, BackendError> {
        Socket::bind(socket).map(Self).map_err(failed)
    }

    /// Splits `card` and leases its partitions.
    ///
    /// After `signaled` is set, this waits for the last lease to end. A second signal ends the
    /// wait.
    pub fn serve(
        self,
        card: CudaBackend,
        options: &ServerOptions<'_>,
        signaled: &AtomicBool,
        mut report: impl FnMut(ServerEvent<'_>),
    ) -> Result<(), BackendError> {
        let (layout, mechanism, weights) = (card.layout(), options.mechanism, options.weights);
        let host = options.policy.as_ref().map(|policy| {
            PolicyHost::new(policy, weights, layout, mechanism)
                .with_context(|| format!("the policy `{}` has no plan", policy.kind.name()))
        });
        let host = host.transpose().map_err(unsupported)?;
        let plan = match &host {
            Some(host) => host.plan().clone(),
            None => fixed_plan(layout, options).map_err(unsupported)?,
        };
        let (device, path) = (layout.name.clone(), self.0.path().to_owned());
        let mut served = ServedPartitions::new(card.into_broker(), plan.clone(), options);
        served
            .check()
            .map_err(|error| match error.is::<CardFault>() {
                true => failed(error),
                false => unsupported(error),
            })?;
        let terms = served.build(plan).map_err(failed)?;
        let base_status = Status {
            device,
            gpu_uuid: terms
                .first()
                .map(|it| it.gpu_uuid.clone())
                .unwrap_or_default(),
            mechanism: mechanism.to_string(),
            policy: options.policy.as_ref().map(|it| it.kind.name().to_owned()),
            pid: std::process::id(),
            ..Status::default()
        };
        let mut manager = LeaseManager::new(Some(self.0), base_status, terms, served.timeout())
            .map_err(failed)?;
        report(ServerEvent::Ready(&path, &manager.status()));
        let outcome = serve_clients(&mut manager, &mut served, host, signaled, report);
        if !manager.is_quiet() {
            // Dropping the partitions would wait for MPS, which waits for its clients. The MPS
            // supervisor stays and cleans up after them.
            std::mem::forget(served);
        }
        outcome.map_err(failed)
    }
}

fn fixed_plan(layout: &Layout, options: &ServerOptions<'_>) -> Result<Plan> {
    let (mechanism, weights) = (options.mechanism, options.weights);
    let mut policy = Weighted::new(weights.to_vec());
    let plan = plan_for(&mut policy, layout, mechanism, weights.len())?;
    let mut partitions = plan.partitions().to_vec();
    (partitions.iter_mut()).for_each(|it| it.pages = options.pages);
    Ok(Plan::new(
        layout,
        partitions,
        Sharing::most_under(mechanism),
    )?)
}

fn serve_clients(
    manager: &mut LeaseManager,
    served: &mut ServedPartitions,
    mut host: Option<PolicyHost<'_>>,
    signaled: &AtomicBool,
    mut report: impl FnMut(ServerEvent<'_>),
) -> Result<()> {
    let mut is_stopping = false;
    while !(is_stopping && manager.is_quiet()) {
        if signaled.swap(false, Relaxed) {
            if std::mem::replace(&mut is_stopping, true) {
                bail!("clients still hold leases; they go on, and MPS quits after the last");
            }
            manager.close();
            if !manager.is_quiet() {
                let note = "Waiting for the clients to leave; a second signal stops without them";
                report(ServerEvent::Note(note));
            }
        }
        let wait = host.as_mut().map(|host| host.advance(served, manager));
        for event in manager.step(served, wait.unwrap_or(Ok(TICK))?.min(TICK))? {
            report(ServerEvent::Note(&event));
        }
    }
    Ok(())
}

/// Asks the server on `socket`, or where clients look by default.
pub fn status(socket: Option<&Path>) -> Result<Status, BackendError> {
    Connection::status(socket).map_err(failed)
}
