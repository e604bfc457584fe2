//! An agent as a file defines it, in `[agents.NAME]` or as an alias.
//!
//! The doc comments of the fields are what an editor shows, through the schemas.

use std::path::Path;

use ralph_model::{Diagnostic, Manifest};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use toml::Table;

use crate::document::schema::AnyTable;
use crate::inventory::Inventory;
use crate::units::TimeLimit;

/// The adapter that runs a script or a shell line of the user's, as with `--agent-cmd`.
pub const SCRIPT_ADAPTER: &str = "custom";
/// The `transport` or `json_parser` that stands for none in particular.
const GENERIC: &str = "generic";

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
pub(crate) struct AgentEntry {
    /// Its adapter. An unknown program, which has none, gets the prompt as its last argument.
    /// Default: the one with its name, else with `cmd`'s program, else `json_parser`'s; else
    /// `openrouter` if it has a `base_url`.
    pub plugin: Option<String>,
    /// Another name for `plugin`, which beats it.
    transport: Option<String>,
    /// The parser of its output. Default: its adapter's.
    json_parser: Option<String>,
    /// The program, with any fixed arguments. A variable such as `RALPH_AGY_BINARY`, with the
    /// agent's name, does the same. In the project's file it needs `ralph trust`, as any `*_flag` does.
    pub cmd: Option<String>,
    /// Its description in `ralph agents`.
    pub display_name: Option<String>,
    /// With `false`, `--generate-commit` passes it over. Default: `true`.
    pub can_commit: Option<bool>,
    /// The model, where the chain names none.
    pub model: Option<String>,
    /// It prints nothing until it is done, so its silence is no sign of a hang.
    pub prints_at_end: Option<bool>,
    /// The longest that one attempt may take.
    pub timeout: Option<TimeLimit>,
    /// Its OpenAI-compatible endpoint. In the project's file it needs `ralph trust`.
    pub base_url: Option<String>,
    /// The variable with that endpoint's key. In the project's file it needs `ralph trust`.
    pub api_key_env: Option<String>,
    /// What it does at its plan's limit, if its account can go on with paid credits. Default: `"pay"`.
    pub overage: Option<Overage>,
    /// What its program gets beside its adapter's grants. In the project's file it needs `ralph trust`.
    #[serde(default)]
    pub grants: AgentGrants,
    #[serde(flatten)]
    #[schemars(with = "AnyTable")]
    pub settings: Table,
    /// A shell line that takes the agent's place, from [`AgentOverrides`](crate::AgentOverrides).
    #[serde(skip)]
    pub shell_line: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Overage {
    /// Go on, and tell you.
    Pay,
    /// Rest until the limit resets.
    Wait,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AgentGrants {
    /// Paths that it may read and write, each starting with `~/` or `$VARIABLE`. A folder ends with `/`.
    pub state: Vec<String>,
    /// The secret variables that it gets, and checks do not. A `*` matches any text.
    pub secrets: Vec<String>,
    /// The hosts that it may reach, where `sandbox.network` limits them.
    pub hosts: Vec<String>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "an alias is a command, or a table with `cmd` and perhaps flags"
)]
pub(crate) enum Alias {
    Command(String),
    Table(#[schemars(with = "AgentEntry")] Table),
}

impl AgentEntry {
    /// Returns the name of the adapter of the agent `name`: as declared, or else as inferred.
    pub(crate) fn adapter<'a>(&'a self, name: &'a str, inventory: &'a dyn Inventory) -> &'a str {
        let known = |name: &str| inventory.adapter(name).map(|it| it.name.as_str());
        let declared = match (&self.plugin, self.transport.as_deref()) {
            _ if self.shell_line.is_some() => Some(SCRIPT_ADAPTER),
            (Some(plugin), _) => Some(plugin.as_str()),
            (None, Some(GENERIC)) => Some(SCRIPT_ADAPTER),
            (None, transport) => transport,
        };
        if let Some(declared) = declared {
            return known(declared).unwrap_or(declared);
        }
        known(name)
            .or_else(|| adapter_with_presets(name, inventory))
            .or_else(|| adapter_of_program(self.cmd.as_deref()?, inventory))
            .or_else(|| known(self.json_parser.as_deref()?))
            .or_else(|| match &self.base_url {
                Some(_) => find_adapter(inventory, |adapter| !adapter.grants.keys.is_empty()),
                None => self.cmd.is_some().then_some(SCRIPT_ADAPTER),
            })
            .unwrap_or(name)
    }

    /// Returns the parser that takes the place of the adapter's own.
    pub(crate) fn parser(&self) -> Option<&str> {
        self.json_parser.as_deref().filter(|it| *it != GENERIC)
    }

    /// Returns the settings that the adapter gets, with each `*_flag` split into words.
    pub(crate) fn adapter_settings(&self, name: &str, adapter: &str) -> Result<Value, Diagnostic> {
        let mut settings = self.settings.clone();
        if let Some(display_name) = self.display_name.as_deref() {
            settings.insert("display_name".to_owned(), display_name.into());
        }
        for (key, value) in settings.iter_mut().filter(|it| it.0.ends_with("_flag")) {
            let Some(words) = value.as_str().and_then(shlex::split) else {
                let message = format!("`{key}` of agent `{name}` cannot be split into words");
                let hint = "Give it as one string, with its quotes closed.";
                return Err(Diagnostic::new(message, hint));
            };
            *value = words.into();
        }
        // A script that is declared as one gets the prompt as a file. An unknown program, which
        // only falls back to the script adapter, gets it as an argument.
        let is_declared_script =
            name == SCRIPT_ADAPTER || self.plugin.is_some() || self.shell_line.is_some();
        if adapter == SCRIPT_ADAPTER && !is_declared_script {
            settings.entry("prompt").or_insert("argument".into());
        }
        Ok(serde_json::to_value(settings).unwrap_or_default())
    }
}

/// Returns the `ADAPTER` of an agent named `ADAPTER/NAME`, if that adapter has presets.
fn adapter_with_presets<'a>(name: &str, inventory: &'a dyn Inventory) -> Option<&'a str> {
    let adapter = inventory.adapter(name.split_once('/')?.0)?;
    (!adapter.presets.is_empty()).then_some(&adapter.name)
}

/// Returns the adapter whose main program `command` starts.
fn adapter_of_program<'a>(command: &str, inventory: &'a dyn Inventory) -> Option<&'a str> {
    let words = shlex::split(command)?;
    let program = Path::new(words.first()?).file_name()?.to_str()?;
    find_adapter(inventory, |adapter| {
        // A preset needs its own arguments, so its program alone does not choose it.
        let is_preset = !adapter.command.is_empty();
        !is_preset && adapter.grants.programs.first().map(String::as_str) == Some(program)
    })
}

fn find_adapter(inventory: &dyn Inventory, fits: impl Fn(&Manifest) -> bool) -> Option<&str> {
    let found = inventory.adapters().into_iter().find(|it| fits(it))?;
    Some(&found.name)
}
