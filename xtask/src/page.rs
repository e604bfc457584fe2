//! Builds the dashboard's committed page, and tells when it is stale.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use fs_err as fs;
use ralph_model::digest;

use crate::sources::directory_digest;

/// The directory of the page's source.
const WEB: &str = "host/dashboard/web";
/// The directory of the built page.
const PAGE: &str = "host/dashboard/page";
/// The file with the digests of the source and the page, as of the last build.
const RECORD: &str = "host/dashboard/built.toml";
const HINT: &str = "run `cargo xtask page` and commit the result";

/// Builds the page, and records its digests.
pub(crate) fn rebuild(root: &Path) -> Result<()> {
    build(root)?;
    Ok(fs::write(root.join(RECORD), record(root)?)?)
}

/// Fails unless the committed page is what its source builds. A page that differs is left rebuilt.
pub(crate) fn check(root: &Path) -> Result<()> {
    check_record(root)?;
    build(root)?;
    ensure!(
        check_record(root).is_ok(),
        "the page rebuilds differently: {HINT}"
    );
    println!("the page rebuilds byte for byte");
    Ok(())
}

/// Fails unless the recorded digests are current. This needs no Node.
fn check_record(root: &Path) -> Result<()> {
    ensure!(
        fs::read_to_string(root.join(RECORD))? == record(root)?,
        "the page is older than its source: {HINT}"
    );
    Ok(())
}

fn build(root: &Path) -> Result<()> {
    let status = Command::new("npm")
        .args(["run", "--silent", "build"])
        .current_dir(root.join(WEB))
        .status()?;
    ensure!(
        status.success(),
        "the build failed (it needs `npm ci` in `{WEB}`)"
    );
    Ok(())
}

/// Returns the text that [`RECORD`] should have.
fn record(root: &Path) -> Result<String> {
    let mut files = Vec::from_iter(
        fs::read_dir(root.join(WEB))?
            .flatten()
            .map(|it| it.path())
            .filter(|it| it.is_file()),
    );
    files.sort();
    let settings = files
        .iter()
        .map(|it| Ok(digest(fs::read(it)?)))
        .collect::<Result<String>>()?;
    let source = digest(settings + &directory_digest(&root.join(WEB).join("src"))?);
    Ok(format!(
        "# Written by `cargo xtask page`.\nsource = \"{source}\"\npage = \"{}\"\n",
        directory_digest(&root.join(PAGE))?
    ))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_committed_page_is_not_older_than_its_source() {
        super::check_record(crate::root()).unwrap();
    }
}
