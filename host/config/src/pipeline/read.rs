//! Reads the files of a graph, in any of their forms, and merges them into one.

use std::collections::BTreeMap;

use ralph_model::Diagnostic;
use toml::Value;

use super::blocks;
use super::file::{PipelineFile, PipelineSource};
use super::format::Pipeline;
use super::graph::Graph;
use crate::document::{BUNDLED, Document, Layer, Report, key, table};
use crate::names::NAMES;
use crate::project::Project;

/// The blocks that an overlay in the form of blocks takes the bundled pipeline to have.
const DEFAULT_BLOCKS: &str = include_str!("../../defaults/blocks.toml");

/// Lays the user's and the project's files over the bundled graph. A file with a success terminal
/// is a whole pipeline, and replaces what is below it. Returns `None` after a syntax error.
pub(crate) fn read(
    project: &Project,
    graph: Graph,
    report: &mut Report,
) -> Result<Option<PipelineFile>, Diagnostic> {
    let mut layers = Vec::new();
    for path in project.layers(graph.name()) {
        layers.extend(Layer::read(&path, report)?.filter(|layer| !layer.table.is_empty()));
    }
    if report.has_errors() {
        return Ok(None);
    }
    let mut document = Document::default();
    document.add_bundled(graph.bundled());
    let mut sources = vec![PipelineSource {
        file: BUNDLED.to_owned(),
        is_whole: true,
    }];
    for mut layer in layers {
        // A file may wrap all its keys in `[pipeline]`.
        if layer.table.get("pipeline").is_some_and(Value::is_table) {
            layer.move_key(&key!["pipeline"], &key![]);
        }
        let has_blocks = layer.table.get("blocks").is_some_and(Value::is_table);
        blocks::flatten(&mut layer, &document, report);
        let is_whole = declares_success(&layer);
        layer.check_types::<Pipeline>(&NAMES.retired.pipeline, report);
        let is_on_default = graph == Graph::Pipeline && sources[0].file == BUNDLED;
        if is_whole {
            warn_of_lost_overlays(&document, &layer, report);
            document = Document::default();
            sources.clear();
            if has_blocks && !layer.table.contains_key("entry_block") {
                let message = "a policy in blocks has no `entry_block`";
                let hint = "Name the first block at the top of the file.";
                report.error(layer.name_at(&key!["blocks"]), message, hint);
            }
        } else if has_blocks && is_on_default && !document.table.contains_key("blocks") {
            document.add_bundled(DEFAULT_BLOCKS);
        }
        let file = layer.name().to_owned();
        tracing::debug!(file, is_whole, "merging a pipeline file");
        sources.push(PipelineSource { file, is_whole });
        document.add(layer);
    }
    let mut pipeline: Pipeline = table::deserialize(&document.table)?;
    if graph == Graph::Loop {
        // A loop needs to know which of its success terminals ends it.
        pipeline.terminal_phase.get_or_insert("complete".to_owned());
    }
    let mut file = PipelineFile {
        graph,
        pipeline,
        document,
        sources,
        completions: BTreeMap::new(),
    };
    blocks::check(&file, report);
    blocks::resolve(&mut file, report);
    Ok(Some(file))
}

/// Warns of each overlay in `below`, all of which the file `whole` is about to replace.
fn warn_of_lost_overlays(below: &Document, whole: &Layer, report: &mut Report) {
    let whole = whole.name();
    for layer in &below.layers {
        if layer.name() != BUNDLED && !declares_success(layer) {
            let first_key = key![layer.table.keys().next().map_or("", String::as_str)];
            let message = format!("this overlay has no effect, since `{whole}` is a whole policy");
            report.warn(layer.name_at(&first_key), message);
        }
    }
}

/// Whether a file declares a success terminal, or gives a role to the phase that should be one.
fn declares_success(layer: &Layer) -> bool {
    let terminal = layer.table.get("terminal_phase").and_then(Value::as_str);
    let terminal = terminal.unwrap_or("complete");
    let mut phases = table::entries(&layer.table, "phases").into_iter();
    phases.any(|(name, phase)| {
        let outcome = phase.get("terminal_outcome").and_then(Value::as_str);
        outcome == Some("success") || (name == terminal && phase.get("role").is_some())
    })
}
