//! Loaded kernels and their launches.

use std::collections::HashMap;
use std::ffi::{CString, c_void};
use std::ptr::null_mut;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use cudarc::driver::sys;
use fgpu_core::{Bytes, Dim3};

use super::{Context, Stream, cu};

pub struct Module {
    handle: sys::CUmodule,
    /// By kernel. They come from the PTX, since a driver before 12.4 does not tell them.
    param_sizes: HashMap<String, Vec<usize>>,
    _context: Arc<Context>,
}

impl Module {
    pub fn load(context: &Arc<Context>, ptx: &str) -> Result<Rc<Self>> {
        let parsed = fgpu_ptx::Module::parse(ptx)?;
        let kernels = parsed.kernels();
        let param_sizes = kernels.map(|(name, sizes)| (name.into(), sizes)).collect();
        let (ptx, mut handle) = (CString::new(ptx)?, null_mut());
        // SAFETY: the image is text that ends with a NUL.
        unsafe { cu!(cuModuleLoadData(&mut handle, ptx.as_ptr().cast())) }?;
        let _context = context.clone();
        Ok(Rc::new(Self {
            handle,
            param_sizes,
            _context,
        }))
    }

    pub fn function(self: &Rc<Self>, name: &str) -> Result<Function> {
        let param_sizes = self.param_sizes.get(name).cloned();
        let param_sizes =
            param_sizes.with_context(|| format!("there is no `extern \"C\"` kernel `{name}`"))?;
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
        Ok(Function {
            name: name.to_owned(),
            handle,
            param_sizes,
            _module: self.clone(),
        })
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: every function held an `Rc` of the module.
        _ = unsafe { cu!(cuModuleUnload(self.handle)) };
    }
}

/// The bits of one argument.
#[derive(Clone, Copy, Debug)]
pub enum Param {
    Word(u32),
    DoubleWord(u64),
}

impl Param {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Word(value) => bytemuck::bytes_of(value),
            Self::DoubleWord(value) => bytemuck::bytes_of(value),
        }
    }
}

#[derive(Clone)]
pub struct Function {
    name: String,
    handle: sys::CUfunction,
    param_sizes: Vec<usize>,
    _module: Rc<Module>,
}

impl Function {
    pub fn name(&self) -> &str {
        &self.name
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
                0
            ))
        }?;
        ensure!(
            blocks > 0,
            "no block of {threads} threads of kernel `{}` fits on an SM; rewriting adds registers, \
             which `__launch_bounds__({threads})` would limit",
            self.name
        );
        Ok(blocks.try_into()?)
    }

    /// Each thread's stack and spilled registers.
    pub fn local_memory(&self) -> Result<Bytes> {
        let (mut size, attribute) = (
            0,
            sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES,
        );
        // SAFETY: the function's module is live, and the pointer is to a live local.
        unsafe { cu!(cuFuncGetAttribute(&mut size, attribute, self.handle)) }?;
        Ok(Bytes(size.try_into()?))
    }

    pub fn launch(&self, stream: &Stream, grid: Dim3, block: Dim3, params: &[Param]) -> Result<()> {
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
        // SAFETY: each pointer is to as many bytes as the kernel takes, which the driver copies
        // before it returns. Of the host's memory a kernel can reach only pinned buffers.
        unsafe {
            let (params, stream) = (pointers.as_mut_ptr(), stream.handle);
            cu!(cuLaunchKernel(
                self.handle,
                gx,
                gy,
                gz,
                bx,
                by,
                bz,
                0,
                stream,
                params,
                null_mut()
            ))
        }
        .with_context(|| format!("cannot launch kernel `{}`", self.name))
    }
}
