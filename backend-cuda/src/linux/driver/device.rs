//! Loads the driver and finds a GPU.

use std::ffi::CStr;

use anyhow::{Context as _, Result, bail, ensure};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};
use fgpu_core::{Bandwidth, Bytes};
use uuid::Uuid;

use super::{Context, Version, cu};
use crate::Problem;
use crate::linux::mps;

pub const INSTALL_DRIVER: &str = "install NVIDIA's driver 525 or later";
const OLDEST_DRIVER: Version = Version(12, 0);
const FIRST_THAT_TELLS_OF_MPS: Version = Version(12, 3);
const FIRST_WITH_EARLY_LAUNCH_IN_GRAPHS: Version = Version(12, 3);
const FIRST_WITH_CLIENT_PRIORITIES: Version = Version(12, 2);
const FIRST_WITH_GREEN_STREAMS: Version = Version(12, 5);
const FIRST_WITH_CARVEOUTS_OF_LAUNCHES: Version = Version(12, 5);
const VOLTA: u32 = 70;

/// The newest CUDA version that the installed driver supports, if fgpu can use it.
pub fn driver_version() -> Result<Version> {
    // SAFETY: this only tries to load NVIDIA's library. Without it any other call would panic.
    let present = unsafe { sys::is_culib_present() };
    let missing = "the NVIDIA driver (libcuda.so.1) is not installed";
    ensure!(present, Problem::new(missing, INSTALL_DRIVER));
    let mut number = 0;
    // SAFETY: the pointer is to a live local.
    unsafe { cu!(cuDriverGetVersion(&mut number)) }?;
    let version = Version(number / 1000, number % 1000 / 10);
    ensure!(
        version >= OLDEST_DRIVER,
        Problem::new(
            format!("the NVIDIA driver supports CUDA {version}, but fgpu needs {OLDEST_DRIVER}"),
            INSTALL_DRIVER
        )
    );
    Ok(version)
}

/// Whether green contexts can be used. On an older driver any call about them would panic.
pub fn has_green_streams() -> Result<bool> {
    Ok(driver_version()? >= FIRST_WITH_GREEN_STREAMS)
}

/// Whether MPS has `CUDA_MPS_CLIENT_PRIORITY`. An older driver would ignore it.
pub fn has_client_priorities() -> Result<bool> {
    Ok(driver_version()? >= FIRST_WITH_CLIENT_PRIORITIES)
}

/// Whether a captured graph keeps the attribute of an early launch.
pub fn has_early_launch_in_graphs() -> Result<bool> {
    Ok(driver_version()? >= FIRST_WITH_EARLY_LAUNCH_IN_GRAPHS)
}

/// Whether a launch can choose how much of an SM's L1 becomes shared memory.
pub fn has_carveouts_of_launches() -> Result<bool> {
    Ok(driver_version()? >= FIRST_WITH_CARVEOUTS_OF_LAUNCHES)
}

/// A GPU. Holding one proves that the driver is loaded, new enough and initialized.
#[derive(Clone, Copy, Debug)]
pub struct Device(pub(super) sys::CUdevice);

impl Device {
    /// The GPU with this index or UUID, or the first.
    pub fn find(wanted: Option<&str>) -> Result<Self> {
        driver_version()?;
        let mut count = 0;
        // SAFETY: the pointer is to a live local.
        unsafe { cu!(cuInit(0)).and_then(|()| cu!(cuDeviceGetCount(&mut count))) }
            .context("the NVIDIA driver found no usable GPU")?;
        let wanted = wanted.unwrap_or("0");
        let mut known = Vec::new();
        for index in 0..count {
            let mut device = Self(0);
            // SAFETY: the pointer is to a live local.
            unsafe { cu!(cuDeviceGet(&mut device.0, index)) }?;
            let uuid = device.uuid()?;
            if wanted == index.to_string() || wanted.eq_ignore_ascii_case(&uuid) {
                return Ok(device);
            }
            known.push(format!("{index} ({uuid})"));
        }
        bail!("there is no GPU `{wanted}`, only {}", known.join(", "))
    }

    /// Its UUID as `nvidia-smi -L` prints it. Unlike an index, it means the same in every process.
    pub fn uuid(self) -> Result<String> {
        let mut uuid = sys::CUuuid { bytes: [0; 16] };
        // SAFETY: the pointer is to a live local.
        unsafe { cu!(cuDeviceGetUuid_v2(&mut uuid, self.0)) }?;
        let uuid = Uuid::from_bytes(bytemuck::cast(uuid.bytes));
        Ok(format!("GPU-{uuid}"))
    }

    pub fn product_name(self) -> Result<String> {
        let mut name = [0_u8; 256];
        // SAFETY: the driver writes at most the given length.
        unsafe { cu!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, self.0)) }?;
        Ok(CStr::from_bytes_until_nul(&name)?.to_string_lossy().into())
    }

    pub fn memory(self) -> Result<Bytes> {
        let mut bytes = 0;
        // SAFETY: the pointer is to a live local.
        unsafe { cu!(cuDeviceTotalMem_v2(&mut bytes, self.0)) }?;
        Ok(Bytes(bytes as u64))
    }

    /// The compute capability as NVRTC names it: 90 for 9.0.
    pub fn architecture(self) -> Result<u32> {
        let major = self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        Ok(major * 10 + minor)
    }

    /// Whether the card has the MPS that came with Volta. The older MPS has no active thread
    /// percentage and no memory limit, shares no memory with other processes, and pins host memory
    /// in `/dev/shm`.
    pub fn has_volta_mps(self) -> Result<bool> {
        Ok(self.architecture()? >= VOLTA)
    }

    /// All its SMs, also in a green context.
    pub fn sm_count(self) -> Result<usize> {
        Ok(self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize)
    }

    /// The SMs' rated peak clock.
    pub fn clock_mhz(self) -> Result<u32> {
        Ok(self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_CLOCK_RATE)? / 1000)
    }

    /// The DRAM's peak bandwidth. Its pins carry data twice in each clock cycle.
    pub fn peak_bandwidth(self) -> Result<Bandwidth> {
        let kilohertz = self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)?;
        let pins = self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH)?;
        Ok(Bandwidth(
            2 * 1000 * u64::from(kilohertz) * u64::from(pins) / 8,
        ))
    }

    /// The most shared memory that one block can ask for.
    pub fn most_shared_memory(self) -> Result<Bytes> {
        let most = Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN;
        Ok(Bytes(self.attribute(most)?.into()))
    }

    /// The most shared memory that the blocks on one SM can have together.
    pub fn shared_memory_of_sm(self) -> Result<Bytes> {
        let most = Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR;
        Ok(Bytes(self.attribute(most)?.into()))
    }

    /// The shared memory that the driver takes for each block.
    pub fn reserved_shared_memory(self) -> Result<Bytes> {
        let reserved = Attribute::CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK;
        Ok(Bytes(self.attribute(reserved)?.into()))
    }

    pub fn l2_size(self) -> Result<Bytes> {
        let size = self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?;
        Ok(Bytes(size.into()))
    }

    /// Whether this process is an MPS client. The driver reports no error if a process misses its
    /// daemon. On an older driver this call makes the primary context current.
    pub fn is_under_mps(self) -> Result<bool> {
        if driver_version()? < FIRST_THAT_TELLS_OF_MPS {
            // The daemon lists only processes that hold a context.
            let _context = Context::whole(self)?;
            return mps::lists_this_process();
        }
        Ok(self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MPS_ENABLED)? != 0)
    }

    /// Fails unless this process is an MPS client exactly if it `should` be.
    pub fn expect_mps(self, should: bool) -> Result<()> {
        match (should, self.is_under_mps()?) {
            (true, false) => bail!("it did not reach the MPS daemon, and would run without MPS"),
            (false, true) => bail!("it became an MPS client, but must run without MPS"),
            _ => Ok(()),
        }
    }

    /// Whether several processes may hold contexts at once, as in the default compute mode.
    pub fn admits_several_processes(self) -> Result<bool> {
        Ok(self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_MODE)? == 0)
    }

    fn attribute(self, attribute: Attribute) -> Result<u32> {
        let mut value = 0;
        // SAFETY: the pointer is to a live local.
        unsafe { cu!(cuDeviceGetAttribute(&mut value, attribute, self.0)) }?;
        Ok(value.try_into()?)
    }
}
