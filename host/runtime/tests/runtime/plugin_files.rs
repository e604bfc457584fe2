//! What the user is told of a file that is no usable plugin.

use ralph_model::{Diagnostic, Manifest};
use ralph_runtime::{Catalog, Plugin, ReadError};

#[track_caller]
fn check(read: Result<Plugin, ReadError>, message: &str, hint: &str) {
    let diagnostic = Diagnostic::from(read.err().unwrap());
    assert_eq!(diagnostic.message, message);
    assert!(diagnostic.hint.unwrap().starts_with(hint));
}

#[test]
fn each_defect_has_its_message_and_its_hint() {
    check(
        Plugin::read(b"text".to_vec(), "a.wasm"),
        "`a.wasm` is not a usable plugin: it is not a whole WebAssembly component",
        "Name a `.wasm` file that `ralph plugin build`",
    );
    let catalog = Catalog::bundled().unwrap();
    let sound = catalog.get("declared").unwrap();
    let manifest = Manifest {
        version: "one".to_owned(),
        ..sound.manifest.clone()
    };
    check(
        Plugin::pack(sound.bytes(), &manifest, "a.wasm"),
        "`a.wasm` is not a usable plugin: its version, `one`, must be such as 1.2.0",
        "Its author mends that in `plugin.toml`",
    );
}

#[test]
fn a_missing_file_is_named_with_the_cause_once() {
    let directory = tempfile::tempdir().unwrap();
    let missing = Plugin::open(&directory.path().join("none.wasm"));
    let Diagnostic { message, hint } = missing.err().unwrap().into();
    assert!(message.contains("none.wasm"), "{message}");
    assert_eq!(message.matches("No such file").count(), 1, "{message}");
    assert_eq!(hint.unwrap(), "Name a `.wasm` file.");
}
