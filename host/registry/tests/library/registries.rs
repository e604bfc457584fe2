//! Vetted registries: maintaining one, installing from one, and all that must be refused.

use std::time::Duration;

use fs_err as fs;
use ralph_registry::{Address, Ceiling, Keys, Publisher, Scope};

use crate::support::{
    MONTH, Machine, Maintainer, USER_RULES, acme, assert_refused, files_in, flip_a_byte, plugin,
    replace_in, way, with_registry,
};

#[test]
fn a_name_with_a_range_is_installed_and_updated_within_it() {
    let (machine, corp) = with_registry();
    corp.release(&way("2.0.0"));
    machine.add("way@1").unwrap();
    corp.release(&way("1.2.0"));
    machine.update("way").unwrap();
    assert_eq!(machine.installed(), "way@1.2.0");
    assert_refused(machine.add("way@3"), "no version of `way` is in the range");
    assert_refused(
        machine.add("way@3"),
        "The registry has `1.0.0`, `2.0.0`, `1.2.0`.",
    );
    assert_refused(machine.add("other"), "no registry has a plugin `other`");
}

#[test]
fn a_changed_byte_a_cut_file_and_an_edited_index_are_refused() {
    let (machine, corp) = with_registry();
    let file = &files_in(&corp.path("plugins"))[0];
    flip_a_byte(file);
    assert_refused(
        machine.add("way"),
        "the file from `registry corp` has been changed",
    );
    fs::write(file, &way("1.0.0").bytes()[..5000]).unwrap();
    assert_refused(machine.add("way"), "was cut short at 5000 of");
    replace_in(&corp.path("index.json"), "security", "somebody");
    assert_refused(
        machine.add("way"),
        "has an index that is missing, has been changed, or is signed with a wrong key",
    );
}

#[test]
fn a_wrong_key_is_refused() {
    let (machine, corp) = with_registry();
    let fake = Maintainer::new("fake", &way("9.0.0"));
    let address = Address::new(&fake.address.url, &corp.address.key);
    assert_refused(
        machine.add_registry("fake", &address),
        "is not signed by the key that is pinned",
    );
    corp.restore(&fake.save("index.json"));
    assert_refused(machine.add("way"), "signed with a wrong key");
    assert_refused(corp.open().sign(&fake.keys, MONTH), "index key is not in");
}

#[test]
fn an_expired_index_is_refused_and_what_is_installed_still_loads() {
    let (machine, corp) = with_registry();
    machine.add("way").unwrap();
    corp.sign(Duration::ZERO);
    assert_refused(
        machine.update("way"),
        "the index of the registry `corp` expired at",
    );
    assert_refused(machine.update("way"), "has to run `ralph registry sign`");
    assert_eq!(machine.installed(), "way@1.0.0");
}

#[test]
fn an_older_index_is_refused() {
    let (machine, corp) = with_registry();
    let old = corp.save("index.json");
    corp.release(&way("1.1.0"));
    machine.refresh().unwrap();
    corp.restore(&old);
    assert_refused(machine.add("way"), "serves an older index");
    // A job that starts from a checkout with the old index still signs a higher serial.
    corp.sign(MONTH);
    machine.add("way").unwrap();
}

#[test]
fn another_index_under_the_same_serial_is_refused() {
    let (machine, corp) = with_registry();
    let sign_after_a_high_serial = |lifetime| {
        let file = corp.path("index.json");
        let mut index: serde_json::Value =
            serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        index["serial"] = (1_u64 << 52).into();
        fs::write(file, index.to_string()).unwrap();
        corp.sign(lifetime);
    };
    sign_after_a_high_serial(MONTH);
    machine.refresh().unwrap();
    sign_after_a_high_serial(2 * MONTH);
    assert_refused(machine.add("way"), "another index under the serial");
}

#[test]
fn a_revoked_digest_stops_loading_wherever_it_came_from() {
    const REVOKED: &str = "has revoked the plugin `way` 1.0.0: leaks";
    let (machine, corp) = with_registry();
    machine.add_file(&way("1.0.0")).unwrap();
    corp.revoke("way@1.0.0");
    // Adding a file refreshes the registries first.
    assert_refused(machine.add_file(&way("1.0.0")), REVOKED);
    assert_refused(machine.load("way"), REVOKED);
    assert_refused(machine.add("way"), REVOKED);
    assert_refused(machine.sync(None), REVOKED);
    assert_eq!(machine.installed(), "");
    corp.release(&way("1.0.1"));
    machine.add("way").unwrap();
    assert_eq!(machine.installed(), "way@1.0.1");
}

#[test]
fn a_mirror_serves_a_machine_that_cannot_reach_the_registry() {
    let (machine, mut corp) = with_registry();
    machine.add("way").unwrap();
    let mirror = machine.export().unwrap();

    let offline = machine.colleague();
    corp.address.url = offline.path("nowhere").display().to_string();
    offline.write(USER_RULES, corp.rule("corp") + "only_registries = true");
    offline.sync(Some(mirror)).unwrap();
    assert_eq!(offline.installed(), "way@1.0.0");
}

#[test]
fn rotations_are_followed_one_by_one_and_none_can_be_skipped() {
    let (machine, corp) = with_registry();
    let first_index = corp.save("index.json");
    corp.open().rotate(&corp.keys, false).unwrap();
    corp.open().rotate(&corp.keys, true).unwrap();
    corp.sign(MONTH);
    let second_root = corp.save("root.2.json");
    fs::remove_file(corp.path("root.2.json")).unwrap();
    assert_refused(
        machine.add("way"),
        "skips a key rotation: `root.2.json` is missing",
    );
    for ending in ["json", "json.previous.minisig"] {
        let file = |version| corp.path(&format!("root.{version}.{ending}"));
        fs::copy(file(3), file(2)).unwrap();
    }
    assert_refused(
        machine.add("way"),
        "skips a key rotation: `root.2.json` is not signed by the root key before it",
    );
    corp.restore(&second_root);
    machine.add("way").unwrap();
    Machine::new().add_registry("corp", &corp.address).unwrap();

    // A thief of the first index key cannot take anyone back.
    fs::remove_file(corp.path("root.2.json")).unwrap();
    corp.restore(&first_index);
    assert_refused(machine.update("way"), "no longer has the root 3");
}

#[test]
fn a_name_that_two_registries_claim_is_refused_until_one_is_named() {
    let (machine, _corp) = with_registry();
    let public = Maintainer::new("public", &way("9.0.0"));
    machine.add_registry("public", &public.address).unwrap();
    assert_refused(
        machine.add("way"),
        "claimed by the registries `corp`, `public`",
    );
    let candidate = machine.resolve("way", Some("corp")).unwrap();
    machine.install(Scope::Project, candidate).unwrap();
    machine.update("way").unwrap();
    assert_eq!(machine.installed(), "way@1.0.0");
}

#[test]
fn a_name_that_is_a_path_is_refused() {
    let (machine, corp) = with_registry();
    assert_refused(
        machine.add_registry("../up", &corp.address),
        "a registry cannot be named `../up`",
    );
    replace_in(&corp.path("approvals.toml"), r#""way""#, r#""../way""#);
    corp.sign(MONTH);
    assert_refused(
        machine.add("way"),
        "lists `../way`, which is no plugin's name",
    );
}

#[test]
fn a_grant_above_the_approvals_ceiling_is_refused() {
    let (machine, corp) = with_registry();
    let mut ceiling = Ceiling::default();
    ceiling.allow("programs", "acme");
    ceiling.allow("secrets", "ACME_*");
    corp.release_up_to(
        &acme("1.0.0", "programs = ['acme']\nsecrets = ['*']"),
        ceiling,
    );
    assert_refused(
        machine.add("acme"),
        r#"secret variable "*", which is above the ceiling"#,
    );
}

#[test]
fn a_colleague_who_has_not_added_the_registry_still_gets_no_revoked_plugin() {
    let (machine, corp) = with_registry();
    machine.add("way").unwrap();
    let colleague = machine.colleague();
    let installer = colleague.sync(None).unwrap();
    assert!(
        installer
            .warnings
            .first()
            .unwrap()
            .contains("ralph registry add")
    );
    let (_, approval) = installer.library.approval(&way("1.0.0")).unwrap();
    assert_eq!(approval.reviewer, "security");
    corp.revoke("way");
    assert_refused(machine.colleague().sync(None), "has revoked");
}

#[test]
fn a_maintainers_mistakes_are_caught() {
    let (machine, corp) = with_registry();
    let inside = Keys(corp.path("../registry/keys"));
    assert_refused(corp.open().rotate(&inside, false), "would be published");
    let address = Address::new(&corp.address.url, "RWnonsense");
    assert_refused(machine.add_registry("other", &address), "no root key");
    let other_bytes = plugin("router", "way", "1.0.0", "options = []");
    let approval = corp
        .open()
        .approve(&other_bytes, "security", Ceiling::default());
    assert_refused(approval, "approved with other bytes");
    fs::write(corp.path("approvals.toml"), "format = 1\n[[revoke]]\n").unwrap();
    assert_refused(Publisher::open(&corp.path("")), "unknown field `revoke`");
}
