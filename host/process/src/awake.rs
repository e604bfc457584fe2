//! Keeps the machine from going to sleep for want of a person at it.

use std::path::Path;
use std::process::{Child, Stdio};

use crate::sandbox::trusted_path;

/// Each holds its promise for as long as `cat` runs, which is until its input closes.
const INHIBITORS: [&[&str]; 2] = [
    &["systemd-inhibit", "--what=idle", "--who=ralph", "--why=A run is going on", "cat"],
    &["caffeinate", "-i", "cat"],
];

pub struct StayAwake(Child);

impl StayAwake {
    /// `None` where the machine has no means.
    #[expect(
        clippy::disallowed_methods,
        reason = "it needs the system's bus, and no agent has a say"
    )]
    pub fn begin(work_tree: &Path) -> Option<Self> {
        let find = |name| which::which_in(name, trusted_path(&[work_tree]), "/").ok();
        let (program, words) = INHIBITORS.iter().find_map(|it| Some((find(it[0])?, it)))?;
        let mut command = std::process::Command::new(program);
        command
            .args(&words[1..])
            .current_dir("/")
            .envs(trusted_path(&[work_tree]).map(|it| ("PATH", it)))
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        command.spawn().ok().map(Self)
    }
}

impl Drop for StayAwake {
    fn drop(&mut self) {
        // Waiting for it could mean waiting for a bus that does not answer.
        self.0.stdin.take();
    }
}
