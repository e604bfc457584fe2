//! What one call into a plugin may use.

use std::io;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use wasmtime::{Engine, ResourceLimiter};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Allowance {
    /// Processor time for one call, less what the host spends on agents, checks and git.
    pub cpu: Duration,
    /// All of an instance's memories and tables together.
    pub memory: usize,
    /// What a plugin may hand over in one call or result.
    pub output: usize,
}

pub(crate) const USUAL: Allowance = Allowance {
    cpu: Duration::from_secs(5),
    memory: 256 << 20,
    output: 64 << 20,
};
/// A tracker holds the largest backlog, its syntax tree and an edited copy at once.
pub(crate) const FOR_BACKLOG: Allowance = Allowance {
    cpu: Duration::from_secs(30),
    memory: 2 << 30,
    output: 256 << 20,
};

/// How often CPU time is looked at.
const TICK: Duration = Duration::from_secs(1);
/// Calls to the host within one call.
pub(crate) const HOST_CALLS: u32 = 1000;
/// Programs that an adapter may start in one attempt.
pub(crate) const PROGRAMS: u32 = 8;
/// Handles to WASI's resources.
pub(crate) const HANDLES: usize = 10_000;

/// A plugin has gone beyond a limit or a grant. The text completes "plugin `name` ...".
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Violation(pub String);

/// Interrupts running plugins, so that their time can be looked at. It ticks only after it has been
/// wound, and so does not wake a host whose plugins are all waiting.
#[derive(Clone)]
pub(crate) struct Ticker(SyncSender<()>);

impl Ticker {
    pub(crate) fn start(engine: Engine) -> io::Result<Self> {
        let (sender, windings) = sync_channel(1);
        std::thread::Builder::new()
            .name("plugin clock".into())
            .spawn(move || {
                // Twice, since the first tick could come before the plugin has set its next deadline.
                for () in windings.into_iter().flat_map(|()| [(); 2]) {
                    std::thread::sleep(TICK);
                    engine.increment_epoch();
                }
            })?;
        Ok(Self(sender))
    }

    /// Makes sure that another tick is to come.
    pub(crate) fn wind(&self) {
        let _ = self.0.try_send(());
    }
}

pub(crate) struct Meter {
    pub allowance: Allowance,
    /// The thread's CPU time at which the present call has used its share.
    deadline: Duration,
    host_calls: u32,
    memory: usize,
}

impl Meter {
    pub(crate) fn new(allowance: Allowance) -> Self {
        Self {
            allowance,
            deadline: Duration::ZERO,
            host_calls: 0,
            memory: 0,
        }
    }

    pub(crate) fn begin_call(&mut self) {
        (self.deadline, self.host_calls) = (thread_cpu_time() + self.allowance.cpu, 0);
    }

    pub(crate) fn check_cpu(&self) -> Result<(), Violation> {
        if thread_cpu_time() > self.deadline {
            return Err(Violation(format!(
                "ran past its limit of {} s of processor time",
                self.allowance.cpu.as_secs()
            )));
        }
        Ok(())
    }

    pub(crate) fn count_host_call(&mut self) -> Result<(), Violation> {
        self.host_calls += 1;
        if self.host_calls > HOST_CALLS {
            return Err(Violation(format!(
                "called the host more than {HOST_CALLS} times in one step"
            )));
        }
        Ok(())
    }

    /// Does work of the host's, which the plugin is not charged for.
    pub(crate) fn excluding<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let start = thread_cpu_time();
        let result = work();
        self.deadline += thread_cpu_time().saturating_sub(start);
        result
    }

    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.memory = self.memory.saturating_add(bytes);
        if self.memory > self.allowance.memory {
            return Err(Violation(format!(
                "asked for more than its {} MiB of memory",
                self.allowance.memory >> 20
            ))
            .into());
        }
        Ok(true)
    }
}

impl ResourceLimiter for Meter {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current))
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(
            desired
                .saturating_sub(current)
                .saturating_mul(size_of::<usize>()),
        )
    }

    /// Each one reserves gigabytes of address space.
    fn memories(&self) -> usize {
        8
    }
}

fn thread_cpu_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}
