//! A revocation that a machine has seen stays in force, and a maintainer cannot drop one.

use std::time::Duration;

use fs_err as fs;
use ralph_registry::{Digest, Scope};
use ralph_runtime::Catalog;

use crate::support::{
    LOCK_FILE, MONTH, Machine, Maintainer, ORGANISATION_RULES, assert_refused, files_in, way,
    with_registry,
};

const REVOKED: &str = "has revoked the plugin `way` 1.0.0: leaks";

/// Returns a machine that has `way` from `corp` by a lock file alone, and has not added `corp`.
fn colleague() -> (Machine, Maintainer) {
    let (machine, corp) = with_registry();
    machine.add("way").unwrap();
    let colleague = machine.colleague();
    colleague.sync(None).unwrap();
    (colleague, corp)
}

#[test]
fn what_sync_has_seen_holds_offline_and_in_other_projects() {
    let (machine, corp) = colleague();
    corp.revoke("way");
    assert_eq!(machine.installed(), "way@1.0.0");
    assert_refused(machine.sync(None), REVOKED);
    drop(corp);
    assert_refused(machine.load("way"), REVOKED);
    // No lock file names the registry now.
    fs::remove_file(machine.path(LOCK_FILE)).unwrap();
    assert_refused(machine.add_file(&way("1.0.0")), REVOKED);
}

#[test]
fn neither_an_older_index_nor_a_later_one_takes_it_back() {
    let (machine, mut corp) = colleague();
    let before = [corp.save("index.json"), corp.save("approvals")].concat();
    corp.revoke("way");
    assert_refused(machine.sync(None), REVOKED);
    corp.restore(&before);
    assert_refused(machine.sync(None), "serves an older index");
    assert_refused(machine.load("way"), REVOKED);
    corp.sign(MONTH);
    assert_refused(machine.sync(None), REVOKED);
    corp.rotate();
    machine.write(ORGANISATION_RULES, corp.rule("renamed"));
    assert_refused(machine.sync(None), REVOKED);
    assert_refused(machine.load("way"), REVOKED);
}

#[test]
fn it_counts_in_an_expired_index_and_when_the_file_is_gone() {
    let (machine, corp) = colleague();
    corp.open().revoke("way", "leaks").unwrap();
    corp.sign(Duration::ZERO);
    assert_refused(machine.sync(None), "expired at");
    assert_refused(machine.load("way"), REVOKED);
    corp.sign(MONTH);
    fs::remove_dir_all(corp.path("plugins")).unwrap();
    assert_refused(machine.colleague().sync(None), REVOKED);
}

#[test]
fn it_outlasts_its_registry_until_the_user_forgets_it() {
    let (machine, corp) = with_registry();
    let candidate = machine.resolve(&machine.file_of(&way("1.0.0")), None);
    machine.install(Scope::User, candidate.unwrap()).unwrap();
    corp.revoke("way");
    machine.refresh().unwrap();
    let installer = || machine.installer(None).unwrap();
    installer().forget_revocations("corp").unwrap();
    assert_refused(machine.load("way"), REVOKED);
    // An earlier release kept only the registry's copy.
    fs::remove_file(machine.path("home/plugins/revoked.toml")).unwrap();
    installer().remove_registry("corp").unwrap();
    assert_refused(machine.load("way"), REVOKED);
    assert_refused(installer().forget_revocations("other"), "no revocation by");
    installer().forget_revocations("corp").unwrap();
    assert_eq!(machine.installed(), "way@1.0.0");
}

#[test]
fn only_a_registry_in_force_can_revoke_a_bundled_plugin() {
    let (machine, corp) = colleague();
    let digest = Digest::of(Catalog::bundled().unwrap().get("secrets").unwrap());
    corp.revoke(&digest.to_string());
    machine.sync(None).unwrap();
    machine.load("secrets").unwrap();
    machine.add_registry("corp", &corp.address).unwrap();
    assert_refused(machine.load("secrets"), "has revoked the plugin `secrets`");
}

#[test]
fn signing_and_rotating_refuse_to_drop_one() {
    let corp = Maintainer::new("corp", &way("1.0.0"));
    let approvals = corp.save("approvals");
    corp.revoke("way");
    corp.restore(&approvals);
    let state = || {
        (
            corp.save("index"),
            corp.save("root"),
            files_in(&corp.keys.0),
        )
    };
    let before = state();
    let digest = Digest::of(&way("1.0.0")).to_string();
    let dropped = format!("lacks what the last index has revoked: {digest} (leaks)");
    assert_refused(corp.open().sign(&corp.keys, MONTH), &dropped);
    assert_refused(corp.open().rotate(&corp.keys, false), &dropped);
    assert!(state() == before);
    corp.revoke(&digest);
    fs::write(corp.path("index.json"), "<<<<<<< HEAD").unwrap();
    assert_refused(corp.open().sign(&corp.keys, MONTH), "is damaged");
}
