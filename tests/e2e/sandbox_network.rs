//! A list of hosts. Every server is the test's own, on loopback.

use crate::support::{Env, assert_has};

#[test]
fn a_bad_entry_is_refused_with_its_line() {
    let env = Env::new();
    env.allow("network = ['pypi.org', 'two words']");
    assert_has(
        &env.ralph(["-Q"])
            .exits(2)
            .complains("ralph-workflow.toml:6:")
            .stderr,
        "`two words` is not a host",
    );
}
