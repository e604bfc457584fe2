//! An organisation's rules, which a user or a project can only tighten.

use std::time::Duration;

use ralph_registry::Ceiling;

use crate::support::{
    Machine, Maintainer, ORGANISATION_RULES, PROJECT_RULES, USER_RULES, acme, assert_refused,
    plugin, way,
};

fn ruled(rules: &str) -> Machine {
    let machine = Machine::new();
    machine.write(ORGANISATION_RULES, rules);
    machine
}

/// Makes the registry `corp`, which has `way` 1.0.0, and a machine whose rules name it.
fn with_registry(rules: &str) -> (Machine, Maintainer) {
    let corp = Maintainer::new("corp", &way("1.0.0"));
    (ruled(&(corp.rule("corp") + rules)), corp)
}

#[test]
fn only_what_the_organisations_registries_approve_loads() {
    const UNAPPROVED: &str = "no registry that is allowed has approved";
    let (machine, corp) = with_registry("only_registries = true");
    let own = plugin("router", "own", "1.0.0", "");
    assert_refused(machine.add_file(&own), UNAPPROVED);
    let mine = Maintainer::new("mine", &own);
    assert_refused(
        machine.add_registry("mine", &mine.address),
        "allows only its own registries",
    );
    machine.write(USER_RULES, mine.rule("mine") + "only_registries = false");
    assert_refused(machine.add("own"), UNAPPROVED);
    machine.add("way").unwrap();

    // A plugin that was installed before the rules came stops loading.
    machine.write(ORGANISATION_RULES, "");
    machine.add_file(&own).unwrap();
    machine.write(
        ORGANISATION_RULES,
        corp.rule("corp") + "only_registries = true",
    );
    assert_eq!(machine.installed(), "way@1.0.0");
    assert_refused(machine.load("own"), "forbids the plugin `own`");
}

#[test]
fn bundled_plugins_can_be_chosen_by_name_or_by_kind() {
    let machine = ruled("bundled = ['claude', 'router:*']");
    machine.load("claude").unwrap();
    machine.load("recovery").unwrap();
    assert_refused(
        machine.load("custom"),
        "forbids the plugin `custom`: it is not among the bundled",
    );
    assert_refused(machine.load("custom"), "ask whoever keeps that file");
}

#[test]
fn a_project_can_lower_a_ceiling_and_cannot_raise_it() {
    let machine = ruled("grants.programs = ['claude', 'acme*']");
    machine.write(PROJECT_RULES, "grants.programs = ['*']");
    assert_refused(
        machine.add_file(&acme("1.0.0", "programs = ['sh']")),
        r#"start the program "sh", which is above the ceiling"#,
    );
    machine
        .add_file(&acme("1.0.0", "programs = ['acme-cli']"))
        .unwrap();
    machine.write(PROJECT_RULES, "grants.programs = []");
    assert_eq!(machine.installed(), "");
}

#[test]
fn a_ceiling_of_hosts_goes_by_the_host_that_would_be_reached() {
    let machine = ruled("grants.hosts = ['*.example.com']");
    let add = |grant| machine.add_file(&acme("1.0.0", grant));
    for grant in [
        "hosts = ['http://other.test/.example.com']",
        "hosts = ['~/f.json#/a.example.com']",
        "keys.'other.test' = 'KEY'",
    ] {
        assert_refused(add(grant), "above the ceiling");
    }
    add("hosts = ['api.example.com']").unwrap();
}

#[test]
fn a_users_own_registry_does_not_lift_the_ceiling_of_another() {
    let (machine, corp) = with_registry("");
    let greedy = acme("1.0.0", "programs = ['sh']");
    let own = Maintainer::new("aaa", &greedy);
    corp.release_up_to(&greedy, Ceiling::default());
    machine.write(USER_RULES, own.rule("aaa"));
    assert_refused(
        machine.resolve("acme", Some("aaa")),
        "above the ceiling that the registry `corp`",
    );
}

#[test]
fn a_plugin_stops_loading_when_its_index_is_too_old() {
    let (machine, _corp) = with_registry("");
    machine.add("way").unwrap();
    // Verifying the signatures twice has taken longer than this.
    machine.write(PROJECT_RULES, "max_index_age = '1ms'");
    assert_refused(machine.load("way"), "was signed more than");
    assert_refused(machine.load("way"), "ralph registry refresh");
}

#[test]
fn no_plugin_is_installed_or_loaded_while_revocations_cannot_be_known() {
    let (machine, corp) = with_registry("max_index_age = '14d'");
    machine.add_file(&way("1.0.0")).unwrap();
    std::fs::remove_dir_all(machine.path("home/plugins/registries")).unwrap();
    assert_refused(
        machine.load("way"),
        "the index of `corp` has not been fetched",
    );
    corp.sign(Duration::ZERO);
    assert_refused(machine.add_file(&way("1.0.0")), "expired at");
}

#[test]
fn a_required_guard_cannot_be_replaced() {
    let machine = ruled("guards.protect-paths.paths = ['hello.txt']");
    let impostor = plugin("guard", "protect-paths", "1.0.0", "");
    assert_refused(machine.add_file(&impostor), "the place of a required guard");
}

#[test]
fn a_mistake_in_a_file_of_rules_is_an_error() {
    let check = |file, rules, words| {
        let machine = Machine::new();
        machine.write(file, rules);
        assert_refused(machine.library(), words);
    };
    check(
        ORGANISATION_RULES,
        "only_registry = true",
        "unknown field `only_registry`",
    );
    check(
        ORGANISATION_RULES,
        "grants.program = []",
        "cannot be used: `program` is no kind of grant",
    );
    check(
        PROJECT_RULES,
        "trust.'sandbox.env' = ['*']",
        "a project can only tighten",
    );
}

#[test]
fn a_ceiling_covers_a_sources_folder_and_its_hosts() {
    let more = "backlog.locations = ['.github']\n\
                grants = { actions = ['use-folder'], keys = { 'open.example' = '' } }";
    let source = plugin("tracker", "board", "1.0.0", more);
    for (rules, words) in [
        (
            "grants.locations = ['tasks/*']",
            r#"change a backlog at ".github""#,
        ),
        (
            "grants.actions = []",
            "change the files in its backlog's folder",
        ),
        (
            "grants.keys = []",
            r#"requests, with no key, to "open.example""#,
        ),
        ("grants.hosts = ['*.corp.example']", r#""open.example""#),
    ] {
        assert_refused(ruled(rules).add_file(&source), words);
    }
}
