//! Starts the user's browser, which outlives `ralph` and is not confined.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

#[expect(clippy::disallowed_methods, reason = "it is the user's own program")]
pub fn open_in_browser(url: &str) -> io::Result<()> {
    let usual = if cfg!(target_os = "macos") {
        "open"
    } else {
        "xdg-open"
    };
    let mut command = Command::new(
        std::env::var_os("BROWSER")
            .filter(|it| !it.is_empty())
            .unwrap_or(usual.into()),
    );
    command.envs(crate::sandbox::trusted_path(&[]).map(|it| ("PATH", it)));
    let mut child = command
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
