//! The declared artifacts, looked up by drain or by type.

use std::collections::{BTreeMap, BTreeSet};

use ralph_model::Contract;

use super::entry::Entry;
use crate::document::{Document, Location, key, table};

/// The types that an agent can hand in even if no file declares them.
const BUILT_IN_TYPES: [&str; 5] = [
    "review",
    "verification",
    "review_analysis_decision",
    "smoke_test_result",
    "product_spec",
];
/// The words of a decision that declares none.
const DEFAULT_DECISIONS: [&str; 3] = ["completed", "request_changes", "failed"];

/// The merged `artifacts.toml` files.
pub(crate) struct Contracts {
    /// The entry that counts for each drain.
    pub entries: BTreeMap<String, Entry>,
    pub document: Document,
    /// Whether every file could be parsed. If not, an entry may be missing for that reason alone.
    pub is_complete: bool,
}

impl Contracts {
    /// Returns the drain of every entry, even of one that a later entry replaces, and its location.
    pub(crate) fn drains(&self) -> Vec<(&str, Location<'_>)> {
        let mut drains = Vec::new();
        for (name, entry) in table::entries(&self.document.table, "artifacts") {
            if let Some(drain) = entry.get("drain").and_then(toml::Value::as_str) {
                let key = key!["artifacts", name, "drain"];
                drains.push((drain, self.document.value_at(&key)));
            }
        }
        drains
    }

    /// Returns the type of a drain's artifact.
    pub(crate) fn kind(&self, drain: &str) -> Option<String> {
        Some(self.entries.get(drain)?.artifact_type.clone())
    }

    /// Returns the words that a drain's decisions are limited to, or none if they are not limited.
    pub(crate) fn vocabulary(&self, drain: &str) -> &[String] {
        let entry = self.entries.get(drain);
        entry.map_or(&[], |entry| &entry.decision_vocabulary)
    }

    /// Returns the prompt template of those phases of a drain that name none.
    pub(crate) fn template(&self, drain: &str) -> Option<&str> {
        self.entries.get(drain)?.prompt_template.as_deref()
    }

    /// Returns a drain's contract. `decisions` are the words that the phase has routes for.
    pub(crate) fn of_drain(&self, drain: &str, decisions: &[String]) -> Option<Contract> {
        Some(self.entries.get(drain)?.contract(decisions))
    }

    /// Returns the contract for a role that needs the type `kind`, whatever its drain declares.
    pub(crate) fn of_kind(&self, drain: &str, kind: &str) -> Contract {
        self.entry_of_kind(drain, kind).contract(&[])
    }

    /// Returns one contract for each type that is declared or built in.
    pub(crate) fn all(&self) -> Vec<Contract> {
        let declared = self.entries.values().map(|it| it.artifact_type.as_str());
        let contract = |kind: &str| {
            let entry = self.entry_of_kind("", kind);
            match &entry.decision_vocabulary[..] {
                _ if !kind.ends_with("_decision") => entry.contract(&[]),
                [] => entry.contract(&DEFAULT_DECISIONS.map(String::from)),
                words => entry.contract(words),
            }
        };
        let kinds = BTreeSet::from_iter(declared.chain(BUILT_IN_TYPES));
        kinds.into_iter().map(contract).collect()
    }

    /// Returns an entry with the type `kind`: the drain's own, else any other, else the default.
    fn entry_of_kind(&self, drain: &str, kind: &str) -> Entry {
        let drain_entry = self.entries.get(drain);
        let mut candidates = drain_entry.into_iter().chain(self.entries.values());
        let declared = candidates.find(|entry| entry.artifact_type == kind);
        declared.cloned().unwrap_or_else(|| Entry::of_type(kind))
    }
}
