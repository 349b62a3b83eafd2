//! A thread's client, the objects behind its handles, and its last error.

use std::any::Any;
use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::{CString, c_char, c_int};
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Context as _, Result, anyhow, ensure};
use fgpu_cuda::client::{Client, JoinOptions, Stream};

/// Any of the header's handles.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Handle(u64);

pub struct Joined {
    pub client: Client,
    objects: HashMap<u64, Box<dyn Any>>,
}

/// Other CUDA code may use the context until the process ends, so a thread's end only drains it.
struct Slot(Option<ManuallyDrop<Joined>>);

impl Drop for Slot {
    fn drop(&mut self) {
        let Some(joined) = &self.0 else { return };
        // Nothing can be waited for while a graph is being captured.
        let streams = joined.objects.values().filter_map(|it| it.downcast_ref());
        streams.for_each(|stream: &Stream| _ = stream.end_graph());
        _ = joined.client.synchronize();
    }
}

thread_local! {
    static SLOT: RefCell<Slot> = const { RefCell::new(Slot(None)) };
    /// Never dropped, so that it still serves in `atexit` handlers.
    static ERROR: ManuallyDrop<RefCell<CString>> = ManuallyDrop::default();
}

const NOT_JOINED: &str = "this thread has not joined a partition";

impl Joined {
    pub fn add(&mut self, object: impl Any) -> Handle {
        // No number is used twice, so a stale handle finds nothing.
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let id = NEXT.fetch_add(1, Relaxed);
        self.objects.insert(id, Box::new(object));
        Handle(id)
    }

    pub fn get<T: Any>(&self, Handle(id): Handle) -> Result<&T> {
        let object = self.objects.get(&id).and_then(|it| it.downcast_ref());
        object.with_context(|| {
            let kind = std::any::type_name::<T>().rsplit(':').next();
            let kind = kind.unwrap_or_default().to_lowercase();
            format!("handle {id} is no {kind} of this thread's client")
        })
    }

    pub fn remove<T: Any>(&mut self, handle: Handle) -> Result<()> {
        self.get::<T>(handle)?;
        self.objects.remove(&handle.0);
        Ok(())
    }
}

pub fn join(options: &JoinOptions) -> Result<()> {
    with_slot(|slot| {
        ensure!(slot.is_none(), "this thread has joined already");
        let (client, objects) = (options.join()?, HashMap::new());
        *slot = Some(ManuallyDrop::new(Joined { client, objects }));
        Ok(())
    })
}

pub fn leave() -> Result<()> {
    let joined = with_slot(|slot| slot.take().context(NOT_JOINED))?;
    let Joined { client, objects } = ManuallyDrop::into_inner(joined);
    drop(objects);
    Ok(client.leave()?)
}

/// The status of a call that needs the client.
pub fn with_client(call: impl FnOnce(&mut Joined) -> Result<()>) -> c_int {
    status_of(|| with_slot(|slot| call(slot.as_mut().context(NOT_JOINED)?)))
}

fn with_slot<T>(call: impl FnOnce(&mut Option<ManuallyDrop<Joined>>) -> Result<T>) -> Result<T> {
    let called = SLOT.try_with(|slot| call(&mut slot.borrow_mut().0));
    called.context("this thread is ending")?
}

/// Keeps the cause of a failure. A panic must not abort a process that has work in flight.
pub fn status_of(call: impl FnOnce() -> Result<()>) -> c_int {
    let outcome = catch_unwind(AssertUnwindSafe(call));
    let Err(error) = outcome.unwrap_or_else(|_| Err(anyhow!("fgpu panicked"))) else {
        return 0;
    };
    let text = CString::new(format!("{error:#}").replace('\0', "\\0"));
    ERROR.with(|last| last.replace(text.unwrap_or_default()));
    1
}

pub fn last_error() -> *const c_char {
    ERROR.with(|last| last.borrow().as_ptr())
}
