//! Moves a piece's commits in git bundles, for a piece that runs where the forge is out of reach.

use std::path::Path;

use ralph_app::App;
use ralph_model::Diagnostic;
use ralph_workspace::Repository;

use crate::piece::{Outcome, Piece};

/// Writes all that a piece needs in an empty directory: the whole history of its start and base.
pub fn export_piece(repository: &Repository, piece: &Piece, file: &Path) -> Result<(), Diagnostic> {
    Ok(repository.write_bundle(file, &[&piece.start, &piece.base], &[])?)
}

/// Takes a piece's commits into the repository at `directory`. If there is none, it makes one with
/// the piece's base checked out.
pub fn import_piece(
    app: &App,
    directory: &Path,
    piece: &Piece,
    file: &Path,
) -> Result<(), Diagnostic> {
    let sandbox = app.sandbox_for_git()?;
    Ok(Repository::fill_from_bundle(
        directory,
        file,
        &piece.base,
        &sandbox,
    )?)
}

/// Writes the commits that a piece has made. It writes no file if there are none.
pub fn export_outcome(
    repository: &Repository,
    piece: &Piece,
    outcome: &Outcome,
    file: &Path,
) -> Result<(), Diagnostic> {
    if let Some(commit) = outcome.commit() {
        repository.write_bundle(file, &[commit], &[&piece.start, &piece.base])?;
    }
    Ok(())
}

/// Takes in the commits that a piece has made, if there are any, and refuses them unless they are
/// on top of its start.
pub fn import_outcome(
    repository: &Repository,
    piece: &Piece,
    outcome: &Outcome,
    file: &Path,
) -> Result<(), Diagnostic> {
    let Some(commit) = outcome.commit() else {
        return Ok(());
    };
    repository.read_bundle(file)?;
    if repository.has_commit(commit)? && repository.descends_from(commit, &piece.start)? {
        return Ok(());
    }
    let message = format!("the bundle of `{}` lacks its commit on its start", piece.id);
    Err(Diagnostic::new(message, "Run the piece again."))
}
