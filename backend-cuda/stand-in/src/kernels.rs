//! The kernels that the stand-in knows by name. An untranslated colored address is a segfault.

use std::cell::RefCell;
use std::ffi::{CStr, c_char};
use std::mem::ManuallyDrop;
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use cudarc::driver::sys::{CUfunction_attribute as Attribute, CUlaunchConfig, CUresult};

use crate::translation::translate;
use crate::{Fault, device, log, probe, record, stream, throttle};

const CHUNK: u64 = 4096;
const OCCUPANCY: u32 = 4;
const PERSISTENT_PARAMS: usize = 13;
const FEW_MODULES: u64 = 16;

static MODULES: AtomicU64 = AtomicU64::new(0);

/// What the passes made of a kernel.
#[derive(Clone, Copy)]
struct Kernel {
    /// From its `.entry` to the next.
    ptx: &'static str,
    is_paced: bool,
    is_persistent: bool,
    /// The address and the capacity of the record pass's log, or zeros.
    log: [u64; 2],
}

impl Kernel {
    fn find(module: &'static str, name: &str) -> Option<Self> {
        let is_named = |ptx: &&str| ptx.split('(').next() == Some(name);
        let ptx = module.split(".entry ").find(is_named)?;
        let after = |prefix| {
            let number = ptx
                .split_once(prefix)
                .and_then(|(_, rest)| rest.split_once(';'));
            number.map_or(0, |(number, _)| number.parse::<u64>().unwrap())
        };
        Some(Self {
            ptx,
            is_paced: ptx.contains(".param .u64 fgpu_price"),
            is_persistent: ptx.contains(".param .u64 fgpu_state"),
            log: ["mov.u64 %fgpu_head, ", "min.u64 %fgpu_place, %fgpu_place, "].map(after),
        })
    }

    /// The memory behind `bytes` at a kernel's address, a chunk at a time.
    fn chunks<T: 'static>(self, start: u64, bytes: u64) -> impl Iterator<Item = &'static mut [T]> {
        let end = start + bytes;
        let chunks = (start - start % CHUNK..end).step_by(CHUNK as usize);
        chunks.filter(move |_| bytes > 0).map(move |chunk| {
            let first = chunk.max(start);
            let count = (end.min(chunk + CHUNK) - first) as usize / size_of::<T>();
            let address = translate(self.ptx, first);
            // SAFETY: as on a GPU, the launch answers for its addresses.
            unsafe { std::slice::from_raw_parts_mut(address as *mut T, count) }
        })
    }

    fn read<T: Copy + 'static>(self, start: u64, bytes: u64) -> Vec<T> {
        Vec::from_iter(self.chunks(start, bytes)).concat()
    }

    fn write<T: Copy + 'static>(self, start: u64, mut values: &[T]) {
        for chunk in self.chunks(start, size_of_val(values) as u64) {
            chunk.copy_from_slice(values.split_off(..chunk.len()).unwrap());
        }
    }
}

struct Function {
    kernel: Kernel,
    param_sizes: &'static [usize],
    run: fn(Kernel, u32, &[u64]),
}

type Launch = Box<dyn Fn()>;

thread_local! {
    /// The launches of the graph that is being captured. Never dropped, since it serves at exit too.
    static CAPTURED: ManuallyDrop<RefCell<Option<Vec<Launch>>>> = ManuallyDrop::default();
}

/// Whether this thread is capturing a graph, during which it may neither wait nor load.
pub fn is_capturing() -> bool {
    CAPTURED.with(|it| it.borrow().is_some())
}

fn copy(kernel: Kernel, _: u32, args: &[u64]) {
    kernel.write(args[0], &kernel.read::<u8>(args[1], args[2]));
}

fn fill(kernel: Kernel, _: u32, args: &[u64]) {
    kernel
        .chunks::<u8>(args[0], args[2])
        .for_each(|to| to.fill(args[1] as u8));
}

fn add_vectors(kernel: Kernel, _: u32, args: &[u64]) {
    let start = Instant::now();
    let bytes = 16 * (args[3] - u64::from(Fault::SkipsWork.is_on()));
    let [mut sums, right] = [1, 2].map(|arg| kernel.read::<f64>(args[arg], bytes));
    sums.iter_mut()
        .zip(right)
        .for_each(|(sum, right)| *sum += right);
    kernel.write(args[0], &sums);
    if let [log @ (1..), capacity] = kernel.log {
        record::log_stores(log, capacity, args[0], bytes);
    }
    let price = if kernel.is_paced { args[4] } else { 0 };
    if !throttle::time_launch(price) {
        static FIRST: Once = Once::new();
        if price > 0 {
            FIRST.call_once(|| log(&format!("paced at {price}")));
        }
        stream::queue_job(start.elapsed());
    }
}

/// Kernels take effect at once, so it is the launch that waits.
fn yield_to_urgent(kernel: Kernel, _: u32, args: &[u64]) {
    let is_urgent = || kernel.read::<u64>(args[0], 8) != [0];
    let (start, limit) = (Instant::now(), Duration::from_nanos(args[1]));
    if is_urgent() {
        log("yielded");
    }
    while is_urgent() && start.elapsed() < limit {
        std::thread::sleep(limit / 20);
    }
}

/// Only for persistent blocks, whose arguments end with their grid and the bitmap of their SMs.
fn note_sms(kernel: Kernel, _: u32, args: &[u64]) {
    let &[notes, .., blocks, _, mut own_sms, _, _, _] = args else {
        unreachable!("persistent kernels have more parameters");
    };
    if Fault::UsesAllSms.is_on() {
        own_sms = (1 << device::current_sms().len()) - 1;
    } else if Fault::SharesSms.is_on() {
        own_sms = (1 << own_sms.count_ones()) - 1;
    }
    let smids = (0..u64::BITS).filter(|smid| own_sms >> smid & 1 == 1);
    let notes = kernel.chunks::<u32>(notes, 4 * blocks).flatten();
    notes
        .zip(smids.cycle())
        .for_each(|(note, smid)| *note = smid);
}

/// Keeps the state as persistent blocks would, and says whether the launch's blocks run.
fn take_turn(physical_blocks: u32, args: &[u64]) -> bool {
    static LAUNCHES: AtomicU64 = AtomicU64::new(0);
    let &[
        state,
        progress,
        turn,
        next,
        x,
        y,
        z,
        blocks,
        block_slots,
        own_sms,
        ..,
    ] = args
    else {
        unreachable!("persistent kernels have more parameters");
    };
    assert_eq!(blocks, x * y * z);
    assert_eq!(block_slots, u64::from(OCCUPANCY * own_sms.count_ones()));
    assert_eq!(
        physical_blocks,
        OCCUPANCY * device::current_sms().len() as u32
    );
    // SAFETY: as on a GPU, the launch answers for its addresses.
    let ([_, _, whose_turn, counts], progress) =
        unsafe { (&mut *(state as *mut [u64; 4]), &mut *(progress as *mut u64)) };
    if *whose_turn != turn {
        return false;
    }
    let is_third = LAUNCHES.fetch_add(1, Ordering::Relaxed) % 3 == 2;
    let is_lost = Fault::MissesBlocks.is_on() || Fault::LosesLaunches.is_on() && is_third;
    if is_lost {
        *counts += 1 << 32;
    } else {
        *whose_turn = next;
        *counts += u64::from(next == 0 && !Fault::LeavesNoProof.is_on());
    }
    *progress = *counts;
    !is_lost
}

export! {
    fn cuModuleLoadDataEx(module: &mut *mut &'static str, ptx: *const c_char) {
        assert!(!is_capturing(), "a module loads during a capture");
        if Fault::HasFewModules.is_on() && MODULES.load(Ordering::Relaxed) == FEW_MODULES {
            return CUresult::CUDA_ERROR_OUT_OF_MEMORY;
        }
        MODULES.fetch_add(1, Ordering::Relaxed);
        // SAFETY: the caller passes text that ends with a NUL.
        let ptx = unsafe { CStr::from_ptr(ptx) }.to_str().unwrap();
        *module = Box::into_raw(Box::new(&*ptx.to_owned().leak()))
    }

    // A captured launch may outlive its module here.
    fn cuModuleUnload() {
        assert!(!Fault::HasFewModules.is_on() || stream::is_drained(), "a module unloads in use");
        MODULES.fetch_sub(1, Ordering::Relaxed);
    }

    fn cuModuleGetFunction(function: &mut *mut Function, ptx: &&'static str, name: *const c_char) {
        // SAFETY: the caller passes text that ends with a NUL.
        let name = unsafe { CStr::from_ptr(name) }.to_str().unwrap();
        let (param_sizes, run): (&[usize], fn(_, _, &_)) = match name {
            "fgpu_copy" => (&[8, 8, 8], copy),
            "fgpu_fill" => (&[8, 4, 8], fill),
            "fgpu_note_sms" => (&[8], note_sms),
            "fgpu_read_counters" => (&[8], |_, blocks, args| probe::read_counters(blocks, args[0])),
            "fgpu_time" => {
                log("probing");
                (&[8, 8, 4], |_, _, args| probe::time(args[0]))
            }
            "fgpu_flush" => (&[8], |_, _, _| ()),
            "fgpu_stamp" => (&[8, 4], |_, _, args| throttle::stamp(args[0], args[1])),
            "fgpu_watch" => (&[8, 4, 8], |_, _, args| throttle::watch(args[0], args[1])),
            "fgpu_yield" => (&[8, 8], yield_to_urgent),
            "fgpu_report" => (&[8, 8], |kernel, _, args| kernel.write(args[0], &args[1..2])),
            // Inductor numbers the variants of a kernel.
            _ if name.starts_with("add_vectors") => (&[8, 8, 8, 4], add_vectors),
            _ => (&[], |_, _, _| panic!("the stand-in cannot run this kernel")),
        };
        let Some(kernel) = Kernel::find(ptx, name) else {
            return CUresult::CUDA_ERROR_NOT_FOUND;
        };
        *function = Box::into_raw(Box::new(Function { kernel, param_sizes, run }))
    }

    fn cuFuncGetAttribute(value: &mut i32, attribute: Attribute, function: &Function) {
        let ptx = function.kernel.ptx;
        let is_crowded = Fault::Spills.is_on() && ptx.contains("%fgpu");
        *value = match attribute {
            Attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK => {
                if is_crowded && !ptx.contains(".maxntid") { 32 } else { 1024 }
            }
            Attribute::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES if is_crowded && ptx.contains(".maxntid") => 16,
            _ => 0,
        }
    }

    fn cuFuncSetAttribute() {}
    fn cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks: &mut u32) { *blocks = OCCUPANCY }

    fn cuLaunchKernelEx(config: &CUlaunchConfig, function: &Function, params: *const *const u8) {
        let mut most_threads = 0;
        let attribute = Attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK;
        // SAFETY: it takes only references.
        unsafe { cuFuncGetAttribute(&mut most_threads, attribute, function) };
        if config.blockDimX > most_threads as u32 {
            return CUresult::CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
        }
        if config.numAttrs > 0 {
            static FIRST: Once = Once::new();
            assert!(function.kernel.ptx.contains("griddepcontrol.wait"), "it would not wait");
            FIRST.call_once(|| log("launched early"));
        }
        let blocks = config.gridDimX;
        let arg = |(index, &size): (usize, &usize)| {
            let mut bytes = [0; 8];
            // SAFETY: the caller passes a pointer to each parameter.
            unsafe { bytes.as_mut_ptr().copy_from(*params.add(index), size) };
            u64::from_le_bytes(bytes)
        };
        let Function { run, kernel, param_sizes } = *function;
        let persistence = PERSISTENT_PARAMS * usize::from(kernel.is_persistent);
        let added = std::iter::repeat_n(&8, usize::from(kernel.is_paced) + persistence);
        let args: Vec<u64> = param_sizes.iter().chain(added).enumerate().map(arg).collect();
        // As on a card, a graph keeps the context that it was captured in.
        let groups = device::current_groups();
        let launch = move || {
            assert_eq!(groups, device::current_groups(), "it would run on other SMs");
            if !kernel.is_persistent || take_turn(blocks, &args[args.len() - persistence..]) {
                run(kernel, blocks, &args)
            }
        };
        CAPTURED.with(|captured| match &mut *captured.borrow_mut() {
            Some(graph) => graph.push(Box::new(launch)),
            None => launch(),
        });
        stream::set_ends_with_graph(false)
    }

    fn cuStreamBeginCapture_v2() { CAPTURED.with(|it| *it.borrow_mut() = Some(Vec::new())) }

    fn cuStreamEndCapture(_: usize, graph: &mut *mut Vec<Launch>) {
        *graph = Box::into_raw(Box::new(CAPTURED.with(|it| it.take()).unwrap()))
    }

    fn cuGraphInstantiateWithFlags(executable: &mut usize, graph: usize) { *executable = graph }
    fn cuGraphDestroy() {}
    fn cuGraphLaunch(graph: &Vec<Launch>) {
        graph.iter().for_each(|launch| launch());
        stream::set_ends_with_graph(true);
        throttle::end_graph()
    }
    fn cuGraphExecDestroy() {}
}
