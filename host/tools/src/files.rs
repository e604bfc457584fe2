//! Reading and editing one file.

use std::path::{Component, Path, PathBuf};

use ralph_model::DOCUMENT_LIMIT;
use ralph_model::ports::ProjectFiles;
use serde::Deserialize;

use crate::{Answer, Toolbox, sentence, within_limit};

#[derive(Deserialize)]
pub(crate) struct Read {
    path: PathBuf,
    line_start: Option<usize>,
    line_end: Option<usize>,
}

#[derive(Deserialize)]
pub(crate) struct Write {
    path: PathBuf,
    content: String,
}

#[derive(Deserialize)]
pub(crate) struct Edit {
    path: PathBuf,
    edits: Vec<Replacement>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Replacement {
    old_text: String,
    new_text: String,
}

impl Toolbox {
    pub(crate) fn read(&self, Read { path, line_start, line_end }: Read) -> Answer {
        let (bytes, skipped) =
            (self.bytes(&self.locate(&path)?)?, line_start.unwrap_or(1).saturating_sub(1));
        if bytes.contains(&0) {
            return Err(format!("It is no text file. It has {} bytes.", bytes.len()));
        }
        let text = String::from_utf8_lossy(&bytes);
        let lines =
            text.lines().take(line_end.unwrap_or(usize::MAX)).skip(skipped).map(String::from);
        Ok(within_limit(lines, |shown| {
            format!(
                "[It has {} lines. Go on with `line_start` {}.]",
                text.lines().count(),
                skipped + shown + 1
            )
        }))
    }

    pub(crate) fn write(&self, Write { path, content }: Write) -> Answer {
        self.files()?.write(&self.locate_to_write(&path)?, content.as_bytes()).map_err(sentence)?;
        Ok(format!("Wrote {} bytes.", content.len()))
    }

    pub(crate) fn edit(&self, Edit { path, edits }: Edit) -> Answer {
        let mut content = String::from_utf8(self.bytes(&self.locate_to_write(&path)?)?)
            .map_err(|_| "It is not UTF-8.")?;
        for (Replacement { mut old_text, mut new_text }, number) in edits.into_iter().zip(1..) {
            // It has been shown the lines without their endings.
            if content.contains("\r\n")
                && !old_text.contains('\r')
                && content.contains(&old_text.replace('\n', "\r\n"))
            {
                (old_text, new_text) = (
                    old_text.replace('\n', "\r\n"),
                    new_text.replace("\r\n", "\n").replace('\n', "\r\n"),
                );
            }
            match content.matches(&old_text).count() {
                1 => content = content.replacen(&old_text, &new_text, 1),
                count => {
                    return Err(format!(
                        "The `oldText` of edit {number} occurs {count} times, so nothing was changed."
                    ));
                }
            }
        }
        self.write(Write { path, content })
    }

    pub(crate) fn bytes(&self, path: &Path) -> Result<Vec<u8>, String> {
        if path.is_dir() {
            return Err("That is a folder. `search_files` lists it.".to_owned());
        }
        self.files()?
            .read(path, DOCUMENT_LIMIT)
            .map_err(sentence)?
            .ok_or_else(|| "There is no such file.".to_owned())
    }

    /// The real path, so that a link is no way round what is said of it.
    pub(crate) fn locate(&self, path: &Path) -> Result<PathBuf, String> {
        let path = self.project.join(path);
        if self.is_handed_over(&path) {
            return Ok(path);
        }
        let found = path
            .ancestors()
            .find_map(|it| Some((it.canonicalize().ok()?, path.strip_prefix(it).ok()?)));
        let real =
            found.filter(|(_, rest)| !rest.components().any(|it| it == Component::ParentDir));
        let real = real.map(|(existing, rest)| {
            existing.components().chain(rest.components()).collect::<PathBuf>()
        });
        real.filter(|it| it.starts_with(&self.project))
            .ok_or_else(|| "That is outside the project.".to_owned())
    }

    fn locate_to_write(&self, path: &Path) -> Result<PathBuf, String> {
        let real = self.locate(path)?;
        let is_gits = real
            .strip_prefix(&self.project)
            .is_ok_and(|it| it.iter().any(|it| it.eq_ignore_ascii_case(".git")));
        if self.is_handed_over(&real) {
            Ok(real)
        } else if is_gits || self.sandbox.protected_paths().iter().any(|it| real.starts_with(it)) {
            Err("That file is protected.".to_owned())
        } else if !self.may_edit {
            Err("The project may not be changed in this phase.".to_owned())
        } else {
            Ok(real)
        }
    }

    fn is_handed_over(&self, path: &Path) -> bool {
        self.notes.iter().chain(&self.artifact).any(|it| it == path)
    }
}
