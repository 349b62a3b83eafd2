//! Where a tenant's threads meet its server's orders: it holds back new jobs during a move or a
//! pause, and keeps the record of jobs for the next report.

mod watch;

use std::cell::Cell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Result, bail};
use fgpu_core::{Interval, Nanos, TenantActivity, Urgency};
use parking_lot::{Condvar, Mutex};

use super::StreamId;
use crate::linux::protocol::{Report, now};

pub struct Gate {
    state: Mutex<State>,
    opened: Condvar,
    /// Wakes the [watch](Self::watch).
    changed: Condvar,
}

#[derive(Default)]
struct State {
    is_paused: bool,
    is_moving: bool,
    /// Why a move failed, after which the tenant has no partition to run in.
    failure: Option<String>,
    /// By stream, the thread that began its running job, and that job's release.
    running: HashMap<StreamId, (u64, Nanos)>,
    /// How many graphs are being recorded.
    captures: usize,
    waiting_threads: usize,
    /// This is `None` if no server will ask for it.
    activity: Option<TenantActivity>,
    last_report: Nanos,
    urgency: Option<Urgency>,
    is_watch_over: bool,
}

impl State {
    /// During a move, only a thread that is in the middle of a job goes on. But a move waits for
    /// every graph to be recorded, for which any thread may be needed.
    fn admits(&self, thread: u64) -> bool {
        let is_within_job = || self.running.values().any(|&(own, _)| own == thread);
        !self.is_paused && (!self.is_moving || self.captures > 0 || is_within_job())
    }
}

impl Gate {
    pub(super) fn new(is_supervised: bool, is_paused: bool) -> Self {
        let state = State {
            is_paused,
            activity: is_supervised.then(TenantActivity::default),
            ..State::default()
        };
        Self {
            state: Mutex::new(state),
            opened: Condvar::new(),
            changed: Condvar::new(),
        }
    }

    /// Whether this thread may give the card work now.
    pub(super) fn is_open(&self) -> Result<bool> {
        let state = self.state.lock();
        if let Some(cause) = &state.failure {
            bail!("the client could not follow its server's plan: {cause}");
        }
        Ok(state.admits(thread_id()))
    }

    /// Waits until this thread may go on. Meanwhile it counts as a pending job.
    pub(super) fn wait(&self) {
        let mut state = self.state.lock();
        state.waiting_threads += 1;
        (self.opened).wait_while(&mut state, |it| !it.admits(thread_id()));
        state.waiting_threads -= 1;
    }

    pub(super) fn begin_move(&self) {
        self.state.lock().is_moving = true;
    }

    /// `outcome` says whether the tenant is now paused.
    pub(super) fn end_move(&self, outcome: Result<bool>) {
        let mut state = self.state.lock();
        (state.is_moving, state.is_paused) = (false, matches!(outcome, Ok(true)));
        if let Err(error) = outcome {
            state.failure = Some(format!("{error:#}"));
        }
        self.opened.notify_all();
    }

    /// No server is left to end a pause or to take a report.
    pub(super) fn lose_server(&self) {
        self.end_move(Ok(false));
        self.state.lock().activity = None;
    }

    pub(super) fn has_running_job(&self) -> bool {
        !self.state.lock().running.is_empty()
    }

    pub fn set_captures(&self, count: usize) {
        self.state.lock().captures = count;
        self.opened.notify_all();
    }

    /// Notes that `stream` has a job since `release`, unless it has one already.
    pub fn begin_job(&self, stream: StreamId, release: Nanos) {
        let running = &mut self.state.lock().running;
        if let Entry::Vacant(entry) = running.entry(stream) {
            entry.insert((thread_id(), release));
            self.changed.notify_one();
        }
    }

    /// Makes the job of `stream`, if it has one, a part of that of `waiter`.
    pub fn merge_job(&self, stream: StreamId, waiter: StreamId) {
        let running = &mut self.state.lock().running;
        if let Some((thread, release)) = running.remove(&stream) {
            let (_, own) = running.entry(waiter).or_insert((thread, release));
            *own = release.min(*own);
        }
    }

    /// Ends the jobs of the streams that `has_drained` picks.
    pub fn end_jobs(&self, has_drained: impl Fn(StreamId) -> bool) {
        let (state, end) = (&mut *self.state.lock(), now());
        for (_, (_, start)) in state.running.extract_if(|&stream, _| has_drained(stream)) {
            if let Some(activity) = &mut state.activity {
                activity.jobs.push(Interval { start, end });
            }
            self.changed.notify_one();
        }
    }

    /// Records a job that its caller has timed.
    pub fn record_job(&self, job: Interval) {
        self.record(|activity| activity.jobs.push(job));
    }

    pub fn record_retries(&self, retries: u64) {
        self.record(|activity| activity.retries += retries);
    }

    pub fn record_busy(&self, stretch: Interval) {
        self.record(|activity| match activity.busy.last_mut() {
            Some(last) if last.end == stretch.start => last.end = stretch.end,
            _ => activity.busy.push(stretch),
        });
    }

    fn record(&self, add: impl FnOnce(&mut TenantActivity)) {
        self.state.lock().activity.as_mut().map(add);
    }

    pub(super) fn report(&self) -> Report {
        let state = &mut *self.state.lock();
        state.last_report = now();
        Report {
            activity: (state.activity.as_mut().map(std::mem::take)).unwrap_or_default(),
            pending: state.running.len() + state.waiting_threads,
        }
    }

    /// When the server last asked for a report.
    pub fn last_report(&self) -> Nanos {
        self.state.lock().last_report
    }
}

/// A number for the calling thread. Unlike `std::thread::current`, it also serves as the thread ends.
pub fn thread_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    thread_local!(static ID: Cell<u64> = const { Cell::new(0) });
    if ID.get() == 0 {
        ID.set(NEXT.fetch_add(1, Relaxed));
    }
    ID.get()
}
