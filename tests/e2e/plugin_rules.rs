//! What an organisation's rules do to a run. `ralph-registry` has the tests of what they let load.

use crate::support::Env;

/// Puts `rules` in force as the organisation's.
fn ruled(mut env: Env, rules: &str) -> Env {
    env.write("../rules.toml", rules);
    env.variables.push((
        "RALPH_RULES",
        env.root.join("rules.toml").display().to_string(),
    ));
    env
}

#[test]
fn budgets_are_capped_and_a_required_guard_cannot_be_turned_off() {
    let env = ruled(
        Env::new(),
        "max_cost = 5\nmax_time = '2h'\nguards.protect-paths.paths = ['hello.txt']",
    );
    env.write(
        ".agent/ralph-workflow.toml",
        "guards.protect-paths = { paths = ['other.txt'] }",
    );
    env.write(".agent/rules.toml", "max_cost = 50\nmax_time = '1h'");
    let output = env.run("-Q --max-cost 100");
    assert_ne!(output.status, Some(0));
    output
        .says("$5.00, 1 h")
        .says("Rules    ")
        .says("guard protect-paths");
    assert_eq!(env.subjects(), "start");
    env.run("resume --max-cost 100").says("$5.00, 1 h");

    env.write("../rules.toml", "guards.licences = {}");
    env.run("-Q")
        .exits(2)
        .complains("require the guard `licences`, which is not installed");
    env.write(
        "../rules.toml",
        "bundled = ['claude', 'policy:*', 'router:*', 'guard:*']",
    );
    env.run("-Q")
        .exits(2)
        .complains("forbids the plugin `custom`");
}

#[test]
fn settings_can_be_trusted_in_advance_but_not_by_the_project() {
    let mut env = ruled(Env::new(), "");
    env.variables.push(("NPM_TOKEN", "npm_0123456789".into()));
    env.write(".agent/ralph-workflow.toml", "sandbox.env = ['NPM_TOKEN']");
    let is_trusted = || env.run("trust --json").exits(0).json()["trusted"] == true;
    assert!(!is_trusted() && !env.run("sandbox env").stdout.contains("NPM_TOKEN="));
    env.write(".agent/rules.toml", "trust.'sandbox.env' = ['*']");
    env.run("-Q")
        .exits(2)
        .complains("a project can only tighten");
    env.sh("rm .agent/rules.toml");
    env.write("../rules.toml", "trust.'sandbox.env' = ['NPM_*']");
    assert!(is_trusted());
    assert_eq!(
        env.run("sandbox env")
            .exits(0)
            .stdout
            .matches("NPM_TOKEN=")
            .count(),
        1
    );
}

#[test]
fn the_documented_rules_let_claude_work_and_no_command_take_its_place() {
    let rules = include_str!("../../docs/registries.md")
        .split("```toml\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let env = ruled(Env::new(), &rules.replace("min_sandbox", "# min_sandbox"));
    env.sh("rm ../home/.config/ralph-workflow.toml");
    env.fake_claude("touch hello.txt; result RALPH_COMPLETE 1");
    env.run("run Greet. --agent claude").exits(0).says("$50.00");
    env.write_trusted(
        ".agent/ralph-workflow.toml",
        "agents.mine = { plugin = 'claude', cmd = 'sh -c true' }",
    );
    env.run("run Greet. --agent mine")
        .exits(2)
        .complains("forbids the agent `mine`: it is set to start `sh`");
    ruled(Env::new(), "max_cost = 1")
        .run("-Q")
        .exits(2)
        .complains("it reports no cost");
}
