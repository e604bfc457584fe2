//! Stands in for `landlock.rs` on systems other than Linux.

use std::io;
use std::path::PathBuf;

pub(crate) fn is_available() -> bool {
    false
}

pub(crate) fn confine(_: &mut std::process::Command, _: &[PathBuf]) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn die_with_parent() -> io::Result<()> {
    Ok(())
}

pub(crate) fn adopt_orphans() -> io::Result<()> {
    Ok(())
}
