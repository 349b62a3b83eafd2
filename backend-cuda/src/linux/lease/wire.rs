//! What a client asks of a server. Programs outlive releases, so this may only gain optional parts.

use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Lease;

const VERSION: u32 = 1;

/// Each gets one `Reply`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Request {
    /// The reply is a `Status`.
    Status,
    /// The reply is the [`Terms`].
    Join(Wish),
    /// The descriptors of these logical pages of an arena come with the reply.
    Pages {
        arena: usize,
        first: usize,
        count: usize,
    },
    /// Other CUDA code is about to run in the partition.
    Uncolored,
    /// The client has no work in flight and has unmapped its pages, or waits no longer.
    Leave,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wish {
    /// By default any.
    pub partition: Option<usize>,
    /// Whether to wait for another client to leave.
    pub wait: bool,
}

/// All that a client needs to set up its partition without timing anything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    pub lease: Lease,
    pub gpu_uuid: String,
    /// Without one the client must not be under MPS.
    pub mps_directory: Option<PathBuf>,
    /// The driver's groups of SMs for a green context, if there is to be one.
    pub groups: Option<Vec<usize>>,
    /// The masks that choose an arena, if memory is colored.
    pub arena_masks: Option<Vec<u32>>,
    /// The kernels that copy and fill, so that a client needs no NVRTC.
    pub own_ptx: String,
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    version: u32,
    request: T,
}

impl Request {
    pub fn seal(&self) -> impl Serialize {
        Envelope {
            version: VERSION,
            request: self,
        }
    }

    pub fn open(message: Value) -> Result<Self> {
        const MALFORMED: &str = "the request is malformed";
        let Envelope::<Value> { version, request } =
            serde_json::from_value(message).context(MALFORMED)?;
        ensure!(
            version == VERSION,
            "the client speaks version {version} of the protocol, and this server {VERSION}; \
             run a newer `fgpu serve`"
        );
        serde_json::from_value(request).context(MALFORMED)
    }
}
