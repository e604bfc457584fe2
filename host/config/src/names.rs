//! The contents of `defaults/names.toml`: names of particular plugins, and of other tools' keys.

use std::sync::LazyLock;

use serde::Deserialize;

/// The bundled names.
pub(crate) static NAMES: LazyLock<Names> = LazyLock::new(|| {
    toml::from_str(include_str!("../defaults/names.toml")).expect("the bundled names are valid")
});

/// Returns the name of the tracker that reads a PRD which ralph has written.
pub fn json_tracker() -> &'static str {
    &NAMES.json_tracker
}

/// The format of `defaults/names.toml`, which explains each key.
#[derive(Deserialize)]
pub(crate) struct Names {
    pub alias_adapter: String,
    pub json_tracker: String,
    pub default_guards: Vec<String>,
    pub retired: Retired,
}

/// The retired keys of each kind of file.
#[derive(Deserialize)]
pub(crate) struct Retired {
    pub settings: Vec<RetiredKeys>,
    pub pipeline: Vec<RetiredKeys>,
    pub mcp: Vec<RetiredKeys>,
}

/// Keys that another tool reads, and that have no effect here for the same reason.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct RetiredKeys {
    names: Vec<String>,
    prefix: String,
    parts: Vec<String>,
    pub reason: String,
}

impl RetiredKeys {
    /// Whether the key `name` is one of these.
    pub(crate) fn contains(&self, name: &str) -> bool {
        let has_part = self.parts.iter().any(|part| name.contains(part));
        self.names.iter().any(|it| it == name) || (name.starts_with(&self.prefix) && has_part)
    }
}
