//! `fgpu status`: who holds which of a server's partitions.

use std::path::PathBuf;

use fgpu_analysis::{Column, aligned};
use fgpu_core::{Bandwidth, Bytes, ColorSet, SmSet};
use fgpu_cuda::{PartitionStatus, Status};

use super::print;
use crate::error::{Error, Result};

const COLUMNS: [Column; 9] = [
    ("", "partition", true),
    ("", "SMs", true),
    ("", "which", false),
    ("", "colors", false),
    ("colored", "memory", true),
    ("", "mapped", true),
    ("ordinary", "memory", true),
    ("", "state", false),
    ("", "holder", false),
];

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// The server's socket [default: $FGPU_SOCKET, or /tmp/fgpu-UID.sock]
    #[arg(long, value_name = "PATH")]
    socket: Option<PathBuf>,
}

pub fn status(args: &Args) -> Result<()> {
    let status = fgpu_cuda::status(args.socket.as_deref())?;
    if args.json {
        let json = serde_json::to_string_pretty(&status).map_err(Error::failed)?;
        return print(json + "\n");
    }
    print(table(&status))
}

pub fn table(status: &Status) -> String {
    let (device, uuid, mechanism) = (&status.device, &status.gpu_uuid, &status.mechanism);
    let stopping = if status.stopping { ", stopping" } else { "" };
    let lines = aligned(&COLUMNS, status.partitions.iter().map(line).collect());
    let remarks = String::from_iter(status.partitions.iter().flat_map(remarks));
    let policy = status.policy.as_ref();
    let policy = policy.map_or(String::new(), |name| format!(" and the policy `{name}`"));
    let refusal = status.plan_refusal.as_ref();
    let refusal = refusal.map_or(String::new(), |it| {
        format!("\nThe plan stays as it is: {it}\n")
    });
    format!(
        "{device} ({uuid}) under {mechanism}{policy}, served by process {}{stopping}\n\n\
         {lines}{remarks}{refusal}",
        status.pid
    )
}

fn line(partition: &PartitionStatus) -> [String; COLUMNS.len()] {
    let (lease, holder) = (&partition.lease, partition.holder.as_ref());
    let if_colored = |text: String| {
        if lease.colors.is_empty() {
            "-".into()
        } else {
            text
        }
    };
    [
        lease.partition.to_string(),
        lease.sm_count.to_string(),
        SmSet::from_iter(lease.sms.iter().copied()).to_string(),
        if_colored(ColorSet::from_iter(lease.colors.iter().copied()).to_string()),
        if_colored(Bytes(lease.colored_bytes).to_string()),
        if_colored(Bytes(holder.map_or(0, |it| it.mapped_bytes)).to_string()),
        Bytes(lease.ordinary_bytes).to_string(),
        partition.state.to_string(),
        holder.map_or("-".into(), |it| {
            format!(
                "{} ({}), for {} s",
                it.pid,
                it.name.escape_debug(),
                it.seconds
            )
        }),
    ]
}

fn remarks(partition: &PartitionStatus) -> Vec<String> {
    let (lease, holder) = (&partition.lease, partition.holder.as_ref());
    let is_uncolored = holder.is_some_and(|it| it.uncolored) && !lease.colors.is_empty();
    let remarks = [
        partition
            .fault
            .as_ref()
            .map(|it| format!("is broken: {it}")),
        is_uncolored.then(|| "also runs code on ordinary memory, which has all colors.".into()),
        (lease.budget_bytes_per_s).map(|it| format!("has a budget of {}.", Bandwidth(it))),
        (lease.paused).then(|| "is paused, and its SMs may be lent.".into()),
        (holder.is_some_and(|it| it.pinned)).then(|| "is pinned, so no plan changes it.".into()),
    ];
    let line = |remark| format!("\nPartition {} {remark}\n", lease.partition);
    remarks.into_iter().flatten().map(line).collect()
}
