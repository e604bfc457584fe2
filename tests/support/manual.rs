//! Reads the Markdown of the README and the manual.

use std::fs;
use std::path::{Path, PathBuf};

/// A page of Markdown, split into its prose and its fenced blocks.
#[derive(Default)]
pub struct Page {
    /// The lines outside fenced blocks.
    pub prose: String,
    /// The fenced blocks, in order.
    pub blocks: Vec<Block>,
}

/// A fenced block.
pub struct Block {
    /// The page's path, from the top of the repository.
    pub page: String,
    /// The line number of the opening fence.
    pub line: usize,
    /// The word after the opening fence.
    pub language: String,
    /// The lines between the fences.
    pub text: String,
}

/// Returns the top directory of the repository.
pub fn repository() -> PathBuf {
    super::tests_dir().parent().unwrap().to_owned()
}

/// Returns the paths of the README, the guide for contributors and every page in `docs`.
pub fn pages() -> Vec<PathBuf> {
    files_under(&["README.md", "CONTRIBUTING.md", "docs"], "md")
}

/// Returns the files with this extension that are at or under these paths of the repository.
pub fn files_under(paths: &[&str], extension: &str) -> Vec<PathBuf> {
    let mut pending = Vec::from_iter(paths.iter().map(|path| repository().join(path)));
    let mut files = Vec::new();
    while let Some(path) = pending.pop() {
        if path.extension().is_some_and(|it| it == extension) {
            files.push(path);
        } else if path.is_dir() && !path.ends_with("node_modules") {
            let entries = fs::read_dir(path).unwrap();
            pending.extend(entries.map(|entry| entry.unwrap().path()));
        }
    }
    files
}

/// Reads the page at `path`.
pub fn parse(path: &Path) -> Page {
    let text = fs::read_to_string(path).unwrap();
    let mut page = Page::default();
    let mut lines = text.split_inclusive('\n').zip(1..);
    while let Some((line, number)) = lines.next() {
        let Some(language) = line.trim().strip_prefix("```") else {
            page.prose += line;
            continue;
        };
        let following = lines.by_ref().map(|(line, _)| line);
        page.blocks.push(Block {
            page: path
                .strip_prefix(repository())
                .unwrap()
                .display()
                .to_string(),
            line: number,
            language: language.to_owned(),
            text: following.take_while(|line| line.trim() != "```").collect(),
        });
    }
    page
}

/// Returns the anchor that GitHub makes of a heading.
pub fn anchor(heading: &str) -> String {
    let is_kept = |it: &char| it.is_alphanumeric() || "-_".contains(*it);
    heading
        .to_lowercase()
        .replace(' ', "-")
        .chars()
        .filter(is_kept)
        .collect()
}
