//! Tests of checkouts, with real git in temporary directories and no sandbox.
//!
//! A test plays the engine: start with [`support::Project`] to write one.

#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod copies;
mod delivery;
mod hooks;
mod layouts;
mod ownership;
mod plugin_files;
mod remotes;
mod support;
mod trials;
mod undo;
mod work_sources;

/// Has [`before_main`] called, since the test harness has no place for set-up.
#[used]
#[expect(unsafe_code, reason = "the loader calls what is in this section")]
#[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
static BEFORE_MAIN: extern "C" fn() = before_main;

/// Lets this program act as the supervisor of hooks, as `ralph` does, and keeps the developer's own
/// git settings from the tests. Git gets this process's variables.
#[expect(
    unsafe_code,
    reason = "variables can be set only while there is one thread"
)]
extern "C" fn before_main() {
    ralph_process::serve_if_asked();
    let settings = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/workspace/gitconfig");
    let is_inherited = |name: &str| name.starts_with("GIT_") || name.starts_with("XDG_");
    // SAFETY: `main` has not begun, so there is no other thread.
    unsafe {
        for (name, _) in std::env::vars_os() {
            if name.to_str().is_some_and(is_inherited) {
                std::env::remove_var(name);
            }
        }
        std::env::set_var("HOME", env!("CARGO_TARGET_TMPDIR"));
        std::env::set_var("GIT_CONFIG_GLOBAL", settings);
        std::env::set_var("GIT_CONFIG_NOSYSTEM", "1");
    }
}
