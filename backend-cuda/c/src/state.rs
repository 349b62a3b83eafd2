//! The process's clients, the objects behind their handles, and each thread's last error.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ffi::{CString, c_char, c_int};
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use fgpu_cuda::client::{Client, JoinOptions, Stream};
use parking_lot::Mutex;

/// Any of the header's handles.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Handle(pub u64);

pub struct Joined {
    pub client: Client,
    /// A call takes its objects out of the lock, so that it can wait while other threads go on.
    objects: Mutex<HashMap<u64, Arc<dyn Any + Send + Sync>>>,
}

/// Other CUDA code may use a context until the process ends, so only leaving drops a client.
static CLIENTS: Mutex<Vec<Arc<Joined>>> = Mutex::new(Vec::new());

/// The process that has joined. A forked child must take no lock, whose holder may not exist in it.
static PROCESS: AtomicU32 = AtomicU32::new(0);

/// The client that this thread has joined with. The thread's end waits for its work.
struct OwnClient(Weak<Joined>);

impl Drop for OwnClient {
    fn drop(&mut self) {
        let Some(joined) = self.0.upgrade().filter(|_| has_joined()) else {
            return;
        };
        // Nothing can be waited for while a graph is being captured.
        let objects = Vec::from_iter(joined.objects.lock().values().cloned());
        let streams = objects.iter().filter_map(|it| it.downcast_ref());
        streams.for_each(|stream: &Stream| _ = stream.end_graph());
        _ = joined.client.synchronize();
    }
}

thread_local! {
    static OWN: RefCell<OwnClient> = const { RefCell::new(OwnClient(Weak::new())) };
    static HAS_TRIED_TO_JOIN: Cell<bool> = const { Cell::new(false) };
    /// Never dropped, so that it still serves in `atexit` handlers.
    static ERROR: ManuallyDrop<RefCell<CString>> = ManuallyDrop::default();
}

impl Joined {
    pub fn add(&self, object: impl Any + Send + Sync) -> Handle {
        // No number is used twice, so a stale handle finds nothing.
        static NEXT: AtomicU64 = AtomicU64::new(1);
        self.add_as(NEXT.fetch_add(1, Relaxed), object)
    }

    /// An address serves as an `id`, since no count gets that far.
    pub fn add_as(&self, id: u64, object: impl Any + Send + Sync) -> Handle {
        self.objects.lock().insert(id, Arc::new(object));
        Handle(id)
    }

    pub fn get<T: Any + Send + Sync>(&self, Handle(id): Handle) -> Result<Arc<T>> {
        let object = self.objects.lock().get(&id).cloned();
        object.and_then(|it| it.downcast().ok()).with_context(|| {
            let kind = std::any::type_name::<T>().rsplit(':').next();
            let kind = kind.unwrap_or_default().to_lowercase();
            format!("handle {id} is no {kind} of this client")
        })
    }

    pub fn remove<T: Any + Send + Sync>(&self, handle: Handle) -> Result<()> {
        // This reference outlasts the lock, since dropping a stream waits for its work.
        let _object = self.get::<T>(handle)?;
        self.objects.lock().remove(&handle.0);
        Ok(())
    }
}

pub fn join(options: &JoinOptions) -> Result<()> {
    ensure!(own_client().is_none(), "this thread has joined already");
    HAS_TRIED_TO_JOIN.set(true);
    let joined = Arc::new(Joined {
        client: options.join()?,
        objects: Mutex::default(),
    });
    (OWN.try_with(|own| own.borrow_mut().0 = Arc::downgrade(&joined)))
        .context("this thread is ending")?;
    PROCESS.store(std::process::id(), Relaxed);
    CLIENTS.lock().push(joined);
    Ok(())
}

pub fn leave() -> Result<()> {
    // A thread that cleans up after its own lease must not end another's.
    ensure!(
        own_client().is_some() || !HAS_TRIED_TO_JOIN.get(),
        "this thread has not joined a partition"
    );
    let joined = current_client()?;
    CLIENTS.lock().retain(|it| !Arc::ptr_eq(it, &joined));
    let Joined { client, objects } = Arc::into_inner(joined)
        .context("another thread is in a call, and the partition goes back when that returns")?;
    drop(objects);
    Ok(client.leave()?)
}

/// The status of a call that needs the client.
pub fn with_client(call: impl FnOnce(&Joined) -> Result<()>) -> c_int {
    status_of(|| call(&*current_client()?))
}

fn has_joined() -> bool {
    PROCESS.load(Relaxed) == std::process::id()
}

fn own_client() -> Option<Arc<Joined>> {
    OWN.try_with(|own| own.borrow().0.upgrade()).ok()?
}

/// The client that this thread has joined with, or else the process's only one.
fn current_client() -> Result<Arc<Joined>> {
    const NOT_JOINED: &str = "this process has not joined a partition";
    ensure!(has_joined(), NOT_JOINED);
    if let Some(own) = own_client() {
        return Ok(own);
    }
    match &CLIENTS.lock()[..] {
        [] => bail!(NOT_JOINED),
        [only] => Ok(Arc::clone(only)),
        _ => bail!("this thread has not joined a partition, and its process holds several"),
    }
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
