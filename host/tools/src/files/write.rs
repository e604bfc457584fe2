//! Changing files.

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use cap_std::fs::MetadataExt;
use ralph_model::ports::ProjectFiles;
use ralph_model::{DOCUMENT_LIMIT, text};
use serde_json::json;

use super::Place;
use crate::arguments::Arguments;
use crate::reply::Answer;
use crate::{Reply, Toolbox, access, lock};

const EPHEMERAL: [&str; 3] = [".agent", "target", "node_modules"];

impl Toolbox {
    pub(crate) fn write_file(&self, arguments: &Arguments) -> Answer {
        let (path, content) = (arguments.text("path")?, arguments.text("content")?);
        let (place, _editing) = (self.locate_to_write(path)?, lock(&self.state.editing));
        let is_ephemeral = !place.exists()
            || place
                .path
                .iter()
                .any(|part| EPHEMERAL.iter().any(|it| part == *it));
        if !is_ephemeral && !self.access.allows(access::WRITE) {
            return Err("Only a new file can be written here.".into());
        }
        place.write(content.as_bytes())?;
        Ok(format!("Wrote {} bytes to {path}.", content.len()).into())
    }

    pub(crate) fn edit_file(&self, arguments: &Arguments) -> Answer {
        let (path, edits) = (arguments.text("path")?, arguments.items("edits"));
        let (place, _editing) = (self.locate_to_write(path)?, lock(&self.state.editing));
        let bytes = place
            .files
            .read(&place.path, DOCUMENT_LIMIT)?
            .ok_or(io::Error::from(io::ErrorKind::NotFound))?;
        let before = String::from_utf8(bytes).map_err(|_| "That file is not UTF-8.")?;
        let mut after = before.clone();
        for (index, edit) in edits.iter().enumerate() {
            let (Some(old), Some(new)) = (
                edit["oldText"].as_str().filter(|it| !it.is_empty()),
                edit["newText"].as_str(),
            ) else {
                return Err(
                    format!("`edits.{index}` needs `oldText`, not empty, and `newText`.").into(),
                );
            };
            let (old, new) = with_line_endings_of(&after, old, new);
            match after.matches(&old).count() {
                1 => after = after.replacen(&old, &new, 1),
                count => {
                    let error =
                        format!("Its `oldText` occurs {count} times, so nothing was changed.");
                    let status = if count == 0 { "no_match" } else { "ambiguous" };
                    return Ok(Reply::from(json!({"status": status, "edit_index": index, "preview": text::head(&old, 200), "error": error})).failed());
                }
            }
        }
        let diff = similar::TextDiff::configure()
            .timeout(Duration::from_secs(2))
            .diff_lines(&before, &after)
            .unified_diff()
            .header(path, path)
            .to_string();
        let diff = text::head(&diff, self.result_limit / 2);
        if arguments.flag("dry_run", false)? {
            return Ok(json!({"status": "preview", "diff": diff, "bytes_written": 0}).into());
        }
        place.write(after.as_bytes())?;
        Ok(json!({"status": "applied", "diff": diff, "bytes_written": after.len()}).into())
    }

    pub(crate) fn append_file(&self, arguments: &Arguments) -> Answer {
        let (path, content) = (arguments.text("path")?, arguments.text("content")?);
        let (place, _editing) = (self.locate_to_write(path)?, lock(&self.state.editing));
        // The other could be a protected one.
        if place
            .dir()
            .metadata(&place.path)
            .is_ok_and(|it| it.nlink() > 1)
        {
            return Err(
                "That file has another name too. `edit_file` changes it under this one alone."
                    .into(),
            );
        }
        place
            .files
            .append(&place.path)?
            .write_all(content.as_bytes())?;
        Ok(json!({"path": path, "bytes_appended": content.len()}).into())
    }

    pub(crate) fn create_dir(&self, arguments: &Arguments) -> Answer {
        let path = arguments.text("path")?;
        let real = self.real(path.as_ref())?;
        let is_new = !real.is_dir();
        if is_new {
            // A directory is harmless above something that is protected.
            self.place_to_change(&real.join("-"))?.make_way()?;
        }
        Ok(json!({"path": path, "created": is_new}).into())
    }

    pub(crate) fn move_file(&self, arguments: &Arguments) -> Answer {
        let source = self.place_to_change(&self.entry(arguments.text("src")?)?)?;
        source.dir().symlink_metadata(&source.path)?;
        self.transfer(arguments, |target| {
            source
                .dir()
                .rename(&source.path, target.dir(), &target.path)
        })
    }

    pub(crate) fn copy_file(&self, arguments: &Arguments) -> Answer {
        let mut source = self.locate(arguments.text("src")?)?.open()?;
        let mode = source.metadata()?.mode() & 0o777;
        self.transfer(arguments, |target| {
            target.files.write_with(&target.path, mode, |file| {
                io::copy(&mut source, file).map(drop)
            })
        })
    }

    pub(crate) fn delete(&self, arguments: &Arguments) -> Answer {
        let (path, is_recursive) = (arguments.text("path")?, arguments.flag("recursive", false)?);
        let Place {
            files,
            path: inside,
        } = self.place_to_change(&self.entry(path)?)?;
        match files.dir().symlink_metadata(&inside)?.is_dir() {
            false => files.dir().remove_file(inside),
            true if is_recursive => files.dir().remove_dir_all(inside),
            true if files.list(&inside).is_empty() => files.dir().remove_dir(inside),
            true => return Err("That folder is not empty. `recursive` deletes all in it.".into()),
        }?;
        Ok(json!({"path": path, "deleted": true, "recursive": is_recursive}).into())
    }

    fn transfer(
        &self,
        arguments: &Arguments,
        work: impl FnOnce(&Place) -> io::Result<()>,
    ) -> Answer {
        let (source, target) = (arguments.text("src")?, arguments.text("dest")?);
        let (place, _editing) = (
            self.place_to_change(&self.entry(target)?)?,
            lock(&self.state.editing),
        );
        if target.ends_with('/') && !self.real(source.as_ref())?.is_dir() {
            return Err("`dest` must have the file's own name at its end.".into());
        }
        if place.exists() && !arguments.flag("overwrite", false)? {
            return Err("`dest` exists. `overwrite` replaces it.".into());
        }
        place.make_way().and_then(|()| work(&place))?;
        Ok(json!({"src": source, "dest": target}).into())
    }
}

impl Place {
    fn make_way(&self) -> io::Result<()> {
        self.dir().create_dir_all(
            Path::new(".")
                .join(&self.path)
                .parent()
                .unwrap_or(".".as_ref()),
        )
    }
}

/// A model seldom repeats a carriage return.
fn with_line_endings_of(content: &str, old: &str, new: &str) -> (String, String) {
    let dos = |text: &str| text.replace("\r\n", "\n").replace('\n', "\r\n");
    if content.contains("\r\n") && content.contains(&dos(old)) {
        (dos(old), dos(new))
    } else {
        (old.to_owned(), new.to_owned())
    }
}
