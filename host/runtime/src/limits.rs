//! What a plugin may use, the meter that counts it, and the errors for going beyond it.

use std::collections::BTreeMap;
use std::io;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use ralph_model::Action;
use ralph_model::text::headline;
use rustix::time::{ClockId, clock_gettime};
use wasmtime::{Engine, ResourceLimiter};

use crate::attempt::ProcessId;

/// The limits that differ between kinds of plugin.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Limits {
    /// The CPU time for one call, not counting what the host spends on agents, checks and git.
    pub cpu: Duration,
    /// The bytes of all of an instance's memories and tables together.
    pub memory: usize,
    /// The bytes that a plugin may pass to the host in one call or result. It is also the limit
    /// for all the files that it writes, and for all that it writes to one process.
    pub output: usize,
}

/// The limits of every plugin but a tracker, a work source or a forge.
pub(crate) const DEFAULT: Limits = Limits {
    cpu: Duration::from_secs(5),
    memory: 256 << 20,
    output: 64 << 20,
};
/// The limits of a tracker, which holds a backlog, its syntax tree and an edited copy at once.
pub(crate) const TRACKER: Limits = Limits {
    cpu: Duration::from_secs(30),
    memory: 2 << 30,
    output: 256 << 20,
};
/// The limits of a forge, which may read hundreds of pages in one call.
pub(crate) const FORGE: Limits = Limits {
    cpu: Duration::from_secs(30),
    ..DEFAULT
};

/// How often a running plugin's CPU time is checked.
const TICK: Duration = Duration::from_secs(1);
/// The most calls to the host within one call into a plugin.
const MAX_HOST_CALLS: u32 = 1000;
/// The most of the project's files that one instance may read. A guard may read each changed file.
const MAX_FILE_READS: u32 = 20_000;
/// The most programs that an adapter may start in one attempt.
const MAX_PROGRAMS: u32 = 8;
/// The most handles to WASI's resources that one instance may hold.
pub(crate) const MAX_HANDLES: usize = 10_000;

/// How a plugin has gone beyond a limit or a grant. Each message completes "plugin `name` ...".
#[derive(Debug, thiserror::Error)]
pub(crate) enum Violation {
    #[error("ran past its limit of {} s of processor time", .0.as_secs())]
    CpuTime(Duration),
    #[error("asked for more than its {} MiB of memory", .0 >> 20)]
    Memory(usize),
    #[error("called the host more than {MAX_HOST_CALLS} times in one step")]
    HostCalls,
    #[error("read more than {MAX_FILE_READS} files in one step")]
    FileReads,
    #[error("reported more than {} MiB of findings", .0 >> 20)]
    FindingBytes(usize),
    #[error("started more than {MAX_PROGRAMS} programs in one attempt")]
    Programs,
    #[error("wrote more than {} MiB of files", .0 >> 20)]
    WrittenBytes(usize),
    #[error("wrote more than {} MiB to one program", .0 >> 20)]
    InputBytes(usize),
    #[error("tried to sleep, but a plugin's clock stands still")]
    Sleep,
    #[error("called a function of `tracker-host` that only `read` may call")]
    OutsideRead,
    #[error("used {0} that it does not have")]
    WrongSubject(&'static str),
    #[error("used `{0}`, which it was not granted")]
    Action(Action),
    #[error("tried to start `{}`, a program that it was not granted", headline(.0, 200))]
    Program(String),
    #[error("tried to change `{}`, a variable that it was not granted", headline(.0, 200))]
    Variable(String),
    #[error("tried to write `{}`, a file that it was not granted", headline(.0, 200))]
    File(String),
    #[error("tried to reach `{}`, which it was not granted", headline(.0, 200))]
    Url(String),
    #[error("asked for a scratch file `{}`, which is not a plain name", headline(.0, 200))]
    ScratchName(String),
    #[error("asked for a terminal for a program that it talks with")]
    Terminal,
}

/// A thread that interrupts running plugins, so that their CPU time can be checked.
///
/// It ticks only on request, and so does not wake a host whose plugins are all waiting.
#[derive(Clone)]
pub(crate) struct Ticker(SyncSender<()>);

impl Ticker {
    /// Starts the thread, which ends when the last clone is dropped.
    pub(crate) fn start(engine: Engine) -> io::Result<Self> {
        let (sender, requests) = sync_channel(1);
        let thread = std::thread::Builder::new().name("plugin clock".into());
        thread.spawn(move || {
            for () in requests {
                // The first tick could come before the plugin has set its next deadline.
                for _ in 0..2 {
                    std::thread::sleep(TICK);
                    engine.increment_epoch();
                }
            }
        })?;
        Ok(Self(sender))
    }

    /// Makes sure that another tick is to come.
    pub(crate) fn request_tick(&self) {
        // If the channel is full, a request is already waiting.
        let _ = self.0.try_send(());
    }
}

/// Counts what one instance uses, and refuses what is over its limits.
pub(crate) struct Meter {
    pub limits: Limits,
    /// The thread's CPU time at which the present call has used its share.
    deadline: Duration,
    host_calls: u32,
    file_reads: u32,
    finding_bytes: usize,
    memory: usize,
    programs: u32,
    written_bytes: usize,
    input_bytes: BTreeMap<ProcessId, usize>,
}

impl Meter {
    /// Makes a meter for an instance that has used nothing.
    pub(crate) fn new(limits: Limits) -> Self {
        Self {
            limits,
            deadline: Duration::ZERO,
            host_calls: 0,
            file_reads: 0,
            finding_bytes: 0,
            memory: 0,
            programs: 0,
            written_bytes: 0,
            input_bytes: BTreeMap::new(),
        }
    }

    /// Gives the plugin its full CPU time and host calls again.
    pub(crate) fn renew(&mut self) {
        self.deadline = thread_cpu_time() + self.limits.cpu;
        self.host_calls = 0;
    }

    /// Fails if the present call has used up its CPU time.
    pub(crate) fn check_cpu(&self) -> Result<(), Violation> {
        let is_allowed = thread_cpu_time() <= self.deadline;
        ensure(is_allowed, Violation::CpuTime(self.limits.cpu))
    }

    /// Counts one call to the host.
    pub(crate) fn count_host_call(&mut self) -> Result<(), Violation> {
        self.host_calls += 1;
        ensure(self.host_calls <= MAX_HOST_CALLS, Violation::HostCalls)
    }

    /// Counts one of the project's files that the plugin reads.
    pub(crate) fn count_file_read(&mut self) -> Result<(), Violation> {
        self.file_reads += 1;
        ensure(self.file_reads <= MAX_FILE_READS, Violation::FileReads)
    }

    /// Counts the bytes of one finding that a guard reports.
    pub(crate) fn count_finding(&mut self, bytes: usize) -> Result<(), Violation> {
        let limit = self.limits.output;
        self.finding_bytes += bytes;
        ensure(self.finding_bytes <= limit, Violation::FindingBytes(limit))
    }

    /// Counts one program that an adapter starts.
    pub(crate) fn count_program(&mut self) -> Result<(), Violation> {
        self.programs += 1;
        ensure(self.programs <= MAX_PROGRAMS, Violation::Programs)
    }

    /// Counts the bytes of one file that the plugin writes.
    pub(crate) fn count_written(&mut self, bytes: usize) -> Result<(), Violation> {
        let limit = self.limits.output;
        self.written_bytes += bytes;
        ensure(self.written_bytes <= limit, Violation::WrittenBytes(limit))
    }

    /// Counts bytes that an adapter writes to a process.
    pub(crate) fn count_input(&mut self, to: ProcessId, bytes: usize) -> Result<(), Violation> {
        let limit = self.limits.output;
        let total = self.input_bytes.entry(to).or_default();
        *total += bytes;
        ensure(*total <= limit, Violation::InputBytes(limit))
    }

    /// Does work of the host's, whose CPU time the plugin is not charged for.
    pub(crate) fn excluding<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let start = thread_cpu_time();
        let result = work();
        self.deadline += thread_cpu_time().saturating_sub(start);
        result
    }

    fn count_memory(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        let limit = self.limits.memory;
        self.memory = self.memory.saturating_add(bytes);
        ensure(self.memory <= limit, Violation::Memory(limit))?;
        Ok(true)
    }
}

impl ResourceLimiter for Meter {
    fn memory_growing(
        &mut self,
        old: usize,
        new: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.count_memory(new.saturating_sub(old))
    }

    fn table_growing(
        &mut self,
        old: usize,
        new: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        let elements = new.saturating_sub(old);
        self.count_memory(elements.saturating_mul(size_of::<usize>()))
    }

    /// Allows few memories, since each reserves gigabytes of address space.
    fn memories(&self) -> usize {
        8
    }
}

/// Fails with `violation` unless the plugin's request is allowed.
pub(crate) fn ensure(is_allowed: bool, violation: Violation) -> Result<(), Violation> {
    if is_allowed { Ok(()) } else { Err(violation) }
}

fn thread_cpu_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}
