//! Installing plugins from files: consent, lock files and the store.

use ralph_registry::{Consent, Scope, Source};

use crate::support::{
    LOCK_FILE, Machine, acme, assert_refused, files_in, fixture, flip_a_byte, way,
};

#[test]
fn consent_is_needed_once_and_again_only_for_more() {
    const GRANTS: &str = "programs = ['acme']\nsecrets = ['ACME_KEY']\n";
    let machine = Machine::new();
    let store = machine.library().unwrap().store;
    let candidate = |version, grants: &str| {
        machine
            .resolve(&machine.file_of(&acme(version, grants)), None)
            .unwrap()
    };
    let first = candidate("1.0.0", GRANTS);
    assert_eq!(store.consent(&first), Consent::Lacking);
    store.keep(&first).unwrap();
    assert_eq!(store.consent(&first), Consent::Given);
    assert_eq!(store.consent(&candidate("1.1.0", GRANTS)), Consent::Given);

    let greedy = candidate("2.0.0", &format!("{GRANTS}hosts = ['acme.example']"));
    let Consent::Outgrown(privileges, interfaces) = store.consent(&greedy) else {
        panic!("a further host needs consent");
    };
    let asked = Vec::from_iter(privileges.iter().map(ToString::to_string));
    assert_eq!(asked, [r#"let its programs reach "acme.example""#]);
    assert_eq!(interfaces, []);

    store.forget("acme", &first.pin).unwrap();
    assert_eq!(store.consent(&first), Consent::Lacking);
}

#[test]
fn a_projects_plugin_beats_the_users_and_loads_only_there() {
    let machine = Machine::new();
    let first = machine.resolve(&machine.file_of(&way("1.0.0")), None);
    machine.install(Scope::User, first.unwrap()).unwrap();
    machine.add_file(&way("2.0.0")).unwrap();
    assert_eq!(machine.installed(), "way@2.0.0");
    std::fs::remove_file(machine.path(LOCK_FILE)).unwrap();
    assert_eq!(machine.installed(), "way@1.0.0");
}

#[test]
fn what_is_no_plugin_is_refused_with_its_own_reason() {
    const NOT_WHOLE: &str = "not a whole WebAssembly component";
    const NAME: &str = r#""name":"kept-router""#;
    let machine = Machine::new();
    let check = |bytes: &[u8], words| {
        machine.write("bad.wasm", bytes);
        assert_refused(
            machine.add(machine.path("bad.wasm").to_str().unwrap()),
            words,
        );
    };
    let whole = fixture("router");
    let replaced = |old: &str, new: &str| {
        let mut bytes = whole.clone();
        for at in (0..whole.len()).filter(|at| whole[*at..].starts_with(old.as_bytes())) {
            bytes[at..at + new.len()].copy_from_slice(new.as_bytes());
        }
        bytes
    };
    check(b"text", NOT_WHOLE);
    check(b"\0asm\x01\0\0\0", NOT_WHOLE);
    check(&whole[..5000], NOT_WHOLE);
    check(&whole[..8], "no `ralph-manifest`");
    check(&replaced(NAME, r#""name";"#), "its manifest is broken");
    check(
        &replaced(NAME, r#""name":"../../evil1""#),
        "its name, `../../evil1`, must be",
    );
    check(
        &replaced("@1.0.0", "@1.7.0"),
        "version 1.7.0 of the plugin interface, which is newer",
    );
    assert!(files_in(&machine.path("home/plugins")).is_empty());
}

#[test]
fn text_that_names_no_plugin_is_refused() {
    let machine = Machine::new();
    let check = |text, words| assert_refused(machine.add(text), words);
    check("../no/such/file", "neither a file nor a plugin's name");
    check("../way", "neither a file nor a plugin's name");
    check("missing.wasm", "there is no such plugin at");
    check("way@one", "`one` is no range of versions: unexpected");
    check("way", "there is no registry to ask for `way`");
    assert_refused(
        Source::parse("a.wasm", Some("corp")),
        "Leave out `--registry`",
    );
}

#[test]
fn a_lock_file_with_a_path_for_a_name_or_a_newer_format_is_refused() {
    let machine = Machine::new();
    let pin = format!(
        "version = '1'\ndigest = '{:064}'\nsource = 'file'\npath = 'x'",
        0
    );
    machine.write(LOCK_FILE, format!("format = 1\n[plugins.'../x']\n{pin}"));
    assert_refused(machine.sync(None), "has `../x`, which is no plugin's name");
    machine.write(LOCK_FILE, "format = 2");
    assert_refused(machine.sync(None), "written for a newer ralph");
}

#[test]
fn a_changed_byte_is_noticed_in_the_store_and_at_the_source() {
    let machine = Machine::new();
    let file = machine.file_of(&way("1.0.0"));
    machine.add(&file).unwrap();
    flip_a_byte(&files_in(&machine.path("home/plugins/store"))[0]);
    assert_refused(
        machine.load("way"),
        "the installed plugin `way` has been changed",
    );
    assert_eq!(machine.installed(), "");
    machine.sync(None).unwrap();
    assert_eq!(machine.installed(), "way@1.0.0");

    flip_a_byte(file.as_ref());
    assert_refused(
        machine.colleague().sync(None),
        "has been changed: its digest is",
    );
    let (source, _) = Source::parse(&file, None).unwrap();
    let expected = format!("sha256:{:064}", 0).parse().unwrap();
    let mut installer = machine.installer(None).unwrap();
    let refusal = installer.resolve(&source, None, Some(&expected));
    assert_refused(refusal, "Nothing was installed. Tell whoever publishes it.");
}
