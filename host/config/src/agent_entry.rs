//! An agent as a file defines it: `[agents.NAME]`, or an entry of `[ccs_aliases]`.

use std::path::Path;

use ralph_model::{Diagnostic, Manifest};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use toml::Table;

use crate::agents::SCRIPT_ADAPTER;
use crate::document::key;
use crate::limits::TimeLimit;
use crate::report::Report;
use crate::settings::Settings;
use crate::{Inventory, files};

/// The plugin that serves `[ccs_aliases]`, and the first part of their identifiers.
pub(crate) const ALIAS_ADAPTER: &str = "ccs";
/// As a transport or a parser, it stands for none in particular.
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
    #[schemars(with = "crate::schema::AnyTable")]
    pub settings: Table,
    /// A line for the shell, from `config.sh` or `agents.sh`.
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
    /// For `ccs/NAME`, whether that is declared or not.
    pub(crate) fn of_alias(settings: &Settings, name: &str) -> Result<Self, Diagnostic> {
        let mut table = settings.ccs.clone();
        table.extend([
            ("plugin".to_owned(), ALIAS_ADAPTER.into()),
            ("alias".to_owned(), name.into()),
        ]);
        match settings.ccs_aliases.get(name).cloned() {
            Some(Alias::Command(command)) => table.extend([("cmd".to_owned(), command.into())]),
            Some(Alias::Table(own)) => table.extend(own),
            None => {}
        }
        files::finish(table).map_err(|fault| {
            Diagnostic::new(
                format!("`ccs_aliases.{name}`: {}", fault.message.trim()),
                "Correct it, or `[ccs]`.",
            )
        })
    }

    /// The name of its adapter: as given, or else going by its own name, its parser or its program.
    pub(crate) fn adapter<'a>(&'a self, name: &'a str, inventory: &'a dyn Inventory) -> &'a str {
        let known = |name: &str| inventory.adapter(name).map(|it| it.name.as_str());
        let given = self.plugin.as_deref().or(self
            .transport
            .as_deref()
            .map(|it| if it == GENERIC { SCRIPT_ADAPTER } else { it }));
        if let Some(given) = self.shell_line.as_ref().map(|_| SCRIPT_ADAPTER).or(given) {
            return known(given).unwrap_or(given);
        }
        let words = self
            .cmd
            .as_deref()
            .and_then(shlex::split)
            .unwrap_or_default();
        let program = words
            .first()
            .and_then(|it| Path::new(it).file_name()?.to_str());
        let starts_it = |adapter: &&Manifest| {
            // A preset needs its own arguments, so its program alone does not choose it.
            adapter.command.is_empty()
                && adapter
                    .grants
                    .programs
                    .first()
                    .is_some_and(|it| Some(it.as_str()) == program)
        };
        let by_program = || {
            inventory
                .adapters()
                .into_iter()
                .find(starts_it)
                .map(|it| it.name.as_str())
        };
        let fallback = || match (&self.base_url, &self.cmd) {
            (Some(_), _) => inventory
                .adapters()
                .into_iter()
                .find(|it| !it.grants.keys.is_empty())
                .map(|it| it.name.as_str()),
            (None, command) => command.as_ref().map(|_| SCRIPT_ADAPTER),
        };
        let by_prefix = || {
            let adapter = inventory.adapter(name.split_once('/')?.0)?;
            (!adapter.presets.is_empty()).then_some(adapter.name.as_str())
        };
        known(name)
            .or_else(by_prefix)
            .or_else(by_program)
            .or_else(|| self.json_parser.as_deref().and_then(known))
            .or_else(fallback)
            .unwrap_or(name)
    }

    pub(crate) fn parser(&self) -> Option<&str> {
        self.json_parser.as_deref().filter(|it| *it != GENERIC)
    }

    /// For its adapter. Each `*_flag` is split into words.
    pub(crate) fn settings(&self, name: &str, adapter: &str) -> Result<Value, Diagnostic> {
        let mut settings = self.settings.clone();
        settings.extend(
            self.display_name
                .clone()
                .map(|it| ("display_name".to_owned(), it.into())),
        );
        for (key, value) in settings
            .iter_mut()
            .filter(|(key, _)| key.ends_with("_flag"))
        {
            let words = value.as_str().and_then(shlex::split).ok_or_else(|| {
                Diagnostic::new(
                    format!("`{key}` of agent `{name}` cannot be split into words"),
                    "Give it as one string, with its quotes closed.",
                )
            })?;
            *value = words.into();
        }
        // Only Ralph's own way to name a script gives that a file.
        if adapter == SCRIPT_ADAPTER
            && name != SCRIPT_ADAPTER
            && self.plugin.is_none()
            && self.shell_line.is_none()
        {
            settings.entry("prompt").or_insert("argument".into());
        }
        Ok(serde_json::to_value(settings).unwrap_or_default())
    }
}

pub(crate) fn add_aliases(settings: &mut Settings, report: &mut Report) {
    if let Err(fault) = files::finish::<AgentEntry>(settings.ccs.clone()) {
        report.fault(
            settings.document.name_at(key!["ccs"]),
            format!("`[ccs]`: {}", fault.message.trim()),
            "Correct it.",
        );
        settings.ccs.clear();
    }
    for name in settings.ccs_aliases.keys().cloned().collect::<Vec<_>>() {
        match AgentEntry::of_alias(settings, &name) {
            Ok(entry) => {
                _ = settings
                    .agents
                    .entry(format!("{ALIAS_ADAPTER}/{name}"))
                    .or_insert(entry)
            }
            Err(fault) => {
                report.fault(
                    settings.document.name_at(key!["ccs_aliases", name]),
                    fault.message,
                    "Correct it.",
                );
                settings.ccs_aliases.remove(&name);
            }
        }
    }
}
