//! Which version of a registry's plugin is installed, and which an update takes.

use ralph_registry::{Ceiling, Digest, Source};

use crate::support::{
    LOCK_FILE, Machine, Maintainer, USER_RULES, acme, assert_refused, flip_a_byte, way,
    with_registry,
};

#[test]
fn a_version_above_a_ceiling_does_not_block_the_others() {
    let (machine, corp) = with_registry();
    corp.release(&acme("1.0.0", ""));
    corp.release(&acme("1.1.0", "programs = ['acme']"));
    corp.release_up_to(&acme("1.2.0", "programs = ['sh']"), Ceiling::default());
    machine.add("acme@1").unwrap();
    assert_eq!(machine.installed(), "acme@1.1.0");
    assert_refused(machine.add("acme@1.2"), "above the ceiling");

    machine.write(USER_RULES, "grants.programs = ['sh']");
    let mut installer = machine.installer(None).unwrap();
    let (_, pin) = &installer.library.pins().unwrap()["acme"];
    assert_eq!(installer.update("acme", pin).unwrap().pin.version, "1.0.0");
    let warnings = Vec::from_iter(installer.warnings).join("\n");
    assert!(warnings.contains("`acme` 1.2.0 was passed over, since the plugin `acme` asks to"));
    assert!(warnings.contains("`acme` 1.1.0 was passed over"));
}

#[test]
fn a_changed_file_does_not_force_an_older_version_but_a_digest_chooses_one() {
    let (machine, corp) = with_registry();
    corp.release(&way("1.1.0"));
    flip_a_byte(&corp.path(&format!("plugins/{}.wasm", way("1.1.0").digest())));
    assert_refused(machine.add("way"), "has been changed");
    let (source, _) = Source::parse("way", None).unwrap();
    let digest = Digest::of(&way("1.0.0"));
    let mut installer = machine.installer(None).unwrap();
    let candidate = installer.resolve(&source, Some("way"), Some(&digest));
    assert_eq!(candidate.unwrap().pin.version, "1.0.0");
}

#[test]
fn an_update_gets_off_a_revoked_pin() {
    for (range, others, expected) in [
        ("1", &["1.0.0", "2.0.0"][..], "1.0.0"),
        ("=1.1.0", &["1.0.0", "1.2.0", "2.0.0"], "1.2.0"),
        ("1.1", &["1.0.0", "2.0.0"], "1.0.0"),
        ("1", &["2.0.0", "3.0.0-rc.1"], "2.0.0"),
    ] {
        let machine = Machine::new();
        let corp = Maintainer::new("corp", &way("1.1.0"));
        machine.add_registry("corp", &corp.address).unwrap();
        machine.add(&format!("way@{range}")).unwrap();
        others.iter().for_each(|it| corp.release(&way(it)));
        corp.revoke("way@1.1.0");
        // A colleague has only the lock file, and has not heard of the revocation.
        let colleague = machine.colleague();
        colleague.update("way").unwrap();
        assert_eq!(colleague.installed(), format!("way@{expected}"), "{range}");
        colleague.update("way").unwrap();
        assert_eq!(colleague.installed(), format!("way@{expected}"), "{range}");
    }
}

#[test]
fn an_update_with_nothing_to_take_does_not_advise_an_update() {
    let (machine, corp) = with_registry();
    corp.release(&way("2.0.0"));
    machine.add("way@2").unwrap();
    let by_file = Machine::new();
    by_file.add_registry("corp", &corp.address).unwrap();
    by_file.add_file(&way("2.0.0")).unwrap();
    corp.revoke("way@2.0.0");
    for machine in [machine, by_file] {
        let lock = || std::fs::read(machine.path(LOCK_FILE)).unwrap();
        let before = lock();
        let error = machine.update("way").unwrap_err();
        assert!(error.message.contains("no other version that can be used"));
        assert!(!error.hint.unwrap().contains("update"));
        assert_eq!(lock(), before);
    }
}
