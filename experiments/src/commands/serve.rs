//! `fgpu serve`: leases a card's partitions to other programs.

use std::path::PathBuf;

use fgpu_core::{BackendError, Bytes, Mechanism, Pages, PolicyKind};
use fgpu_cuda::{CudaBackend, CudaOptions, ServedPolicy, Server, ServerEvent, ServerOptions};

use super::{print, status};
use crate::error::{Error, Result};
use crate::manifest::Assignment;
use crate::note::note;
use crate::{Registry, interrupt};

#[derive(clap::Args)]
pub struct Args {
    /// How many equal partitions to make
    #[arg(long, value_name = "COUNT", default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..))]
    partitions: u8,
    /// Partitions in these proportions instead, such as 2,1,1
    #[arg(long, value_name = "WEIGHTS", value_delimiter = ',', conflicts_with = "partitions", value_parser = clap::value_parser!(u8).range(1..))]
    shares: Vec<u8>,
    /// A policy from `fgpu list`, which changes the partitions as clients join, run and leave
    #[arg(long, value_name = "NAME")]
    policy: Option<String>,
    /// Set a parameter of the policy, as in margin=30
    #[arg(long = "set", value_name = "KEY=VALUE", requires = "policy")]
    sets: Vec<Assignment>,
    /// sm-color, sm for disjoint SMs alone, or yield [default: sm-color, or the policy's own]
    #[arg(long)]
    mechanism: Option<Mechanism>,
    /// Each partition's room for colored buffers, such as 4GiB [default: what three quarters of its memory hold, or one quarter under a policy]
    #[arg(long, value_name = "SIZE")]
    memory: Option<Bytes>,
    /// Let partitions share pages: buffers then take only their own size, but clients can read and overwrite each other's
    #[arg(long, conflicts_with = "policy")]
    shared_pages: bool,
    /// The card to serve
    #[arg(long, value_name = "UUID|INDEX")]
    gpu: Option<String>,
    /// Where to listen [default: $FGPU_SOCKET, or /tmp/fgpu-UID.sock]
    #[arg(long, value_name = "PATH")]
    socket: Option<PathBuf>,
}

pub fn serve(args: &Args, registry: &Registry) -> Result<()> {
    let kind = args.policy.as_ref().map(|it| registry.policies.find(it));
    let kind = kind.transpose().map_err(Error::input)?;
    let mechanism = args.mechanism.or(kind.map(PolicyKind::mechanism));
    let mechanism = mechanism.unwrap_or(Mechanism::SmColor);
    if !(mechanism.can_pace() || mechanism == Mechanism::Yield && kind.is_some()) {
        return Err(Error::input(format!(
            "a server leases SMs, so its mechanism is sm or sm-color, or yield with a policy, not \
             {mechanism}"
        )));
    }
    let for_colors = [
        ("--memory", args.memory.is_some()),
        ("--shared-pages", args.shared_pages),
    ];
    if let Some((option, _)) = for_colors
        .iter()
        .find(|it| it.1 && !mechanism.colors_memory())
    {
        return Err(Error::input(format!(
            "{option} is for colored buffers, and {mechanism} has none"
        )));
    }
    if args.memory == Some(Bytes(0)) {
        return Err(Error::input("--memory must be more than 0"));
    }
    let weights = match &args.shares[..] {
        [] => vec![1; args.partitions.into()],
        shares => shares.to_vec(),
    };
    let params = Assignment::params(&args.sets)?;
    if let Some(kind) = kind {
        // Bad parameters are refused before the card is probed.
        kind.build(&params).map_err(Error::input)?;
    }
    let options = ServerOptions {
        mechanism,
        weights: &weights,
        colored: args.memory,
        pages: if args.shared_pages {
            Pages::Shared
        } else {
            Pages::Private
        },
        policy: kind.map(|kind| ServedPolicy { kind, params }),
    };
    let signaled = interrupt::flag()?;
    let server = Server::bind(args.socket.as_deref())?;
    note("Probing the card");
    let card = CudaBackend::new(args.gpu.as_deref(), CudaOptions::default())?;
    let report = |event: ServerEvent<'_>| match event {
        ServerEvent::Ready(socket, status) => {
            // Clients need no reader of this.
            _ = print(status::table(status));
            note(format!("Serving on {}", socket.display()));
        }
        ServerEvent::Note(line) => note(line),
    };
    let served = server.serve(card, &options, &signaled, report);
    served.map_err(|error| match error {
        BackendError::Unsupported(cause) => Error::input(cause),
        error => error.into(),
    })
}
