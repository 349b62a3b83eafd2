//! Recordings of kernels whose requests can be counted from their source. This needs a card.
#![cfg(target_os = "linux")]

use std::sync::Arc;

use fgpu_core::{
    Arg, BufferId, Bytes, Mismatch, Op, Outputs, Program, Role, Rounds, SECTOR_BYTES, Unit, Warp,
    WarpOps, Workload,
};
use fgpu_cuda::{CudaOptions, CudaRecorder};
use fgpu_replay::Traffic;

const WARPS: u64 = 4 * 32;

/// Each kernel, with the sectors that one warp loads and stores, and its barriers.
const KERNELS: [(&str, [u64; 3]); 10] = [
    ("predicated", [1, 2, 0]),
    ("uneven_loop", [4 + 3 + 2 + 1, 4, 0]),
    ("alternating", [2 * 4, 4, 0]),
    ("generic_pointer", [2, 4, 1]),
    ("function_pointer", [4 + 1, 4, 0]),
    ("vectors", [32, 1, 0]),
    ("atomics", [4, 2 + 4, 0]),
    ("asynchronous_copy", [5, 4, 1]),
    ("early_exit", [1, 1, 2]),
    ("crowded", [56 * 4, 4, 0]),
];

struct Form(Program, BufferId);

impl Form {
    fn new(kernel: &str) -> Self {
        let mut program = Program::new(include_str!("forms.cu"));
        program.is_own_reference = true;
        let output = program.buffer("out", Role::Output, Bytes::kib(48));
        let input = program.buffer("in", Role::Input, Bytes::mib(1));
        let kernel = program.kernel(kernel, 0, Bytes(0));
        program.launch(kernel, (2, 2), (128, 8), [output, input].map(Arg::Buffer));
        Self(program, output)
    }
}

impl Workload for Form {
    fn program(&self) -> &Program {
        &self.0
    }

    fn fill(&self, _: BufferId, bytes: &mut [u8]) {
        (bytes.iter_mut().zip((0..251).cycle())).for_each(|(byte, value)| *byte = value);
    }

    fn accesses(&self, _: Warp, _: u32, _: &mut WarpOps) -> Rounds {
        Rounds::Done
    }

    fn check(&self, outputs: &Outputs<'_>) -> Result<(), Mismatch> {
        let is_native = outputs.get(self.1)? == outputs.native()?.get(self.1)?;
        (is_native.then_some(())).ok_or(Mismatch("logging changed the output".into()))
    }
}

/// The sum of `count` over what the last warp does.
fn of_last_warp(workload: &dyn Workload, count: fn(&Op) -> u32) -> u64 {
    let (step, block, index, mut ops) = (0, 3, 31, WarpOps::default());
    let is_last = |&round: &u32| {
        workload.accesses(Warp { step, block, index }, round, &mut ops) == Rounds::Done
    };
    (0..u32::MAX).find(is_last);
    ops.as_slice().iter().map(count).map(u64::from).sum()
}

#[test]
#[ignore = "needs a GPU"]
fn every_form_is_recorded_sector_for_sector_and_keeps_its_output() {
    let mut card = CudaRecorder::new(None, CudaOptions::default()).unwrap();
    let mut totals = |kernel| {
        let form: Arc<dyn Workload> = Arc::new(Form::new(kernel));
        let replay = card.record(kernel, &form).map_err(|it| it.to_string())?;
        assert!((1..=64).contains(&replay.program().kernels[0].registers));
        let Traffic { loaded, stored, .. } = Traffic::of(&replay);
        let [loaded, stored] = [loaded, stored].map(|bytes| bytes.0 / SECTOR_BYTES);
        let barriers = of_last_warp(&replay, |&op| (op == Op::Barrier).into());
        Ok::<_, String>([loaded, stored, WARPS * barriers])
    };
    assert_eq!(
        KERNELS.map(|(kernel, _)| (kernel, totals(kernel))),
        KERNELS.map(|(kernel, counts)| (kernel, Ok(counts.map(|count| WARPS * count))))
    );
}

#[test]
#[ignore = "needs a GPU"]
fn conflicts_in_shared_memory_are_counted() {
    let mut card = CudaRecorder::new(None, CudaOptions::default()).unwrap();
    let form: Arc<dyn Workload> = Arc::new(Form::new("bank_conflicts"));
    let turns = |op: &Op| match *op {
        Op::Compute(Unit::Shared, turns) => turns,
        _ => 0,
    };
    let replay = card.record("bank_conflicts", &form).unwrap();
    assert_eq!(of_last_warp(&replay, turns), 1 + 32 + 1);
}
