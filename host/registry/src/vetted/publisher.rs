//! Maintains a registry's directory: its approvals, revocations, roots and signatures.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use fs_err as fs;
use jiff::Timestamp;
use ralph_model::Manifest;
use ralph_model::text::headline;
use ralph_runtime::Plugin;
use serde::{Deserialize, Serialize};

use super::format::{
    Approval, INDEX, INDEX_TYPE, Index, PREVIOUS_SIGNATURE, ROOT_TYPE, Revocation, Root, SIGNATURE,
    plugin_file, root_file,
};
use super::keys::Keys;
use crate::digest::Digest;
use crate::error::{Error, PublishError, Result};
use crate::files::{self, FORMAT};
use crate::privileges::Ceiling;

/// The file that people edit and review, from which the index is made.
const DECISIONS_FILE: &str = "approvals.toml";
const ROOT_LIFETIME: Duration = Duration::from_hours(365 * 24);

/// The content of [`DECISIONS_FILE`].
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Decisions {
    format: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    plugins: Vec<Approval>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    revoked: Vec<Revocation>,
}

/// A registry's directory, opened by its maintainer. Users see a change only after
/// [`sign`](Self::sign).
pub struct Publisher {
    directory: PathBuf,
    /// The latest root.
    root: Root,
    decisions: Decisions,
}

impl Publisher {
    /// Makes an empty registry, with new keys and its first root.
    pub fn create(directory: &Path, name: &str, keys: &Keys) -> Result<Self> {
        if !Manifest::is_name(name) {
            return Err(PublishError::BadName(name.to_owned()).into());
        }
        if directory.join(root_file(1)).exists() {
            return Err(PublishError::Exists(directory.to_owned()).into());
        }
        keys.check_outside(directory)?;
        let mut this = Self {
            directory: directory.to_owned(),
            root: Root {
                r#type: ROOT_TYPE.to_owned(),
                format: FORMAT,
                registry: name.to_owned(),
                version: 1,
                expires: from_now(ROOT_LIFETIME),
                root_key: keys.generate("root", 1)?,
                index_key: keys.generate("index", 1)?,
            },
            decisions: Decisions::default(),
        };
        this.decisions.format = FORMAT;
        // Git must not change the line ends of what is signed.
        this.write(".gitattributes", "* -text\n")?;
        this.save()?;
        this.write_root(keys, None)?;
        Ok(this)
    }

    /// Opens a registry's directory. It verifies no signature.
    pub fn open(directory: &Path) -> Result<Self> {
        let missing = || PublishError::NotARegistry(directory.to_owned());
        let roots = (1..).map(|version| directory.join(root_file(version)));
        let latest = roots.take_while(|it| it.exists()).last();
        let latest = latest.ok_or_else(missing)?;
        let root = serde_json::from_slice(&fs::read(&latest)?)
            .map_err(|error| PublishError::DamagedRoot(latest, error))?;
        let decisions = files::read_toml(&directory.join(DECISIONS_FILE), "Correct it.")?;
        Ok(Self {
            directory: directory.to_owned(),
            root,
            decisions: decisions.ok_or_else(missing)?,
        })
    }

    /// Returns the name that the registry has for itself.
    pub fn name(&self) -> &str {
        &self.root.registry
    }

    /// Returns the latest public root key, for users to pin.
    pub fn root_key(&self) -> &str {
        &self.root.root_key
    }

    /// Returns how many approvals and how many revocations there are.
    pub fn counts(&self) -> (usize, usize) {
        (self.decisions.plugins.len(), self.decisions.revoked.len())
    }

    /// Returns the time at which the latest root expires.
    pub fn root_expires(&self) -> Timestamp {
        self.root.expires
    }

    /// Copies a plugin into the registry, and approves it up to `ceiling`.
    pub fn approve(&mut self, plugin: &Plugin, reviewer: &str, ceiling: Ceiling) -> Result<()> {
        let name = plugin.manifest.name.clone();
        let version = plugin.manifest.version.parse().map_err(Error::other)?;
        let digest = Digest::of(plugin);
        if self.decisions.revoked.iter().any(|it| it.digest == digest) {
            return Err(PublishError::Revoked(digest).into());
        }
        let clashes =
            |it: &Approval| it.name == name && it.version == version && it.digest != digest;
        if self.decisions.plugins.iter().any(clashes) {
            return Err(PublishError::VersionTaken(name, version).into());
        }
        self.write(&plugin_file(&digest), plugin.bytes())?;
        self.decisions.plugins.retain(|it| it.digest != digest);
        self.decisions.plugins.push(Approval {
            name,
            version,
            description: plugin.manifest.description.clone(),
            size: plugin.bytes().len() as u64,
            interface: plugin.interface_version(),
            reviewer: reviewer.to_owned(),
            reviewed: from_now(Duration::ZERO),
            digest,
            ceiling,
        });
        self.save()
    }

    /// Revokes `what`, which is any digest, or an approved `NAME` or `NAME@VERSION`. Returns the
    /// digests that it stands for.
    pub fn revoke(&mut self, what: &str, reason: &str) -> Result<Vec<Digest>> {
        let Decisions {
            plugins, revoked, ..
        } = &mut self.decisions;
        let is_named =
            |it: &&Approval| it.name == what || format!("{}@{}", it.name, it.version) == what;
        let named = plugins.iter().filter(is_named).map(|it| it.digest.clone());
        let digests = Vec::from_iter(named.chain(what.parse()));
        if digests.is_empty() {
            return Err(PublishError::NotApproved(what.to_owned()).into());
        }
        revoked.retain(|it| !digests.contains(&it.digest));
        revoked.extend(digests.iter().map(|digest| Revocation {
            digest: digest.clone(),
            reason: reason.to_owned(),
        }));
        self.save()?;
        Ok(digests)
    }

    /// Writes and signs a new index. Returns its serial, and the time at which it expires.
    pub fn sign(&self, keys: &Keys, lifetime: Duration) -> Result<(u64, Timestamp)> {
        let previous = self.check_last_index()?;
        // The serial follows the clock, so that it rises even if the last index was not committed.
        let clock = Timestamp::now().as_millisecond().unsigned_abs();
        let index = Index {
            r#type: INDEX_TYPE.to_owned(),
            format: FORMAT,
            registry: self.root.registry.clone(),
            root_version: self.root.version,
            serial: previous.saturating_add(1).max(clock),
            signed: Timestamp::now(),
            expires: from_now(lifetime),
            plugins: self.decisions.plugins.clone(),
            revoked: self.decisions.revoked.clone(),
        };
        let text = to_json(&index)?;
        let signature = keys.sign("index", &self.root.index_key, &text)?;
        self.write(INDEX, text)?;
        self.write(&format!("{INDEX}{SIGNATURE}"), signature)?;
        Ok((index.serial, index.expires))
    }

    /// Checks that a new index would keep every revocation of the last. Returns the last one's
    /// serial, or 0 if there is none.
    fn check_last_index(&self) -> Result<u64> {
        let file = self.directory.join(INDEX);
        if !file.exists() {
            return Ok(0);
        }
        let last: Index = serde_json::from_slice(&fs::read(&file)?)
            .map_err(|error| PublishError::DamagedIndex(file, error))?;
        let kept = BTreeSet::from_iter(self.decisions.revoked.iter().map(|it| &it.digest));
        let dropped = last.revoked.iter().filter(|it| !kept.contains(&it.digest));
        let describe = |it: &Revocation| format!("{} ({})", it.digest, headline(&it.reason, 80));
        let dropped = Vec::from_iter(dropped.map(describe));
        if dropped.is_empty() {
            return Ok(last.serial);
        }
        let file = self.directory.join(DECISIONS_FILE);
        Err(PublishError::DropsRevocation(file, dropped.join(", ")).into())
    }

    /// Writes a new root, with a new index key and, unless it `keeps_root_key`, a new root key.
    pub fn rotate(&mut self, keys: &Keys, keeps_root_key: bool) -> Result<()> {
        let previous_key = self.root.root_key.clone();
        keys.check_outside(&self.directory)?;
        // A new root is of no use without a new index.
        self.check_last_index()?;
        // Fail before making any key, if the root key is not at hand.
        keys.sign("root", &previous_key, "")?;
        let root = &mut self.root;
        root.version += 1;
        root.expires = from_now(ROOT_LIFETIME);
        if !keeps_root_key {
            root.root_key = keys.generate("root", root.version)?;
        }
        root.index_key = keys.generate("index", root.version)?;
        self.write_root(keys, Some(&previous_key))
    }

    /// Writes the latest root. Its signatures go first, since a root that is there must verify.
    fn write_root(&self, keys: &Keys, previous_key: Option<&str>) -> Result<()> {
        let file = root_file(self.root.version);
        let text = to_json(&self.root)?;
        let sign =
            |suffix, key| self.write(&format!("{file}{suffix}"), keys.sign("root", key, &text)?);
        if let Some(key) = previous_key {
            sign(PREVIOUS_SIGNATURE, key)?;
        }
        sign(SIGNATURE, self.root_key())?;
        self.write(&file, &text)
    }

    fn save(&self) -> Result<()> {
        let file = self.directory.join(DECISIONS_FILE);
        Ok(files::write_toml(&file, &self.decisions)?)
    }

    fn write(&self, file: &str, content: impl AsRef<[u8]>) -> Result<()> {
        Ok(files::write(&self.directory.join(file), content)?)
    }
}

/// Returns the time that is `duration` from now, in whole seconds.
fn from_now(duration: Duration) -> Timestamp {
    Timestamp::now()
        .checked_add(duration)
        .and_then(|it| Timestamp::from_second(it.as_second()))
        .unwrap_or(Timestamp::MAX)
}

fn to_json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value).map_err(Error::other)? + "\n")
}
