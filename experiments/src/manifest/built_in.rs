//! The manifests in the executable.

macro_rules! built_in {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../manifests/", $name, ".toml")))),*]
    };
}

/// The built-in manifests by name.
pub const BUILT_IN: &[(&str, &str)] = built_in![
    "quickstart",
    "paper",
    "paper-gtx1080",
    "paper-v100",
    "paper-row-conflicts",
    "h100-halves",
    "h100-quarters",
    "h100-eighths",
    "h100-models",
    "h100-stress",
    "h100-budgets",
    "h100-overheads",
    "h100-launches",
    "h100-unseen",
    "serving",
    "policies",
    "bursts",
    "schedulability",
    "h100-deadlines",
    "h100-service",
    "h100-slack",
    "calibration",
    "access-models",
    "row-conflicts",
    "shared-resources",
    "color-matrix",
];
