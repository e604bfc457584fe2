//! An organisation's rules, which a user or a project can only tighten.

use std::time::Duration;

use ralph_registry::{Ceiling, Scope};

use crate::support::{
    Machine, Maintainer, ORGANISATION_RULES, PROJECT_RULES, Result, USER_RULES, acme,
    assert_refused, plugin, way,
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

/// Returns what `doctor` and a run say of the required guard `name`.
fn required_guard(machine: &Machine, name: &str) -> Result {
    let library = machine.library()?;
    library.required_guards(&library.catalog()?)[name].clone()
}

#[test]
fn sync_installs_a_required_guard_and_a_mirror_carries_it() {
    let (machine, corp) = with_registry("guards.licences = {}\nguards.secrets = {}");
    corp.release(&plugin("guard", "licences", "1.0.0", ""));
    machine.add("way").unwrap();
    let own = machine.file_of(&plugin("router", "own", "1.0.0", ""));
    let own = machine.resolve(&own, None).unwrap();
    machine.install(Scope::User, own).unwrap();
    required_guard(&machine, "secrets").unwrap();
    assert_refused(required_guard(&machine, "licences"), "ralph plugin sync");

    let offline_gets_it = |mirror| {
        let offline = machine.colleague();
        let rule = corp.rule("corp").replace(&corp.address.url, "/nowhere");
        offline.write(ORGANISATION_RULES, rule + "guards.licences = {}");
        offline.sync(Some(mirror)).unwrap();
        assert_eq!(offline.installed(), "licences@1.0.0 way@1.0.0");
        required_guard(&offline, "licences").unwrap();
    };
    offline_gets_it(machine.export().unwrap());
    machine.sync(None).unwrap();
    required_guard(&machine, "licences").unwrap();
    let pins = machine.library().unwrap().pins().unwrap();
    assert_eq!(pins["licences"].0, Scope::User);

    // The mirror then has the pinned version, and an index that lists a later one.
    corp.release(&plugin("guard", "licences", "1.1.0", ""));
    std::fs::remove_dir_all(machine.path("mirror")).unwrap();
    let mirror = machine.export().unwrap();
    assert_eq!(mirror.join("plugins").read_dir().unwrap().count(), 2);
    offline_gets_it(mirror);
}

#[test]
fn a_required_guard_that_cannot_be_had_is_reported() {
    const NO_REGISTRY: &str = "come from a registry that the same file names";
    let machine = ruled("guards = { licences = {}, recovery = {} }");
    assert_refused(machine.sync(None), NO_REGISTRY);
    assert_refused(required_guard(&machine, "licences"), NO_REGISTRY);
    assert_refused(required_guard(&machine, "recovery"), "is no guard");
    let machine = ruled("guards.secrets = {}\nbundled = []");
    assert_refused(required_guard(&machine, "secrets"), "forbids the plugin");

    let (machine, _corp) = with_registry("guards.licences = {}");
    let mine = Maintainer::new("mine", &plugin("guard", "licences", "1.0.0", ""));
    machine.add_registry("mine", &mine.address).unwrap();
    assert_refused(machine.sync(None), "no registry has a plugin `licences`");
}

#[test]
fn after_a_key_rotation_the_error_names_the_command_that_mends_it() {
    for rules in ["only_registries = true", "guards.licences = {}"] {
        let (machine, mut corp) = with_registry(rules);
        corp.release(&plugin("guard", "licences", "1.0.0", ""));
        machine.add("licences").unwrap();
        corp.rotate();
        let add_again = machine.add_registry("corp", &corp.address);
        assert_refused(add_again, "ralph registry refresh");
        machine.write(ORGANISATION_RULES, corp.rule("corp") + rules);
        assert_refused(machine.load("licences"), "Run `ralph registry refresh`.");
        machine.refresh().unwrap();
        machine.load("licences").unwrap();

        // A copy or a mirror that has followed a rotation serves for the new key too.
        corp.rotate();
        let mirror = machine.export().unwrap();
        let offline = machine.colleague();
        for machine in [&machine, &offline] {
            machine.write(ORGANISATION_RULES, corp.rule("corp") + rules);
        }
        machine.load("licences").unwrap();
        offline.sync(Some(mirror)).unwrap();
    }
}
