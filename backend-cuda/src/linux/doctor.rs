//! Checks what the backend needs, without running anything on the GPU.

use anyhow::Result;

use super::card::check_access;
use super::driver::{Device, Nvrtc, driver_version, has_green_streams};
use super::monitor::Monitor;
use super::{OWN_KERNELS, mps};
use crate::{Finding, Problem};

/// One finding for each thing that the CUDA backend needs and that can be checked here.
pub fn diagnose(gpu: Option<&str>) -> Vec<Finding> {
    let device = Device::find(gpu);
    let found = device.as_ref().ok().copied();
    let mut findings = vec![finding(
        "driver",
        describe_driver(),
        "install NVIDIA's driver 525 or later",
    )];
    if findings[0].outcome.is_ok() {
        findings.push(finding(
            "GPU",
            device.and_then(describe),
            "check `nvidia-smi -L`, --gpu and CUDA_VISIBLE_DEVICES",
        ));
    }
    if let Some(device) = found {
        findings.push(finding(
            "access",
            check_access(device).map(|()| "default compute mode, no other MPS daemon".into()),
            "use a GPU in the default compute mode, and set CUDA_MPS_PIPE_DIRECTORY=/dev/null",
        ));
        findings.push(finding(
            "NVML",
            read_clock(device),
            "install the driver's utilities; until then, results record no clock",
        ));
    }
    findings.push(finding(
        "NVRTC",
        try_compiler(found),
        "put NVRTC on LD_LIBRARY_PATH, no newer than the driver, and 12.x for Pascal or Volta",
    ));
    findings.push(finding(
        "MPS",
        mps::version(),
        "install the driver's compute utilities, or put their directory on PATH",
    ));
    findings
}

fn finding(subject: &'static str, outcome: Result<String>, remedy: &str) -> Finding {
    let outcome = outcome.map_err(|error| Problem {
        cause: format!("{error:#}"),
        remedy: remedy.to_owned(),
    });
    Finding { subject, outcome }
}

fn describe_driver() -> Result<String> {
    let limit = if has_green_streams()? {
        ""
    } else {
        ", so SMs are confined by persistent blocks; green contexts need driver 555"
    };
    Ok(format!("supports CUDA {}{limit}", driver_version()?))
}

fn describe(device: Device) -> Result<String> {
    Ok(format!(
        "{}, sm_{}, {}, {}",
        device.product_name()?,
        device.architecture()?,
        device.memory()?,
        device.uuid()?
    ))
}

fn read_clock(device: Device) -> Result<String> {
    let monitor = Monitor::new(&device.uuid()?)?;
    let (release, clock) = (monitor.driver_release()?, monitor.clock()?);
    Ok(format!("driver {release}, SM clock {} MHz", clock.sm_mhz))
}

fn try_compiler(device: Option<Device>) -> Result<String> {
    let architecture = device.map(Device::architecture).transpose()?;
    let nvrtc = Nvrtc::choose(architecture, driver_version().ok())?;
    if let Some(architecture) = architecture {
        nvrtc.compile(OWN_KERNELS, architecture, &[], &[])?;
    }
    Ok(format!("version {}", nvrtc.version()))
}
