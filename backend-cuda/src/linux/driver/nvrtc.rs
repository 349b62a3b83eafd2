//! Compiles CUDA C to PTX. This needs no GPU.
//!
//! cudarc would take the first NVRTC that it finds, which may suit neither card nor driver.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fmt;
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};

use anyhow::{Context as _, Result, bail, ensure};
use libloading::Library;

use super::c_library::{self, Header};
use crate::Problem;

const LIBRARIES: [&str; 3] = ["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"];
/// What messages and line information call the source. NVRTC seeks headers first in its folder,
/// which must not be the working directory, so it is one that holds nothing.
const SOURCE_NAME: &CStr = c"/dev/null/source.cu";
const REMEDY: &str = "put NVRTC on LD_LIBRARY_PATH or install the Python package's extra `nvrtc`; it must be no \
    newer than the driver, and 12.x for Pascal or Volta";
const HOST_CODE: &str =
    "\nNVRTC compiles no host code; give the PTX that `nvcc --ptx` makes of the file";
const NO_HEADER: &str = "\nNVRTC finds headers beside the source, in the folders of `-I` among the \
    `options`, and in $CUDA_HOME/include. It has none of the host's C++ library: include libcu++'s, \
    such as <cuda/std/limits>, or give the PTX that `nvcc --ptx` makes of the file";

type Program = *mut c_void;
type Strings = *const *const c_char;

/// A CUDA version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub i32, pub i32);

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

/// Why a source does not compile, in NVRTC's words.
#[derive(Debug)]
struct Log(String);

impl Log {
    fn missing_header(&self) -> Option<&str> {
        let (_, rest) = self.0.split_once("open source file \"")?;
        rest.split('"').next()
    }

    /// A header that is missing, or the toolkit's cuda.h, which declares host functions.
    fn lacking_header(&self) -> Option<&str> {
        let is_of_driver = |line: &str| line.contains("/cuda.h(") && line.contains("host function");
        let driver = self.0.lines().any(is_of_driver).then_some("cuda.h");
        driver.or(self.missing_header())
    }
}

impl fmt::Display for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let remedy = match self.missing_header() {
            Some(_) => NO_HEADER,
            None if self.0.contains("host function") => HOST_CODE,
            None => "",
        };
        write!(f, "\n{}{remedy}", self.0.trim_end())
    }
}

impl std::error::Error for Log {}

/// Calls a function that takes these types and returns a status. The caller supplies the `unsafe`.
macro_rules! nvrtc {
    ($library:expr, $name:expr, $($arg:expr => $type:ty),*) => {
        match $library.get::<unsafe extern "C" fn($($type),*) -> c_int>($name) {
            Ok(function) => match function($($arg),*) {
                0 => Ok(()),
                status => Err(anyhow::anyhow!("{} failed with status {status}", $name)),
            },
            Err(error) => Err(error.into()),
        }
    };
}

/// Where pip puts NVRTC, in the Python environment whose `bin` holds this executable.
fn from_pypi() -> Vec<PathBuf> {
    let within = |folder: PathBuf| {
        let entries = folder.read_dir().into_iter().flatten().flatten();
        entries.map(|entry| entry.path())
    };
    let executable = std::env::current_exe().unwrap_or_default();
    let bin = executable.parent().filter(|it| it.ends_with("bin"));
    let pythons = bin
        .into_iter()
        .flat_map(|it| within(it.with_file_name("lib")));
    let nvidia = |python: PathBuf| {
        ["site-packages", "dist-packages"].map(|it| python.join(it).join("nvidia"))
    };
    let packages = pythons.flat_map(nvidia).flat_map(within);
    let libraries = |package: PathBuf| LIBRARIES.map(|name| package.join("lib").join(name));
    packages.flat_map(libraries).collect()
}

/// One installed NVRTC.
pub struct Nvrtc {
    /// Never unloaded, since NVRTC leaves destructors behind in the threads that used it.
    library: &'static Library,
    version: Version,
    architectures: Vec<u32>,
}

impl Nvrtc {
    /// The newest that compiles for `architecture` and whose PTX `driver` can load, as far as
    /// those are known.
    pub fn choose(architecture: Option<u32>, driver: Option<Version>) -> Result<Self> {
        let mut installed: Vec<Self> = (LIBRARIES.into_iter().map(PathBuf::from))
            .chain(from_pypi())
            .filter_map(|path| Self::open(&path).ok())
            .collect();
        ensure!(
            !installed.is_empty(),
            Problem::new(
                "NVRTC (libnvrtc.so.12 or .13) is not on the library path",
                REMEDY
            )
        );
        installed.sort_by_key(|nvrtc| std::cmp::Reverse(nvrtc.version));
        installed.dedup_by_key(|nvrtc| nvrtc.version);
        let mut objections = Vec::new();
        for nvrtc in installed {
            match objection(nvrtc.version, &nvrtc.architectures, architecture, driver) {
                Some(objection) => objections.push(objection),
                None => return Ok(nvrtc),
            }
        }
        let objections = objections.join("; ");
        let cause = format!("no NVRTC on the library path suits: {objections}");
        bail!(Problem::new(cause, REMEDY))
    }

    fn open(path: &Path) -> Result<Self> {
        // SAFETY: this loads NVIDIA's library, whose initializers ask nothing of the caller.
        let library: &Library = Box::leak(Box::new(unsafe { Library::new(path) }?));
        let (mut version, mut count) = (Version(0, 0), 0);
        // SAFETY: the types are those of nvrtc.h, and the list has room for `count` numbers.
        let architectures = unsafe {
            nvrtc!(library, "nvrtcVersion", &mut version.0 => *mut c_int, &mut version.1 => *mut c_int)?;
            nvrtc!(library, "nvrtcGetNumSupportedArchs", &mut count => *mut c_int)?;
            let mut list = vec![0_u32; count.try_into()?];
            nvrtc!(library, "nvrtcGetSupportedArchs", list.as_mut_ptr().cast() => *mut c_int)?;
            list
        };
        // NVRTC 13 seeks this only on the library path, unless it is loaded. If it is missing, a
        // compilation says so.
        let builtins = path.with_file_name(format!("libnvrtc-builtins.so.{version}"));
        // SAFETY: as for NVRTC itself.
        std::mem::forget(unsafe { Library::new(builtins) });
        Ok(Self {
            library,
            version,
            architectures,
        })
    }

    pub fn version(&self) -> Version {
        self.version
    }

    /// The PTX, and the symbol of each of the `instances` of templates.
    ///
    /// NVRTC would prefer our C library's headers to the user's own, so it gets one only once it
    /// has missed it.
    pub fn compile(
        &self,
        source: &str,
        architecture: u32,
        options: &[String],
        instances: &[String],
    ) -> Result<(String, Vec<String>)> {
        let mut headers = Vec::new();
        loop {
            let built = self.compile_with(source, architecture, options, instances, &headers);
            let log = built.as_ref().err().and_then(|error| error.downcast_ref());
            match log
                .and_then(Log::lacking_header)
                .and_then(c_library::header)
            {
                Some(header) if !headers.contains(&header) => headers.push(header),
                _ => return built,
            }
        }
    }

    fn compile_with(
        &self,
        source: &str,
        architecture: u32,
        options: &[String],
        instances: &[String],
        headers: &[Header],
    ) -> Result<(String, Vec<String>)> {
        let text = |text: &str| {
            CString::new(text)
                .ok()
                .context("the source or an option has a NUL byte")
        };
        let texts = |all: &[String]| all.iter().map(|it| text(it)).collect::<Result<Vec<_>>>();
        let target = format!("--gpu-architecture=compute_{architecture}");
        let names_target = |it: &String| it.starts_with("-arch") || it.starts_with("--gpu-arch");
        let target = (!options.iter().any(names_target)).then_some(target);
        let (source, instances) = (text(source)?, texts(instances)?);
        let options = texts(&[target.as_slice(), options].concat())?;
        let header = |it: &Header| Ok((text(it.name)?, text(it.text)?));
        let headers = headers.iter().map(header).collect::<Result<Vec<_>>>()?;
        let pointers = headers
            .iter()
            .map(|(name, text)| (name.as_ptr(), text.as_ptr()));
        let (names, contents): (Vec<_>, Vec<_>) = pointers.unzip();
        let count = c_int::try_from(headers.len())?;
        let mut program = null_mut();
        // SAFETY: the types are those of nvrtc.h, the strings end with a NUL, and the program is
        // live until it is destroyed.
        unsafe {
            nvrtc!(
                self.library, "nvrtcCreateProgram", &mut program => *mut Program,
                source.as_ptr() => *const c_char, SOURCE_NAME.as_ptr() => *const c_char,
                count => c_int, contents.as_ptr() => Strings, names.as_ptr() => Strings
            )?;
            let built = self.build(program, &options, &instances);
            nvrtc!(self.library, "nvrtcDestroyProgram", &mut program => *mut Program)?;
            built.with_context(|| {
                format!(
                    "NVRTC {} cannot compile for sm_{architecture}",
                    self.version
                )
            })
        }
    }

    /// `program` must be live.
    unsafe fn build(
        &self,
        program: Program,
        options: &[CString],
        instances: &[CString],
    ) -> Result<(String, Vec<String>)> {
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let count = c_int::try_from(options.len())?;
        // SAFETY: the types are those of nvrtc.h, and a lowered name lives as long as its program.
        unsafe {
            for name in instances {
                nvrtc!(self.library, "nvrtcAddNameExpression", program => Program, name.as_ptr() => *const c_char)?;
            }
            let compiled = nvrtc!(
                self.library, "nvrtcCompileProgram",
                program => Program, count => c_int, options.as_ptr() => Strings
            );
            if compiled.is_err() {
                bail!(Log(self.read(program, "ProgramLog")?));
            }
            let mut symbols = Vec::new();
            for name in instances {
                let mut symbol = null();
                nvrtc!(
                    self.library, "nvrtcGetLoweredName", program => Program,
                    name.as_ptr() => *const c_char, &mut symbol => *mut *const c_char
                )?;
                symbols.push(CStr::from_ptr(symbol).to_string_lossy().into());
            }
            Ok((self.read(program, "PTX")?, symbols))
        }
    }

    /// A text that `nvrtcGet{output}` gives. `program` must be live.
    unsafe fn read(&self, program: Program, output: &str) -> Result<String> {
        let (getter, mut size) = (format!("nvrtcGet{output}"), 0);
        let sizer = format!("{getter}Size");
        // SAFETY: the types are those of nvrtc.h, and the buffer has the size that NVRTC asked for.
        let bytes = unsafe {
            nvrtc!(self.library, sizer.as_str(), program => Program, &mut size => *mut usize)?;
            let mut bytes = vec![0_u8; size];
            nvrtc!(self.library, getter.as_str(), program => Program, bytes.as_mut_ptr() => *mut u8)?;
            bytes
        };
        Ok(CStr::from_bytes_until_nul(&bytes)?.to_string_lossy().into())
    }
}

/// Why an NVRTC does not suit. A driver refuses PTX that is newer than itself, with no word of why.
fn objection(
    version: Version,
    supported: &[u32],
    architecture: Option<u32>,
    driver: Option<Version>,
) -> Option<String> {
    if let Some(driver) = driver.filter(|driver| *driver < version) {
        return Some(format!(
            "{version} writes PTX that a driver for CUDA {driver} cannot load"
        ));
    }
    let missing = architecture.filter(|wanted| !supported.contains(wanted))?;
    Some(format!(
        "{version} does not compile for sm_{missing}, only for {supported:?}"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_nvrtc_must_suit_both_card_and_driver() {
        let judge = |card, driver| objection(Version(12, 9), &[61, 90], Some(card), Some(driver));
        assert_eq!(judge(61, Version(12, 9)), None);
        assert_eq!(judge(90, Version(13, 0)), None);
        assert_eq!(
            judge(61, Version(12, 2)).unwrap(),
            "12.9 writes PTX that a driver for CUDA 12.2 cannot load"
        );
        assert_eq!(
            judge(100, Version(13, 0)).unwrap(),
            "12.9 does not compile for sm_100, only for [61, 90]"
        );
    }
}
