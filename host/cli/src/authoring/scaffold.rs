//! Writes a plugin's project, from the copy of `sdk/` that is part of this program.

use std::path::Path;

use clap::ValueEnum;
use fs_err as fs;
use ralph_model::text::headline;
use ralph_model::{Diagnostic, Manifest};
use serde::Deserialize;

use crate::args::{Kind, Language};

/// Each with its path in `host/cli/sdk`.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sdk.rs"));

/// How a language's projects are laid out and built.
#[derive(Deserialize)]
pub(crate) struct Toolchain {
    #[serde(skip)]
    language: String,
    pub source: String,
    /// Where the SDK's own code goes.
    sdk: String,
    pub program: String,
    pub args: Vec<String>,
    /// What to run once in a new project.
    pub first: Option<String>,
    /// The hint if `program` is missing.
    pub install: String,
}

pub(super) fn word(value: &impl ValueEnum) -> String {
    value
        .to_possible_value()
        .map(|it| it.get_name().to_owned())
        .unwrap_or_default()
}

/// Those in a directory, with their paths from there.
fn files_in(directory: String) -> impl Iterator<Item = (&'static str, &'static str)> {
    FILES.iter().filter_map(move |(path, text)| {
        Some((path.strip_prefix(&directory)?.strip_prefix('/')?, *text))
    })
}

fn write(path: &Path, text: &str) -> Result<(), Diagnostic> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    Ok(fs::write(path, text)?)
}

impl Toolchain {
    pub(super) fn of(language: Language) -> Result<Self, Diagnostic> {
        let language = word(&language);
        let text = files_in(format!("projects/{language}"))
            .find(|it| it.0 == "toolchain.toml")
            .unwrap_or_default()
            .1;
        Ok(Self {
            language,
            ..toml::from_str(text).map_err(|it| Diagnostic::from_error(&it))?
        })
    }

    /// The files that each of its projects has, with placeholders.
    fn templates<'a>(&self) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        files_in(format!("projects/{}", self.language))
            .filter_map(|(path, text)| Some((path.strip_suffix(".in")?, text)))
    }

    pub(super) fn write_sdk(&self, project: &Path) -> Result<(), Diagnostic> {
        for (from, to) in [("wit", "sdk/wit"), (&self.language, &self.sdk)] {
            files_in(from.to_owned())
                .try_for_each(|(path, text)| write(&project.join(to).join(path), text))?;
        }
        self.templates()
            .filter(|it| it.0.starts_with("sdk/"))
            .try_for_each(|(path, text)| write(&project.join(path), text))
    }
}

/// Makes the directory `name` here.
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
    let (directory, kind, toolchain) = (Path::new(name), word(&kind), Toolchain::of(language)?);
    if directory.symlink_metadata().is_ok()
        && directory
            .read_dir()
            .map_or(true, |mut it| it.next().is_some())
    {
        return Err(Diagnostic::new(
            format!("`{name}` is there already"),
            "Use another name, or another folder.",
        ));
    }
    let (source, example) = (toolchain.source.clone(), format!("example-{kind}"));
    let of_example = files_in(format!("examples/{kind}")).filter_map(|(path, text)| match path {
        _ if source.ends_with(path) => Some((source.as_str(), text)),
        _ => (path == "plugin.toml" || path.contains('/')).then_some((path, text)),
    });
    let readme = files_in("projects".to_owned())
        .filter(|it| it.0 == "README.md.in")
        .map(|it| ("README.md", it.1));
    for (path, text) in of_example.chain(readme).chain(toolchain.templates()) {
        write(
            &directory.join(path),
            &text
                .replace(&example, name)
                .replace("{{name}}", name)
                .replace("{{source}}", &source),
        )?;
    }
    toolchain.write_sdk(directory).map(|()| toolchain)
}
