//! The bundled plugins and `unruly`, which all tests in this binary share.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use ralph_config::Inventory;
use ralph_model::ports::{BacklogReading, Plugins};
use ralph_model::{Backlog, BacklogFileSpec, Interface, Manifest};
use ralph_runtime::{Catalog, Plugin, Runtime};

/// The one runtime of this binary. Its compiled plugins are cached on disk between test runs.
pub(crate) static RUNTIME: LazyLock<Arc<Runtime>> = LazyLock::new(|| {
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("compile-cache");
    let unruly = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/plugins/unruly.wasm");
    let mut catalog = Catalog::bundled().unwrap();
    catalog.add(Plugin::open(&unruly).unwrap());
    Arc::new(Runtime::new(catalog, cache, |_, _| {}).unwrap())
});

/// The script that serves as the agent `custom`.
pub(super) const SCRIPT: &str = "agent";

/// A machine with the bundled plugins and only a few programs. It lacks `codex`, for example.
pub(super) struct Installed;

impl Inventory for Installed {
    fn plugins(&self, interface: Interface) -> Vec<String> {
        let all = RUNTIME.catalog().plugins();
        let matching = all.filter(|plugin| plugin.interfaces.contains(&interface));
        matching.map(|it| it.manifest.name.clone()).collect()
    }

    fn manifest(&self, plugin: &str) -> Option<&Manifest> {
        RUNTIME.catalog().get(plugin).map(|it| &it.manifest)
    }

    fn has_program(&self, program: &str) -> bool {
        [SCRIPT, "/bin/sh", "claude", "droid", "false", "true"].contains(&program)
    }
}

/// Returns the name of the bundled tracker for a backlog file.
pub(super) fn tracker_for(path: &str) -> &'static str {
    match path.split('/').next() {
        Some("specs") => "spec-kit",
        Some(".kiro") => "kiro",
        Some("openspec") => "openspec",
        _ if path.starts_with("docs/plans/") => "ralphex",
        _ if path.ends_with(".md") => "checklist",
        _ => "prd-json",
    }
}

/// Reads a backlog with its bundled tracker. The error says why no run could use the file.
pub(crate) fn read_backlog(path: &str, text: &str) -> Result<Backlog, String> {
    let file = BacklogFileSpec::new(tracker_for(path), path);
    let backlog = match RUNTIME.read_backlog(&file, true, text).unwrap() {
        BacklogReading::Backlog(backlog) => backlog,
        BacklogReading::OtherFormat => panic!("the tracker does not know the file's format"),
        BacklogReading::Invalid(error) => return Err(error),
    };
    match backlog.defect() {
        Some(defect) => Err(defect),
        None => Ok(backlog),
    }
}
