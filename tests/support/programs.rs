//! This machine's programs and the tools in `PROJECT_TOOLS`, for a test's PATH.

use std::path::{Path, PathBuf};

use crate::support::Env;

/// Returns the path of a file in `PROJECT_TOOLS`, if it exists.
pub fn tool(path: &str) -> Option<PathBuf> {
    Some(Path::new(&std::env::var_os("PROJECT_TOOLS")?).join(path)).filter(|it| it.exists())
}

/// Puts programs of this machine, whose names are separated by spaces, on the test's PATH.
pub fn link_programs(env: &Env, programs: &str) {
    for program in programs
        .split(' ')
        .filter(|it| !env.root.join("bin").join(it).exists())
    {
        env.link(which::which(program).unwrap());
    }
}

/// Puts a directory at the start of the test's PATH.
pub fn put_first_on_path(env: &mut Env, directory: &Path) {
    env.variables.push((
        "PATH",
        format!("{}:{}/bin", directory.display(), env.root.display()),
    ));
}

/// Fails the test unless `PROJECT_TOOLS` has this file.
#[track_caller]
pub fn require_tool(path: &str) {
    super::require(&format!("`{path}` in PROJECT_TOOLS"), tool(path).is_some());
}
