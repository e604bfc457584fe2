//! An organisation's rules, which a user or a project can only tighten.

use crate::support::{Env, assert_has};

fn ruled(mut env: Env, rules: &str) -> Env {
    env.write("../rules.toml", rules);
    env.variables.push((
        "RALPH_RULES",
        env.root.join("rules.toml").display().to_string(),
    ));
    env
}

/// The rules name the registry `../corp`, which has `way`.
fn with_registry(more: &str) -> Env {
    let env = Env::new();
    let (key, url) = (env.new_registry("corp"), env.root.join("corp"));
    env.release("corp", "way", "1.0.0", "");
    ruled(
        env,
        &format!("{more}\n[registries.corp]\nurl = {url:?}\nkey = '{key}'"),
    )
}

#[test]
fn only_what_the_organisations_registries_approve_loads() {
    let mut env = with_registry("only_registries = true");
    env.pack("router", "own", "1.0.0", "");
    env.refuses(
        "plugin add ../own.wasm --yes",
        "no registry that is allowed has approved",
    );
    let key = env.new_registry("mine");
    env.release("mine", "own", "1.0.0", "");
    env.refuses(
        &format!("registry add mine ../mine --key {key}"),
        "allows only its own registries",
    );
    env.write(
        "../home/.config/ralph-rules.toml",
        format!("only_registries = false\nregistries.mine = {{ url = '../mine', key = '{key}' }}"),
    );
    env.refuses(
        "plugin add own --yes",
        "no registry that is allowed has approved",
    );
    env.run("plugin add way --yes").exits(0);

    let variables = std::mem::take(&mut env.variables);
    env.run("plugin add ../own.wasm --yes").exits(0);
    env.variables = variables;
    assert_eq!(env.installed(), "way@1.0.0");
    env.run("-Q").exits(2).complains("forbids the plugin `own`");
}

#[test]
fn bundled_plugins_can_be_chosen_and_grants_capped() {
    let env = ruled(
        Env::new(),
        "bundled = ['claude', 'policy:*', 'router:*', 'guard:*']\ngrants.programs = ['claude', 'acme*']",
    );
    env.run("-Q")
        .exits(2)
        .complains("forbids the plugin `custom`: it is not among the bundled");
    env.pack("agent", "acme", "1.0.0", "grants.programs = ['sh']");
    env.write(".agent/rules.toml", "grants.programs = ['*']");
    env.refuses(
        "plugin add ../acme.wasm --yes",
        r#"start the program "sh", which is above the ceiling"#,
    );
    env.pack("agent", "acme", "1.0.0", "grants.programs = ['acme-cli']");
    env.run("plugin add ../acme.wasm --yes").exits(0);
    env.write(".agent/rules.toml", "grants.programs = []");
    assert_eq!(env.installed(), "");
}

#[test]
fn a_plugin_stops_loading_when_its_index_is_too_old() {
    let env = with_registry("");
    env.run("plugin add way --yes").exits(0);
    env.write(".agent/rules.toml", "max_index_age = '1ms'");
    env.run("-Q")
        .exits(2)
        .complains("was signed more than")
        .complains("ralph registry refresh");
}

#[test]
fn budgets_are_capped_and_a_required_guard_cannot_be_turned_off_or_replaced() {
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

    env.pack("guard", "protect-paths", "1.0.0", "");
    env.refuses(
        "plugin add ../protect-paths.wasm --yes",
        "the place of a required guard",
    );
    env.write("../rules.toml", "guards.licences = {}");
    env.run("-Q")
        .exits(2)
        .complains("require the guard `licences`, which is not installed");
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
fn a_slip_in_the_rules_stops_everything() {
    for (rules, words) in [
        ("only_registry = true", "unknown field `only_registry`"),
        ("grants.program = []", "no kind of grant"),
    ] {
        assert_has(&ruled(Env::new(), rules).run("-Q").exits(2).stderr, words);
    }
}

#[test]
fn no_plugin_is_installed_or_loaded_while_revocations_cannot_be_known() {
    let env = with_registry("max_index_age = '14d'");
    env.run("plugin add ../way.wasm --yes").exits(0);
    env.sh("rm -r ../home/.ralph/plugins/registries");
    env.run("-Q")
        .exits(2)
        .complains("the index of `corp` has not been fetched");
    env.run("registry sign --dir ../corp --expires 1ms")
        .exits(0);
    env.refuses("plugin add ../way.wasm --global --yes", "expired at");
}

#[test]
fn a_users_own_registry_does_not_lift_the_ceiling_of_another() {
    let env = with_registry("");
    let key = env.new_registry("aaa");
    env.release("aaa", "acme", "1.0.0", "grants.programs = ['sh']");
    env.run(
        "registry approve ../acme.wasm --reviewer security --grant programs=acme --dir ../corp",
    )
    .exits(0);
    env.run("registry sign --dir ../corp").exits(0);
    env.write(
        "../home/.config/ralph-rules.toml",
        format!("registries.aaa = {{ url = '../aaa', key = '{key}' }}"),
    );
    env.refuses(
        "plugin add acme --registry aaa --yes",
        "above the ceiling that the registry `corp`",
    );
}

#[test]
fn a_ceiling_of_hosts_goes_by_the_host_that_would_be_reached() {
    let env = ruled(Env::new(), "grants.hosts = ['*.example.com']");
    for grant in [
        "hosts = ['http://other.test/.example.com']",
        "hosts = ['~/f.json#/a.example.com']",
        "keys.'other.test' = 'KEY'",
    ] {
        env.pack("agent", "acme", "1.0.0", &format!("grants.{grant}"));
        env.refuses("plugin add ../acme.wasm --yes", "above the ceiling");
    }
    env.pack(
        "agent",
        "acme",
        "1.0.0",
        "grants.hosts = ['api.example.com']",
    );
    env.run("plugin add ../acme.wasm --yes").exits(0);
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
