//! Reads a text file of the user's, whatever its encoding.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use ralph_model::{DOCUMENT_LIMIT, text};

/// The reason why a text file that exists could not be read. Each variant has the file's path.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ReadError {
    /// The system refused to read the file.
    #[error("`{0}` cannot be read")]
    #[diagnostic(help("Check its permissions."))]
    Io(PathBuf, #[source] io::Error),
    /// The path is that of a directory, a pipe or a device.
    #[error("`{0}` is not a file")]
    #[diagnostic(help("Put a text file in its place."))]
    NotAFile(PathBuf),
    /// The file is larger than [`DOCUMENT_LIMIT`].
    #[error("`{0}` is over the limit of {mib} MiB", mib = DOCUMENT_LIMIT >> 20)]
    #[diagnostic(help("Move the bulk into another file, and refer to that."))]
    TooLarge(PathBuf),
}

ralph_model::into_diagnostic!(ReadError);

/// Returns a file's text with Unix line endings, or `None` if there is no such file.
pub fn read_text(path: &Path) -> Result<Option<String>, ReadError> {
    let unreadable = |error| ReadError::Io(path.to_owned(), error);
    match path.metadata() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Err(error) => Err(unreadable(error)),
        Ok(metadata) if !metadata.is_file() => Err(ReadError::NotAFile(path.to_owned())),
        Ok(metadata) if metadata.len() > DOCUMENT_LIMIT => Err(ReadError::TooLarge(path.into())),
        Ok(_) => Ok(Some(text::decode(
            &std::fs::read(path).map_err(unreadable)?,
        ))),
    }
}
