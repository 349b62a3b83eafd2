//! Each job done the obvious way, from nothing but its buffers and its launches' arguments.

use bytemuck::Pod;
use fgpu_core::{Arg, Launch, Mismatch, Role, Step, Workload};
use half::f16;

use crate::{graphs, is_graph, networks};

/// A workload's buffers on the host. Inputs are filled, and all other bytes are 0xFF.
#[derive(Clone)]
pub struct Memory<'a> {
    workload: &'a dyn Workload,
    buffers: Vec<Vec<u128>>,
}

impl<'a> Memory<'a> {
    pub fn new(workload: &'a dyn Workload) -> Self {
        let program = workload.program();
        let sizes = program.buffers.iter().map(|buffer| buffer.size.0 as usize);
        let buffers = sizes
            .map(|size| vec![u128::MAX; size.div_ceil(16)])
            .collect();
        let mut memory = Self { workload, buffers };
        for (id, buffer) in program.buffers_with(Role::Input) {
            workload.fill(id, memory.get_mut(&buffer.name));
        }
        memory
    }

    fn find(&self, name: &str) -> (usize, usize) {
        let buffers = &self.workload.program().buffers;
        let index = buffers
            .iter()
            .position(|buffer| buffer.name == name)
            .unwrap();
        (index, buffers[index].size.0 as usize)
    }

    pub fn get<T: Pod>(&self, name: &str) -> &[T] {
        let (index, size) = self.find(name);
        &bytemuck::cast_slice(&self.buffers[index])[..size / size_of::<T>()]
    }

    pub fn get_mut<T: Pod>(&mut self, name: &str) -> &mut [T] {
        let (index, size) = self.find(name);
        &mut bytemuck::cast_slice_mut(&mut self.buffers[index])[..size / size_of::<T>()]
    }

    pub fn set<T: Pod>(&mut self, name: &str, value: impl Fn(&Self, usize) -> T) {
        let values: Vec<T> = (0..self.get::<T>(name).len())
            .map(|i| value(self, i))
            .collect();
        self.get_mut(name).copy_from_slice(&values);
    }

    pub fn check(&self) -> Result<(), Mismatch> {
        let outputs = self.workload.program().buffers_with(Role::Output);
        let outputs = outputs.map(|(id, buffer)| (id, self.get(&buffer.name)));
        self.workload.check(&outputs.collect())
    }
}

pub fn launches(workload: &dyn Workload) -> impl Iterator<Item = (usize, &Launch)> {
    let steps = workload.program().steps.iter().enumerate();
    steps.filter_map(|(index, step)| match step {
        Step::Launch(launch) => Some((index, launch)),
        _ => None,
    })
}

/// The buffers after a job of `kind`.
pub fn solve<'a>(kind: &str, workload: &'a dyn Workload) -> Memory<'a> {
    let mut memory = Memory::new(workload);
    let (_, launch) = launches(workload).next().unwrap();
    let arg = |index: usize| match launch.args[index] {
        Arg::U32(value) => value,
        Arg::F32(value) => value.to_bits(),
        other => panic!("{other:?} is not a number"),
    };
    match kind {
        "mm" => multiply(&mut memory, arg(3) as usize, arg(4) as usize),
        "tiled-gemm" => memory.set("product", |m, i| {
            let (size, left, right) =
                (arg(3) as usize, m.get::<f64>("left"), m.get::<f64>("right"));
            (0..size)
                .map(|k| left[i / size * size + k] * right[k * size + i % size])
                .sum::<f64>()
        }),
        "sn" => sort(&mut memory),
        "va" => memory.set("sum", |m, i| {
            m.get::<f64>("left")[i] + m.get::<f64>("right")[i]
        }),
        "sp" => memory.set("products", |m, vector| {
            let part = |name| m.get(name).chunks(arg(4) as usize).nth(vector).unwrap();
            dot(part("left"), part("right"))
        }),
        "fwt" => convolve(&mut memory),
        "cfd" => step_euler(&mut memory),
        "alexnet" => networks::alexnet(&mut memory),
        "decode" => networks::decode(&mut memory),
        _ if is_graph(kind) => graphs::solve(kind, workload, &mut memory),
        "stencil" => step_heat(&mut memory, [2, 3, 4].map(|index| arg(index) as usize)),
        "synthetic" => memory.set("sums", |m, thread| {
            let place = |access: usize| match &*workload.program().kernels[0].name {
                "mix_sequential" => access,
                "mix_strided" => {
                    access % (arg(2) as usize / 256) * 256 + access / (arg(2) as usize / 256)
                }
                _ => gather_place(access as u32, arg(3), arg(2)),
            };
            let places = (0..8).map(|k| place((thread / 256 * 8 + k) * 256 + thread % 256));
            let words = places.flat_map(|place| m.get::<[f32; 4]>("elements")[place]);
            words
                .map(|word| (0..arg(4)).fold(word, |x, _| x + 1.0))
                .sum::<f32>()
        }),
        "read" => memory.set("sums", |m, warp| {
            let words = &m.get::<u32>("words")[1024 * warp..][..1024];
            wrapping_sum((0..launch.grid.0[1]).flat_map(|_| words.iter().copied()))
        }),
        "copy" => memory.set("target", |m, i| m.get::<u128>("source")[i]),
        "write" => memory.set("words", |_, i| {
            arg(1).wrapping_add(arg(2).wrapping_mul(i as u32))
        }),
        "gather" => memory.set("sums", |m, thread| {
            let places = (0..16).map(|k| gather_place(16 * thread as u32 + k, arg(3), arg(2)));
            wrapping_sum(places.map(|place| m.get("words")[place]))
        }),
        "chase" => memory.set("ends", |m, chain| {
            let next = |node: u32, _| m.get("nodes")[32 * node as usize];
            (0..arg(3)).fold(m.get("starts")[chain], next)
        }),
        "fma" => memory.set("digests", |m, thread| {
            let next = |x: f32, _| x.mul_add(x, f32::from_bits(arg(2)));
            let starts = m.get("starts").iter().skip(thread % 32).step_by(32);
            wrapping_sum(starts.map(|&x| (0..arg(3)).fold(x, next).to_bits()))
        }),
        "tensor" => accumulate(&mut memory, arg(2)),
        _ => panic!("`{kind}` has no solution here"),
    }
    memory
}

pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn wrapping_sum(words: impl Iterator<Item = u32>) -> u32 {
    words.fold(0, u32::wrapping_add)
}

fn gather_place(access: u32, salt: u32, count: u32) -> usize {
    let mut x = (access ^ salt).wrapping_mul(0x9E37_79B1);
    for _ in 0..2 {
        x = (x ^ x >> 16).wrapping_mul(0x9E37_79B1);
    }
    (x as usize * count as usize) >> 32
}

fn multiply(memory: &mut Memory, inner: usize, columns: usize) {
    memory.set("product", |m, i| {
        let (left, right) = (m.get::<f32>("left"), m.get::<f32>("right"));
        let term = |k| left[i / columns * inner + k] * right[k * columns + i % columns];
        (0..inner).map(term).sum::<f32>()
    });
}

fn step_heat(memory: &mut Memory, [width, height, depth]: [usize; 3]) {
    memory.set("next", |m, i| {
        let at = |x: usize, y: usize, z: usize| {
            m.get::<f32>("field")
                [(z.min(depth - 1) * height + y.min(height - 1)) * width + x.min(width - 1)]
        };
        let (x, y, z) = (i % width, i / width % height, i / width / height);
        let before = at(x.max(1) - 1, y, z) + at(x, y.max(1) - 1, z) + at(x, y, z.max(1) - 1);
        let after = at(x + 1, y, z) + at(x, y + 1, z) + at(x, y, z + 1);
        0.25 * at(x, y, z) + 0.125 * (before + after)
    });
}

fn sort(memory: &mut Memory) {
    let (keys, values) = (
        memory.get::<u32>("input_keys"),
        memory.get::<u32>("input_values"),
    );
    let mut pairs: Vec<_> = keys.iter().copied().zip(values.iter().copied()).collect();
    pairs.sort_unstable();
    memory.set("keys", |_, i| pairs[i].0);
    memory.set("values", |_, i| pairs[i].1);
}

/// By transforms in `f32`, which shows that they are exact.
fn convolve(memory: &mut Memory) {
    let transform = |mut data: Vec<f32>| {
        for stride in (0..data.len().ilog2()).rev().map(|bit| 1 << bit) {
            for i in (0..data.len()).filter(|i| i & stride == 0) {
                let (a, b) = (data[i], data[i + stride]);
                (data[i], data[i + stride]) = (a + b, a - b);
            }
        }
        data
    };
    let [signal, kernel] =
        ["signal", "padded_kernel"].map(|name| transform(memory.get(name).to_vec()));
    let products = signal
        .iter()
        .zip(&kernel)
        .map(|(a, b)| a * b / signal.len() as f32);
    memory
        .get_mut("result")
        .copy_from_slice(&transform(products.collect()));
}

/// In `f32`, as on the GPU.
fn step_euler(memory: &mut Memory) {
    let [initial, surfaces, normals] =
        ["initial", "surfaces", "normals"].map(|name| memory.get::<f32>(name));
    let (neighbors, cells) = (memory.get::<i32>("neighbors"), surfaces.len());
    let state_of = |states: &[f32], cell| [0, 1, 2, 3, 4].map(|f| states[f * cells + cell]);
    let pressure = |u: [f32; 5]| 0.4 * (u[4] - 0.5 * dot(&u[1..4], &u[1..4]) / u[0]);
    let sound = |u: [f32; 5]| (1.4 * pressure(u) / u[0]).sqrt();
    let flux_and_wave = |u: [f32; 5], n: [f32; 3]| {
        let (v, p) = (dot(&u[1..4], &n) / u[0], pressure(u));
        let [x, y, z] = [0, 1, 2].map(|axis| u[1 + axis] * v + p * n[axis]);
        (
            [u[0] * v, x, y, z, (u[4] + p) * v],
            v.abs() + sound(u) * dot(&n, &n).sqrt(),
        )
    };

    let mut states = initial.to_vec();
    for divisor in [3.0, 2.0, 1.0] {
        let latest = states.clone();
        for cell in 0..cells {
            let (start, u) = (state_of(initial, cell), state_of(&latest, cell));
            let mut net = [0.0; 5];
            for face in 0..4 {
                let normal = [0, 1, 2].map(|axis| normals[(3 * face + axis) * cells + cell]);
                let w = match neighbors[face * cells + cell] {
                    -1 => [u[0], u[1], u[2], -u[3], u[4]],
                    -2 => [1.0, 1.5, 0.0, 0.0, 3.625],
                    other => state_of(&latest, other as usize),
                };
                let ((fu, a), (fw, b)) = (flux_and_wave(u, normal), flux_and_wave(w, normal));
                (0..5).for_each(|f| net[f] += 0.5 * (a.max(b) * (w[f] - u[f]) - fu[f] - fw[f]));
            }
            let fastest = dot(&start[1..4], &start[1..4]).sqrt() / start[0] + sound(start);
            let step = 1.0 / (divisor * surfaces[cell] * fastest);
            (0..5).for_each(|f| states[f * cells + cell] = start[f] + step * net[f]);
        }
    }
    memory.get_mut("states").copy_from_slice(&states);
}

/// Product by product in `f32`, as on the GPU.
fn accumulate(memory: &mut Memory, iterations: u32) {
    let widen = |&bits: &u16| f16::from_bits(bits).to_f32();
    let operands: Vec<f32> = memory.get("operands").iter().map(widen).collect();
    let rows: Vec<&[f32]> = operands.chunks(16).collect();
    let digest = wrapping_sum((0..32 * 32).map(|i| {
        let [a, b] = [0, 32].map(|matrix| dot(rows[matrix + i / 32], rows[64 + i % 32]));
        let sum = (0..iterations).fold(0.0, |sum, _| sum + a + b) + a;
        (sum as i32 as u32).wrapping_mul(2 * i as u32 + 1)
    }));
    memory.get_mut("digests").fill(digest << 1 | 1);
}
