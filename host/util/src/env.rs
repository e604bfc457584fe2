//! Reads environment variables.

use std::path::PathBuf;

/// The value of a variable as a path. One that is empty counts as unset.
pub fn path_variable(name: &str) -> Option<PathBuf> {
    let value = std::env::var_os(name)?;
    (!value.is_empty()).then(|| value.into())
}

/// The value of a variable, trimmed. One that is blank counts as unset.
pub fn text_variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?.trim().to_owned();
    (!value.is_empty()).then_some(value)
}

/// The value of a variable as a switch: anything but `0`, `false`, `no` and `off` is on.
pub fn switch_variable(name: &str) -> Option<bool> {
    let value = text_variable(name)?.to_lowercase();
    Some(!["0", "false", "no", "off"].contains(&value.as_str()))
}
