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
    /// The streams by the index of their context and by their priority. Only those of the current
    /// ones can have work.
    streams: HashMap<((usize, bool), StreamId), Arc<Stream>>,
    /// Each context with its groups of SMs. The first has none, and the others are made from it.
    all: Vec<(Vec<usize>, Arc<Context>)>,
    current: usize,
    has_priority: bool,
    groups: Option<SmGroups>,
}

impl Contexts {
    pub fn on(first: &Arc<Context>) -> Self {
        Self {
            streams: HashMap::new(),
            all: vec![(Vec::new(), Arc::clone(first))],
            current: 0,
            has_priority: false,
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
        self.current = match &assignment.sm_limit {
            Some(SmLimit::Green(own)) => match self.all.iter().position(|it| it.0 == *own) {
                Some(known) => known,
                None => self.add_green(own, assignment.lease.sm_count)?,
            },
            Some(SmLimit::Persistent(_)) | None => 0,
        };
        self.has_priority = assignment.has_priority;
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
        if let Some(known) = self.streams.get(&(self.kind(), id)) {
            return Ok(Arc::clone(known));
        }
        let stream = Arc::new(Stream::with_priority(self.current(), self.has_priority)?);
        self.streams.insert((self.kind(), id), Arc::clone(&stream));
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

    /// What the current streams have in common.
    fn kind(&self) -> (usize, bool) {
        (self.current, self.has_priority)
    }

    fn current_streams(&self) -> impl Iterator<Item = &Stream> {
        let streams = self.streams.iter();
        streams.filter_map(|(&(kind, _), stream)| (kind == self.kind()).then_some(&**stream))
    }
}
