//! Builds the client library for the Python wheel. Maturin builds one target, which is the command,
//! and takes any other file from `OUT_DIR`.

use std::env::var;
use std::error::Error;
use std::path::PathBuf;
use std::process::Command;

const LIBRARY: &str = "libfgpu_client.so";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    if !cfg!(feature = "wheel") || var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Ok(());
    }
    for source in ["backend-cuda", "core", "Cargo.lock", "Cargo.toml"] {
        println!("cargo::rerun-if-changed=../{source}");
    }
    let (out, target, profile) = (var("OUT_DIR")?, var("TARGET")?, var("PROFILE")?);
    let mut cargo = Command::new(var("CARGO")?);
    cargo.args(["build", "--locked", "--package", "fgpu-client"]);
    // The outer build holds the lock on its own folder.
    cargo.args(["--target", &target, "--target-dir", &out]);
    cargo.args((profile == "release").then_some("--release"));
    if !cargo.status()?.success() {
        return Err("the client library did not build".into());
    }
    let out = PathBuf::from(out);
    let built = out.join(target).join(profile).join(LIBRARY);
    std::fs::copy(built, out.join(LIBRARY))?;
    Ok(())
}
