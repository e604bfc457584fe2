//! Starts and ends other instances of `ralph`. They are the host, so they are not confined.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

/// Starts an instance that outlives this one and its terminal, and writes its output to `log`.
#[expect(unsafe_code, reason = "a new session must begin between fork and exec")]
pub fn spawn_daemon(args: &[&str], log: File) -> io::Result<Child> {
    let mut command = command()?;
    command
        .args(args)
        .stdin(Stdio::null())
        .stdout(log.try_clone()?)
        .stderr(log);
    // SAFETY: the closure makes one system call; it neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    command.spawn()
}

/// An instance that works for this one. No key at the terminal reaches it.
pub struct Dependent<'a> {
    /// The path of `ralph`.
    pub program: &'a Path,
    /// Its working directory.
    pub directory: &'a Path,
    /// Its `RALPH_HOME`.
    pub home: &'a Path,
    /// A locked file, which it holds for as long as it lives.
    pub lock: File,
    /// The file for its output.
    pub log: File,
}

impl Dependent<'_> {
    /// Starts it. On Linux it is sent TERM when the calling thread ends, however that ends.
    #[expect(clippy::disallowed_methods, reason = "the program is ralph itself")]
    #[expect(unsafe_code, reason = "a new session must begin between fork and exec")]
    pub fn spawn(self, args: &[PathBuf]) -> io::Result<Child> {
        let mut command = Command::new(self.program);
        command
            .args(args)
            .current_dir(self.directory)
            .env("RALPH_HOME", self.home)
            .stdin(self.lock)
            .stdout(self.log.try_clone()?)
            .stderr(self.log);
        // SAFETY: the closure makes two system calls; it neither allocates nor locks.
        unsafe {
            command.pre_exec(|| {
                rustix::process::setsid()?;
                crate::launch::die_with_parent()
            })
        };
        command.spawn()
    }
}

/// Re-executes this process with `variables` set. Returns `Ok` only if they are set already.
pub fn restart_with(variables: &BTreeMap<String, String>) -> io::Result<()> {
    let is_set = |(name, value)| std::env::var(name).as_ref() == Ok(value);
    if variables.iter().all(is_set) {
        return Ok(());
    }
    let args = std::env::args_os().skip(1);
    Err(command()?.args(args).envs(variables).exec())
}

/// Asks an instance to stop at once, leaving its run resumable.
pub fn terminate(pid: i32) {
    signal(pid, Signal::TERM);
}

/// Kills an instance, with no chance to clean up.
pub fn kill(pid: i32) {
    signal(pid, Signal::KILL);
}

fn signal(pid: i32, signal: Signal) {
    if let Some(process) = Pid::from_raw(pid.max(0))
        && let Err(error) = kill_process(process, signal)
    {
        // Most often it has ended already.
        tracing::debug!(pid, %error, "failed to signal another instance");
    }
}

#[expect(clippy::disallowed_methods, reason = "the program is ralph itself")]
fn command() -> io::Result<Command> {
    Ok(Command::new(std::env::current_exe()?))
}
