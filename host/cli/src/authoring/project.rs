//! A plugin's project: reading its `plugin.toml`, building its component, and packing both into
//! one `.wasm` file.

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

use super::scaffold::{Toolchain, flag_value};
use crate::args::{Kind, Language};
use ralph_app::App;

/// The name of a project's manifest.
pub(crate) const MANIFEST: &str = "plugin.toml";
/// The directories of a project's own copy of a toolchain, which goes before any on `PATH`.
const LOCAL_PROGRAMS: [&str; 2] = ["node_modules/.bin", ".venv/bin"];
/// The directories whose content has no bearing on the component.
const NOT_SOURCE: [&str; 4] = ["__pycache__", "node_modules", "target", "tests"];

/// The directory in which an author writes one plugin.
pub(crate) struct PluginProject {
    /// The manifest, with the files in `templates/` as its templates.
    pub manifest: Manifest,
    directory: PathBuf,
    /// The kind of plugin. Only a build needs it, to choose the WIT world.
    kind: Option<Kind>,
}

impl PluginProject {
    /// Reads a project from the path of its manifest.
    pub(crate) fn read(file: &Path) -> Result<Self, Diagnostic> {
        let Some(text) = read_text(file)? else {
            return Err(Diagnostic::new(
                format!("there is no `{}`", file.display()),
                "Go to a plugin's folder, or make one with `ralph plugin new`.",
            ));
        };
        let unusable = |reason: String| {
            Diagnostic::new(
                format!("`{}` cannot be used: {}", file.display(), reason.trim_end()),
                "Correct it. `docs/writing-plugins.md` lists its keys.",
            )
        };
        let malformed = |error: toml::de::Error| unusable(error.to_string());
        let mut table: toml::Table = text.parse().map_err(malformed)?;
        let kind = table.remove("kind").map(toml::Value::try_into).transpose();
        let kind = kind.map_err(|error| unusable(format!("`kind`: {error}")))?;
        table.insert("format".into(), Manifest::FORMAT.into());
        let mut unknown = Vec::new();
        let parsed = serde_ignored::deserialize(table, |key| unknown.push(key.to_string()));
        let mut manifest: Manifest = parsed.map_err(malformed)?;
        if !unknown.is_empty() {
            return Err(unusable(format!("a manifest has no key {}", list(unknown))));
        }
        let directory = file.parent().unwrap_or(file).to_owned();
        for (name, entry) in visible_entries(&directory.join("templates")) {
            if entry.path().is_file() {
                let text = read_text(&entry.path())?.unwrap_or_default();
                manifest.templates.insert(name, text);
            }
        }
        Ok(Self {
            manifest,
            directory,
            kind,
        })
    }

    /// Returns the path at which a build writes the plugin.
    pub(crate) fn output(&self) -> PathBuf {
        self.directory.join(format!("{}.wasm", self.manifest.name))
    }

    /// Whether the plugin needs building: it has never been built, or its language is known and a
    /// source file has changed since.
    pub(crate) fn is_stale(&self) -> bool {
        match self.output().metadata().and_then(|it| it.modified()) {
            Ok(built) => self.toolchain().is_ok() && has_newer_source(&self.directory, built),
            Err(_) => true,
        }
    }

    /// Writes a component to `output`, with this project's manifest in it.
    pub(crate) fn pack(&self, component: &Path, output: &Path) -> Result<Plugin, Diagnostic> {
        let bytes = Plugin::bytes_of(component)?;
        let plugin = Plugin::pack(&bytes, &self.manifest, &component.to_string_lossy())?;
        fs::write(output, plugin.bytes())?;
        Ok(Plugin::open(output)?)
    }

    /// Finds the toolchain whose source file the project has.
    fn toolchain(&self) -> Result<Toolchain, Diagnostic> {
        let mut sources = Vec::new();
        for language in Language::value_variants() {
            let toolchain = Toolchain::of(*language)?;
            if self.directory.join(&toolchain.source).exists() {
                return Ok(toolchain);
            }
            sources.push(toolchain.source);
        }
        Err(Diagnostic::new(
            format!("the project has none of {}", list(sources)),
            "Build its component yourself, and use `ralph plugin pack`.",
        ))
    }

    /// Builds and packs the plugin. The toolchain runs unconfined, as it would by hand.
    pub(crate) fn build(&self, context: &App) -> Result<Plugin, Diagnostic> {
        let toolchain = self.toolchain()?;
        let directory = std::path::absolute(self.directory.join("."))?;
        let Some(kind) = self.kind else {
            return Err(Diagnostic::new(
                format!("`{MANIFEST}` has no `kind`"),
                format!(
                    "Add one of {} as that.",
                    list(Kind::value_variants().iter().map(flag_value))
                ),
            ));
        };
        let name = &toolchain.program;
        let local = LOCAL_PROGRAMS.map(|it| directory.join(it).join(name));
        let local = local.into_iter().find(|it| it.exists());
        let Some(program) = local.or_else(|| find_program(name, &directory)) else {
            let message = format!("`{name}` is not installed");
            return Err(Diagnostic::new(message, &toolchain.install));
        };
        if !directory.join("sdk").exists() {
            toolchain.write_sdk(&directory)?;
        }
        let scratch = tempfile::tempdir()?;
        let component = scratch.path().join("component.wasm");
        let command = Command::new(program, &directory).args(toolchain.args.iter().map(|arg| {
            arg.replace("{{kind}}", &flag_value(&kind))
                .replace("{{module}}", &flag_value(&kind).replace('-', "_"))
                .replace("{{output}}", &component.to_string_lossy())
        }));
        // By default it would lack the directories below this one, such as `~/.cargo/bin` from `~`.
        let command = command.env("PATH", std::env::var_os("PATH").unwrap_or_default());
        let mut stdout = Vec::new();
        let mut relay = |channel, bytes: &[u8]| {
            match channel {
                Channel::Stdout => stdout.extend(bytes),
                Channel::Stderr => std::io::stderr().write_all(bytes)?,
            }
            Ok(())
        };
        let exit = context
            .sandbox_off()?
            .unconfined()
            .run(&command, &mut relay);
        let stdout = String::from_utf8_lossy(&stdout);
        if exit.map_err(|error| Diagnostic::from_error(&error))? != Exit::Code(0) {
            // Cargo's lines of JSON are not for people.
            for line in stdout.lines().filter(|it| !it.starts_with('{')) {
                crate::display::note(line);
            }
            let message = format!("`{name}` has failed");
            return Err(Diagnostic::new(message, "Mend what it reports above."));
        }
        let component = built_by_cargo(&stdout).unwrap_or(component);
        self.pack(&component, &self.output())
    }
}

/// Finds the component in Cargo's messages. Unlike the other toolchains, it chooses the path
/// itself.
fn built_by_cargo(messages: &str) -> Option<PathBuf> {
    messages.lines().rev().find_map(|line| {
        let message: Value = serde_json::from_str(line).ok()?;
        let mut files = message["filenames"]
            .as_array()?
            .iter()
            .filter_map(Value::as_str);
        files.find(|it| it.ends_with(".wasm")).map(PathBuf::from)
    })
}

/// Whether any source file in or below `directory` has changed since `time`.
fn has_newer_source(directory: &Path, time: SystemTime) -> bool {
    visible_entries(directory).any(|(name, entry)| match entry.metadata() {
        _ if NOT_SOURCE.contains(&name.as_str()) => false,
        Ok(metadata) if metadata.is_dir() => has_newer_source(&entry.path(), time),
        Ok(metadata) => metadata.modified().is_ok_and(|it| it > time),
        Err(_) => false,
    })
}

/// Lists a directory's entries with their names, except hidden ones. An empty path is the current
/// directory, and one that cannot be read has no entries.
fn visible_entries(directory: &Path) -> impl Iterator<Item = (String, fs::DirEntry)> + use<> {
    let entries = fs::read_dir(directory.join("."))
        .into_iter()
        .flatten()
        .flatten();
    entries
        .map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry))
        .filter(|(name, _)| !name.starts_with('.'))
}
