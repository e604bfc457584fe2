//! Turns Ctrl-C, TERM and HUP into a request to stop that other threads can wait for.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::time::{Duration, SystemTime};

use ralph_model::Halt;
use ralph_model::ports::Clock;
use ralph_util::lock;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// The user's request to stop. The first Ctrl-C lets the running process finish. A second one, or
/// TERM or HUP, makes the request *urgent*, which ends that process.
#[derive(Debug, Clone)]
pub struct Interrupt(Arc<Shared>);

/// The state that all clones of an [`Interrupt`] share.
#[derive(Debug)]
struct Shared {
    is_requested: Mutex<bool>,
    /// Notified when `is_requested` is set.
    changed: Condvar,
    /// A pipe that becomes readable once the request is urgent, and so can be polled with a
    /// process's.
    urgent: PipeReader,
    /// The other end of `urgent`, which is dropped to make the request urgent.
    until_urgent: Mutex<Option<PipeWriter>>,
    /// Whether another interrupt passes signals on to this one.
    is_child: bool,
    children: Mutex<Vec<Weak<Self>>>,
}

impl Shared {
    fn new(is_child: bool) -> io::Result<Arc<Self>> {
        let (urgent, writer) = io::pipe()?;
        Ok(Arc::new(Self {
            is_requested: Mutex::new(false),
            changed: Condvar::new(),
            urgent,
            until_urgent: Mutex::new(Some(writer)),
            is_child,
            children: Mutex::default(),
        }))
    }

    fn request(&self, is_urgent: bool) {
        *lock(&self.is_requested) = true;
        self.changed.notify_all();
        if is_urgent {
            lock(&self.until_urgent).take();
        }
        for child in lock(&self.children).iter().filter_map(Weak::upgrade) {
            child.request(is_urgent);
        }
    }
}

impl Interrupt {
    /// Creates an interrupt that no signal triggers until [`Self::listen`] is called.
    pub fn new() -> io::Result<Self> {
        Shared::new(/* is_child */ false).map(Self)
    }

    /// Creates an interrupt that this one triggers, and that can also be triggered by itself.
    pub fn child(&self) -> io::Result<Self> {
        let child = Shared::new(/* is_child */ true)?;
        let mut children = lock(&self.0.children);
        children.retain(|it| it.strong_count() > 0);
        children.push(Arc::downgrade(&child));
        if *lock(&self.0.is_requested) {
            child.request(self.is_urgent());
        }
        Ok(Self(child))
    }

    /// Makes an urgent request, as TERM does.
    pub fn stop_now(&self) {
        self.0.request(/* is_urgent */ true);
    }

    /// Takes over this process's signals, on a thread that calls `on_first_ctrl_c`. A child leaves
    /// that to its parent.
    pub fn listen(&self, on_first_ctrl_c: impl Fn() + Send + 'static) -> io::Result<()> {
        if self.0.is_child {
            return Ok(());
        }
        let hangup = (!is_ignored(SIGHUP)).then_some(SIGHUP);
        let mut signals = Signals::new([SIGINT, SIGTERM].into_iter().chain(hangup))?;
        let shared = Arc::clone(&self.0);
        let handle_signals = move || {
            for signal in &mut signals {
                let is_first_ctrl_c = signal == SIGINT && !*lock(&shared.is_requested);
                shared.request(!is_first_ctrl_c);
                if is_first_ctrl_c {
                    on_first_ctrl_c();
                }
            }
        };
        let thread = std::thread::Builder::new().name("signals".into());
        thread.spawn(handle_signals).map(drop)
    }

    /// Takes over this process's signals, and treats even the first Ctrl-C as urgent.
    pub fn listen_urgently(&self) -> io::Result<()> {
        let shared = Arc::clone(&self.0);
        self.listen(move || shared.request(/* is_urgent */ true))
    }

    /// Blocks until a stop is requested.
    pub fn wait(&self) {
        let is_requested = lock(&self.0.is_requested);
        drop(self.0.changed.wait_while(is_requested, |it| !*it));
    }

    /// Whether the running process has to end now.
    pub fn is_urgent(&self) -> bool {
        lock(&self.0.until_urgent).is_none()
    }

    /// Returns a descriptor that becomes readable once the request is urgent.
    pub(crate) fn urgent(&self) -> BorrowedFd<'_> {
        self.0.urgent.as_fd()
    }
}

/// Whether this process ignores `signal`, as it does HUP under `nohup`.
#[expect(unsafe_code, reason = "no safe interface reads a signal's disposition")]
fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeroes are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// The real clock, whose sleeps an interruption cuts short.
impl Clock for Interrupt {
    fn now(&self) -> jiff::Timestamp {
        jiff::Timestamp::now()
    }

    fn zone(&self) -> jiff::tz::TimeZone {
        jiff::tz::TimeZone::system()
    }

    fn sleep(&self, duration: Duration) -> Result<(), Halt> {
        // A timer stands still while the machine sleeps, so the wall clock is read again and again.
        const MAX_WAIT: Duration = Duration::from_secs(5);
        let start = SystemTime::now();
        let mut is_requested = lock(&self.0.is_requested);
        while !*is_requested {
            let left = duration.saturating_sub(start.elapsed().unwrap_or(duration));
            if left.is_zero() {
                return Ok(());
            }
            (is_requested, _) = self
                .0
                .changed
                .wait_timeout(is_requested, left.min(MAX_WAIT))
                .unwrap_or_else(PoisonError::into_inner);
        }
        Err(Halt::Interrupted)
    }
}
