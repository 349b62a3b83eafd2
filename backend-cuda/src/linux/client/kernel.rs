//! Kernels, and what a launch gives them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use fgpu_core::{Bytes, CHUNK, Dim3};
use fgpu_ptx::{ParameterType, Pointers};

use super::state::ClientState;
use super::{Buffer, Error, GraphLaunch, attempt};
use crate::linux::compiler::arguments::{Value, bind};
use crate::linux::compiler::{locate, symbols};
use crate::linux::protocol::PinCause;
use crate::linux::runtime::{KernelId, Launch, ModuleId, Source, Variables};

/// Loaded PTX.
#[derive(Clone)]
pub struct Module {
    id: ModuleId,
    signatures: BTreeMap<String, Vec<ParameterType>>,
    /// Why a kernel cannot be colored. That is an error only for a program that asks for it.
    refusals: BTreeMap<String, String>,
    state: Arc<ClientState>,
}

impl Module {
    pub(super) fn load(state: &Arc<ClientState>, ptx: &str) -> Result<Self> {
        state.check_outside_graph()?;
        let parsed = fgpu_ptx::Module::parse(ptx)?;
        let signature = |(symbol, _): (&str, _)| Some((symbol.into(), parsed.signature(symbol)?));
        let signatures: BTreeMap<String, _> = parsed.kernels().filter_map(signature).collect();
        let is_colored = !state.lease.colors.is_empty();
        let (mut kernels, mut refusals) = (Vec::new(), BTreeMap::new());
        for symbol in signatures.keys() {
            if is_colored && let Err(error) = parsed.check_colorable(symbol) {
                refusals.insert(symbol.clone(), locate(ptx, &error).to_string());
            } else {
                kernels.push(symbol.clone());
            }
        }
        if let Some(refusal) = refusals.values().next().filter(|_| kernels.is_empty()) {
            bail!("{refusal}");
        }
        if Variables::of(ptx, &kernels)?.have_state_in_module(is_colored) {
            state.session.pin(PinCause::Variables, true)?;
        }
        let source = Source {
            ptx: ptx.to_owned(),
            kernels,
            // A program may pass any address as a number.
            pointers: Pointers::Any,
            anchors: None,
            fills: Vec::new(),
        };
        let mut runtime = state.enter_for_work()?;
        let (id, pacing) = (runtime.add_module(source, CHUNK)?, runtime.pacing());
        runtime.load(id, &pacing)?;
        Ok(Self {
            id,
            signatures,
            refusals,
            state: Arc::clone(state),
        })
    }

    /// The kernel with this name in the PTX, or in its C++ source.
    pub fn kernel(&self, name: &str) -> Result<Kernel, Error> {
        attempt(|| {
            let known = Vec::from_iter(self.signatures.keys().map(String::as_str));
            let symbol = symbols::find(name, &known)?;
            if let Some(refusal) = self.refusals.get(symbol) {
                bail!("{refusal}");
            }
            Ok(Kernel {
                name: name.to_owned(),
                id: KernelId {
                    module: self.id,
                    symbol: symbol.to_owned(),
                },
                signature: self.signatures[symbol].clone(),
                state: Arc::clone(&self.state),
            })
        })
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Module({:?})", self.signatures.keys())
    }
}

/// A kernel of a [`Module`].
#[derive(Clone)]
pub struct Kernel {
    name: String,
    id: KernelId,
    signature: Vec<ParameterType>,
    state: Arc<ClientState>,
}

impl Kernel {
    pub(super) fn launch(
        &self,
        user: &Arc<ClientState>,
        shape: Shape,
        args: &[Arg<'_>],
    ) -> Result<Launch> {
        (user.check_own(&self.state)).context("the kernel cannot be used")?;
        let kernel = &self.name;
        let launch = GraphLaunch {
            kernel,
            shape,
            args,
        };
        bind_launch(user, self.id.clone(), &self.signature, &launch)
    }
}

/// Gives the arguments of `launch` the types of the kernel's `signature`.
pub(super) fn bind_launch(
    user: &Arc<ClientState>,
    kernel: KernelId,
    signature: &[ParameterType],
    launch: &GraphLaunch<'_>,
) -> Result<Launch> {
    let values = launch.args.iter().map(|arg| match arg.0 {
        Given::Buffer(buffer) => Ok(Value::Address(buffer.region_for(user)?.address)),
        Given::Value(value) => Ok(value),
    });
    let values: Vec<_> = values.collect::<Result<_>>()?;
    Ok(Launch {
        kernel,
        shared_memory: launch.shape.shared_memory,
        grid: launch.shape.grid,
        block: launch.shape.block,
        params: bind(launch.kernel, signature, &values)?,
        concurrency: 1,
    })
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel({:?})", self.name)
    }
}

/// A launch's blocks, threads and dynamic shared memory.
///
/// ```
/// # use fgpu_cuda as fgpu;
/// use fgpu::client::Shape;
///
/// let tiles = Shape::new((64, 64), (16, 16)).shared_memory(2048);
/// assert_eq!(tiles, Shape::new((64, 64, 1), (16, 16, 1)).shared_memory(2048));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    grid: Dim3,
    block: Dim3,
    shared_memory: Bytes,
}

impl Shape {
    /// Each is a number, a pair or a triple.
    pub fn new(grid: impl Into<Dim3>, block: impl Into<Dim3>) -> Self {
        Self {
            grid: grid.into(),
            block: block.into(),
            shared_memory: Bytes(0),
        }
    }

    /// With so many bytes of dynamic shared memory for each block.
    #[must_use]
    pub fn shared_memory(mut self, bytes: usize) -> Self {
        self.shared_memory = Bytes(bytes as u64);
        self
    }
}

/// An argument: a buffer, a number, or the bytes of a struct.
///
/// A number takes the type of its parameter. One that does not fit it is refused.
#[derive(Clone, Copy, Debug)]
pub struct Arg<'a>(Given<'a>);

#[derive(Clone, Copy, Debug)]
enum Given<'a> {
    Buffer(&'a Buffer),
    Value(Value<'a>),
}

impl<'a> Arg<'a> {
    pub(super) fn buffer(&self) -> Option<&'a Buffer> {
        match self.0 {
            Given::Buffer(buffer) => Some(buffer),
            Given::Value(_) => None,
        }
    }
}

impl<'a> From<&'a Buffer> for Arg<'a> {
    fn from(buffer: &'a Buffer) -> Self {
        Self(Given::Buffer(buffer))
    }
}

impl<'a> From<&'a [u8]> for Arg<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self(Given::Value(Value::Bytes(bytes)))
    }
}

macro_rules! from_numbers {
    ($variant:ident: $($number:ty),*) => {$(
        impl From<$number> for Arg<'_> {
            fn from(number: $number) -> Self {
                Self(Given::Value(Value::$variant(number as _)))
            }
        }
    )*};
}
from_numbers!(Integer: i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);
from_numbers!(Real: f32, f64);
