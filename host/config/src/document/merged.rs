//! Layers of TOML, merged into one table.

use toml::{Table, Value};

use super::key::Key;
use super::layer::Layer;
use super::location::Location;
use super::report::Report;
use super::table;

/// The name that stands for a file that is built into `ralph`.
pub(crate) const BUNDLED: &str = "(bundled)";

/// The files of one subject, merged, with the place that each key came from.
#[derive(Debug, Clone, Default)]
pub(crate) struct Document {
    /// The files, lowest first: a later one overrides an earlier one.
    pub layers: Vec<Layer>,
    /// The merged values.
    pub table: Table,
}

impl Document {
    /// Lays a built-in file on top.
    pub(crate) fn add_bundled(&mut self, text: &str) {
        let report = &mut Report::default();
        if let Some(layer) = Layer::parse(BUNDLED.to_owned(), text.to_owned(), report) {
            self.add(layer);
        }
    }

    /// Lays a file on top.
    pub(crate) fn add(&mut self, layer: Layer) {
        table::merge(&mut self.table, layer.table.clone());
        self.layers.push(layer);
    }

    /// Returns the merged value of `key`.
    pub(crate) fn get(&self, key: &Key) -> Option<&Value> {
        table::get(&self.table, key)
    }

    /// Returns the indices of the layers that have `key`, lowest first.
    pub(crate) fn layers_with(&self, key: &Key) -> Vec<usize> {
        let indices = 0..self.layers.len();
        indices.filter(|&it| self.layers[it].has(key)).collect()
    }

    /// Whether the top layer has `key`.
    pub(crate) fn is_in_top_layer(&self, key: &Key) -> bool {
        self.layers.last().is_some_and(|layer| layer.has(key))
    }

    /// Whether the top layer has `key`, and no other layer does.
    pub(crate) fn is_only_in_top_layer(&self, key: &Key) -> bool {
        self.layers_with(key) == [self.layers.len() - 1]
    }

    /// Whether the user has written `key`: a file other than a bundled one has it.
    pub(crate) fn is_written(&self, key: &Key) -> bool {
        let mut layers = self.layers.iter();
        layers.any(|layer| layer.has(key) && layer.name() != BUNDLED)
    }

    /// Locates the key's value or, if it has none, the name of the table that lacks it.
    pub(crate) fn value_at(&self, key: &Key) -> Location<'_> {
        match self.layer_of(key) {
            Some(layer) => layer.value_at(key),
            None => Location::nowhere(key.clone()),
        }
    }

    /// Locates the key's name or, if it is missing, the name of the table that lacks it.
    pub(crate) fn name_at(&self, key: &Key) -> Location<'_> {
        match self.layer_of(key) {
            Some(layer) => layer.name_at(key),
            None => Location::nowhere(key.clone()),
        }
    }

    /// Returns the highest layer that has `key`, or else its nearest parent, or else the top one.
    fn layer_of(&self, key: &Key) -> Option<&Layer> {
        let mut prefixes = (1..=key.len()).rev().map(|length| &key[..length]);
        let holder = prefixes.find_map(|prefix| self.layers.iter().rfind(|it| it.has(prefix)));
        holder.or(self.layers.last())
    }
}
