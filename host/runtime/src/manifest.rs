//! Parses and validates the manifest that is embedded in a plugin.

use ralph_model::Manifest;
use ralph_model::text::headline;
use semver::Version;

/// Why a component has no usable manifest.
#[derive(Debug, thiserror::Error)]
pub enum ManifestError {
    /// The component has no manifest.
    #[error("it has no `{}` section", Manifest::SECTION)]
    Missing,
    /// The component has more than one manifest.
    #[error("it has several manifests")]
    Several,
    /// The manifest is not JSON, or not of the right shape.
    #[error("its manifest is broken ({0})")]
    Broken(serde_json::Error),
    /// The manifest's format is newer than [`Manifest::FORMAT`].
    #[error("it was made for a newer version of ralph")]
    NewerFormat,
    /// The name of the plugin, an alias or a preset is not safe in a path or a command.
    #[error(
        "its name, `{}`, must be up to 64 lower-case letters, digits and hyphens",
        headline(.0, 80)
    )]
    Name(String),
    /// The plugin's version is not a semantic version.
    #[error("its version, `{}`, must be such as 1.2.0", headline(.0, 80))]
    Version(String),
    /// The preset of this name starts a program that it is not granted.
    #[error("the `command` of its preset `{0}` must begin with one of that preset's `programs`")]
    PresetCommand(String),
    /// A path could lead out of the home directory or the project.
    #[error(
        "it asks for `{}`, and no path in a manifest may have `..` or begin with `/`",
        headline(.0, 200)
    )]
    Path(String),
}

/// Parses a manifest's JSON, and validates it.
pub(crate) fn parse(json: &[u8]) -> Result<Manifest, ManifestError> {
    let document: serde_json::Value =
        serde_json::from_slice(json).map_err(ManifestError::Broken)?;
    if document["format"].as_u64() > Some(Manifest::FORMAT.into()) {
        return Err(ManifestError::NewerFormat);
    }
    let manifest = serde_json::from_value(document).map_err(ManifestError::Broken)?;
    validate(&manifest)?;
    Ok(manifest)
}

fn validate(manifest: &Manifest) -> Result<(), ManifestError> {
    let aliases = manifest.aliases.iter().map(|it| it.replace('_', "-"));
    let mut names = aliases
        .chain([manifest.name.clone()])
        .chain(manifest.presets.keys().cloned());
    if let Some(name) = names.find(|name| !Manifest::is_name(name)) {
        return Err(ManifestError::Name(name));
    }
    if Version::parse(&manifest.version).is_err() {
        return Err(ManifestError::Version(manifest.version.clone()));
    }
    for (name, preset) in &manifest.presets {
        let program = preset.command.first();
        if !program.is_some_and(|it| preset.grants.programs.contains(it)) {
            return Err(ManifestError::PresetCommand(name.clone()));
        }
    }
    let paths = manifest
        .all_grants()
        .flat_map(|it| [&it.state, &it.settings, &it.transient, &it.logs, &it.lends])
        .flatten()
        .chain(&manifest.project_files)
        .chain(manifest.backlog.iter().flat_map(|it| &it.locations))
        .chain(manifest.skills.iter().flatten());
    for path in paths {
        if path.starts_with('/') || path.split('/').any(|part| part == "..") {
            return Err(ManifestError::Path(path.clone()));
        }
    }
    Ok(())
}
