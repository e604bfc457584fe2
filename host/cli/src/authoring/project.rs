//! A plugin's project: its `plugin.toml`, and the way from its source to one file.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use clap::ValueEnum;
use fs_err as fs;
use ralph_config::read_text;
use ralph_model::text::list;
use ralph_model::{Channel, Diagnostic, Exit, Manifest};
use ralph_process::{Command, find_program};
use ralph_runtime::Plugin;
use serde_json::Value;

use super::scaffold::{Toolchain, word};
use crate::args::{Kind, Language};
use crate::machine::AppContext;

pub(crate) const MANIFEST: &str = "plugin.toml";
/// Where a project's own copy of a toolchain is, which goes before any on PATH.
const LOCAL_PROGRAMS: [&str; 2] = ["node_modules/.bin", ".venv/bin"];
/// What is in these has no bearing on the component.
const NOT_SOURCE: [&str; 4] = ["__pycache__", "node_modules", "target", "tests"];

pub(crate) struct PluginProject {
    pub manifest: Manifest,
    directory: PathBuf,
    kind: Option<Kind>,
}

impl PluginProject {
    pub(crate) fn read(file: &Path) -> Result<Self, Diagnostic> {
        let lack = || {
            Diagnostic::new(
                format!("there is no `{}`", file.display()),
                "Go to a plugin's folder, or make one with `ralph plugin new`.",
            )
        };
        let broken = |fault: String| {
            Diagnostic::new(
                format!("`{}` cannot be used: {}", file.display(), fault.trim_end()),
                "Correct it. `docs/writing-plugins.md` lists its keys.",
            )
        };
        let mut table: toml::Table = read_text(file)?
            .ok_or_else(lack)?
            .parse()
            .map_err(|it| broken(format!("{it}")))?;
        let kind = table
            .remove("kind")
            .map(toml::Value::try_into)
            .transpose()
            .map_err(|it| broken(format!("`kind`: {it}")))?;
        table.insert("format".into(), Manifest::FORMAT.into());
        let mut unknown = Vec::new();
        let mut manifest: Manifest =
            serde_ignored::deserialize(table, |key| unknown.push(key.to_string()))
                .map_err(|it| broken(it.to_string()))?;
        if !unknown.is_empty() {
            return Err(broken(format!("a manifest has no key {}", list(unknown))));
        }
        let directory = file.parent().unwrap_or(file).to_owned();
        for entry in fs::read_dir(directory.join("templates"))
            .into_iter()
            .flatten()
            .flatten()
        {
            let name = entry.file_name().to_string_lossy().into_owned();
            if !name.starts_with('.') && entry.path().is_file() {
                manifest
                    .templates
                    .insert(name, read_text(&entry.path())?.unwrap_or_default());
            }
        }
        Ok(Self {
            manifest,
            directory,
            kind,
        })
    }

    pub(crate) fn output(&self) -> PathBuf {
        self.directory.join(format!("{}.wasm", self.manifest.name))
    }

    /// Whether `build` knows its language, and a file has changed since the last one.
    pub(crate) fn is_stale(&self) -> bool {
        let built = self.output().metadata().and_then(|it| it.modified());
        built.map_or(true, |built| {
            self.toolchain().is_ok() && has_newer_source(&self.directory, built)
        })
    }

    pub(crate) fn pack(&self, component: &Path, output: &Path) -> Result<Plugin, Diagnostic> {
        let plugin = Plugin::pack(
            &Plugin::bytes_of(component)?,
            &self.manifest,
            &component.to_string_lossy(),
        )?;
        fs::write(output, plugin.bytes())?;
        Plugin::open(output)
    }

    fn toolchain(&self) -> Result<Toolchain, Diagnostic> {
        let mut all = Language::value_variants()
            .iter()
            .map(|it| Toolchain::of(*it))
            .collect::<Result<Vec<_>, _>>()?;
        match all
            .iter()
            .position(|it| self.directory.join(&it.source).exists())
        {
            Some(found) => Ok(all.swap_remove(found)),
            None => Err(Diagnostic::new(
                format!(
                    "the project has none of {}",
                    list(all.iter().map(|it| &it.source))
                ),
                "Build its component yourself, and use `ralph plugin pack`.",
            )),
        }
    }

    /// The toolchain runs as it would by hand, outside the sandbox.
    pub(crate) fn build(&self, machine: &AppContext) -> Result<Plugin, Diagnostic> {
        let (toolchain, directory) = (
            self.toolchain()?,
            std::path::absolute(self.directory.join("."))?,
        );
        let kind = self.kind.ok_or_else(|| {
            Diagnostic::new(
                format!("`{MANIFEST}` has no `kind`"),
                "Add `agent`, `policy`, `router`, `guard` or `tracker` as that.",
            )
        })?;
        let name = &toolchain.program;
        let local = LOCAL_PROGRAMS
            .iter()
            .map(|it| directory.join(it).join(name))
            .find(|it| it.exists());
        let program = local
            .or_else(|| find_program(name, &directory))
            .ok_or_else(|| {
                Diagnostic::new(format!("`{name}` is not installed"), &toolchain.install)
            })?;
        if !directory.join("sdk").exists() {
            toolchain.write_sdk(&directory)?;
        }
        let scratch = tempfile::tempdir()?;
        let (component, mut printed) = (scratch.path().join("component.wasm"), Vec::new());
        let args = toolchain.args.iter().map(|it| {
            it.replace("{{kind}}", &word(&kind))
                .replace("{{output}}", &component.to_string_lossy())
        });
        let mut relay = |channel, bytes: &[u8]| {
            Ok(match channel {
                Channel::Stdout => printed.write_all(bytes),
                Channel::Stderr => std::io::stderr().write_all(bytes),
            }?)
        };
        let exit = machine
            .no_sandbox()?
            .run(&Command::new(program, &directory).args(args), &mut relay)
            .map_err(|it| Diagnostic::from_error(&it))?;
        let printed = String::from_utf8_lossy(&printed);
        if exit != Exit::Code(0) {
            printed
                .lines()
                .filter(|it| !it.starts_with('{'))
                .for_each(crate::display::note);
            return Err(Diagnostic::new(
                format!("`{name}` has failed"),
                "Mend what it reports above.",
            ));
        }
        self.pack(
            &built_by_cargo(&printed).unwrap_or(component),
            &self.output(),
        )
    }
}

/// Cargo chooses the place itself, and names it in its messages.
fn built_by_cargo(messages: &str) -> Option<PathBuf> {
    messages.lines().rev().find_map(|line| {
        let message: Value = serde_json::from_str(line).ok()?;
        message["filenames"]
            .as_array()?
            .iter()
            .filter_map(Value::as_str)
            .find(|it| it.ends_with(".wasm"))
            .map(PathBuf::from)
    })
}

fn has_newer_source(directory: &Path, time: SystemTime) -> bool {
    fs::read_dir(directory.join("."))
        .into_iter()
        .flatten()
        .flatten()
        .any(|entry| {
            let name = entry.file_name().to_string_lossy().into_owned();
            match entry.metadata() {
                _ if name.starts_with('.') || NOT_SOURCE.contains(&name.as_str()) => false,
                Ok(it) if it.is_dir() => has_newer_source(&entry.path(), time),
                other => other.and_then(|it| it.modified()).is_ok_and(|it| it > time),
            }
        })
}
