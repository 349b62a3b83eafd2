//! The `fgpu` command.

fn main() -> std::process::ExitCode {
    fgpu::main(&fgpu::Registry::default())
}
