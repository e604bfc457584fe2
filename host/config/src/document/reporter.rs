//! Reports errors and warnings by the keys of one document.

use ralph_model::{Diagnostic, Manifest};

use super::key::Key;
use super::merged::Document;
use super::report::Report;
use crate::spelling::did_you_mean;

/// A [`Report`] together with the document that is being validated, so that a key is enough to
/// locate a finding.
pub(crate) struct Reporter<'a> {
    pub document: &'a Document,
    pub report: &'a mut Report,
}

impl<'a> Reporter<'a> {
    pub(crate) fn new(document: &'a Document, report: &'a mut Report) -> Self {
        Self { document, report }
    }

    /// Adds an error that underlines the key's value.
    pub(crate) fn error(&mut self, key: &Key, message: impl AsRef<str>, hint: impl AsRef<str>) {
        self.report
            .error(self.document.value_at(key), message, hint);
    }

    /// Adds an error that underlines the key itself.
    pub(crate) fn key_error(&mut self, key: &Key, message: impl AsRef<str>, hint: impl AsRef<str>) {
        self.report.error(self.document.name_at(key), message, hint);
    }

    /// Adds a ready diagnostic as an error that underlines the key's value.
    pub(crate) fn diagnostic(&mut self, key: &Key, diagnostic: Diagnostic) {
        self.error(key, diagnostic.message, diagnostic.hint.unwrap_or_default());
    }

    /// Adds the error that the key's value, `name`, is not among the `known` names of a `kind`.
    pub(crate) fn unknown<'n>(
        &mut self,
        key: &Key,
        kind: &str,
        name: &str,
        known: impl Iterator<Item = &'n String> + Clone,
    ) {
        let at = self.document.value_at(key);
        self.report.unknown(at, kind, name, known);
    }

    /// Adds a warning at the key's line.
    pub(crate) fn warn(&mut self, key: &Key, message: impl AsRef<str>) {
        self.report.warn(self.document.name_at(key), message);
    }

    /// Warns that the key "has no effect". `why` continues that sentence.
    pub(crate) fn no_effect(&mut self, key: &Key, why: impl AsRef<str>) {
        self.report.no_effect(self.document.name_at(key), why);
    }

    /// Warns that the key has no effect, if a file other than a bundled one has it.
    pub(crate) fn no_effect_if_written(&mut self, key: &Key, why: impl AsRef<str>) {
        if self.document.is_written(key) {
            self.no_effect(key, why);
        }
    }

    /// Warns of each of the `names`, in the table at `key`, that the plugin is known not to read.
    pub(crate) fn check_options<'n>(
        &mut self,
        key: &Key,
        names: impl Iterator<Item = &'n String>,
        manifest: Option<&Manifest>,
    ) {
        let Some(manifest) = manifest else { return };
        let Some(options) = &manifest.options else {
            return;
        };
        for name in names.filter(|name| !options.contains(name)) {
            let why = did_you_mean(name, options.iter().map(String::as_str))
                .unwrap_or_else(|| format!(": plugin `{}` has no such setting", manifest.name));
            self.no_effect(&key.child(name), why);
        }
    }
}
