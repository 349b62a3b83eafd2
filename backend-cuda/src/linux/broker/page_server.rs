//! A pool of pages in a process of its own, which is an MPS client.
//!
//! NVIDIA promises that memory can pass between an MPS client and another process only from Volta
//! on. The broker is no client, so on an older card this process makes and labels the pages.

use std::io::ErrorKind;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use anyhow::Result;
use fgpu_core::{Bytes, Survey};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Environment;
use super::arenas::Arenas;
use super::gpu_process::GpuProcess;
use super::pool::{LocalPool, PageId, Pool};
use crate::linux::channel::Channel;
use crate::linux::child::PAGE_SERVER;
use crate::linux::driver::{Context, Device};
use crate::linux::labeler::Labeler;
use crate::linux::mps::Control;
use crate::linux::probe::CardProbe;
use crate::linux::protocol::{LeaseTerms, Reply};

/// Labeling takes time, so a request leases at most so many logical pages to stay in the timeout.
const PAGES_PER_REQUEST: usize = 64;

/// The first message to a page server.
#[derive(Serialize, Deserialize)]
struct Setup {
    gpu_uuid: String,
    probe_ptx: String,
    survey: Survey,
    memory: Bytes,
}

/// Each request calls the method of [`Pool`] that has its name.
#[derive(Serialize, Deserialize)]
enum Request {
    Lease(Arenas, Range<usize>),
    Export(Vec<PageId>),
    WrittenChunks(Vec<PageId>),
}

/// The broker's end of a page server.
pub struct RemotePool(GpuProcess);

impl RemotePool {
    pub fn start(env: &Environment, mps: &Control, survey: &Survey) -> Result<Self> {
        let terms = LeaseTerms {
            gpu_uuid: env.gpu_uuid.clone(),
            mps_directory: Some(mps.directory().to_owned()),
            ..LeaseTerms::default()
        };
        let name = "the page server".into();
        let mut pool = Self(GpuProcess::spawn(env, PAGE_SERVER, name, &terms)?);
        let setup = Setup {
            gpu_uuid: terms.gpu_uuid,
            probe_ptx: env.card.probe_ptx.clone(),
            survey: survey.clone(),
            memory: env.card.layout.memory,
        };
        pool.ask::<()>(&setup)?;
        Ok(pool)
    }

    fn ask<T: DeserializeOwned>(&mut self, request: &impl Serialize) -> Result<(T, Vec<OwnedFd>)> {
        self.0.send(request, &[]);
        self.0.child.reply_with_descriptors()
    }
}

impl Pool for RemotePool {
    fn lease(&mut self, arenas: &Arenas, logical: Range<usize>) -> Result<Vec<Vec<PageId>>> {
        let mut leased = vec![Vec::new(); arenas.count()];
        for first in logical.clone().step_by(PAGES_PER_REQUEST) {
            let part = first..logical.end.min(first + PAGES_PER_REQUEST);
            let (more, _): (Vec<Vec<PageId>>, _) =
                self.ask(&Request::Lease(arenas.clone(), part))?;
            for (leased, more) in leased.iter_mut().zip(more) {
                leased.extend(more);
            }
        }
        Ok(leased)
    }

    fn export(&mut self, pages: &[PageId]) -> Result<Vec<OwnedFd>> {
        let ((), descriptors) = self.ask(&Request::Export(pages.to_vec()))?;
        Ok(descriptors)
    }

    fn written_chunks(&mut self, pages: &[PageId]) -> Result<Vec<usize>> {
        Ok(self.ask(&Request::WrittenChunks(pages.to_vec()))?.0)
    }
}

/// Serves until the broker hangs up. A failed request does not end the process, whose pages may
/// be in use.
pub fn serve_pages(channel: &Channel) -> Result<()> {
    let mut pool = open_pool(channel.receive()?.0)?;
    channel.send(&Reply::Ok(()), &[])?;
    loop {
        let (request, _) = match channel.receive() {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(()),
            received => received?,
        };
        if let Err(error) = answer(channel, &mut pool, request) {
            channel.send(&Reply::<()>::Err(format!("{error:#}")), &[])?;
        }
    }
}

fn open_pool(setup: Setup) -> Result<LocalPool> {
    let device = Device::find(Some(&setup.gpu_uuid))?;
    let context = Context::whole(device)?;
    device.expect_mps(true)?;
    let mut probe = CardProbe::new(device, &context, &setup.probe_ptx)?;
    let labeler = Labeler::new(device, &mut probe, &setup.probe_ptx, setup.survey)?;
    LocalPool::new(Arc::new(labeler), setup.memory)
}

fn answer(channel: &Channel, pool: &mut LocalPool, request: Request) -> Result<()> {
    match request {
        Request::Lease(arenas, logical) => {
            channel.send(&Reply::Ok(pool.lease(&arenas, logical)?), &[])
        }
        Request::Export(pages) => channel.send(&Reply::Ok(()), &pool.export(&pages)?),
        Request::WrittenChunks(pages) => {
            channel.send(&Reply::Ok(pool.written_chunks(&pages)?), &[])
        }
    }?;
    Ok(())
}
