//! A context for each set of SMs that a tenant has had, and its streams in each.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Result, ensure};

use crate::linux::driver::{Context, SmGroups, Stream};
use crate::linux::protocol::{Assignment, SmLimit};

/// A queue of work that follows its tenant from context to context.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StreamId(u64);

impl StreamId {
    /// The runtime's stream, for transfers and for a worker's jobs.
    pub const OWN: Self = Self(0);

    pub(super) fn unused() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

pub struct Contexts {
    /// The streams by the index of their context. Only those of the current one can have work.
    streams: HashMap<(usize, StreamId), Arc<Stream>>,
    /// Each context with its groups of SMs. The first has none, and the others are made from it.
    all: Vec<(Vec<usize>, Arc<Context>)>,
    current: usize,
    groups: Option<SmGroups>,
}

impl Contexts {
    pub fn on(first: &Arc<Context>) -> Self {
        Self {
            streams: HashMap::new(),
            all: vec![(Vec::new(), Arc::clone(first))],
            current: 0,
            groups: None,
        }
    }

    pub fn current(&self) -> &Arc<Context> {
        &self.all[self.current].1
    }

    pub fn first(&self) -> &Arc<Context> {
        &self.all[0].1
    }

    /// Makes the context of `assignment` current. No stream may have work.
    pub fn switch(&mut self, assignment: &Assignment) -> Result<()> {
        if let Some(SmLimit::Green(own)) = &assignment.sm_limit {
            self.current = match self.all.iter().position(|(groups, _)| groups == own) {
                Some(known) => known,
                None => self.add_green(own, assignment.lease.sm_count)?,
            };
        }
        self.current().make_current()
    }

    fn add_green(&mut self, own: &[usize], granted: usize) -> Result<usize> {
        let groups = match &mut self.groups {
            Some(groups) => groups,
            none => none.insert(SmGroups::split(&self.all[0].1)?),
        };
        let found = own.len() * groups.sms_per_group();
        ensure!(found == granted, "it would have {found} SMs, not {granted}");
        self.all.push((own.to_vec(), groups.confine(own)?));
        Ok(self.all.len() - 1)
    }

    pub fn stream(&mut self, id: StreamId) -> Result<Arc<Stream>> {
        if let Some(known) = self.streams.get(&(self.current, id)) {
            return Ok(Arc::clone(known));
        }
        let stream = Arc::new(Stream::new(self.current())?);
        self.streams.insert((self.current, id), Arc::clone(&stream));
        Ok(stream)
    }

    pub fn remove_stream(&mut self, id: StreamId) {
        self.streams.retain(|&(_, own), _| own != id);
    }

    pub fn drain(&self) -> Result<()> {
        let mut streams = self.current_streams().filter(|it| !it.is_capturing());
        streams.try_for_each(Stream::synchronize)
    }

    pub fn is_capturing(&self) -> bool {
        self.current_streams().any(Stream::is_capturing)
    }

    fn current_streams(&self) -> impl Iterator<Item = &Stream> {
        let streams = self.streams.iter();
        streams.filter_map(|(&(context, _), stream)| (context == self.current).then_some(&**stream))
    }
}
