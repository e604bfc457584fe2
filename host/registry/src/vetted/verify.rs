//! Verifies a registry's signatures. Only what the pinned key leads to is believed.

use std::io::Cursor;

use minisign::{PublicKey, SignatureBox};
use ralph_model::Manifest;
use serde::de::DeserializeOwned;

use super::format::{
    Documents, INDEX, INDEX_TYPE, Index, PREVIOUS_SIGNATURE, ROOT_TYPE, Root, SIGNATURE, root_file,
};
use crate::error::Defect;
use crate::files::FORMAT;

/// Follows the chain of roots from the first that `pinned_key` has signed, and returns the last.
pub(super) fn follow_roots(documents: &Documents, pinned_key: &str) -> Result<Root, Defect> {
    let mut trusted: Option<Root> = None;
    for version in (1..).take_while(|version| documents.contains_key(&root_file(*version))) {
        let file = root_file(version);
        match &trusted {
            // Roots from before the pinned key's own do not count.
            None if !is_signed(documents, &file, SIGNATURE, pinned_key) => continue,
            Some(previous)
                if !is_signed(documents, &file, PREVIOUS_SIGNATURE, &previous.root_key) =>
            {
                return Err(Defect::RootNotEndorsed(file));
            }
            _ => {}
        }
        let root: Root = parse(documents, &file, ROOT_TYPE)?;
        if root.version != version || trusted.is_some_and(|it| it.registry != root.registry) {
            return Err(Defect::RootOutOfPlace(file, root.version, root.registry));
        }
        if !is_signed(documents, &file, SIGNATURE, &root.root_key) {
            return Err(Defect::RootNotSelfSigned(file));
        }
        trusted = Some(root);
    }
    if !documents.contains_key(&root_file(1)) {
        return Err(Defect::NoRoot(root_file(1)));
    }
    trusted.ok_or(Defect::WrongKey)
}

/// Reads the index, which the latest `root`'s index key must have signed.
pub(super) fn read_index(documents: &Documents, root: &Root) -> Result<Index, Defect> {
    let index = parse::<Index>(documents, INDEX, INDEX_TYPE);
    // The index is not verified yet, so it can only choose which defect is reported.
    if index
        .as_ref()
        .is_ok_and(|it| it.root_version > root.version)
    {
        return Err(Defect::RootMissing(root_file(root.version + 1)));
    }
    if !is_signed(documents, INDEX, SIGNATURE, &root.index_key) {
        return Err(Defect::IndexNotSigned);
    }
    let index = index?;
    if index.registry != root.registry {
        return Err(Defect::ForeignIndex(index.registry));
    }
    match index.plugins.iter().find(|it| !Manifest::is_name(&it.name)) {
        Some(approval) => Err(Defect::BadPluginName(approval.name.clone())),
        None => Ok(index),
    }
}

/// Whether the document named `file` and `suffix` is a signature of `file` by `key`.
fn is_signed(documents: &Documents, file: &str, suffix: &str, key: &str) -> bool {
    const QUIET: bool = true;
    let verify = || {
        let signature = documents.get(&format!("{file}{suffix}"))?;
        let signature = SignatureBox::from_string(signature).ok()?;
        let key = PublicKey::from_base64(key.trim()).ok()?;
        let text = Cursor::new(documents.get(file)?);
        minisign::verify(&key, &signature, text, QUIET, false, false).ok()
    };
    verify().is_some()
}

/// Parses a document, whose `type` must be `kind`.
fn parse<T: DeserializeOwned>(documents: &Documents, file: &str, kind: &str) -> Result<T, Defect> {
    let malformed = |error| Defect::Malformed(file.to_owned(), error);
    let text = documents.get(file).map_or("", String::as_str);
    let value: serde_json::Value = serde_json::from_str(text).map_err(malformed)?;
    if value["format"].as_u64() > Some(FORMAT.into()) {
        return Err(Defect::NewerFormat);
    }
    if value["type"] != kind {
        return Err(Defect::WrongType(file.to_owned()));
    }
    serde_json::from_value(value).map_err(malformed)
}
