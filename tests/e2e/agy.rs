//! Antigravity, as a stand-in that does what the real program is documented to do.

use crate::support::Env;

/// Without a terminal it says nothing. Its last argument is `$prompt`.
fn install(env: &Env, work: &str) {
    let start = r#"[ -t 0 ] && [ -t 1 ] && : </dev/tty || exit 0
printf '%s\n' "$@" >"$NOTES/args"; for prompt; do :; done
log() { mkdir -p ~/.gemini/antigravity-cli; echo "E1225 10:00:00 log.go:9] $1" >>~/.gemini/antigravity-cli/cli.log; }"#;
    env.script("../bin/agy", &format!("{start}\n{work}"));
}

#[test]
fn a_silent_failure_is_found_in_what_it_has_added_to_its_log() {
    for (logged, kind, words) in [
        (
            "RESOURCE_EXHAUSTED (code 429): quota reached. Resets in 2h5m",
            "usage-limit",
            "Resets in 2h5m",
        ),
        (
            "Failed to resolve model flag x: model x is not recognized",
            "misconfigured",
            "not recognized",
        ),
        (
            "Model ID x not in local config",
            "misconfigured",
            "not in local config",
        ),
        ("All is well", "transient", "its log gives no reason"),
    ] {
        let env = Env::new();
        env.write(
            "../home/.gemini/antigravity-cli/cli.log",
            "RESOURCE_EXHAUSTED (code 429) last week\n",
        );
        install(&env, &format!("log '{logged}'"));
        env.general("max_retries = 0");
        env.ralph(["run", "Greet.", "--agent", "agy,custom"])
            .exits(0)
            .says(words);
        assert_eq!(env.failures(), [kind]);
        // The time that it gave, and a margin.
        let recovery = env.records("recovery-chosen")[0]["recovery"].to_string();
        assert_eq!(
            recovery.contains(r#""ms":7620000"#),
            kind == "usage-limit",
            "{recovery}"
        );
    }
}

#[test]
fn its_smoke_test_has_a_spelling_of_its_own() {
    let env = Env::new();
    install(
        &env,
        r#"echo ok >smoke.txt; echo {} >"$RALPH_ARTIFACT"; echo Done."#,
    );
    let output = env.ralph(["smoke-interactive-agy"]).exits(0);
    insta::assert_snapshot!(output.stdout, @"
    Agent                          File written  Session  Events  Tool activity  Artifact  Breaks
    agy/Gemini 3.5 Flash (Medium)  yes           none     1       no             yes       none
    ");
}
