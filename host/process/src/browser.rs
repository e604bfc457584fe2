//! Starts the user's browser, which outlives `ralph` and is not confined.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use crate::sandbox::environment::trusted_path;

/// Opens `url` with `$BROWSER`, or else with the system's opener, and does not wait for it.
#[expect(clippy::disallowed_methods, reason = "it is the user's own program")]
pub fn open_in_browser(url: &str) -> io::Result<()> {
    let opener = if cfg!(target_os = "macos") {
        "open"
    } else {
        "xdg-open"
    };
    let chosen = std::env::var_os("BROWSER").filter(|it| !it.is_empty());
    let mut child = Command::new(chosen.unwrap_or(opener.into()))
        .envs(trusted_path(&[]).map(|it| ("PATH", it)))
        .arg(url)
        .current_dir("/")
        .process_group(0)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    std::thread::spawn(move || child.wait());
    Ok(())
}
