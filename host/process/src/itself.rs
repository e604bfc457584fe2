//! Starts and ends other copies of `ralph`. These are the host, so they are not confined.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

/// Starts a copy that outlives this one and its terminal.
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

/// Starts this process over with these variables, unless it has them already.
pub fn restart_with(variables: &BTreeMap<String, String>) -> io::Result<()> {
    if variables
        .iter()
        .all(|(name, value)| std::env::var(name).as_ref() == Ok(value))
    {
        return Ok(());
    }
    Err(command()?
        .args(std::env::args_os().skip(1))
        .envs(variables)
        .exec())
}

/// Asks a copy to stop at once, leaving its run resumable.
pub fn terminate(pid: i32) {
    signal(pid, Signal::TERM);
}

pub fn kill(pid: i32) {
    signal(pid, Signal::KILL);
}

fn signal(pid: i32, signal: Signal) {
    // One that has ended meanwhile needs no signal.
    let _ = Pid::from_raw(pid.max(0)).map(|pid| kill_process(pid, signal));
}

#[expect(clippy::disallowed_methods, reason = "the program is ralph itself")]
fn command() -> io::Result<Command> {
    Ok(Command::new(std::env::current_exe()?))
}
