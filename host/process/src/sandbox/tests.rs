//! Tests of the sandbox's logic that start no process.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use ralph_model::{Channel, Diagnostic, SandboxMode, SandboxSettings};

use super::access::Access;
use super::protect::ProtectionGuard;
use super::protect::protected::Protected;
use super::rules::SandboxRules;
use super::scanner::DenialScanner;
use super::spec::SandboxSpec;
use super::tier::{Kernel, SocketGuard, Tier};
use super::{Sandbox, denials, guarantees, messages};
use crate::command::Command;
use crate::files::{create_parent, files_under};
use crate::interrupt::Interrupt;
use crate::watcher::Watcher;

/// A temporary directory with a project, a home and a tool's directory in it.
struct Fixture {
    root: PathBuf,
    _directory: tempfile::TempDir,
}

impl Fixture {
    fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap();
        for file in [
            "project/.git/hooks/old",
            "home/.toolrc",
            "home/.ssh/id",
            "home/sdk/lib",
            "tool/data",
        ] {
            create_parent(&root.join(file)).unwrap();
            fs::write(root.join(file), "old").unwrap();
        }
        Self {
            root,
            _directory: directory,
        }
    }

    fn path(&self, path: &str) -> PathBuf {
        self.root.join(path)
    }

    /// Returns rules with a writable project, frozen hooks, and a closed home that has a secret.
    fn rules(&self) -> SandboxRules {
        let hooks = Protected::new(self.path("project/.git/hooks")).frozen(true);
        SandboxRules {
            writable: vec![self.path("project")],
            hidden: vec![self.path("home/.ssh")],
            closed: vec![self.path("home")],
            needed: vec![self.path("home/sdk"), self.path("home/.ssh/id")],
            protected: vec![vec![hooks]],
            user_home: Some(self.path("home")),
            work_tree: Some(self.path("project")),
            ..SandboxRules::default()
        }
    }

    fn spec(&self) -> SandboxSpec {
        SandboxSpec::for_test(&self.root, &self.rules())
    }

    /// Returns a sandbox that is turned off, since that needs no probe of the machine.
    fn sandbox(&self, settings: SandboxSettings) -> Sandbox {
        let settings = SandboxSettings {
            mode: SandboxMode::Off,
            ..settings
        };
        let interrupt = Interrupt::new().unwrap();
        Sandbox::new(
            &settings,
            &self.path("ralph"),
            &self.path("project"),
            interrupt,
        )
        .unwrap()
    }
}

#[test]
fn a_closed_home_shows_what_is_needed_but_no_secret() {
    let fixture = Fixture::new();
    let rules = fixture.rules().resolved();
    for (path, hidden_by) in [
        ("home/.toolrc", Some("home")),
        ("home/.ssh/id", Some("home/.ssh")),
        ("home/sdk/lib", None),
        ("tool/data", None),
    ] {
        let expected = hidden_by.map(|it| fixture.path(it));
        assert_eq!(
            rules.hiding(&fixture.path(path)),
            expected.as_ref(),
            "{path}"
        );
    }
}

#[test]
fn a_link_that_an_agent_could_have_made_grants_nothing() {
    let fixture = Fixture::new();
    let link = fixture.path("project/target");
    symlink(fixture.path("home/.toolrc"), &link).unwrap();
    let mut rules = fixture.rules();
    rules.writable.push(link.clone());
    rules.readable.push(link.clone());
    rules.needed.push(link);
    let rules = rules.resolved();
    assert_eq!(rules.writable, [fixture.path("project")]);
    assert_eq!(rules.readable, [fixture.path("home/sdk")]);
}

#[test]
fn a_protected_path_that_the_user_names_is_exempt() {
    let fixture = Fixture::new();
    let hooks = fixture.path("project/.git/hooks");
    let mut rules = fixture.rules();
    assert!(rules.resolved().frozen().eq([hooks.as_path()]));
    rules.unprotected = vec![hooks.clone(), fixture.path("tool")];
    let rules = rules.resolved();
    assert_eq!(rules.frozen().count(), 0);
    assert_eq!(rules.unprotected, [hooks]);
}

#[test]
fn a_denial_comes_with_the_setting_that_allows_it() {
    let fixture = Fixture::new();
    let spec = fixture.spec();
    let root = fixture.root.to_str().unwrap();
    let check = |line: &str, setting: Option<(&str, &str)>| {
        let line = line.replace("ROOT", root);
        let denial = denials::explain(&spec, &fixture.path("project"), &line);
        let hint = setting.map(|(key, path)| messages::allow(key, &format!("{root}/{path}")));
        assert_eq!(denial.and_then(|it| it.hint), hint, "{line}");
    };
    check(
        "cat: ROOT/home/.toolrc: No such file",
        Some(("read", "home/.toolrc")),
    );
    check(
        "ls: 'ROOT/home/.ssh': Permission denied",
        Some(("read", "home/.ssh")),
    );
    check(
        "mkdir: ../tool/new: Read-only file system",
        Some(("write", "tool")),
    );
    check(
        "touch: .git/hooks/new: Permission denied",
        Some(("write", "project/.git/hooks")),
    );
    check("cat: /no/such/file: No such file or directory", None);
    check("expected Permission denied for ROOT/tool/data", None);
    check("GET https://a.org/b: Permission denied", None);
    check("sh: 1: ./notes.txt: Permission denied", None);
}

#[test]
fn a_quoted_system_error_is_suspected_and_a_tests_name_is_not() {
    for (output, is_suspected) in [
        ("PermissionError: [Errno 13] Permission denied", true),
        ("Error: listen EPERM", true),
        ("java.io.IOException: Read-only file system", true),
        ("open a: permission denied", true),
        ("FAILED test_EACCES_is_reported", false),
        ("name: eperm", false),
    ] {
        assert_eq!(
            denials::unexplained(output).is_some(),
            is_suspected,
            "{output}"
        );
    }
}

#[test]
fn a_denial_is_logged_once_however_the_output_is_cut() {
    let fixture = Fixture::new();
    let spec = fixture.spec();
    let project = fixture.path("project");
    let error = "cat: ../home/.toolrc: Permission denied";
    let expected = denials::explain(&spec, &project, error).unwrap();
    let in_json = format!(r#"{{"a":"../tool/data","output":"first\n{error}\nlast"}}"#);
    for output in [format!("{error}\n{error}"), in_json] {
        for size in [1, 7, output.len()] {
            let mut passed_on = Vec::new();
            let mut watcher = |_, bytes: &[u8]| {
                passed_on.extend_from_slice(bytes);
                Ok(())
            };
            let mut scanner = DenialScanner::new(&spec, &project, &mut watcher);
            for chunk in output.as_bytes().chunks(size) {
                scanner.output(Channel::Stderr, chunk).unwrap();
            }
            scanner.finish();
            assert_eq!(spec.incidents.take(), std::slice::from_ref(&expected));
            assert_eq!(passed_on, output.as_bytes());
        }
    }
}

#[test]
fn a_refused_host_is_blamed_only_for_output_that_speaks_of_it() {
    let fixture = Fixture::new();
    let log = fixture.spec().incidents;
    fs::write(&log.0, "{\"message\":\"another\",\"remedy\":\"None.\"}\n").unwrap();
    let entry = messages::network_entry(&"a.invalid:443".parse().unwrap());
    let refusal = messages::refused_host(&entry);
    log.append(&refusal, Some(entry));
    log.add(&refusal);
    for output in ["cannot reach a.invalid", "the server said 403"] {
        assert_eq!(log.host_refused_in(output).as_ref(), Some(&refusal));
    }
    assert_eq!(log.host_refused_in("1 test failed"), None);
    assert_eq!(log.take(), [Diagnostic::new("another", "None."), refusal]);
    assert_eq!(log.take(), []);
}

#[test]
fn each_tier_reports_the_guarantees_that_it_lacks() {
    let fixture = Fixture::new();
    let mut rules = fixture.rules();
    rules.hosts = Some(Vec::new());
    let rules = rules.resolved();
    let check = |tier: Tier, landlock_abi, sockets, expected: &[&str]| {
        let kernel = Kernel {
            landlock_abi,
            sockets,
            unsupported_dir: None,
        };
        let all = guarantees::assess(&tier, &kernel, &rules);
        let lacking = Vec::from_iter(all.iter().filter(|it| !it.holds).map(|it| it.name));
        assert_eq!(lacking, expected, "{tier} with {kernel:?}");
    };
    let bubblewrap = || Tier::Bubblewrap("bwrap".into());
    check(bubblewrap(), 9, SocketGuard::Kernel, &[]);
    check(
        bubblewrap(),
        4,
        SocketGuard::BrokerCheckOnly,
        &["other processes"],
    );
    check(
        Tier::Landlock,
        6,
        SocketGuard::Broker,
        &["writes", "network"],
    );
    check(
        Tier::Landlock,
        4,
        SocketGuard::Broker,
        &["writes", "other processes", "network"],
    );
    check(Tier::Seatbelt, 0, SocketGuard::Kernel, &["network"]);
    let all = [
        "writes",
        "planted code",
        "secrets",
        "other processes",
        "network",
    ];
    check(Tier::Off, 0, SocketGuard::Kernel, &all);
}

#[test]
fn planted_hooks_are_undone_and_kept_for_the_user() {
    let fixture = Fixture::new();
    let spec = fixture.spec();
    let hooks = fixture.path("project/.git/hooks");
    let hook = hooks.join("old");
    fs::set_permissions(&hook, PermissionsExt::from_mode(0o777)).unwrap();
    let guard = ProtectionGuard::begin(&spec).unwrap();
    fs::write(&hook, "changed").unwrap();
    fs::write(hooks.join("new"), "planted").unwrap();
    drop(guard);

    assert!(files_under(&hooks).eq([hook.clone()]));
    assert_eq!(fs::read_to_string(&hook).unwrap(), "old");
    assert_eq!(hook.metadata().unwrap().permissions().mode() & 0o777, 0o777);
    assert_eq!(
        files_under(&fixture.path("ralph/sandbox/undone")).count(),
        2
    );
    let messages = Vec::from_iter(spec.incidents.take().into_iter().map(|it| it.message));
    assert_eq!(
        messages,
        [format!(
            "the sandbox undid a change to `{}`",
            hooks.display()
        )]
    );
}

#[test]
fn no_manifest_opens_ralphs_own_directory() {
    let fixture = Fixture::new();
    let state = ["ralph/runs", "", "tool"].map(|it| fixture.path(it));
    let access = Access {
        state: state.to_vec(),
        ..Access::default()
    };
    let sandbox = fixture
        .sandbox(SandboxSettings::default())
        .for_agent(access);
    assert_eq!(
        state.map(|it| sandbox.writable().contains(&it)),
        [false, false, true]
    );
}

#[test]
fn paths_in_the_settings_that_stand_for_nothing_are_found() {
    let fixture = Fixture::new();
    let unset = Path::new("$RALPH_UNSET/a");
    let sandbox = fixture.sandbox(SandboxSettings {
        write: ["../tool", "../gone", "../made/", "build"]
            .map(PathBuf::from)
            .into(),
        hide: vec![unset.to_owned()],
        ..SandboxSettings::default()
    });
    assert_eq!(
        Vec::from_iter(sandbox.missing_paths()),
        [&fixture.path("gone"), unset]
    );
}

#[test]
fn an_outer_runs_variables_are_removed_unless_the_command_sets_them() {
    let fixture = Fixture::new();
    let sandbox = fixture.sandbox(SandboxSettings::default());
    let command = Command::new("true", "/").env("RALPH_PHASE", "planning");
    let env = std::collections::BTreeMap::from_iter(sandbox.config.launch(&command).env);
    let value = |name: &str| env[std::ffi::OsStr::new(name)].clone();
    assert_eq!(value("RALPH_PHASE"), Some("planning".into()));
    assert_eq!(
        ["RALPH_STORY", "GIT_DIR", "GIT_INDEX_FILE"].map(value),
        [None, None, None]
    );
}
