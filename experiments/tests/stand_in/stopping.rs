//! Signals and deaths while tenants have work in flight.

use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::machine::{Machine, eventually};

/// Starts a run, and waits until a tenant has come to `event`.
pub fn start(machine: &Machine, run: &mut Command, event: &str) -> (Child, Pid) {
    (run.spawn().unwrap(), machine.await_event(event))
}

/// A run whose last cell lasts, and that cell's interferer.
pub fn lingering(machine: &Machine, variables: &[(&str, &str)]) -> (Child, Pid) {
    let mut run = machine.run(&["sm-color"], "Lingers");
    start(machine, run.envs(variables.iter().copied()), "lingering")
}

#[test]
fn ctrl_c_drains_the_tenants() {
    let machine = Machine::new();
    let (run, _) = lingering(&machine, &[]);
    kill_process_group(Pid::from_child(&run), Signal::INT).unwrap();
    machine.assert_fails(run, "interrupted with 3 of 4 cells saved", &[]);
}

#[test]
fn a_signal_to_a_tenant_drains_it() {
    let machine = Machine::new();
    let (run, tenant) = lingering(&machine, &[]);
    kill_process(tenant, Signal::TERM).unwrap();
    machine.assert_fails(run, "tenant 1: a signal told it to stop", &[]);
}

#[test]
fn a_killed_tenants_neighbor_drains() {
    let machine = Machine::new();
    let (run, tenant) = lingering(&machine, &[]);
    kill_process(tenant, Signal::KILL).unwrap();
    machine.assert_fails(run, "tenant 1 ended unexpectedly (signal: 9", &[tenant]);
}

#[test]
fn a_killed_broker_leaves_nothing() {
    let machine = Machine::new();
    let (mut run, _) = lingering(&machine, &[]);
    run.kill().and_then(|()| run.wait()).unwrap();
    eventually("all is cleaned up", || machine.is_clean(&[]).ok());
    assert_eq!(machine.count("terminated"), 0);
}
