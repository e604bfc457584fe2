//! Lets a stand-in have `ralph` signalled at an exact point.
//!
//! A sandboxed script cannot signal `ralph` itself. It calls `signal TERM`, which asks the test to
//! signal the oldest `ralph` that it started and that still runs, and returns once that is done.
//! `signal KILL` never returns.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::process::Child;
use std::sync::{Arc, Mutex, OnceLock};

use rustix::process::{Pid, Signal, kill_process};

use super::deadline::{self, is_running};
use super::{Env, open_pipe};

/// The test's side of the `signal` command.
#[derive(Default)]
pub(super) struct Relay {
    /// The processes that the test has started, oldest first.
    started: Arc<Mutex<Vec<Pid>>>,
    /// The pipe on which signals are asked for, once the relay is open.
    requests: OnceLock<File>,
}

impl Relay {
    /// Installs the `signal` command, and starts the thread that answers it.
    pub(super) fn open(&self, env: &Env) {
        env.script(
            "../bin/signal",
            r#"echo "$1" >"$NOTES/signal"; read -r _ <"$NOTES/signalled""#,
        );
        let requests = open_pipe(&env.pipe("signal"));
        let mut answers = open_pipe(&env.pipe("signalled"));
        let started = Arc::clone(&self.started);
        self.requests.set(requests.try_clone().unwrap()).unwrap();
        std::thread::spawn(move || {
            for name in BufReader::new(requests).lines().map(Result::unwrap) {
                let signal = match name.as_str() {
                    "INT" => Signal::INT,
                    "HUP" => Signal::HUP,
                    "TERM" => Signal::TERM,
                    "KILL" => Signal::KILL,
                    _ => return,
                };
                let started = started.lock().unwrap();
                let oldest = started.iter().find(|pid| is_running(**pid)).unwrap();
                kill_process(*oldest, signal).unwrap();
                if signal != Signal::KILL {
                    answers.write_all(b"\n").unwrap();
                }
            }
        });
    }

    /// Adds a process that `signal` may reach.
    pub(super) fn register(&self, child: &Child) {
        self.started.lock().unwrap().push(Pid::from_child(child));
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        // Any line that names no signal ends the thread.
        if let Some(requests) = self.requests.get_mut() {
            requests.write_all(b"end\n").unwrap();
        }
    }
}

impl Env {
    /// Waits until the supervisors of a killed `ralph` have ended, and so released their locks.
    #[track_caller]
    pub fn await_supervisors(&self) {
        for group in fs::read_dir(self.root.join("home/.ralph/sandbox/protected")).unwrap() {
            let users = File::open(group.unwrap().path().join("users")).unwrap();
            deadline::within("the supervisors to end", move || users.lock().unwrap());
        }
    }
}
