//! The plugins' sources, and a digest of all that goes into each component.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fs_err as fs;
use ralph_model::{Manifest, digest};
use serde::Deserialize;

/// One plugin's source in this repository.
pub(crate) struct Source {
    /// The manifest to embed in the component.
    pub manifest: Manifest,
    /// Where the component is committed, from the repository's root.
    pub component: String,
    /// A digest of everything that goes into the component.
    pub digest: String,
}

impl Source {
    /// Returns the name of the plugin's crate.
    pub(crate) fn package(&self) -> String {
        package_name(&self.manifest.name)
    }
}

fn package_name(plugin: &str) -> String {
    format!("ralph-plugin-{plugin}")
}

/// Returns the source of every plugin whose component is committed.
pub(crate) fn find(root: &Path) -> Result<Vec<Source>> {
    let workspace: toml::Table = fs::read_to_string(root.join("Cargo.toml"))?.parse()?;
    let version = workspace["workspace"]["package"]["version"]
        .as_str()
        .context("no version")?;
    let lock: CargoLock = toml::from_str(&fs::read_to_string(root.join("Cargo.lock"))?)?;
    let shared = [
        directory_digest(&root.join("wit"))?,
        directory_digest(&root.join("sdk/rust"))?,
        directory_digest(&root.join("plugins/shared"))?,
        workspace["profile"]["plugin"].to_string(),
    ];
    let mut sources = Vec::new();
    for (from, to) in [
        ("plugins", "host/runtime/bundled"),
        ("tests/plugins", "tests/plugins"),
    ] {
        for file in files(&root.join(from))?
            .iter()
            .filter(|file| file.ends_with("plugin.toml"))
        {
            let directory = file.parent().context("a manifest has a directory")?;
            let manifest = read_manifest(directory, version)?;
            let dependencies = lock.dependencies_of(&package_name(&manifest.name));
            sources.push(Source {
                component: format!("{to}/{}.wasm", manifest.name),
                digest: digest(format!(
                    "{shared:?}{}{dependencies:?}",
                    directory_digest(directory)?
                )),
                manifest,
            });
        }
    }
    Ok(sources)
}

/// Reads a plugin's `plugin.toml`, and adds the version and the plugin's templates.
fn read_manifest(directory: &Path, version: &str) -> Result<Manifest> {
    let path = directory.join("plugin.toml");
    let mut table: toml::Table = fs::read_to_string(&path)?.parse()?;
    table.insert("format".into(), Manifest::FORMAT.into());
    table.insert("version".into(), version.into());
    let mut manifest: Manifest = table
        .try_into()
        .with_context(|| path.display().to_string())?;
    for file in files(directory)? {
        if let Ok(name) = file.strip_prefix(directory.join("templates")) {
            manifest
                .templates
                .insert(name.display().to_string(), fs::read_to_string(&file)?);
        }
    }
    Ok(manifest)
}

/// Returns a digest of the names and contents of the source files under `directory`.
pub(crate) fn directory_digest(directory: &Path) -> Result<String> {
    let mut digests = BTreeMap::new();
    for file in files(directory)? {
        digests.insert(
            file.strip_prefix(directory)?.to_owned(),
            digest(fs::read(&file)?),
        );
    }
    Ok(digest(format!("{digests:?}")))
}

/// Returns the files under `directory` that a build reads, in order.
fn files(directory: &Path) -> Result<BTreeSet<PathBuf>> {
    let mut found = BTreeSet::new();
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        if path.is_dir() {
            found.extend(files(&path)?);
        } else if path.extension().is_some_and(|it| {
            ["rs", "toml", "wit", "jinja", "js", "sh"]
                .iter()
                .any(|known| it == *known)
        }) {
            found.insert(path);
        }
    }
    Ok(found)
}

#[derive(Deserialize)]
struct CargoLock {
    package: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    #[serde(default)]
    dependencies: Vec<String>,
}

impl CargoLock {
    /// Returns the name and version of `package` and of all its dependencies, however indirect.
    fn dependencies_of(&self, package: &str) -> BTreeSet<(&str, &str)> {
        let mut found = BTreeSet::new();
        let mut pending = vec![package];
        while let Some(wanted) = pending.pop() {
            let mut words = wanted.split(' ');
            let name = words.next();
            // The lock file gives a version only where it has several.
            let version = words.next();
            let is_wanted = |it: &&Package| {
                name == Some(&it.name) && version.is_none_or(|version| version == it.version)
            };
            for package in self.package.iter().filter(is_wanted) {
                if found.insert((package.name.as_str(), package.version.as_str())) {
                    pending.extend(package.dependencies.iter().map(String::as_str));
                }
            }
        }
        found
    }
}
