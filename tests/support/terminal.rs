//! Runs `ralph` at a pseudo-terminal.

use std::fs::File;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::Child;
use std::time::Instant;

use rustix::fs::{Mode, OFlags};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use super::deadline::{self, Capture};
use super::{Env, Output, RALPH};
use crate::DEADLINE;

/// What Ctrl-D sends.
const END_OF_INPUT: char = '\x04';

impl Env {
    /// Runs `ralph` at a terminal, at which `typed` is typed and then Ctrl-D. A shell reads `args`.
    /// All that the terminal shows is returned as standard output.
    #[track_caller]
    pub fn ralph_at_terminal(&self, args: &str, typed: &str) -> Output {
        let (child, mut terminal) = self.start_at_terminal(args, None);
        let shown = Capture::of(terminal.try_clone().ok());
        // This fails if `ralph` has already ended without reading.
        let _ = write!(terminal, "{typed}{END_OF_INPUT}");
        deadline::finish(child, shown, Capture::of(None::<File>))
    }

    /// Runs `ralph` at a terminal until the screen has all of `wanted` at once. Then runs the
    /// script `release`, which must let `ralph` succeed.
    #[track_caller]
    pub fn watch_terminal(&self, args: &str, wanted: &[&str], release: &str) {
        let (child, terminal) = self.start_at_terminal(args, Some("xterm"));
        let mut shown = Capture::of(Some(terminal));
        let mut parser = vt100::Parser::new(200, 100, 0);
        let limit = Instant::now() + DEADLINE;
        let mut screen = String::new();
        while !wanted.iter().all(|text| screen.contains(text)) {
            if let Err(error) = shown.read_more(limit) {
                panic!("waiting for {wanted:?}: {error}\n{screen}");
            }
            parser.process(&std::mem::take(&mut shown.bytes));
            screen = parser.screen().contents();
        }
        self.sh(release);
        deadline::finish(child, shown, Capture::of(None::<File>)).exits(0);
    }

    /// Starts `ralph` in a session of its own, and returns it with the terminal's other end.
    #[expect(
        unsafe_code,
        reason = "only `pre_exec` can give a child a controlling terminal"
    )]
    fn start_at_terminal(&self, args: &str, term: Option<&str>) -> (Child, File) {
        let ours = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        fcntl_setfd(&ours, FdFlags::CLOEXEC).unwrap();
        grantpt(&ours).unwrap();
        unlockpt(&ours).unwrap();
        let name = ptsname(&ours, Vec::new()).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let theirs = rustix::fs::open(name, flags, Mode::empty()).unwrap();

        let mut command = self.command("sh");
        command
            .args(["-c", &format!("'{RALPH}' {args}")])
            .env("SHELL", "/bin/sh")
            .envs(term.map(|name| ("TERM", name)))
            .stdin(theirs.try_clone().unwrap())
            .stdout(theirs.try_clone().unwrap())
            .stderr(theirs);
        let take_terminal = || {
            rustix::process::setsid()?;
            Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
        };
        // SAFETY: the closure makes two system calls, and neither allocates nor takes a lock.
        unsafe { command.pre_exec(take_terminal) };
        let child = command.spawn().unwrap();
        self.watchdog.watch(&child);
        (child, File::from(ours))
    }
}
