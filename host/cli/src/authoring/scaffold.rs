//! Writes a plugin's project, from the copy of `sdk/` that is part of this program.

use std::io;
use std::path::Path;

use clap::ValueEnum;
use fs_err as fs;
use ralph_model::text::headline;
use ralph_model::{Diagnostic, Manifest};
use serde::Deserialize;

use crate::args::{Kind, Language};

/// The SDKs' files, each with its path in `host/cli/sdk`, which links to `sdk/` and `wit/`.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sdk.rs"));

/// How a language's projects are laid out and built, from `sdk/projects/LANGUAGE/toolchain.toml`.
#[derive(Deserialize)]
pub(crate) struct Toolchain {
    #[serde(skip)]
    language: String,
    /// The file with the plugin's code. A project's language is known by it.
    pub source: String,
    /// The directory in a project for the SDK's own code.
    sdk: String,
    /// The program that builds the component.
    pub program: String,
    /// The program's arguments, in which `{{kind}}`, `{{module}}` (the kind, with underscores) and
    /// `{{output}}` are filled in.
    pub args: Vec<String>,
    /// A command to run once in a new project.
    pub first: Option<String>,
    /// The hint for when `program` is missing.
    pub install: String,
}

impl Toolchain {
    pub(super) fn of(language: Language) -> Result<Self, Diagnostic> {
        let language = flag_value(&language);
        let text = file(&format!("projects/{language}/toolchain.toml"));
        let toolchain = toml::from_str(text).map_err(|error| Diagnostic::from_error(&error))?;
        Ok(Self {
            language,
            ..toolchain
        })
    }

    /// Lists the templates of the files that every project in this language has.
    fn templates<'a>(&self) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        files_in(format!("projects/{}", self.language))
            .filter_map(|(path, text)| Some((path.strip_suffix(".in")?, text)))
    }

    /// Writes the WIT files and this language's SDK into a project.
    pub(super) fn write_sdk(&self, project: &Path) -> io::Result<()> {
        for (from, to) in [("wit", "sdk/wit"), (&self.language, &self.sdk)] {
            for (path, text) in files_in(from.to_owned()) {
                write(&project.join(to).join(path), text)?;
            }
        }
        for (path, text) in self.templates() {
            if path.starts_with("sdk/") {
                write(&project.join(path), text)?;
            }
        }
        Ok(())
    }
}

/// Makes a project from the example of its kind, in the new directory `name` in the current one.
pub(crate) fn scaffold(
    name: &str,
    kind: Kind,
    language: Language,
) -> Result<Toolchain, Diagnostic> {
    if !Manifest::is_name(name) || name.starts_with(|it: char| it.is_ascii_digit()) {
        return Err(Diagnostic::new(
            format!("a plugin cannot be named `{}`", headline(name, 80)),
            "Begin with a letter, and use up to 64 lower-case letters, digits and hyphens.",
        ));
    }
    let directory = Path::new(name);
    let is_empty = directory.read_dir().is_ok_and(|mut it| it.next().is_none());
    if directory.symlink_metadata().is_ok() && !is_empty {
        return Err(Diagnostic::new(
            format!("`{name}` is there already"),
            "Use another name, or another folder.",
        ));
    }
    let kind = flag_value(&kind);
    let toolchain = Toolchain::of(language)?;
    let mut files = vec![("README.md", file("projects/README.md.in"))];
    // An example has its source in every language, and only this language's is taken.
    for (path, text) in files_in(format!("examples/{kind}")) {
        if toolchain.source.ends_with(path) {
            files.push((&toolchain.source, text));
        } else if path == "plugin.toml" || path.contains('/') {
            files.push((path, text));
        }
    }
    for (path, text) in files.into_iter().chain(toolchain.templates()) {
        let text = text
            .replace(&format!("example-{kind}"), name)
            .replace("{{name}}", name)
            .replace("{{source}}", &toolchain.source);
        write(&directory.join(path), &text)?;
    }
    toolchain.write_sdk(directory)?;
    Ok(toolchain)
}

/// Returns the word for a value on the command line, which also names its directory in the SDK.
pub(super) fn flag_value(value: &impl ValueEnum) -> String {
    let possible = value.to_possible_value();
    possible.map_or(String::new(), |it| it.get_name().to_owned())
}

/// Returns the text of an embedded file.
fn file(path: &str) -> &'static str {
    FILES.iter().find(|it| it.0 == path).map_or("", |it| it.1)
}

/// Lists the embedded files in a directory, with their paths from there.
fn files_in(directory: String) -> impl Iterator<Item = (&'static str, &'static str)> {
    FILES.iter().filter_map(move |(path, text)| {
        Some((path.strip_prefix(&directory)?.strip_prefix('/')?, *text))
    })
}

fn write(path: &Path, text: &str) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    fs::write(path, text)
}
