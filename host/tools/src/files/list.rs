//! The tools that list directories.

use serde_json::{Value, json};

use super::budget::Budget;
use super::walk::{self, Walk, relative};
use crate::arguments::Arguments;
use crate::reply::ToolResult;
use crate::toolbox::Toolbox;

const MAX_ENTRIES: usize = 10_000;
const MAX_TREE_DEPTH: usize = 50;
/// About the bytes of JSON in one node of a tree, beside its name.
const NODE_BYTES: usize = 30;

/// `list_directory`: lists a directory or, with `recursive`, all below it.
pub(crate) fn list(toolbox: &Toolbox, arguments: &Arguments) -> ToolResult {
    let is_recursive = arguments.flag("recursive", false)?;
    let max_depth = if is_recursive { usize::MAX } else { 1 };
    listing(toolbox, arguments, max_depth)
}

/// `list_directory_recursive`: lists all below a directory.
pub(crate) fn list_all(toolbox: &Toolbox, arguments: &Arguments) -> ToolResult {
    listing(toolbox, arguments, usize::MAX)
}

fn listing(toolbox: &Toolbox, arguments: &Arguments, max_depth: usize) -> ToolResult {
    let start = walk::start(toolbox, arguments)?;
    if !start.is_dir() {
        return Err("That is no folder.".into());
    }
    let mut budget = Budget::new(MAX_ENTRIES, toolbox.result_limit);
    let mut text = format!("Directory: {}", arguments.text("path")?);
    for entry in Walk::new(toolbox, &start, &[], max_depth)?.skip(1) {
        let kind = if entry.is_dir { "DIR" } else { "FILE" };
        let line = format!("\n[{kind}] {}", relative(&entry.path, &start).display());
        if !budget.take(line.len()) {
            text += "\nThere are more.";
            break;
        }
        text += &line;
    }
    Ok(text.into())
}

/// `directory_tree`: returns a directory as nested JSON.
pub(crate) fn tree(toolbox: &Toolbox, arguments: &Arguments) -> ToolResult {
    let start = walk::start(toolbox, arguments)?;
    let max_depth = arguments.count("max_depth")?.unwrap_or(MAX_TREE_DEPTH);
    let excluded = arguments.texts("exclude_patterns")?;
    let mut budget = Budget::new(MAX_ENTRIES, toolbox.result_limit);
    // The nodes from the root to the latest entry, none of which is in its parent yet.
    let mut branch = Vec::new();
    for entry in Walk::new(toolbox, &start, &excluded, max_depth.min(MAX_TREE_DEPTH))? {
        let name = entry.path.file_name().unwrap_or_default();
        if !budget.take(name.len() + NODE_BYTES) {
            break;
        }
        fold_branch(&mut branch, entry.depth.max(1));
        let name = name.to_string_lossy();
        branch.push(if entry.is_dir {
            json!({"name": name, "type": "dir", "children": []})
        } else {
            json!({"name": name, "type": "file"})
        });
    }
    fold_branch(&mut branch, 1);
    let mut tree = branch.pop().unwrap_or_default();
    if budget.is_exceeded {
        tree["truncated"] = true.into();
    }
    Ok(tree.into())
}

/// Moves each node at the end of a branch into its parent, until only `length` are left.
fn fold_branch(branch: &mut Vec<Value>, length: usize) {
    while branch.len() > length
        && let Some(node) = branch.pop()
        && let Some(parent) = branch.last_mut()
        && let Some(children) = parent["children"].as_array_mut()
    {
        children.push(node);
    }
}
