//! Antigravity, as a stand-in that does what the real program is documented to do.

use crate::support::Env;
use crate::support::stand_ins::install_agy;

#[test]
fn a_silent_failure_is_found_in_what_it_has_added_to_its_log() {
    let env = Env::new();
    env.write(
        "../home/.gemini/antigravity-cli/cli.log",
        "RESOURCE_EXHAUSTED (code 429): quota reached last week. Resets in 9h\n",
    );
    install_agy(
        &env,
        "log 'RESOURCE_EXHAUSTED (code 429): quota reached. Resets in 2h5m'",
    );
    env.general("max_retries = 0");
    env.ralph(["run", "Greet.", "--agent", "agy,custom"])
        .exits(0)
        .says("Resets in 2h5m");
    assert_eq!(env.failures(), ["usage-limit"]);
    // The cooldown is the time that it gave, and a margin.
    let recovery = env.records("recovery-chosen")[0]["recovery"].to_string();
    assert!(recovery.contains(r#""ms":7620000"#), "{recovery}");
}

#[test]
fn its_smoke_test_has_a_spelling_of_its_own() {
    let env = Env::new();
    install_agy(
        &env,
        r#"echo ok >smoke.txt; echo {} >"$RALPH_ARTIFACT"; echo Done."#,
    );
    let output = env.ralph(["smoke-interactive-agy"]).exits(0);
    insta::assert_snapshot!(output.stdout, @"
    Agent                          File written  Session  Events  Tool activity  Artifact  Breaks
    agy/Gemini 3.5 Flash (Medium)  yes           none     1       no             yes       none
    ");
}
