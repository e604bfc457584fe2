//! Lists the SDKs' files, which `ralph plugin new` writes out.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

const ENDINGS: [&str; 11] = [
    "in", "jinja", "js", "json", "jsonl", "py", "pyi", "rs", "toml", "ts", "wit",
];

fn main() -> io::Result<()> {
    let variable = |name| {
        env::var_os(name)
            .map(PathBuf::from)
            .ok_or(io::ErrorKind::NotFound)
    };
    let root = variable("CARGO_MANIFEST_DIR")?.join("sdk");
    let mut files = Vec::new();
    println!("cargo::rerun-if-changed={}", root.display());
    gather(&root, &mut files)?;
    files.sort();
    let item = |file: &PathBuf| {
        format!(
            "({:?}, include_str!({file:?})),",
            file.strip_prefix(&root).unwrap_or(file)
        )
    };
    fs::write(
        variable("OUT_DIR")?.join("sdk.rs"),
        format!("&[{}]", files.iter().map(item).collect::<String>()),
    )
}

fn gather(directory: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        if path.is_dir() {
            gather(&path, files)?;
        } else if path
            .extension()
            .is_some_and(|it| ENDINGS.iter().any(|known| it == *known))
        {
            files.push(path);
        }
    }
    Ok(())
}
