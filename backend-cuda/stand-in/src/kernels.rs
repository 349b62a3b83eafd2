//! The kernels that the stand-in knows by name. An untranslated colored address is a segfault.

use std::cell::RefCell;
use std::ffi::{CStr, c_char};
use std::mem::ManuallyDrop;
use std::sync::Once;

use cudarc::driver::sys::CUresult;

use crate::{Fault, device, log, memory, probe, record, stream};

const CHUNK: u64 = 4096;
const OCCUPANCY: u32 = 4;
const PERSISTENT_PARAMS: usize = 10;

/// The constants of the translation in a module's PTX; all zero if it was not colored.
#[derive(Clone, Copy)]
struct Module {
    base: u64,
    length: u64,
    masks: [u64; 2],
    is_paced: bool,
    is_persistent: bool,
    /// The address and the capacity of the record pass's log, or zeros.
    log: [u64; 2],
}

impl Module {
    fn parse(ptx: &str) -> Self {
        let first_translation = ptx.split("selp.b32 %fgpu_high").next().unwrap();
        let after = |prefix, occurrence: usize| {
            let rest = first_translation.split(prefix).nth(1 + occurrence);
            let number = rest.and_then(|rest| rest.split_once(';'));
            number.map_or(0, |(number, _)| number.parse::<u64>().unwrap())
        };
        Self {
            base: after("sub.u32 %fgpu_bit, %fgpu_high, ", 0) << 32,
            length: after("setp.lt.u32 %fgpu_inside, %fgpu_bit, ", 0) << 32,
            masks: [0, 1].map(|bit| after("and.b32 %fgpu_bit, %fgpu_low, ", bit)),
            is_paced: ptx.contains(".param .u64 fgpu_price"),
            is_persistent: ptx.contains(".param .u64 fgpu_state"),
            log: ["mov.u64 %fgpu_head, ", "min.u64 %fgpu_place, %fgpu_place, "]
                .map(|it| after(it, 0)),
        }
    }

    /// The memory behind `bytes` at a kernel's address, a chunk at a time.
    fn chunks<T: 'static>(self, start: u64, bytes: u64) -> impl Iterator<Item = &'static mut [T]> {
        let end = start + bytes;
        let chunks = (start - start % CHUNK..end).step_by(CHUNK as usize);
        chunks.filter(move |_| bytes > 0).map(move |chunk| {
            let mut address = chunk.max(start);
            let count = (end.min(chunk + CHUNK) - address) as usize / size_of::<T>();
            if address.wrapping_sub(self.base) < self.length {
                address += self.length * (1 + memory::parities(address, self.masks));
            }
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
    module: Module,
    param_sizes: &'static [usize],
    run: fn(Module, u32, &[u64]),
}

type Launch = Box<dyn Fn()>;

thread_local! {
    /// The launches of the graph that is being captured. Never dropped, since it serves at exit too.
    static CAPTURED: ManuallyDrop<RefCell<Option<Vec<Launch>>>> = ManuallyDrop::default();
}

fn copy(module: Module, _: u32, args: &[u64]) {
    module.write(args[0], &module.read::<u8>(args[1], args[2]));
}

fn fill(module: Module, _: u32, args: &[u64]) {
    module
        .chunks::<u8>(args[0], args[2])
        .for_each(|to| to.fill(args[1] as u8));
}

fn add_vectors(module: Module, _: u32, args: &[u64]) {
    let start = std::time::Instant::now();
    let bytes = 16 * (args[3] - u64::from(Fault::SkipsWork.is_on()));
    let [mut sums, right] = [1, 2].map(|arg| module.read::<f64>(args[arg], bytes));
    sums.iter_mut()
        .zip(right)
        .for_each(|(sum, right)| *sum += right);
    module.write(args[0], &sums);
    if let [log @ (1..), capacity] = module.log {
        record::log_stores(log, capacity, args[0], bytes);
    }
    stream::queue_job(start.elapsed());
}

/// Only for persistent blocks, whose arguments end with their grid and the bitmap of their SMs.
fn note_sms(module: Module, _: u32, args: &[u64]) {
    let &[notes, .., blocks, _, mut own_sms, _, _, _] = args else {
        unreachable!("persistent kernels have more parameters");
    };
    if Fault::IgnoresSeats.is_on() {
        own_sms = (1 << device::current_sms().len()) - 1;
    } else if Fault::SharesSeats.is_on() {
        own_sms = (1 << own_sms.count_ones()) - 1;
    }
    let smids = (0..u64::BITS).filter(|smid| own_sms >> smid & 1 == 1);
    let notes = module.chunks::<u32>(notes, 4 * blocks).flatten();
    notes
        .zip(smids.cycle())
        .for_each(|(note, smid)| *note = smid);
}

/// Leaves the record that persistent blocks would, and says whether they found a seat.
fn take_seats(physical_blocks: u32, args: &[u64]) -> bool {
    let &[state, x, y, z, blocks, seats, own_sms, ..] = args else {
        unreachable!("persistent kernels have more parameters");
    };
    assert_eq!(blocks, x * y * z);
    assert_eq!(seats, u64::from(OCCUPANCY * own_sms.count_ones()));
    assert_eq!(
        physical_blocks,
        OCCUPANCY * device::current_sms().len() as u32
    );
    // SAFETY: as on a GPU, the launch answers for its addresses.
    let [_, _, verified, mismatch] = unsafe { &mut *(state as *mut [u64; 4]) };
    if Fault::MissesBlocks.is_on() {
        *mismatch = blocks << 32;
        return false;
    }
    *verified += u64::from(!Fault::LeavesNoProof.is_on());
    true
}

export! {
    fn cuModuleLoadDataEx(module: &mut *mut Module, ptx: *const c_char) {
        // SAFETY: the caller passes text that ends with a NUL.
        let ptx = unsafe { CStr::from_ptr(ptx) }.to_str().unwrap();
        *module = Box::into_raw(Box::new(Module::parse(ptx)))
    }

    fn cuModuleUnload(_: Box<Module>) {}

    fn cuModuleGetFunction(function: &mut *mut Function, module: &Module, name: *const c_char) {
        // SAFETY: the caller passes text that ends with a NUL.
        let (param_sizes, run): (&[usize], fn(_, _, &_)) = match unsafe { CStr::from_ptr(name) }.to_bytes() {
            b"fgpu_copy" => (&[8, 8, 8], copy),
            b"fgpu_fill" => (&[8, 4, 8], fill),
            b"fgpu_note_sms" => (&[8], note_sms),
            b"fgpu_read_counters" => (&[8], |_, blocks, args| probe::read_counters(blocks, args[0])),
            b"fgpu_time" => {
                log("probing");
                (&[8, 8, 4], |_, _, args| probe::time(args[0]))
            }
            b"fgpu_flush" => (&[8], |_, _, _| ()),
            b"add_vectors" => (&[8, 8, 8, 4], add_vectors),
            _ => return CUresult::CUDA_ERROR_NOT_FOUND,
        };
        *function = Box::into_raw(Box::new(Function { module: *module, param_sizes, run }))
    }

    fn cuFuncGetAttribute(local_memory: &mut i32) {
        *local_memory = if Fault::Spills.is_on() { 16 } else { 0 }
    }

    fn cuFuncSetAttribute() {}
    fn cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks: &mut u32) { *blocks = OCCUPANCY }

    fn cuLaunchKernel(
        function: &Function,
        blocks: u32, _: u32, _: u32,
        _: u32, _: u32, _: u32,
        _: u32,
        _: usize,
        params: *const *const u8,
    ) {
        let arg = |(index, &size): (usize, &usize)| {
            let mut bytes = [0; 8];
            // SAFETY: the caller passes a pointer to each parameter.
            unsafe { bytes.as_mut_ptr().copy_from(*params.add(index), size) };
            u64::from_le_bytes(bytes)
        };
        let Function { run, module, param_sizes } = *function;
        let persistence = PERSISTENT_PARAMS * usize::from(module.is_persistent);
        let added = std::iter::repeat_n(&8, usize::from(module.is_paced) + persistence);
        let args: Vec<u64> = param_sizes.iter().chain(added).enumerate().map(arg).collect();
        if module.is_paced && args[param_sizes.len()] > 0 {
            static FIRST: Once = Once::new();
            FIRST.call_once(|| log(&format!("paced at {}", args[param_sizes.len()])));
        }
        let launch = move || {
            if !module.is_persistent || take_seats(blocks, &args[args.len() - persistence..]) {
                run(module, blocks, &args)
            }
        };
        CAPTURED.with(|captured| match &mut *captured.borrow_mut() {
            Some(graph) => graph.push(Box::new(launch)),
            None => launch(),
        })
    }

    fn cuStreamBeginCapture_v2() { CAPTURED.with(|it| *it.borrow_mut() = Some(Vec::new())) }

    fn cuStreamEndCapture(_: usize, graph: &mut *mut Vec<Launch>) {
        *graph = Box::into_raw(Box::new(CAPTURED.with(|it| it.take()).unwrap()))
    }

    fn cuGraphInstantiateWithFlags(executable: &mut usize, graph: usize) { *executable = graph }
    fn cuGraphDestroy() {}
    fn cuGraphLaunch(graph: &Vec<Launch>) { graph.iter().for_each(|launch| launch()) }
    fn cuGraphExecDestroy() {}
}
