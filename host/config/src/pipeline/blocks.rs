//! Blocks, the second way to write a pipeline: their checks, and the phases that they come to.
//!
//! An *individual* block holds one phase. A *group* lists other blocks: it starts at its first
//! child, and the commit of its `completion_block` completes a cycle.

use std::collections::{BTreeMap, BTreeSet};

use toml::Value;

use super::file::PipelineFile;
use super::format::{BlockKind, Pipeline};
use crate::document::{Document, Layer, Report, Reporter, key, table};

/// The keys that only a group reads.
const GROUP_KEYS: [&str; 6] = [
    "child_blocks",
    "completion_block",
    "increments_counter",
    "loop_resets",
    "before_complete",
    "after_complete",
];
/// The most groups that may lie inside each other.
const MAX_DEPTH: usize = 128;

/// Moves each block's phase to `phases`, so that files of either form can be merged.
pub(super) fn flatten(layer: &mut Layer, below: &Document, report: &mut Report) {
    let mut moves = Vec::new();
    for (name, block) in table::entries(&layer.table, "blocks") {
        let inherited = below.get(&key!["blocks", name, "phase_name"]);
        let phase = block.get("phase_name").or(inherited);
        let phase = phase.and_then(Value::as_str).unwrap_or(name);
        let target = key!["phases", phase];
        if block.get("phase").is_some() && table::get(&layer.table, &target).is_some() {
            let message =
                format!("a block declares the phase `{phase}` too, and its keys beat these");
            report.warn(layer.name_at(&target), message);
        }
        moves.push((key!["blocks", name, "phase"], target));
    }
    for (from, to) in moves {
        layer.move_key(&from, &to);
    }
}

/// Checks that each block has the keys of its kind, and names only blocks that exist.
pub(super) fn check(file: &PipelineFile, report: &mut Report) {
    let Pipeline { blocks, phases, .. } = &file.pipeline;
    let document = &file.document;
    let reporter = &mut Reporter::new(document, report);
    if let Some(entry) = &file.pipeline.entry_block
        && !is_block(file, entry)
    {
        reporter.unknown(&key!["entry_block"], "block", entry, blocks.keys());
    }
    let mut block_of_phase = BTreeMap::new();
    for (name, block) in blocks {
        let table = key!["blocks", name];
        // A block that is named after a phase of a lower file only adds to that phase.
        let first_layer = |key| document.layers_with(key).first().copied();
        let phase_key = key!["phases", name];
        let is_overlay = phases.contains_key(name) && first_layer(&phase_key) < first_layer(&table);
        let mut missing = None;
        match (block.kind, &block.phase_name) {
            (None, _) | (Some(BlockKind::Individual), None) if is_overlay => {}
            (None, _) => missing = Some("kind"),
            (Some(BlockKind::Individual), None) => missing = Some("phase_name"),
            (Some(BlockKind::Individual), Some(phase)) => {
                if let Some(other) = block_of_phase.insert(phase, name) {
                    let message = format!(
                        "blocks `{other}` and `{name}` both have the `phase_name` `{phase}`"
                    );
                    let hint = "Give each a name of its own.";
                    reporter.error(&table.child("phase_name"), message, hint);
                } else if !phases.contains_key(phase) {
                    missing = Some("phase");
                }
            }
            (Some(BlockKind::Group), _) => check_group(file, name, reporter),
        }
        if let Some(key) = missing {
            let message = format!("block `{name}` has no `{key}`");
            let hint = format!("Add it under `[{table}]`.");
            reporter.error(&table.child(key), message, hint);
        }
        let keys_of_other_kind: &[&str] = match block.kind {
            Some(BlockKind::Group) => &["phase_name"],
            Some(BlockKind::Individual) => &GROUP_KEYS,
            None => &[],
        };
        for key in keys_of_other_kind.iter().map(|key| table.child(key)) {
            if document.get(&key).is_some() {
                reporter.no_effect(&key, " in a block of this kind");
            }
        }
    }
}

/// Whether `name` is a block. A phase that is declared under `phases` counts as one.
fn is_block(file: &PipelineFile, name: &str) -> bool {
    let is_under_phases = || file.document.name_at(&key!["phases", name]).spelling[0] == "phases";
    file.pipeline.blocks.contains_key(name)
        || (file.pipeline.phases.contains_key(name) && is_under_phases())
}

fn check_group(file: &PipelineFile, name: &str, reporter: &mut Reporter) {
    let blocks = &file.pipeline.blocks;
    let group = &blocks[name];
    let children = key!["blocks", name, "child_blocks"];
    for (index, child) in group.child_blocks.iter().enumerate() {
        if !is_block(file, child) {
            reporter.unknown(&children.child(index), "block", child, blocks.keys());
        }
        // `resolve` follows the first child and the completion, and reports a cycle there.
        let is_followed = index == 0 || group.completion_block.as_ref() == Some(child);
        if child == name && !is_followed {
            let message = format!("the group `{name}` contains itself");
            let hint = "Take it out of its own `child_blocks`.";
            reporter.error(&children.child(index), message, hint);
        }
    }
    let completion = key!["blocks", name, "completion_block"];
    match &group.completion_block {
        _ if group.child_blocks.is_empty() => {
            let message = format!("the group `{name}` is empty");
            reporter.error(&children, message, "List its blocks in `child_blocks`.");
        }
        None => {
            let message = format!("the group `{name}` has no `completion_block`");
            let hint = "Name the child whose commit completes a cycle.";
            reporter.error(&completion, message, hint);
        }
        Some(last) if !group.child_blocks.contains(last) => {
            let message =
                format!("the `completion_block` of `{name}`, `{last}`, is not among its children");
            let hint = "Add it to `child_blocks`, or name one of those.";
            reporter.error(&completion, message, hint);
        }
        Some(_) => {}
    }
    for (list, members) in [
        ("before_complete", &group.before_complete),
        ("after_complete", &group.after_complete),
    ] {
        for (index, member) in members.iter().enumerate() {
            if !is_block(file, member) {
                let why = format!(": there is no block `{member}`");
                reporter.no_effect(&key!["blocks", name, list, index], why);
            }
        }
    }
}

/// Finds the phase that `entry_block` starts at, and the phase that completes each group.
pub(super) fn resolve(file: &mut PipelineFile, report: &mut Report) {
    let pipeline = &file.pipeline;
    let mut descent = Descent {
        pipeline,
        reporter: Reporter::new(&file.document, report),
        reported: BTreeSet::new(),
    };
    let entry_block = pipeline.entry_block.as_ref();
    let entry = entry_block.and_then(|block| descent.phase_of(block, End::First));
    let mut groups = Vec::from_iter(&pipeline.blocks);
    groups.retain(|(_, block)| block.kind == Some(BlockKind::Group));
    // Of groups that end at the same phase, one that counts cycles wins.
    groups.sort_by_key(|(_, group)| group.increments_counter.is_some());
    for (name, _) in groups {
        if let Some(phase) = descent.phase_of(name, End::Completion) {
            file.completions.insert(phase, name.clone());
        }
    }

    let mut reporter = descent.reporter;
    let entry_key = key!["entry_phase"];
    let lacks_entry = pipeline.entry_phase.is_none() && !pipeline.blocks.is_empty();
    if let Some(phase) = entry {
        if pipeline.entry_phase.as_ref().is_some_and(|it| *it != phase) {
            reporter.no_effect_if_written(&entry_key, ": `entry_block` beats it");
        }
        file.pipeline.entry_phase = Some(phase);
    } else if entry_block.is_some() || lacks_entry {
        // The error is in the blocks, so the first phase gets none of its own.
        report.dropped_keys.push(entry_key);
    }
}

/// An end of a group.
#[derive(Clone, Copy)]
enum End {
    First,
    Completion,
}

/// A search from groups down to their phases.
struct Descent<'a> {
    pipeline: &'a Pipeline,
    reporter: Reporter<'a>,
    /// The groups that have been reported for containing themselves.
    reported: BTreeSet<&'a String>,
}

impl<'a> Descent<'a> {
    /// Returns the phase at one end of a block, or `None` if an error is in the way.
    fn phase_of(&mut self, mut name: &'a String, end: End) -> Option<String> {
        let mut seen = BTreeSet::new();
        while let Some(block) = self.pipeline.blocks.get(name) {
            if block.kind != Some(BlockKind::Group) {
                return Some(block.phase_name.as_ref().unwrap_or(name).clone());
            }
            let (key, next) = match end {
                End::First => ("child_blocks", block.child_blocks.first()),
                End::Completion => ("completion_block", block.completion_block.as_ref()),
            };
            if !seen.insert(name) || seen.len() > MAX_DEPTH {
                if self.reported.insert(name) {
                    let message = format!(
                        "the group `{name}` contains itself, or lies more than {MAX_DEPTH} deep"
                    );
                    let hint = "Have its children lead to a phase.";
                    self.reporter
                        .error(&key!["blocks", name, key], message, hint);
                }
                return None;
            }
            name = next?;
        }
        self.pipeline
            .phases
            .contains_key(name)
            .then(|| name.clone())
    }
}
