//! A registry's secret keys: making them, finding them and signing with them.

use std::io::{Cursor, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use fs_err as fs;
use minisign::{KeyPair, PublicKey, SecretKey, SecretKeyBox};

use crate::error::{Error, PublishError, Result};

/// The directory of a registry's secret keys. Each file is named for its role, `root` or `index`,
/// and the version of the root that introduced it.
pub struct Keys(pub PathBuf);

impl Keys {
    /// Makes this directory and the registry's, and checks that this is not inside the other.
    pub(super) fn check_outside(&self, registry: &Path) -> Result<()> {
        fs::create_dir_all(registry)?;
        fs::create_dir_all(&self.0)?;
        if fs::canonicalize(&self.0)?.starts_with(fs::canonicalize(registry)?) {
            return Err(PublishError::KeysInside.into());
        }
        Ok(())
    }

    /// Generates a key pair, saves the secret key and returns the public one.
    pub(super) fn generate(&self, role: &str, version: u32) -> Result<String> {
        let pair = KeyPair::generate_unencrypted_keypair().map_err(Error::other)?;
        let secret = pair.sk.to_box(None).map_err(Error::other)?.into_string();
        let public = pair.pk.to_base64();
        // The name has part of the key's digest, so that no key is ever written over.
        let name = format!(
            "{role}.{version}.{}.key",
            &ralph_model::digest(&public)[..8]
        );
        let mut options = std::fs::File::options();
        options.write(true).create_new(true).mode(0o600);
        options
            .open(self.0.join(name))?
            .write_all(secret.as_bytes())?;
        Ok(public)
    }

    /// Signs `text` with the secret key that belongs to `public`. `role` is for the error.
    pub(super) fn sign(&self, role: &'static str, public: &str, text: &str) -> Result<String> {
        let missing = || PublishError::NoKey(role, self.0.clone());
        let key = self.find(public).ok_or_else(missing)?;
        let signature = minisign::sign(None, &key, Cursor::new(text), None, None);
        Ok(signature.map_err(Error::other)?.into_string())
    }

    /// Looks for the secret key of `public` in `RALPH_REGISTRY_KEY`, and then in the directory.
    fn find(&self, public: &str) -> Option<SecretKey> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let in_files = entries.filter_map(|entry| fs::read_to_string(entry.path()).ok());
        let in_variable = std::env::var("RALPH_REGISTRY_KEY").into_iter();
        in_variable.chain(in_files).find_map(|text| {
            let key = SecretKeyBox::from_string(&text).ok()?;
            let key = SecretKey::from_unencrypted_box(key).ok()?;
            (PublicKey::from_secret_key(&key).ok()?.to_base64() == public).then_some(key)
        })
    }
}
