//! Keeps the machine from going to sleep while a run is unattended.

use std::path::Path;
use std::process::{Child, Stdio};

use crate::sandbox::environment::trusted_path;

/// Commands that inhibit sleep for as long as `cat` runs, which is until its input closes. GNOME
/// ignores systemd's lock, so all that the machine has are started.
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

/// A guard that inhibits idle sleep until it is dropped.
pub struct StayAwake(Vec<Child>);

impl StayAwake {
    /// Starts each inhibitor that this machine has. None is taken from `work_tree`, which agents
    /// can write.
    #[expect(clippy::disallowed_methods, reason = "it needs the system's bus")]
    pub fn begin(work_tree: &Path) -> Self {
        let path = trusted_path(&[work_tree]);
        let start = |words: &[&str]| {
            let program = which::which_in(words[0], path.as_ref(), "/").ok()?;
            std::process::Command::new(program)
                .args(&words[1..])
                .current_dir("/")
                .envs(path.as_ref().map(|it| ("PATH", it)))
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .inspect_err(|error| tracing::debug!(program = words[0], %error, "no inhibitor"))
                .ok()
        };
        Self(INHIBITORS.into_iter().filter_map(start).collect())
    }
}

impl Drop for StayAwake {
    fn drop(&mut self) {
        // The inhibitors are not waited for, since one may hang on a bus that does not answer.
        for inhibitor in &mut self.0 {
            drop(inhibitor.stdin.take());
        }
    }
}
