//! Fetches a registry's documents, and believes only what its pinned key leads to.

use std::io::Cursor;

use jiff::Timestamp;
use minisign::{PublicKey, SignatureBox};
use ralph_model::text::headline;
use ralph_model::{DOCUMENT_LIMIT, Diagnostic, Manifest};
use serde::de::DeserializeOwned;

use super::{
    Address, Approval, Documents, HANDED_ON, INDEX, INDEX_TYPE, Index, ROOT_TYPE, Revocation, Root,
    SIGNED, root_file,
};
use crate::Digest;
use crate::fetch::Place;
use crate::files::FORMAT;

const ROOTS_LIMIT: u32 = 1000;
/// Of a root or a signature.
const SMALL_LIMIT: u64 = 1 << 20;

/// A registry whose documents have been verified.
#[derive(Debug, Clone)]
pub struct Registry {
    /// As this machine calls it.
    pub name: String,
    pub address: Address,
    pub(crate) documents: Documents,
    pub(super) root: Root,
    pub(super) index: Index,
}

impl Registry {
    pub(crate) fn fetch_documents(place: &Place) -> Result<Documents, Diagnostic> {
        let mut documents = Documents::new();
        let mut get = |name: String, limit| -> Result<bool, Diagnostic> {
            let text = place
                .get(&name, limit)?
                .map(|it| String::from_utf8_lossy(&it).into_owned());
            Ok(text.map(|it| documents.insert(name, it)).is_some())
        };
        for version in 1..=ROOTS_LIMIT {
            if !get(root_file(version), SMALL_LIMIT)? {
                break;
            }
            get(root_file(version) + SIGNED, SMALL_LIMIT)?;
            if version > 1 {
                get(root_file(version) + HANDED_ON, SMALL_LIMIT)?;
            }
        }
        get(INDEX.to_owned(), DOCUMENT_LIMIT)?;
        get(format!("{INDEX}{SIGNED}"), SMALL_LIMIT)?;
        Ok(documents)
    }

    /// It looks at no date.
    pub(crate) fn verify(
        name: &str,
        address: &Address,
        documents: Documents,
    ) -> Result<Self, Diagnostic> {
        let checked = follow_roots(&documents, &address.key)
            .and_then(|root| Ok((read_index(&documents, &root)?, root)));
        let (index, root) = checked.map_err(|(fault, hint)| {
            Diagnostic::new(format!("the registry `{name}` {fault}"), hint)
        })?;
        Ok(Self {
            name: name.to_owned(),
            address: address.clone(),
            documents,
            root,
            index,
        })
    }

    /// Refuses one that is out of date, or that takes back what `known` has said.
    pub(crate) fn check_freshness(&self, known: Option<&Self>) -> Result<(), Diagnostic> {
        let (name, now) = (&self.name, Timestamp::now());
        for (what, expires, command) in [
            ("root", self.root.expires, "rotate"),
            ("index", self.index.expires, "sign"),
        ] {
            if expires <= now {
                return Err(Diagnostic::new(
                    format!("the {what} of the registry `{name}` expired at {expires:.0}"),
                    format!(
                        "Its keeper has to run `ralph registry {command}`. Check this machine's clock too."
                    ),
                ));
            }
        }
        let Some(known) = known else { return Ok(()) };
        let is_kept = |file: &str| self.documents.get(file) == known.documents.get(file);
        // A new key starts afresh, which undoes a huge serial that a thief of the old one has signed.
        let fault = match (self.index.serial, known.index.serial) {
            _ if !(1..=known.root.version).all(|it| is_kept(&root_file(it))) => {
                format!(
                    "no longer has the root {} that this machine has seen",
                    known.root.version
                )
            }
            _ if self.root.index_key != known.root.index_key => return Ok(()),
            (new, old) if new < old => format!(
                "serves an older index (serial {new}) than this machine has seen (serial {old})"
            ),
            (new, old) if new == old && !is_kept(INDEX) => {
                format!("serves another index under the serial {new} than this machine has seen")
            }
            _ => return Ok(()),
        };
        Err(Diagnostic::new(
            format!("the registry `{name}` {fault}"),
            "That could hide a revocation. If a mirror is behind, update it; else tell the registry's keeper.",
        ))
    }

    pub fn approvals(&self) -> impl Iterator<Item = &Approval> {
        self.index
            .plugins
            .iter()
            .filter(|it| self.revocation(&it.digest).is_none())
    }

    pub(crate) fn all_approvals(&self) -> &[Approval] {
        &self.index.plugins
    }

    pub fn revocation(&self, digest: &Digest) -> Option<&Revocation> {
        self.index.revoked.iter().find(|it| it.digest == *digest)
    }

    pub fn serial(&self) -> u64 {
        self.index.serial
    }

    pub fn expires(&self) -> Timestamp {
        self.index.expires.min(self.root.expires)
    }

    pub(crate) fn age_ms(&self) -> u64 {
        u64::try_from(
            Timestamp::now()
                .duration_since(self.index.signed)
                .as_millis(),
        )
        .unwrap_or(0)
    }
}

/// Completes "the registry ...", with the hint.
type Fault = (String, &'static str);

const TELL: &str = "Install nothing from it, and tell its keeper.";

/// Gives the latest.
fn follow_roots(documents: &Documents, pinned: &str) -> Result<Root, Fault> {
    let mut trusted: Option<Root> = None;
    for (version, file) in (1..)
        .map(|it| (it, root_file(it)))
        .take_while(|it| documents.contains_key(&it.1))
    {
        // Those before the pinned key's own have no say.
        match &trusted {
            None if !is_signed(documents, &file, SIGNED, pinned) => continue,
            Some(earlier) if !is_signed(documents, &file, HANDED_ON, &earlier.root_key) => {
                return Err((
                    format!(
                        "skips a key rotation: `{file}` is not signed by the root key before it"
                    ),
                    TELL,
                ));
            }
            _ => {}
        }
        let root: Root = parse(documents, &file, ROOT_TYPE)?;
        if root.version != version || trusted.is_some_and(|it| it.registry != root.registry) {
            return Err((
                format!(
                    "skips a key rotation: `{file}` is version {} of `{}`",
                    root.version,
                    headline(&root.registry, 80)
                ),
                TELL,
            ));
        }
        if !is_signed(documents, &file, SIGNED, &root.root_key) {
            return Err((
                format!("has a `{file}` that its own key has not signed"),
                TELL,
            ));
        }
        trusted = Some(root);
    }
    trusted.ok_or_else(|| match documents.contains_key(&root_file(1)) {
        true => (
            "is not signed by the key that is pinned for it".to_owned(),
            "Get its root key from its keeper, by another way than the registry itself.",
        ),
        false => (format!("has no `{}`", root_file(1)), "Check its address."),
    })
}

fn read_index(documents: &Documents, root: &Root) -> Result<Index, Fault> {
    let lacks_next_root = || {
        (
            format!(
                "skips a key rotation: `{}` is missing",
                root_file(root.version + 1)
            ),
            TELL,
        )
    };
    if !is_signed(documents, INDEX, SIGNED, &root.index_key) {
        // Only to choose the words.
        let is_ahead = parse::<Index>(documents, INDEX, INDEX_TYPE)
            .is_ok_and(|it| it.root_version > root.version);
        return Err(match is_ahead {
            true => lacks_next_root(),
            false => (
                "has an index that is missing, has been changed, or is signed with a wrong key"
                    .to_owned(),
                "If it is being published just now, try again. Else tell its keeper.",
            ),
        });
    }
    let index: Index = parse(documents, INDEX, INDEX_TYPE)?;
    if index.root_version > root.version {
        return Err(lacks_next_root());
    }
    if index.registry != root.registry {
        return Err((
            format!("has the index of `{}`", headline(&index.registry, 80)),
            TELL,
        ));
    }
    match index.plugins.iter().find(|it| !Manifest::is_name(&it.name)) {
        Some(odd) => Err((
            format!(
                "lists `{}`, which is no plugin's name",
                headline(&odd.name, 80)
            ),
            TELL,
        )),
        None => Ok(index),
    }
}

fn is_signed(documents: &Documents, file: &str, ending: &str, key: &str) -> bool {
    let verify = || {
        let signature =
            SignatureBox::from_string(documents.get(&format!("{file}{ending}"))?).ok()?;
        minisign::verify(
            &PublicKey::from_base64(key.trim()).ok()?,
            &signature,
            Cursor::new(documents.get(file)?),
            true,
            false,
            false,
        )
        .ok()
    };
    verify().is_some()
}

fn parse<T: DeserializeOwned>(documents: &Documents, file: &str, kind: &str) -> Result<T, Fault> {
    let broken = |error: serde_json::Error| (format!("has a broken `{file}`: {error}"), TELL);
    let value: serde_json::Value =
        serde_json::from_str(documents.get(file).map_or("", String::as_str)).map_err(broken)?;
    if value["format"].as_u64() > Some(FORMAT.into()) {
        return Err((
            "is in a newer format than this ralph knows".to_owned(),
            "Upgrade ralph.",
        ));
    }
    if value["type"] != kind {
        return Err((format!("has another kind of document as `{file}`"), TELL));
    }
    serde_json::from_value(value).map_err(broken)
}
