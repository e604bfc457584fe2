//! From the files, in any of their forms, to one flat graph.

use std::collections::BTreeMap;

use ralph_model::Diagnostic;
use serde::Serialize;
use toml::Value;

use super::blocks::flatten_blocks;
use super::{Graph, Pipeline};
use crate::document::{BUNDLED, Document, Layer, key};
use crate::report::Report;
use crate::{Project, files};

/// What an overlay in the form of blocks takes the default to have.
const DEFAULT_BLOCKS: &str = include_str!("../../defaults/blocks.toml");
/// Whole policies to start from.
pub const WORKFLOWS: [(&str, &str); 3] = [
    ("default", Graph::Pipeline.bundled()),
    (
        "plan-build-review-fix",
        include_str!("../../defaults/workflows/plan-build-review-fix.toml"),
    ),
    (
        "test-first",
        include_str!("../../defaults/workflows/test-first.toml"),
    ),
];

/// A file that is in force.
#[derive(Debug, Clone, Serialize)]
pub struct Source {
    pub file: String,
    /// If not, it is an overlay.
    pub is_whole: bool,
}

pub(crate) struct Written {
    pub graph: Graph,
    pub pipeline: Pipeline,
    pub document: Document,
    pub sources: Vec<Source>,
    /// By each phase whose commit completes a group: that group.
    pub completions: BTreeMap<String, String>,
}

impl Written {
    /// Whether any file of the user's is in force.
    pub(super) fn is_customised(&self) -> bool {
        self.sources.iter().any(|it| it.file != BUNDLED)
    }
}

/// `None` if a file is no TOML.
pub(crate) fn read(
    project: &Project,
    graph: Graph,
    report: &mut Report,
) -> Result<Option<Written>, Diagnostic> {
    let mut document = Document::bundled(graph.bundled());
    let mut sources = vec![Source {
        file: BUNDLED.to_owned(),
        is_whole: true,
    }];
    let layers: Vec<_> = project
        .layers(graph.name())
        .iter()
        .map(|it| Layer::read(it, report))
        .collect::<Result<_, _>>()?;
    if report.has_faults() {
        return Ok(None);
    }
    for mut layer in layers
        .into_iter()
        .flatten()
        .filter(|it| !it.table.is_empty())
    {
        if layer.table.get("pipeline").is_some_and(Value::is_table) {
            layer.move_key(&key!["pipeline"], &key![]);
        }
        let has_blocks = flatten_blocks(&mut layer, &document, report);
        let is_whole = declares_terminal(&layer);
        layer.fit::<Pipeline>(
            |key| (key == "lifecycle_phases").then_some("a group of blocks says that"),
            report,
        );
        if is_whole {
            for dropped in document
                .layers
                .iter()
                .filter(|it| it.name != BUNDLED && !declares_terminal(it))
            {
                let first = key![dropped.table.keys().next().map_or("", String::as_str)];
                report.warn(
                    dropped.name_at(&first),
                    format!(
                        "this overlay has no effect, since `{}` is a whole policy",
                        layer.name
                    ),
                );
            }
            (document, sources) = (Document::default(), Vec::new());
            if has_blocks && !layer.table.contains_key("entry_block") {
                let spot = layer.name_at(&key!["blocks"]);
                report.fault(
                    spot,
                    "a policy in blocks has no `entry_block`",
                    "Name the first block at the top of the file.",
                );
            }
        } else if has_blocks
            && graph == Graph::Pipeline
            && sources[0].file == BUNDLED
            && !document.table.contains_key("blocks")
        {
            document.add_bundled(DEFAULT_BLOCKS);
        }
        sources.push(Source {
            file: layer.name.clone(),
            is_whole,
        });
        document.add(layer);
    }
    let mut written = Written {
        graph,
        pipeline: files::finish(document.table.clone())?,
        document,
        sources,
        completions: BTreeMap::new(),
    };
    if graph == Graph::Loop {
        // A loop needs to know which of its success terminals ends it.
        written
            .pipeline
            .terminal_phase
            .get_or_insert_with(|| "complete".to_owned());
    }
    written.check_blocks(report);
    written.resolve_blocks(report);
    Ok(Some(written))
}

fn declares_terminal(layer: &Layer) -> bool {
    let named = layer
        .table
        .get("terminal_phase")
        .and_then(Value::as_str)
        .unwrap_or("complete");
    let mut phases = layer
        .table
        .get("phases")
        .and_then(Value::as_table)
        .into_iter()
        .flatten();
    phases.any(|(name, phase)| {
        phase.get("terminal_outcome").and_then(Value::as_str) == Some("success")
            || (name == named && phase.get("role").is_some())
    })
}
