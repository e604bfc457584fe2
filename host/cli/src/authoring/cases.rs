//! An author's test cases, `tests/cases.toml`: what a plugin is given, and what it should return.

use std::collections::BTreeMap;
use std::path::Path;

use ralph_config::read_text;
use ralph_engine::PluginTest;
use ralph_model::text::headline;
use ralph_model::{BacklogFileSpec, Diagnostic, Interface};
use ralph_runtime::Plugin;
use serde::Deserialize;
use serde_json::{Value, json};

use super::scripted_service::ServiceScript;
use super::services::{Call, ServiceCase};

/// One `[[case]]` of the file.
pub(crate) struct Case {
    pub(super) name: String,
    pub(super) given: Given,
    /// The table `expect`, which [`differences`] compares with what the plugin returned.
    pub(super) expected: Value,
}

/// A case's input, whose form depends on the interface that is tested.
pub(super) enum Given {
    Attempt(Attempt),
    /// The input of a policy, a router or a guard. The value is known to parse as a [`PluginTest`].
    PluginTest(Interface, Value),
    Backlog(BacklogFile),
    Service(ServiceCase),
}

/// The input of an adapter or a parser: a request, and what the agent's program prints.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Attempt {
    pub prompt: String,
    pub model: Option<String>,
    pub session: Option<String>,
    pub settings: serde_json::Map<String, Value>,
    pub stdout: String,
    pub stderr: String,
    pub exit: i32,
}

/// The input of a tracker.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct BacklogFile {
    /// The file's name, or its path from the project.
    pub file_name: String,
    pub content: String,
    #[serde(default)]
    pub settings: serde_json::Map<String, Value>,
    #[serde(default)]
    pub companions: BTreeMap<String, String>,
    /// Whether the user has chosen this tracker for the file.
    #[serde(default)]
    pub chosen: bool,
}

impl BacklogFile {
    /// Describes the file as a run would for `tracker`.
    pub(super) fn spec(&self, tracker: &str) -> BacklogFileSpec {
        BacklogFileSpec {
            settings: self.settings.clone(),
            companions: self.companions.clone(),
            ..BacklogFileSpec::new(tracker, &self.file_name)
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CaseFile {
    #[serde(default)]
    case: Vec<toml::Table>,
}

/// What is wrong with one case.
#[derive(Debug, thiserror::Error)]
enum CaseError {
    #[error("there is no `name`")]
    NoName,
    #[error("nothing is under `expect`")]
    NoExpectation,
    #[error("the plugin is no {0}")]
    WrongKind(toml::Value),
    #[error("`{0}` has no effect on a plugin of the kind {1}")]
    Irrelevant(&'static str, Interface),
    #[error("there is both `{0}` and `{0}_file`")]
    GivenTwice(&'static str),
    #[error("`settings.{0}` is not among the manifest's `options`")]
    UnknownSetting(String),
    #[error("`{0}` is not among the manifest's `backlog.companions`")]
    UnknownCompanion(String),
    #[error("there are no `events`")]
    NoEvents,
    #[error("there is more than one of `describe`, `claim` and `update`")]
    SeveralCalls,
    #[error("a forge has no cases; test it against a server")]
    Forge,
    #[error("a response has more than one of `body`, `json` and `fails`")]
    AmbiguousResponse,
    #[error(transparent)]
    Unreadable(#[from] std::io::Error),
    #[error(transparent)]
    Malformed(#[from] toml::de::Error),
}

/// Reads a file of cases for `plugin`.
pub(crate) fn read_cases(file: &Path, plugin: &Plugin) -> Result<Vec<Case>, Diagnostic> {
    let unusable = |reason: &str| {
        Diagnostic::new(
            format!("`{}` cannot be used: {}", file.display(), reason.trim_end()),
            "Correct it. `docs/writing-plugins.md` lists a case's keys.",
        )
    };
    let text = read_text(file)?.ok_or_else(|| unusable("there is no such file"))?;
    let parsed: CaseFile = toml::from_str(&text).map_err(|error| unusable(&error.to_string()))?;
    let read = |(table, number)| {
        read_case(table, file, plugin)
            .map_err(|error| unusable(&format!("in case {number}, {error}")))
    };
    parsed.case.into_iter().zip(1..).map(read).collect()
}

fn read_case(mut table: toml::Table, file: &Path, plugin: &Plugin) -> Result<Case, CaseError> {
    // A long text can be in a file of its own, beside the cases.
    for key in ["stdout", "stderr", "content"] {
        if let Some(name) = table.remove(&format!("{key}_file")) {
            let directory = file.with_file_name("");
            let bytes = fs_err::read(directory.join(name.as_str().unwrap_or_default()))?;
            let text = ralph_model::text::decode(&bytes);
            if table.insert(key.to_owned(), text.into()).is_some() {
                return Err(CaseError::GivenTwice(key));
            }
        }
    }
    let Some(toml::Value::String(name)) = table.remove("name") else {
        return Err(CaseError::NoName);
    };
    let expected = match table.remove("expect") {
        Some(toml::Value::Table(expected)) if !expected.is_empty() => json!(expected),
        _ => return Err(CaseError::NoExpectation),
    };
    let interface = match table.remove("kind") {
        Some(kind) => {
            let mut interfaces = plugin.interfaces.iter();
            let found = interfaces.find(|it| kind.as_str() == Some(&it.to_string()));
            *found.ok_or(CaseError::WrongKind(kind))?
        }
        None => plugin.interfaces[0],
    };
    check_keys(&table, &expected, plugin, interface)?;
    let given = match interface {
        Interface::Adapter | Interface::Parser => Given::Attempt(table.try_into()?),
        Interface::Tracker => read_backlog(table, plugin)?,
        Interface::WorkSource => read_service(take_call(&mut table)?, table)?,
        Interface::Forge => return Err(CaseError::Forge),
        Interface::Observer => {
            let events = table.remove("events").ok_or(CaseError::NoEvents)?;
            read_service(Call::Observe(events.try_into()?), table)?
        }
        Interface::Policy | Interface::Router | Interface::Guard => {
            table.clone().try_into::<PluginTest>()?;
            Given::PluginTest(interface, json!(table))
        }
    };
    Ok(Case {
        name,
        given,
        expected,
    })
}

fn read_backlog(table: toml::Table, plugin: &Plugin) -> Result<Given, CaseError> {
    let file: BacklogFile = table.try_into()?;
    let format = plugin.manifest.backlog.as_ref();
    let is_declared = |name: &String| format.is_some_and(|it| it.companions.contains(name));
    if let Some(name) = file.companions.keys().find(|name| !is_declared(name)) {
        return Err(CaseError::UnknownCompanion(name.clone()));
    }
    Ok(Given::Backlog(file))
}

/// Takes the key that says what a work source is to do out of its case.
fn take_call(table: &mut toml::Table) -> Result<Call, CaseError> {
    Ok(
        match ["describe", "claim", "update"].map(|key| table.remove(key)) {
            [None, None, None] => Call::List,
            [Some(id), None, None] => Call::Describe(id.try_into()?),
            [None, Some(id), None] => Call::Claim(id.try_into()?),
            [None, None, Some(update)] => Call::Update(update.try_into()?),
            _ => return Err(CaseError::SeveralCalls),
        },
    )
}

fn read_service(call: Call, table: toml::Table) -> Result<Given, CaseError> {
    let script: ServiceScript = table.try_into()?;
    for response in &script.responses {
        let forms = [
            !response.body.is_empty(),
            response.json.is_some(),
            response.fails.is_some(),
        ];
        if forms.into_iter().filter(|is_given| *is_given).count() > 1 {
            return Err(CaseError::AmbiguousResponse);
        }
    }
    Ok(Given::Service(ServiceCase { call, script }))
}

/// Refuses keys that a case of some kind may have, but that would test nothing in this one.
fn check_keys(
    given: &toml::Table,
    expected: &Value,
    plugin: &Plugin,
    interface: Interface,
) -> Result<(), CaseError> {
    use Interface::{Guard, Policy, Router};
    let only_for = [
        ("chains", given.contains_key("chains"), Policy),
        ("outcome", given.contains_key("outcome"), Router),
        (
            "expect.chain_prompts",
            expected.get("chain_prompts").is_some(),
            Policy,
        ),
        ("expect.route", expected.get("route").is_some(), Router),
        (
            "expect.recovery",
            expected.get("recovery").is_some(),
            Router,
        ),
        ("expect.findings", expected.get("findings").is_some(), Guard),
    ];
    for (key, is_there, kind) in only_for {
        if is_there && interface != kind {
            return Err(CaseError::Irrelevant(key, interface));
        }
    }
    let mut of_sources = ["folder", "files", "outputs"].into_iter();
    if interface == Interface::Observer
        && let Some(key) = of_sources.find(|key| given.contains_key(*key))
    {
        return Err(CaseError::Irrelevant(key, interface));
    }
    // The host reads these two itself.
    let is_known = |key: &String| {
        let options = plugin.manifest.options.as_ref();
        options.is_none_or(|it| it.contains(key)) || key == "base_url" || key == "api_key_env"
    };
    let settings = given.get("settings").and_then(toml::Value::as_table);
    match settings
        .into_iter()
        .flat_map(toml::Table::keys)
        .find(|key| !is_known(key))
    {
        Some(key) => Err(CaseError::UnknownSetting(key.clone())),
        None => Ok(()),
    }
}

/// Describes each way in which `found` is not as `expected`. `place` is the path to both.
///
/// A table names only the keys that matter, `{contains = …}` asks for part of a text or for one
/// item of a list, and `false` also matches null, which TOML lacks.
pub(super) fn differences(place: &str, expected: &Value, found: &Value) -> Vec<String> {
    let mut all = Vec::new();
    match (expected, found) {
        (Value::Object(table), Value::Object(found)) if sought_part(expected).is_none() => {
            for (key, expected) in table {
                if let Some(found) = found.get(key) {
                    all.extend(differences(&format!("{place}.{key}"), expected, found));
                } else {
                    let keys = Vec::from_iter(found.keys().cloned()).join(", ");
                    all.push(format!("{place} has no `{key}`, but {keys}"));
                }
            }
        }
        (Value::Array(items), Value::Array(found)) if items.len() == found.len() => {
            for (index, item) in items.iter().enumerate() {
                all.extend(differences(
                    &format!("{place}[{index}]"),
                    item,
                    &found[index],
                ));
            }
        }
        _ if is_met(expected, found) => {}
        _ => {
            let found = headline(&found.to_string(), 1000);
            all.push(format!("{place} should be {expected}, and is {found}"));
        }
    }
    all
}

/// Returns `X` if `expected` is `{contains = X}`.
fn sought_part(expected: &Value) -> Option<&Value> {
    expected
        .as_object()
        .filter(|it| it.len() == 1)?
        .get("contains")
}

/// Compares two values that [`differences`] does not go into.
fn is_met(expected: &Value, found: &Value) -> bool {
    match (sought_part(expected), found) {
        (Some(Value::String(part)), Value::String(text)) => text.contains(part),
        (Some(part), Value::Array(items)) => {
            items.iter().any(|it| differences("", part, it).is_empty())
        }
        (Some(_), _) => false,
        (None, Value::Number(number)) => expected.as_f64() == number.as_f64(),
        (None, Value::Null) => *expected == false,
        (None, _) => expected == found,
    }
}
