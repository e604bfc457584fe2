//! Picks a share of a long list of slow cases, so that CI stays within its time.
//!
//! The share depends on the checked-out commit, so one commit always tries the same cases, and a
//! few commits try them all. `RALPH_TEST_ALL=1` tries all at once.

use std::sync::LazyLock;

use super::tests_dir;

/// Returns every `step`th of the cases, and says how many it has left out.
#[expect(clippy::print_stdout, reason = "a test says what it skips")]
pub fn one_in<T>(step: usize, cases: impl IntoIterator<Item = T>) -> Vec<T> {
    let cases = Vec::from_iter(cases);
    if std::env::var_os("RALPH_TEST_ALL").is_some() {
        return cases;
    }
    let count = cases.len();
    let first = *OFFSET % step.min(count);
    let picked = Vec::from_iter(cases.into_iter().skip(first).step_by(step));
    let skipped = count - picked.len();
    println!("skipped {skipped} of {count} cases, which RALPH_TEST_ALL=1 includes");
    picked
}

/// The time of the repository's latest commit, or 0 outside a repository.
static OFFSET: LazyLock<usize> = LazyLock::new(|| {
    let mut git = std::process::Command::new("git");
    git.args(["log", "-1", "--format=%ct"]);
    let printed = git.current_dir(tests_dir()).output().unwrap().stdout;
    String::from_utf8_lossy(&printed)
        .trim()
        .parse()
        .unwrap_or(0)
});
