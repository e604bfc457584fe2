//! Ctrl-C, TERM and HUP.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use ralph_model::Halt;
use ralph_model::ports::Clock;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// A person's request to stop. The first Ctrl-C lets the running process finish; a second,
/// or TERM or HUP, ends it.
#[derive(Debug, Clone)]
pub struct Interrupt(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    is_requested: Mutex<bool>,
    changed: Condvar,
    urgent: PipeReader,
    /// Dropped to make `urgent` readable, which wakes whoever is polling a process.
    until_urgent: Mutex<Option<PipeWriter>>,
}

impl Interrupt {
    /// One that nothing triggers until [`Self::listen`].
    pub fn new() -> io::Result<Self> {
        let (urgent, writer) = io::pipe()?;
        Ok(Self(Arc::new(Shared {
            is_requested: Mutex::new(false),
            changed: Condvar::new(),
            urgent,
            until_urgent: Mutex::new(Some(writer)),
        })))
    }

    /// Takes over this process's signals.
    pub fn listen(&self, on_first_ctrl_c: impl Fn() + Send + 'static) -> io::Result<()> {
        let mut signals = Signals::new(
            [SIGINT, SIGTERM]
                .into_iter()
                .chain((!is_ignored(SIGHUP)).then_some(SIGHUP)),
        )?;
        let shared = Arc::clone(&self.0);
        std::thread::Builder::new()
            .name("signals".into())
            .spawn(move || {
                for signal in &mut signals {
                    let was_requested = std::mem::replace(
                        &mut *shared
                            .is_requested
                            .lock()
                            .unwrap_or_else(PoisonError::into_inner),
                        true,
                    );
                    shared.changed.notify_all();
                    if signal == SIGINT && !was_requested {
                        on_first_ctrl_c();
                    } else {
                        shared
                            .until_urgent
                            .lock()
                            .unwrap_or_else(PoisonError::into_inner)
                            .take();
                    }
                }
            })?;
        Ok(())
    }

    /// The same, but the first Ctrl-C already ends the running process.
    pub fn listen_urgently(&self) -> io::Result<()> {
        let shared = Arc::clone(&self.0);
        self.listen(move || {
            drop(
                shared
                    .until_urgent
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .take(),
            )
        })
    }

    /// Returns once a stop has been asked for.
    pub fn wait(&self) {
        let is_requested = self
            .0
            .is_requested
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        drop(self.0.changed.wait_while(is_requested, |it| !*it));
    }

    /// Whether what is running has to end now.
    pub fn is_urgent(&self) -> bool {
        self.0
            .until_urgent
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .is_none()
    }

    pub(crate) fn urgent(&self) -> BorrowedFd<'_> {
        self.0.urgent.as_fd()
    }
}

/// As HUP is under `nohup`.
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
        const LONGEST_NAP: Duration = Duration::from_secs(5);
        let start = SystemTime::now();
        let mut is_requested = self
            .0
            .is_requested
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        while !*is_requested {
            let left = duration.saturating_sub(start.elapsed().unwrap_or(duration));
            if left.is_zero() {
                return Ok(());
            }
            (is_requested, _) = self
                .0
                .changed
                .wait_timeout(is_requested, left.min(LONGEST_NAP))
                .unwrap_or_else(PoisonError::into_inner);
        }
        Err(Halt::Interrupted)
    }
}
