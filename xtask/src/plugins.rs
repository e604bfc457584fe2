//! Builds the committed components, and tells when they are stale.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use ralph_model::{Manifest, digest};
use serde::{Deserialize, Serialize};
use wasm_encoder::{ComponentSection, CustomSection};

use crate::sources::{self, Source};

const TARGET: &str = "wasm32-wasip2";
/// The file that holds the [`Record`].
const RECORD: &str = "plugins/built.toml";
const HINT: &str = "run `cargo xtask plugins` and commit the result";

/// What each committed component was built from. It is kept apart from the components, so that
/// an edit which leaves one as it was costs the repository nothing.
#[derive(Serialize, Deserialize)]
struct Record {
    compiler: String,
    components: BTreeMap<String, Built>,
}

/// The digests of one component's sources, and of the component.
#[derive(PartialEq, Serialize, Deserialize)]
struct Built {
    source: String,
    sha256: String,
}

/// Builds the named components, or else all, and writes those that changed. Only a build of all
/// writes the record, since Cargo may give fewer packages other features.
pub(crate) fn rebuild(root: &Path, names: &[&str]) -> Result<()> {
    let mut record = Record {
        compiler: compiler()?,
        components: BTreeMap::new(),
    };
    for (source, bytes) in build(root, names)? {
        let path = root.join(&source.component);
        // An untouched file spares the host a rebuild.
        if fs::read(&path).ok().as_ref() != Some(&bytes) {
            fs::write(path, &bytes)?;
            println!("{} ({} KB)", source.component, bytes.len() / 1000);
        }
        let built = Built {
            source: source.digest,
            sha256: digest(bytes),
        };
        record.components.insert(source.component, built);
    }
    if !names.is_empty() {
        return Ok(());
    }
    let text = format!(
        "# Written by `cargo xtask plugins`.\n{}",
        toml::to_string(&record)?
    );
    Ok(fs::write(root.join(RECORD), text)?)
}

/// Fails unless every committed component is what its source builds.
pub(crate) fn check(root: &Path) -> Result<()> {
    let record = check_record(root)?;
    if record.compiler != compiler()? {
        println!(
            "skipped the byte-for-byte rebuild, which needs {}",
            record.compiler
        );
        return Ok(());
    }
    for (source, bytes) in build(root, &[])? {
        let path = source.component;
        ensure!(
            fs::read(root.join(&path))? == bytes,
            "{path} rebuilds differently: {HINT}"
        );
    }
    println!(
        "all {} components rebuild byte for byte",
        record.components.len()
    );
    Ok(())
}

/// Returns the record, and fails unless its digests are current. This needs no WebAssembly
/// toolchain.
fn check_record(root: &Path) -> Result<Record> {
    let record: Record = toml::from_str(&fs::read_to_string(root.join(RECORD))?)?;
    let sources = sources::find(root)?;
    ensure!(
        sources.len() == record.components.len(),
        "a plugin was added or removed: {HINT}"
    );
    for source in sources {
        let component = source.component;
        let found = Built {
            source: source.digest,
            sha256: digest(fs::read(root.join(&component))?),
        };
        let is_fresh = record.components.get(&component) == Some(&found);
        ensure!(is_fresh, "{component} is older than its source: {HINT}");
    }
    Ok(record)
}

/// Builds the named plugins, or else all, and returns each with its component, manifest included.
fn build(root: &Path, names: &[&str]) -> Result<Vec<(Source, Vec<u8>)>> {
    let find = || -> Result<Vec<Source>> {
        let mut sources = sources::find(root)?;
        if !names.is_empty() {
            sources.retain(|source| names.contains(&source.manifest.name.as_str()));
            ensure!(
                sources.len() == names.len(),
                "not all of {names:?} are plugins"
            );
        }
        Ok(sources)
    };
    let target_dir = root.join("target/plugins");
    let cargo_home = std::env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".cargo")))
        .context("neither CARGO_HOME nor HOME is set")?;
    // Panic messages hold source paths, which must not depend on where things are kept.
    let mut remaps = vec![format!("--remap-path-prefix={}=", root.display())];
    for registry in fs::read_dir(cargo_home.join("registry/src"))? {
        remaps.push(format!(
            "--remap-path-prefix={}=crates",
            registry?.path().display()
        ));
    }
    let status = Command::new(env!("CARGO"))
        .current_dir(root)
        .env("CARGO_ENCODED_RUSTFLAGS", remaps.join("\x1f"))
        .args([
            "build",
            "--profile",
            "plugin",
            "--target",
            TARGET,
            "--target-dir",
        ])
        .arg(&target_dir)
        .args(
            find()?
                .iter()
                .map(|source| format!("--package={}", source.package())),
        )
        .status()?;
    ensure!(
        status.success(),
        "the build failed (it needs `rustup target add {TARGET}`)"
    );

    let embed_manifest = |source: Source| {
        let file = format!(
            "{TARGET}/plugin/{}.wasm",
            source.package().replace('-', "_")
        );
        let mut bytes = fs::read(target_dir.join(file))?;
        let data = serde_json::to_vec(&source.manifest)?.into();
        CustomSection {
            name: Manifest::SECTION.into(),
            data,
        }
        .append_to_component(&mut bytes);
        Ok((source, bytes))
    };
    // Found anew, since the build may have updated `Cargo.lock`.
    find()?.into_iter().map(embed_manifest).collect()
}

/// Returns the version of the installed compiler.
fn compiler() -> Result<String> {
    let output = Command::new("rustc").arg("--version").output()?;
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_committed_component_is_older_than_its_source() {
        super::check_record(crate::root()).unwrap();
    }
}
