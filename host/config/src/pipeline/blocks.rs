//! A policy in the form of blocks: what they must have, and the flat graph that they come to.

use std::collections::{BTreeMap, BTreeSet};

use toml::Value;

use super::layers::Written;
use super::{BlockKind, Pipeline};
use crate::document::{Document, Layer, key};
use crate::report::Report;

/// Moves each block's phase to `phases`, so that layers of either form merge.
pub(super) fn flatten_blocks(layer: &mut Layer, below: &Document, report: &mut Report) -> bool {
    let Some(Value::Table(blocks)) = layer.table.get("blocks") else {
        return false;
    };
    let phase_of = |(block, table): (&String, &Value)| {
        let named = table
            .get("phase_name")
            .or_else(|| below.get(&key!["blocks", block, "phase_name"]));
        (
            block.clone(),
            named.and_then(Value::as_str).unwrap_or(block).to_owned(),
        )
    };
    let is_plain = |name: &str| {
        layer
            .table
            .get("phases")
            .is_some_and(|it| it.get(name).is_some())
    };
    for (_, phase) in blocks
        .iter()
        .filter(|(_, it)| it.get("phase").is_some())
        .map(phase_of)
        .filter(|it| is_plain(&it.1))
    {
        report.warn(
            layer.name_at(&key!["phases", phase]),
            format!("a block declares the phase `{phase}` too, and its keys beat these"),
        );
    }
    for (block, phase) in blocks.iter().map(phase_of).collect::<Vec<_>>() {
        layer.move_key(&key!["blocks", block, "phase"], &key!["phases", phase]);
    }
    true
}

impl Written {
    /// A phase that was declared as one counts as a block of its own name.
    fn is_block(&self, name: &str) -> bool {
        let is_plain_phase = || self.document.name_at(key!["phases", name]).key[0] == "phases";
        self.pipeline.blocks.contains_key(name)
            || (self.pipeline.phases.contains_key(name) && is_plain_phase())
    }

    pub(super) fn check_blocks(&self, report: &mut Report) {
        let (
            Pipeline {
                blocks,
                phases,
                entry_block,
                ..
            },
            document,
        ) = (&self.pipeline, &self.document);
        if let Some(entry) = entry_block.as_ref().filter(|it| !self.is_block(it)) {
            report.unknown(
                document.at(key!["entry_block"]),
                "block",
                entry,
                blocks.keys(),
            );
        }
        let mut owners = BTreeMap::new();
        for (name, block) in blocks {
            let at = |last: &str| document.at(key!["blocks", name, last]);
            let lacks = |report: &mut Report, what: &str| {
                report.fault(
                    at(what),
                    format!("block `{name}` has no `{what}`"),
                    format!("Add it under `[blocks.{name}]`."),
                );
            };
            let is_overlay = document.layers_with(&key!["phases", name]).first()
                < document.layers_with(&key!["blocks", name]).first()
                && phases.contains_key(name);
            match (block.kind, &block.phase_name) {
                (None, _) | (Some(BlockKind::Individual), None) if is_overlay => {}
                (None, _) => lacks(report, "kind"),
                (Some(BlockKind::Individual), None) => lacks(report, "phase_name"),
                (Some(BlockKind::Individual), Some(phase)) => match owners.insert(phase, name) {
                    Some(other) => report.fault(
                        at("phase_name"),
                        format!(
                            "blocks `{other}` and `{name}` both have the `phase_name` `{phase}`"
                        ),
                        "Give each a name of its own.",
                    ),
                    None if !phases.contains_key(phase) => lacks(report, "phase"),
                    None => {}
                },
                (Some(BlockKind::Group), _) => self.check_group(name, report),
            }
            let others: &[&str] = match block.kind {
                Some(BlockKind::Group) => &["phase_name"],
                _ => &[
                    "child_blocks",
                    "completion_block",
                    "increments_counter",
                    "loop_resets",
                    "before_complete",
                    "after_complete",
                ],
            };
            for key in others
                .iter()
                .map(|it| key!["blocks", name, it])
                .filter(|it| block.kind.is_some() && document.get(it).is_some())
            {
                report.no_effect(document.name_at(key), " in a block of this kind");
            }
        }
    }

    fn check_group(&self, name: &str, report: &mut Report) {
        let (blocks, document) = (&self.pipeline.blocks, &self.document);
        let (group, at) = (&blocks[name], |last: &str| {
            document.at(key!["blocks", name, last])
        });
        for (index, child) in group
            .child_blocks
            .iter()
            .enumerate()
            .filter(|(_, it)| !self.is_block(it))
        {
            report.unknown(
                document.at(key!["blocks", name, "child_blocks", index]),
                "block",
                child,
                blocks.keys(),
            );
        }
        // The first child and the last step are followed, and so found out, later.
        let is_itself =
            |(_, it): &(usize, &String)| *it == name && group.completion_block.as_ref() != Some(it);
        for (index, _) in group
            .child_blocks
            .iter()
            .enumerate()
            .skip(1)
            .filter(is_itself)
        {
            report.fault(
                document.at(key!["blocks", name, "child_blocks", index]),
                format!("the group `{name}` contains itself"),
                "Take it out of its own `child_blocks`.",
            );
        }
        match &group.completion_block {
            _ if group.child_blocks.is_empty() => {
                report.fault(
                    at("child_blocks"),
                    format!("the group `{name}` is empty"),
                    "List its blocks in `child_blocks`.",
                );
            }
            None => report.fault(
                at("completion_block"),
                format!("the group `{name}` has no `completion_block`"),
                "Name the child whose commit completes a cycle.",
            ),
            Some(last) if !group.child_blocks.contains(last) => report.fault(
                at("completion_block"),
                format!("the `completion_block` of `{name}`, `{last}`, is not among its children"),
                "Add it to `child_blocks`, or name one of those.",
            ),
            Some(_) => {}
        }
        for (list, labels) in [
            ("before_complete", &group.before_complete),
            ("after_complete", &group.after_complete),
        ] {
            for (index, label) in labels
                .iter()
                .enumerate()
                .filter(|(_, it)| !self.is_block(it))
            {
                report.no_effect(
                    document.at(key!["blocks", name, list, index]),
                    &format!(": there is no block `{label}`"),
                );
            }
        }
    }

    pub(super) fn resolve_blocks(&mut self, report: &mut Report) {
        let (blocks, mut in_cycles) = (&self.pipeline.blocks, BTreeSet::new());
        let mut descend = |start: &String, by: &str| {
            let (mut name, mut seen) = (start, BTreeSet::new());
            while let Some(block) = blocks.get(name) {
                if block.kind != Some(BlockKind::Group) {
                    return Some(block.phase_name.as_ref().unwrap_or(name).clone());
                }
                if !seen.insert(name) || seen.len() > 128 {
                    if in_cycles.insert(name.clone()) {
                        let spot = self.document.at(key!["blocks", name, by]);
                        report.fault(
                            spot,
                            format!(
                                "the group `{name}` contains itself, or lies more than 128 deep"
                            ),
                            "Have its children lead to a phase.",
                        );
                    }
                    return None;
                }
                name = if by == "child_blocks" {
                    block.child_blocks.first()?
                } else {
                    block.completion_block.as_ref()?
                };
            }
            Some(name.clone()).filter(|it| self.pipeline.phases.contains_key(it))
        };
        let entry = self
            .pipeline
            .entry_block
            .as_ref()
            .map(|it| descend(it, "child_blocks"));
        let mut groups: Vec<_> = blocks
            .iter()
            .filter(|(_, it)| it.kind == Some(BlockKind::Group))
            .collect();
        // Of groups that end together, one that counts cycles has the say.
        groups.sort_by_key(|(_, it)| it.increments_counter.is_some());
        let completions = groups
            .into_iter()
            .filter_map(|(name, _)| Some((descend(name, "completion_block")?, name.clone())))
            .collect();
        self.completions = completions;
        match entry {
            Some(Some(phase)) => {
                if self
                    .pipeline
                    .entry_phase
                    .as_ref()
                    .is_some_and(|it| *it != phase)
                    && self.document.is_users(&key!["entry_phase"])
                {
                    report.no_effect(
                        self.document.name_at(key!["entry_phase"]),
                        ": `entry_block` beats it",
                    );
                }
                self.pipeline.entry_phase = Some(phase);
            }
            None if self.pipeline.entry_phase.is_some() || blocks.is_empty() => {}
            _ => report.mark_broken(key!["entry_phase"]),
        }
    }
}
