//! Loaded kernels and their launches.

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use cudarc::driver::sys::{self, CUfunction_attribute as Attribute, CUjit_option as JitOption};
use fgpu_core::{Bytes, Dim3};
use fgpu_ptx::Additions;

use super::{Context, Stream, cu};

const LOG_BYTES: usize = 2048;

pub struct Module {
    handle: sys::CUmodule,
    /// By kernel. The parameters' sizes come from the PTX, since a driver before 12.4 does not tell
    /// them.
    kernels: HashMap<String, (Vec<usize>, Additions)>,
    _context: Arc<Context>,
}

impl Module {
    pub fn load(context: &Arc<Context>, ptx: &fgpu_ptx::Module) -> Result<Arc<Self>> {
        let entry = |(name, sizes): (&str, _)| Some((name.into(), (sizes, ptx.additions(name)?)));
        let kernels = ptx.kernels().filter_map(entry).collect();
        let (ptx, mut handle) = (CString::new(ptx.to_string())?, null_mut());
        let mut log = [0_u8; LOG_BYTES + 1];
        let mut options = [
            JitOption::CU_JIT_ERROR_LOG_BUFFER,
            JitOption::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
        ];
        let mut values = [log.as_mut_ptr().cast(), LOG_BYTES as *mut c_void];
        // SAFETY: the image is text that ends with a NUL, and the log has the size that is given.
        let loaded = unsafe {
            let (options, values) = (options.as_mut_ptr(), values.as_mut_ptr());
            cu!(cuModuleLoadDataEx(
                &mut handle,
                ptx.as_ptr().cast(),
                2,
                options,
                values
            ))
        };
        let log = CStr::from_bytes_until_nul(&log)?.to_string_lossy();
        loaded.with_context(|| match log.trim() {
            "" => "the driver cannot load the PTX".into(),
            log => format!("the driver cannot load the PTX: {log}"),
        })?;
        let _context = context.clone();
        Ok(Arc::new(Self {
            handle,
            kernels,
            _context,
        }))
    }

    pub fn function(self: &Arc<Self>, name: &str) -> Result<Function> {
        let kernel = self.kernels.get(name).cloned();
        let (param_sizes, additions) =
            kernel.with_context(|| format!("there is no kernel `{name}`"))?;
        let (symbol, mut handle) = (CString::new(name)?, null_mut());
        // SAFETY: the module is live and the name ends with a NUL.
        unsafe {
            cu!(cuModuleGetFunction(
                &mut handle,
                self.handle,
                symbol.as_ptr()
            ))
        }
        .with_context(|| format!("cannot load kernel `{name}`"))?;
        let function = Function {
            name: name.to_owned(),
            handle,
            param_sizes,
            additions,
            shared_memory: 0,
            carveout: None,
            _module: self.clone(),
        };
        function.with_shared_memory(Bytes(0))
    }

    /// The address of a variable in global or constant memory.
    pub fn variable(&self, name: &str) -> Result<u64> {
        let (symbol, mut address) = (CString::new(name)?, 0);
        // SAFETY: the module is live, the name ends with a NUL, and the size may be left out.
        unsafe {
            cu!(cuModuleGetGlobal_v2(
                &mut address,
                null_mut(),
                self.handle,
                symbol.as_ptr()
            ))
        }
        .with_context(|| format!("cannot find the variable `{name}`"))?;
        Ok(address)
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: every function held an `Arc` of the module.
        _ = unsafe { cu!(cuModuleUnload(self.handle)) };
    }
}

/// The bits of one argument.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Param {
    Word(u32),
    DoubleWord(u64),
    Other(Vec<u8>),
}

impl Param {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Word(value) => bytemuck::bytes_of(value),
            Self::DoubleWord(value) => bytemuck::bytes_of(value),
            Self::Other(bytes) => bytes,
        }
    }
}

#[derive(Clone)]
pub struct Function {
    name: String,
    handle: sys::CUfunction,
    param_sizes: Vec<usize>,
    additions: Additions,
    /// The dynamic bytes of each block, with those that passes added.
    shared_memory: u32,
    /// In percent of the most shared memory that an SM can have. With none, the driver chooses.
    carveout: Option<u32>,
    _module: Arc<Module>,
}

impl Function {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn additions(&self) -> Additions {
        self.additions
    }

    /// The same kernel, launched with so much dynamic shared memory of its own.
    pub fn with_shared_memory(&self, size: Bytes) -> Result<Self> {
        const MOST: Attribute = Attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        let added = Bytes(self.additions.shared_memory.into());
        let too_much = || {
            let refusal = format!("kernel `{}` cannot have {size} of shared memory", self.name);
            match added {
                Bytes(0) => refusal,
                _ => format!("{refusal}, and {added} for its budget or its persistent blocks"),
            }
        };
        let size = Bytes(size.0.saturating_add(added.0));
        let bytes = i32::try_from(size.0).ok().with_context(too_much)?;
        // Beyond 48 KiB a kernel must ask.
        if bytes > 0 && size.0 > self.attribute(MOST)? {
            // SAFETY: the function's module is live.
            unsafe { cu!(cuFuncSetAttribute(self.handle, MOST, bytes)) }.with_context(too_much)?;
        }
        Ok(Self {
            shared_memory: bytes.cast_unsigned(),
            ..self.clone()
        })
    }

    /// How many blocks of this shape fit on one SM, which is at least one.
    pub fn occupancy(&self, block: Dim3) -> Result<u32> {
        let (mut blocks, threads) = (0, block.count().try_into()?);
        // SAFETY: the function's module is live, and the pointer is to a live local.
        unsafe {
            cu!(cuOccupancyMaxActiveBlocksPerMultiprocessor(
                &mut blocks,
                self.handle,
                threads,
                self.shared_memory as usize
            ))
        }?;
        ensure!(
            blocks > 0,
            "no block of {threads} threads of kernel `{}` fits on an SM",
            self.name
        );
        Ok(blocks.try_into()?)
    }

    /// The largest block that its registers allow.
    pub fn most_threads(&self) -> Result<u32> {
        let threads = self.attribute(Attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?;
        Ok(threads.try_into()?)
    }

    /// Each thread's stack and spilled registers.
    pub fn local_memory(&self) -> Result<Bytes> {
        self.attribute(Attribute::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)
            .map(Bytes)
    }

    /// The registers of each thread.
    pub fn registers(&self) -> Result<u32> {
        Ok(self
            .attribute(Attribute::CU_FUNC_ATTRIBUTE_NUM_REGS)?
            .try_into()?)
    }

    pub fn static_shared_memory(&self) -> Result<Bytes> {
        self.attribute(Attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)
            .map(Bytes)
    }

    /// Each block's static and dynamic shared memory.
    pub fn block_shared_memory(&self) -> Result<Bytes> {
        Ok(self.static_shared_memory()? + Bytes(self.shared_memory.into()))
    }

    /// Has its launches ask for `percent` of the most shared memory that an SM can have.
    pub fn prefer_carveout(&mut self, percent: u32) {
        self.carveout = Some(percent);
    }

    fn launch_attributes(&self, follows_kernel: bool) -> Vec<sys::CUlaunchAttribute> {
        use sys::CUlaunchAttributeID as Id;
        // SAFETY: all its fields are numbers, or unions of numbers and pointers.
        let blank: sys::CUlaunchAttribute = unsafe { std::mem::zeroed() };
        let mut attributes = Vec::new();
        if follows_kernel && self.additions.launches_early {
            let early = attributes.push_mut(blank);
            early.id = Id::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
            early.value.programmaticStreamSerializationAllowed = 1;
        }
        if let Some(percent) = self.carveout {
            let carveout = attributes.push_mut(blank);
            carveout.id = Id::CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT;
            carveout.value.sharedMemCarveout = percent;
        }
        attributes
    }

    fn attribute(&self, attribute: Attribute) -> Result<u64> {
        let mut value = 0;
        // SAFETY: the function's module is live, and the pointer is to a live local.
        unsafe { cu!(cuFuncGetAttribute(&mut value, attribute, self.handle)) }?;
        Ok(value.try_into()?)
    }

    /// If it `follows_kernel` directly, and was rewritten for that, it may start before that ends.
    pub fn launch(
        &self,
        stream: &Stream,
        grid: Dim3,
        block: Dim3,
        params: &[Param],
        follows_kernel: bool,
    ) -> Result<()> {
        let sizes = || params.iter().map(|param| param.bytes().len());
        ensure!(
            sizes().eq(self.param_sizes.iter().copied()),
            "kernel `{}` takes arguments of {:?} bytes, but was given {:?}",
            self.name,
            self.param_sizes,
            sizes().collect::<Vec<_>>()
        );
        let pointer = |param: &Param| param.bytes().as_ptr().cast_mut().cast::<c_void>();
        let mut pointers: Vec<_> = params.iter().map(pointer).collect();
        let (Dim3([gx, gy, gz]), Dim3([bx, by, bz])) = (grid, block);
        let mut attributes = self.launch_attributes(follows_kernel);
        let config = sys::CUlaunchConfig {
            gridDimX: gx,
            gridDimY: gy,
            gridDimZ: gz,
            blockDimX: bx,
            blockDimY: by,
            blockDimZ: bz,
            sharedMemBytes: self.shared_memory,
            hStream: stream.handle,
            attrs: attributes.as_mut_ptr(),
            numAttrs: attributes.len().try_into()?,
        };
        // SAFETY: each pointer is to as many bytes as the kernel takes, which the driver copies
        // before it returns. Of the host's memory a kernel can reach only pinned buffers.
        unsafe {
            cu!(cuLaunchKernelEx(
                &config,
                self.handle,
                pointers.as_mut_ptr(),
                null_mut()
            ))
        }
        .with_context(|| {
            let (name, grid, block) = (&self.name, grid.0, block.0);
            format!("cannot launch kernel `{name}` with the grid {grid:?} and blocks of {block:?}")
        })
    }
}
