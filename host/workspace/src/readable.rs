//! The files of a checkout that policies, routers and guards may read.

use std::io;
use std::path::Path;

use ralph_model::checkout::{FileReading, PluginFiles, ReadRequest};
use ralph_model::ports::ProjectFiles;
use ralph_model::text::{self, headline};
use ralph_model::{Diagnostic, Halt};

use crate::disk::is_absent;
use crate::files::ConfinedFiles;
use crate::git::repository::Repository;

/// Reads a project's files for plugins. The rules apply to the file that a link leads to.
pub(crate) struct ReadableFiles {
    pub repository: Repository,
    pub files: ConfinedFiles,
}

impl PluginFiles for ReadableFiles {
    fn read_text(&self, request: ReadRequest<'_>) -> Result<FileReading, Halt> {
        let refuse = |reason: &str| Ok(request.refusal(reason));
        let real = match self.files.dir().canonicalize(request.path) {
            Ok(real) => real,
            Err(error) if is_absent(&error) => return Ok(FileReading::Missing),
            // The system has not refused this. `cap_std` has, because it leads out.
            Err(error) if is_escape(&error) => return refuse("a link leads out of the project"),
            Err(error) => return refuse(&error.to_string()),
        };
        if real.iter().any(|part| part.eq_ignore_ascii_case(".git")) {
            return refuse("it is one of git's own files");
        }
        let Repository {
            sandbox, project, ..
        } = &self.repository;
        if sandbox.hides_within(project, &real) {
            return refuse("it is hidden from agents");
        }
        if !self.files.metadata(&real).is_some_and(|it| it.is_file()) {
            return refuse("it is not a plain file");
        }
        if !request.may_read_ignored && !self.is_seen_by_git(&real)? {
            return refuse(ReadRequest::NEEDS_GRANT);
        }
        let bytes = match self.files.read(&real, ReadRequest::LIMIT) {
            Ok(Some(bytes)) => bytes,
            Ok(None) => return Ok(FileReading::Missing),
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
                return refuse(&format!("it is over {} MiB", ReadRequest::LIMIT >> 20));
            }
            Err(error) => return refuse(&headline(&error.to_string(), 300)),
        };
        // A lone carriage return stays, so that the lines are those that a patch counts.
        let text = text::FileEncoding::of(&bytes).decode(&bytes);
        if text.contains('\0') {
            return refuse("it is not text");
        }
        Ok(FileReading::Text(text.replace("\r\n", "\n")))
    }
}

impl ReadableFiles {
    /// Whether git tracks the file, or would add it. That holds for none in a nested repository.
    fn is_seen_by_git(&self, path: &Path) -> Result<bool, Diagnostic> {
        let git = self.repository.git.with_env("GIT_LITERAL_PATHSPECS", "1");
        let list = git.command("ls-files -z --cached --others --exclude-standard --");
        let listed = list.args([self.repository.project.join(path)]).run()?;
        // Git lists a nested repository as a directory.
        Ok(!listed.is_empty() && !listed.ends_with(b"/\0"))
    }
}

fn is_escape(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::PermissionDenied && error.raw_os_error().is_none()
}
