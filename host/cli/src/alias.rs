//! For a small program that stands for a command of the `ralph` beside it.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::ExitCode;

#[expect(clippy::disallowed_methods, reason = "it starts only ralph itself")]
pub(crate) fn become_ralph(command: &str) -> ExitCode {
    let program = std::env::current_exe()
        .unwrap_or_default()
        .with_file_name("ralph");
    let error = std::process::Command::new(&program)
        .arg(command)
        .args(std::env::args_os().skip(1))
        .exec();
    let _ = writeln!(
        std::io::stderr(),
        "error: `{}` cannot be started: {error}\nhint: Install the two programs in one folder.",
        program.display()
    );
    ExitCode::from(2)
}
