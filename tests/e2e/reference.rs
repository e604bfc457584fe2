//! Generates `docs/reference/`, from the command line's definition and from the files' schemas.

use std::collections::BTreeMap;
use std::fs;

use clap::{Arg, ArgAction, Command};
use serde_json::{Map, Value};

use crate::support::manual::anchor;
use crate::support::tests_dir;

const COMMANDS: &str = "# Command reference

This page is generated from the code, and includes the flags that `--help` hides. [Commands](../commands.md) says which
command is for what, and has the exit codes. Every command also takes `-h` or `--help`, \
and `ralph` takes `-V` or `--version`.
";

const CONFIGURATION: &str = "# Configuration reference

This page is generated from the [schemas](../../schemas). \
[Configuration](../configuration.md#files) says where the files
lie, and which beats which. A *duration* is a number of seconds, or a string such as `\"90s\"`, `\"30m\"` or `\"8h\"`.
";

#[test]
fn the_command_reference_is_up_to_date() {
    let mut ralph = ralph::command();
    ralph.build();
    // It takes those flags and no others.
    let shared = arguments(ralph.find_subcommand("ping").unwrap());
    let mut page = format!(
        "{COMMANDS}\n## Flags of any run\n{}",
        argument_tables(&shared)
    );
    add_command(&mut page, &ralph, &shared, &mut BTreeMap::new());
    assert_committed("commands.md", &page);
}

#[test]
fn the_configuration_reference_is_up_to_date() {
    let mut page = CONFIGURATION.to_owned();
    let mut listed = Vec::new();
    let schemas = ralph_config::schemas();
    for (name, schema) in &schemas {
        page += &format!("\n## `{name}.toml`\n\n{}\n", description(schema));
        let mut file = File {
            schema,
            listed: &mut listed,
            sections: Vec::new(),
        };
        page += &file.table("", schema["properties"].as_object().unwrap());
        for (path, keys) in std::mem::take(&mut file.sections) {
            page += &format!("\n### `{path}`\n{}", file.table(&format!("{path}."), keys));
        }
    }
    assert_committed("configuration.md", &page);
}

fn assert_committed(name: &str, page: &str) {
    let path = tests_dir().join("../docs/reference").join(name);
    if std::env::var("INSTA_UPDATE").is_ok_and(|it| it == "always") {
        fs::write(&path, page).unwrap();
    }
    assert!(
        fs::read_to_string(path).is_ok_and(|it| it == page),
        "docs/reference/{name} is out of date: run `INSTA_UPDATE=always cargo test --test e2e reference::`"
    );
}

/// `listed` has the first command with each table, so that no long one is repeated.
fn add_command(
    page: &mut String,
    command: &Command,
    shared: &[&Arg],
    listed: &mut BTreeMap<String, String>,
) {
    let name = command.get_bin_name().unwrap_or("ralph");
    let mut own = arguments(command);
    let about = command
        .get_about()
        .unwrap_or_else(|| panic!("`{name}` has no description"));
    let words = own
        .iter()
        .filter(|it| it.is_positional())
        .map(|it| format!(" {it}"));
    *page += &format!(
        "\n## `{name}`\n\n{}.\n",
        about.to_string().trim_end_matches('.')
    );
    if words.clone().next().is_some() {
        *page += &format!("\nUsage: `{name}{}`\n", String::from_iter(words));
    }
    if shared
        .iter()
        .all(|it| own.iter().any(|own| own.get_id() == it.get_id()))
    {
        // One that has gained a short form here stays.
        own.retain(|own| {
            !shared
                .iter()
                .any(|it| argument_row(it) == argument_row(own))
        });
        *page += "\nIt takes the [flags of any run](#flags-of-any-run).\n";
    }
    let tables = argument_tables(&own);
    match listed
        .entry(tables.clone())
        .or_insert_with(|| name.to_owned())
    {
        first if first != name && own.len() > 3 => {
            *page += &format!("\nIts other arguments are those of {}.\n", link(first))
        }
        _ => *page += &tables,
    }
    // A name that begins with `_` is for `ralph` alone to call.
    let is_for_users = |it: &&Command| it.get_name() != "help" && !it.get_name().starts_with('_');
    for inner in command.get_subcommands().filter(is_for_users) {
        add_command(page, inner, shared, listed);
    }
}

fn arguments(command: &Command) -> Vec<&Arg> {
    let is_own = |it: &&Arg| !matches!(it.get_action(), ArgAction::Help | ArgAction::Version);
    let mut arguments = Vec::from_iter(command.get_arguments().filter(is_own));
    arguments.sort_by_key(|it| (it.get_help_heading(), !it.is_positional()));
    arguments
}

fn argument_tables(arguments: &[&Arg]) -> String {
    let table = |group: &[&Arg]| {
        let heading = group[0]
            .get_help_heading()
            .map(|it| format!("\n### {it}\n"));
        let rows = String::from_iter(group.iter().map(|it| argument_row(it)));
        format!(
            "{}\n| Argument | Default | Meaning |\n|---|---|---|\n{rows}",
            heading.unwrap_or_default()
        )
    };
    arguments
        .chunk_by(|a, b| a.get_help_heading() == b.get_help_heading())
        .map(table)
        .collect()
}

fn argument_row(arg: &Arg) -> String {
    let help = arg.get_help().map(ToString::to_string).unwrap_or_default();
    let (meaning, default) = help.split_once("[default: ").unwrap_or((&help, ""));
    let mut meaning = meaning.trim().to_owned();
    let mut default = default.replace(']', "");
    assert!(!meaning.is_empty(), "`{arg}` has no description");
    if arg.get_action().takes_values() {
        default.extend(
            arg.get_default_values()
                .iter()
                .map(|it| format!("`{}`", it.display())),
        );
        let values = arg.get_possible_values();
        let values = values
            .iter()
            .map(|it| it.get_name_and_aliases().collect::<Vec<_>>());
        let values = Vec::from_iter(values.map(|it| format!("`{}`", it.join("` or `"))));
        if !values.is_empty() && !arg.is_hide_possible_values_set() {
            meaning += &format!(". One of {}", values.join(", "));
        }
    }
    if arg.is_required_set() {
        default += "required";
    }
    let mut names = Vec::from_iter(arg.get_short().map(|it| format!("`-{it}`")));
    names.push(format!("`{arg}`"));
    names.extend(
        arg.get_all_aliases()
            .unwrap_or_default()
            .iter()
            .map(|it| format!("`--{it}`")),
    );
    row(&[&names.join(", "), &default, &meaning])
}

type Keys = Map<String, Value>;

/// A table at the top of a file gets a section. Any other lies in that section, under dotted keys.
struct File<'a, 'b> {
    schema: &'a Value,
    /// The tables that have a section on the page, which later ones of their shape refer to.
    listed: &'b mut Vec<(String, &'a Keys)>,
    sections: Vec<(String, &'a Keys)>,
}

impl<'a> File<'a, '_> {
    fn table(&mut self, section: &str, keys: &'a Keys) -> String {
        let rows = self.rows(section, "", keys);
        format!("\n| Key | Type | Default | Meaning |\n|---|---|---|---|\n{rows}")
    }

    fn rows(&mut self, section: &str, prefix: &str, keys: &'a Keys) -> String {
        let mut rows = String::new();
        for (key, schema) in keys {
            let key = format!("{prefix}{key}");
            let text = description(schema);
            assert!(!text.is_empty(), "`{section}{key}` has no description");
            let (meaning, default) = match (text.split_once(" Default: "), &schema["default"]) {
                (Some((meaning, default)), _) => (meaning, default.trim_end_matches('.').into()),
                (_, it) if it.is_null() || it.is_array() || it.is_object() || it == "" => {
                    (&*text, String::new())
                }
                (_, value) => (&*text, format!("`{value}`")),
            };
            let mut inner = None;
            let mut meaning = meaning.to_owned();
            let mut below = String::new();
            let kind = self.kind(schema, "", &mut inner);
            if let Some((suffix, keys)) = inner {
                if section.is_empty() && !self.listed.iter().any(|it| it.1 == keys) {
                    self.listed.push((format!("{key}{suffix}"), keys));
                    self.sections.push((format!("{key}{suffix}"), keys));
                }
                match self.listed.iter().find(|it| it.1 == keys) {
                    Some((path, _)) => meaning += &format!(" See {}.", link(path)),
                    None => below = self.rows(section, &format!("{key}{suffix}."), keys),
                }
            }
            rows += &(row(&[&format!("`{key}`"), &kind, &default, meaning.trim()]) + &below);
        }
        rows
    }

    /// The type in words. `inner` gets the keys of a table in it, with the way there.
    fn kind(&self, schema: &'a Value, way: &str, inner: &mut Option<(String, &'a Keys)>) -> String {
        if let Some(name) = schema["$ref"].as_str().and_then(|it| it.rsplit('/').next()) {
            return match name {
                "TimeLimit" | "Length" => "duration".to_owned(),
                _ => self.kind(&self.schema["definitions"][name], way, inner),
            };
        }
        let all = |key: &str| schema[key].as_array().into_iter().flatten();
        let mut kinds = Vec::from_iter(
            all("enum")
                .chain(schema.get("const"))
                .map(|it| format!("`{it}`")),
        );
        let forms = all("allOf").chain(all("anyOf")).chain(all("oneOf"));
        kinds.extend(
            forms
                .filter(|it| it["type"] != "null")
                .map(|it| self.kind(it, way, inner)),
        );
        if !kinds.is_empty() {
            return kinds.join(" or ");
        }
        let mut each = |key: &str, step: &str| {
            let kind = self.kind(&schema[key], &format!("{way}{step}"), inner);
            if kind.contains(" or ") {
                format!("({kind})")
            } else {
                kind
            }
        };
        match all("type")
            .next()
            .unwrap_or(&schema["type"])
            .as_str()
            .unwrap()
        {
            "array" => format!("list of {}", each("items", "[]")),
            "object" if schema["additionalProperties"].is_object() => {
                format!("{} by name", each("additionalProperties", ".NAME"))
            }
            "object" => {
                *inner = schema["properties"]
                    .as_object()
                    .map(|it| (way.to_owned(), it));
                "table".to_owned()
            }
            other => other.to_owned(),
        }
    }
}

fn description(schema: &Value) -> String {
    schema["description"]
        .as_str()
        .unwrap_or_default()
        .replace('\n', " ")
}

fn row(cells: &[&str]) -> String {
    String::from_iter(
        cells
            .iter()
            .map(|it| format!("| {} ", it.replace('|', "\\|"))),
    ) + "|\n"
}

fn link(heading: &str) -> String {
    format!("[`{heading}`](#{})", anchor(heading))
}
