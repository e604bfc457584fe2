//! Lets a stand-in have `ralph` signalled at an exact point: `signal KILL` returns once the test
//! has sent that (and for `KILL`, never) to the oldest `ralph` of its own that is still running.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::Child;
use std::sync::{Arc, Mutex, OnceLock};

use rustix::process::{Pid, Signal, kill_process};

use super::Env;
use super::deadline::{self, is_running};

#[derive(Default)]
pub(super) struct Relay {
    started: Arc<Mutex<Vec<Pid>>>,
    requests: OnceLock<fs::File>,
}

impl Relay {
    pub(super) fn open(&self, env: &Env) {
        env.script(
            "../bin/signal",
            r#"echo "$1" >"$NOTES/signal"; read -r _ <"$NOTES/signalled""#,
        );
        // Open at both ends, so that opening them never waits.
        let open = |name| {
            fs::OpenOptions::new()
                .read(true)
                .write(true)
                .open(env.pipe(name))
                .unwrap()
        };
        let (requests, mut answers, started) =
            (open("signal"), open("signalled"), Arc::clone(&self.started));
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
                kill_process(
                    *started
                        .lock()
                        .unwrap()
                        .iter()
                        .find(|pid| is_running(**pid))
                        .unwrap(),
                    signal,
                )
                .unwrap();
                answers
                    .write_all(if signal == Signal::KILL { b"" } else { b"\n" })
                    .unwrap();
            }
        });
    }

    pub(super) fn aim_at(&self, child: &Child) {
        self.started.lock().unwrap().push(Pid::from_child(child));
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.requests
            .get_mut()
            .into_iter()
            .for_each(|pipe| pipe.write_all(b"end\n").unwrap());
    }
}

impl Env {
    /// After a kill: a lock is free only once its holder is quite gone.
    pub fn await_supervisors(&self) {
        for group in fs::read_dir(self.root.join("home/.ralph/sandbox/protected")).unwrap() {
            let users = fs::File::open(group.unwrap().path().join("users")).unwrap();
            deadline::within("the supervisors to end", move || users.lock().unwrap());
        }
    }
}
