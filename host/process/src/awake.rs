//! Keeps the machine from going to sleep for want of a person at it.

use std::path::Path;
use std::process::{Child, Stdio};

use crate::sandbox::trusted_path;

/// Each holds its promise for as long as `cat` runs, which is until its input closes.
/// GNOME does not heed systemd's lock, so each one that the machine has is taken.
const INHIBITORS: [&[&str]; 3] = [
    &[
        "gnome-session-inhibit",
        "--inhibit",
        "suspend",
        "--app-id",
        "ralph",
        "--reason",
        "A run is going on",
        "cat",
    ],
    &[
        "systemd-inhibit",
        "--what=idle",
        "--who=ralph",
        "--why=A run is going on",
        "cat",
    ],
    &["caffeinate", "-i", "cat"],
];

pub struct StayAwake(Vec<Child>);

impl StayAwake {
    #[expect(
        clippy::disallowed_methods,
        reason = "it needs the system's bus, and no agent has a say"
    )]
    pub fn begin(work_tree: &Path) -> Self {
        let find = |name: &str| which::which_in(name, trusted_path(&[work_tree]), "/").ok();
        let start = |words: &&[&str]| {
            std::process::Command::new(find(words[0])?)
                .args(&words[1..])
                .current_dir("/")
                .envs(trusted_path(&[work_tree]).map(|it| ("PATH", it)))
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .ok()
        };
        Self(INHIBITORS.iter().filter_map(start).collect())
    }
}

impl Drop for StayAwake {
    fn drop(&mut self) {
        // Waiting for it could mean waiting for a bus that does not answer.
        self.0.iter_mut().for_each(|it| drop(it.stdin.take()));
    }
}
