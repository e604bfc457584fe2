//! Keeps a registry's directory: what is approved, and the signatures.

use std::io::{Cursor, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use fs_err as fs;
use jiff::Timestamp;
use minisign::{KeyPair, PublicKey, SecretKey, SecretKeyBox};
use ralph_model::{Diagnostic, Manifest};
use ralph_runtime::Plugin;
use serde::{Deserialize, Serialize};

use super::{
    Approval, HANDED_ON, INDEX, INDEX_TYPE, Index, ROOT_TYPE, Revocation, Root, SIGNED,
    plugin_file, root_file,
};
use crate::files::{self, FORMAT};
use crate::{Ceiling, Digest};

/// What people edit and review. `sign` makes the index of it.
const DECISIONS: &str = "approvals.toml";
const ROOT_LIFE: Duration = Duration::from_hours(365 * 24);

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Decisions {
    format: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    plugins: Vec<Approval>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    revoked: Vec<Revocation>,
}

/// The directory of a registry's secret keys. Each file is named for the root that brought it in.
pub struct Keys(pub PathBuf);

impl Keys {
    fn keep_out_of(&self, registry: &Path) -> Result<(), Diagnostic> {
        [registry, &self.0]
            .iter()
            .try_for_each(fs::create_dir_all)?;
        if fs::canonicalize(&self.0)?.starts_with(fs::canonicalize(registry)?) {
            return Err(Diagnostic::new(
                "the secret keys would be published with the registry",
                "Give `--keys` a folder outside it.",
            ));
        }
        Ok(())
    }

    /// Gives the public key.
    fn make(&self, role: &str, version: u32) -> Result<String, Diagnostic> {
        let pair =
            KeyPair::generate_unencrypted_keypair().map_err(|it| Diagnostic::from_error(&it))?;
        let text = pair
            .sk
            .to_box(None)
            .map_err(|it| Diagnostic::from_error(&it))?
            .into_string();
        fs::create_dir_all(&self.0)?;
        // With part of the key in it, so that none is ever written over.
        let path = self.0.join(format!(
            "{role}.{version}.{}.key",
            &ralph_model::digest(pair.pk.to_base64())[..8]
        ));
        std::fs::File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(path)?
            .write_all(text.as_bytes())?;
        Ok(pair.pk.to_base64())
    }

    fn sign(&self, role: &str, public: &str, text: &str) -> Result<String, Diagnostic> {
        let read = |text: &str| {
            SecretKey::from_unencrypted_box(SecretKeyBox::from_string(text).ok()?).ok()
        };
        let in_files = fs::read_dir(&self.0)
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|it| fs::read_to_string(it.path()).ok());
        let texts = std::env::var("RALPH_REGISTRY_KEY")
            .into_iter()
            .chain(in_files);
        let key = texts
            .filter_map(|it| read(&it))
            .find(|it| PublicKey::from_secret_key(it).is_ok_and(|it| it.to_base64() == public));
        let lack = || {
            Diagnostic::new(
                format!("the registry's {role} key is not in `{}`", self.0.display()),
                "Name its folder with `--keys`, or put the key's text in `RALPH_REGISTRY_KEY`.",
            )
        };
        Ok(
            minisign::sign(None, &key.ok_or_else(lack)?, Cursor::new(text), None, None)
                .map_err(|it| Diagnostic::from_error(&it))?
                .into_string(),
        )
    }
}

pub struct Publisher {
    directory: PathBuf,
    root: Root,
    decisions: Decisions,
}

impl Publisher {
    pub fn create(directory: &Path, name: &str, keys: &Keys) -> Result<Self, Diagnostic> {
        if !Manifest::is_name(name) {
            return Err(Diagnostic::new(
                format!("a registry cannot be named `{name}`"),
                "Give `--name` lower-case letters, digits and hyphens.",
            ));
        }
        if directory.join(root_file(1)).exists() {
            return Err(Diagnostic::new(
                format!("`{}` is a registry already", directory.display()),
                "`ralph registry rotate` gives it new keys.",
            ));
        }
        keys.keep_out_of(directory)?;
        let (root_key, index_key) = (keys.make("root", 1)?, keys.make("index", 1)?);
        let root = Root {
            r#type: ROOT_TYPE.to_owned(),
            format: FORMAT,
            registry: name.to_owned(),
            version: 1,
            expires: after(ROOT_LIFE),
            root_key,
            index_key,
        };
        let this = Self {
            directory: directory.to_owned(),
            root,
            decisions: Decisions {
                format: FORMAT,
                plugins: Vec::new(),
                revoked: Vec::new(),
            },
        };
        // Git must not change the line ends of what is signed.
        files::write(&directory.join(".gitattributes"), "* -text\n")?;
        this.save()?;
        this.write_root(keys, None).map(|()| this)
    }

    pub fn open(directory: &Path) -> Result<Self, Diagnostic> {
        let lack = || {
            Diagnostic::new(
                format!("`{}` is no registry", directory.display()),
                "Name its folder with `--dir`, or make one with `ralph registry init`.",
            )
        };
        let latest = (1..)
            .map(|it| directory.join(root_file(it)))
            .take_while(|it| it.exists())
            .last()
            .ok_or_else(lack)?;
        let root = serde_json::from_slice(&fs::read(&latest)?).map_err(|it| {
            Diagnostic::new(
                format!("`{}` is damaged: {it}", latest.display()),
                "Put it back as it was.",
            )
        })?;
        let decisions =
            files::read_toml(&directory.join(DECISIONS), "Correct it.")?.ok_or_else(lack)?;
        Ok(Self {
            directory: directory.to_owned(),
            root,
            decisions,
        })
    }

    pub fn name(&self) -> &str {
        &self.root.registry
    }

    pub fn root_key(&self) -> &str {
        &self.root.root_key
    }

    /// How many approvals and revocations there are.
    pub fn counts(&self) -> (usize, usize) {
        (self.decisions.plugins.len(), self.decisions.revoked.len())
    }

    pub fn root_expires(&self) -> Timestamp {
        self.root.expires
    }

    pub fn approve(
        &mut self,
        plugin: &Plugin,
        reviewer: &str,
        ceiling: Ceiling,
    ) -> Result<(), Diagnostic> {
        let (manifest, digest) = (&plugin.manifest, Digest::of(plugin));
        let version = manifest
            .version
            .parse()
            .map_err(|it| Diagnostic::from_error(&it))?;
        let is_revoked =
            |digest: &Digest| self.decisions.revoked.iter().any(|it| it.digest == *digest);
        if is_revoked(&digest) {
            return Err(Diagnostic::new(
                format!("{digest} has been revoked"),
                "Approve a mended version.",
            ));
        }
        if self
            .decisions
            .plugins
            .iter()
            .any(|it| it.name == manifest.name && it.version == version && it.digest != digest)
        {
            return Err(Diagnostic::new(
                format!(
                    "`{}` {version} has been approved with other bytes",
                    manifest.name
                ),
                "Give this one a new version.",
            ));
        }
        files::write(&self.directory.join(plugin_file(&digest)), plugin.bytes())?;
        self.decisions.plugins.retain(|it| it.digest != digest);
        self.decisions.plugins.push(Approval {
            name: manifest.name.clone(),
            version,
            description: manifest.description.clone(),
            size: plugin.bytes().len() as u64,
            interface: plugin.interface_version(),
            reviewer: reviewer.to_owned(),
            reviewed: after(Duration::ZERO),
            digest,
            ceiling,
        });
        self.save()
    }

    /// `what` is any digest, or an approved `NAME` or `NAME@VERSION`. Gives the digests.
    pub fn revoke(&mut self, what: &str, reason: &str) -> Result<Vec<Digest>, Diagnostic> {
        let named = self
            .decisions
            .plugins
            .iter()
            .filter(|it| it.name == what || format!("{}@{}", it.name, it.version) == what);
        let digests = Vec::from_iter(named.map(|it| it.digest.clone()).chain(what.parse()));
        if digests.is_empty() {
            return Err(Diagnostic::new(
                format!("the registry has not approved `{what}`"),
                "Give `NAME`, `NAME@VERSION` or a digest.",
            ));
        }
        self.decisions
            .revoked
            .retain(|it| !digests.contains(&it.digest));
        self.decisions
            .revoked
            .extend(digests.iter().map(|it| Revocation {
                digest: it.clone(),
                reason: reason.to_owned(),
            }));
        self.save().map(|()| digests)
    }

    /// Gives the new serial, and when it expires.
    pub fn sign(&self, keys: &Keys, life: Duration) -> Result<(u64, Timestamp), Diagnostic> {
        let earlier = fs::read(self.directory.join(INDEX))
            .ok()
            .and_then(|it| serde_json::from_slice::<Index>(&it).ok());
        let index = Index {
            r#type: INDEX_TYPE.to_owned(),
            format: FORMAT,
            registry: self.root.registry.clone(),
            root_version: self.root.version,
            // By the clock, so that it rises even if the last index was never committed.
            serial: earlier
                .map_or(0, |it| it.serial)
                .saturating_add(1)
                .max(Timestamp::now().as_millisecond().unsigned_abs()),
            signed: Timestamp::now(),
            expires: after(life),
            plugins: self.decisions.plugins.clone(),
            revoked: self.decisions.revoked.clone(),
        };
        let text = to_json(&index);
        let signature = keys.sign("index", &self.root.index_key, &text)?;
        files::write(&self.directory.join(INDEX), text)?;
        files::write(&self.directory.join(format!("{INDEX}{SIGNED}")), signature)
            .map(|()| (index.serial, index.expires))
    }

    /// A new root, with a new index key and, unless it `keeps_root_key`, a new root key.
    pub fn rotate(&mut self, keys: &Keys, keeps_root_key: bool) -> Result<(), Diagnostic> {
        let (earlier, version) = (self.root.root_key.clone(), self.root.version + 1);
        keys.keep_out_of(&self.directory)?;
        keys.sign("root", &earlier, "")?;
        let root_key = if keeps_root_key {
            earlier.clone()
        } else {
            keys.make("root", version)?
        };
        self.root = Root {
            version,
            expires: after(ROOT_LIFE),
            root_key,
            index_key: keys.make("index", version)?,
            ..self.root.clone()
        };
        self.write_root(keys, Some(&earlier))
    }

    /// Its signatures go first, since a root that is there must be whole.
    fn write_root(&self, keys: &Keys, earlier_key: Option<&str>) -> Result<(), Diagnostic> {
        let (file, text) = (root_file(self.root.version), to_json(&self.root));
        for (ending, key) in earlier_key
            .map(|it| (HANDED_ON, it))
            .into_iter()
            .chain([(SIGNED, self.root_key())])
        {
            files::write(
                &self.directory.join(format!("{file}{ending}")),
                keys.sign("root", key, &text)?,
            )?;
        }
        files::write(&self.directory.join(file), text)
    }

    fn save(&self) -> Result<(), Diagnostic> {
        files::write(
            &self.directory.join(DECISIONS),
            files::to_toml(&self.decisions),
        )
    }
}

/// In whole seconds.
fn after(life: Duration) -> Timestamp {
    Timestamp::now()
        .checked_add(life)
        .and_then(|it| Timestamp::from_second(it.as_second()))
        .unwrap_or(Timestamp::MAX)
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).unwrap_or_default() + "\n"
}
