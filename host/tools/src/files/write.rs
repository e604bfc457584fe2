//! The tools that change files.

use std::io::{self, Write};
use std::time::Duration;

use cap_std::fs::MetadataExt;
use ralph_model::ports::ProjectFiles;
use ralph_model::{DOCUMENT_LIMIT, text};
use ralph_util::lock;
use serde_json::json;

use super::paths::{ConfinedPath, resolve};
use crate::access;
use crate::arguments::Arguments;
use crate::reply::{Reply, ToolResult};
use crate::toolbox::Toolbox;

/// The directories in which [`access::WRITE_EPHEMERAL`] is enough to replace a file.
const EPHEMERAL: [&str; 3] = [".agent", "target", "node_modules"];

/// `write_file`: creates a file, or replaces all of it.
pub(crate) fn write_file(toolbox: &Toolbox, arguments: &Arguments) -> ToolResult {
    let path = arguments.text("path")?;
    let content = arguments.text("content")?;
    let file = ConfinedPath::to_write(toolbox, path)?;
    let _editing = lock(&toolbox.state.editing);
    let is_below = |name: &&str| file.path.iter().any(|part| part == *name);
    let is_ephemeral = !file.exists() || EPHEMERAL.iter().any(is_below);
    if !is_ephemeral && !toolbox.access.allows(access::WRITE) {
        return Err("Only a new file can be written here.".into());
    }
    file.write(content.as_bytes())?;
    Ok(format!("Wrote {} bytes to {path}.", content.len()).into())
}

/// `edit_file`: makes all of a list of replacements or none, and returns the diff.
pub(crate) fn edit_file(toolbox: &Toolbox, arguments: &Arguments) -> ToolResult {
    let path = arguments.text("path")?;
    let file = ConfinedPath::to_write(toolbox, path)?;
    let _editing = lock(&toolbox.state.editing);
    let bytes = file.read(DOCUMENT_LIMIT)?;
    let bytes = bytes.ok_or(io::Error::from(io::ErrorKind::NotFound))?;
    let before = String::from_utf8(bytes).map_err(|_| "That file is not UTF-8.")?;
    let mut after = before.clone();
    for (index, edit) in arguments.items("edits").iter().enumerate() {
        let old = edit["oldText"].as_str().unwrap_or_default();
        let Some(new) = edit["newText"].as_str().filter(|_| !old.is_empty()) else {
            let needs = "`oldText`, not empty, and `newText`";
            return Err(format!("`edits.{index}` needs {needs}.").into());
        };
        let [old, new] = with_line_endings_of(&after, old, new);
        let count = after.matches(&old).count();
        if count != 1 {
            let result = json!({
                "status": if count == 0 { "no_match" } else { "ambiguous" },
                "edit_index": index,
                "preview": text::head(&old, 200),
                "error": format!("Its `oldText` occurs {count} times, so nothing was changed."),
            });
            return Ok(Reply::from(result).failed());
        }
        after = after.replacen(&old, &new, 1);
    }
    let diff = similar::TextDiff::configure()
        .timeout(Duration::from_secs(2))
        .diff_lines(&before, &after);
    let diff = diff.unified_diff().header(path, path).to_string();
    let diff = text::head(&diff, toolbox.result_limit / 2);
    if arguments.flag("dry_run", false)? {
        return Ok(json!({"status": "preview", "diff": diff, "bytes_written": 0}).into());
    }
    file.write(after.as_bytes())?;
    Ok(json!({"status": "applied", "diff": diff, "bytes_written": after.len()}).into())
}

/// `append_file`: adds to the end of a file, in place.
pub(crate) fn append_file(toolbox: &Toolbox, arguments: &Arguments) -> ToolResult {
    let path = arguments.text("path")?;
    let content = arguments.text("content")?;
    let file = ConfinedPath::to_write(toolbox, path)?;
    let _editing = lock(&toolbox.state.editing);
    // The file could be a hard link to a protected one.
    let metadata = file.dir().metadata(&file.path);
    if metadata.is_ok_and(|it| it.nlink() > 1) {
        let advice = "`edit_file` changes it under this one alone.";
        return Err(format!("That file has another name too. {advice}").into());
    }
    let mut end = file.files.append(&file.path)?;
    end.write_all(content.as_bytes())?;
    Ok(json!({"path": path, "bytes_appended": content.len()}).into())
}

/// `create_directory`: makes a directory, with any that are missing above it.
pub(crate) fn create_dir(toolbox: &Toolbox, arguments: &Arguments) -> ToolResult {
    let path = arguments.text("path")?;
    let real = resolve(toolbox, path)?;
    let is_new = !real.is_dir();
    if is_new {
        // This checks a name inside it, since a directory above a protected path is harmless.
        ConfinedPath::to_change(toolbox, &real.join("-"))?.create_parents()?;
    }
    Ok(json!({"path": path, "created": is_new}).into())
}

/// `move_file`: renames a file, directory or link.
pub(crate) fn move_file(toolbox: &Toolbox, arguments: &Arguments) -> ToolResult {
    let source = ConfinedPath::to_replace(toolbox, arguments.text("src")?)?;
    let directory = source.dir();
    directory.symlink_metadata(&source.path)?;
    transfer(toolbox, arguments, |target| {
        directory.rename(&source.path, target.dir(), &target.path)
    })
}

/// `copy_file`: copies a file, with its permissions.
pub(crate) fn copy_file(toolbox: &Toolbox, arguments: &Arguments) -> ToolResult {
    let mut source = ConfinedPath::to_read(toolbox, arguments.text("src")?)?.open()?;
    let mode = source.metadata()?.mode() & 0o777;
    transfer(toolbox, arguments, |ConfinedPath { files, path }| {
        files.write_with(path, mode, |copy| io::copy(&mut source, copy).map(drop))
    })
}

/// `delete_path`: deletes a file, link or empty directory or, with `recursive`, any directory.
pub(crate) fn delete(toolbox: &Toolbox, arguments: &Arguments) -> ToolResult {
    let path = arguments.text("path")?;
    let is_recursive = arguments.flag("recursive", false)?;
    let entry = ConfinedPath::to_replace(toolbox, path)?;
    if !entry.dir().symlink_metadata(&entry.path)?.is_dir() {
        entry.dir().remove_file(&entry.path)?;
    } else if is_recursive {
        entry.dir().remove_dir_all(&entry.path)?;
    } else if entry.files.list(&entry.path).is_empty() {
        entry.dir().remove_dir(&entry.path)?;
    } else {
        return Err("That folder is not empty. `recursive` deletes all in it.".into());
    }
    Ok(json!({"path": path, "deleted": true, "recursive": is_recursive}).into())
}

/// Checks the `dest` of a move or a copy, and then has `put` put the source there.
fn transfer(
    toolbox: &Toolbox,
    arguments: &Arguments,
    put: impl FnOnce(&ConfinedPath) -> io::Result<()>,
) -> ToolResult {
    let src = arguments.text("src")?;
    let dest = arguments.text("dest")?;
    let target = ConfinedPath::to_replace(toolbox, dest)?;
    let _editing = lock(&toolbox.state.editing);
    if dest.ends_with('/') && !resolve(toolbox, src)?.is_dir() {
        return Err("`dest` must have the file's own name at its end.".into());
    }
    if target.exists() && !arguments.flag("overwrite", false)? {
        return Err("`dest` exists. `overwrite` replaces it.".into());
    }
    target.create_parents()?;
    put(&target)?;
    Ok(json!({"src": src, "dest": dest}).into())
}

/// Gives an edit's two texts DOS line endings, if that is how the old one occurs in `content`. A
/// model seldom repeats a carriage return.
fn with_line_endings_of(content: &str, old: &str, new: &str) -> [String; 2] {
    let to_dos = |text: &str| text.replace("\r\n", "\n").replace('\n', "\r\n");
    if content.contains("\r\n") && content.contains(&to_dos(old)) {
        [old, new].map(to_dos)
    } else {
        [old, new].map(String::from)
    }
}
