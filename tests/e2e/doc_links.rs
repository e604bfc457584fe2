//! Follows every link of the README and the manual, and finds every test that the manual names.

use std::fs;
use std::path::Path;

use crate::support::manual::{anchor, files_under, pages, parse, repository};

#[test]
fn every_link_leads_somewhere() {
    let mut broken = Vec::new();
    for page in pages() {
        let prose = parse(&page).prose;
        for target in prose
            .split("](")
            .skip(1)
            .filter_map(|it| Some(it.split_once(')')?.0))
        {
            let (file, part) = target.split_once('#').unwrap_or((target, ""));
            let path = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            let is_valid = path.exists() && (part.is_empty() || has_heading(&path, part));
            if !is_valid && !target.contains("://") {
                broken.push(format!("{}: {target}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

fn has_heading(page: &Path, wanted: &str) -> bool {
    let prose = parse(page).prose;
    let mut headings = prose.lines().filter(|it| it.starts_with('#'));
    headings.any(|it| anchor(it.trim_start_matches('#').trim()) == wanted)
}

#[test]
fn every_test_that_a_failure_mode_names_exists() {
    let sources = files_under(&["host", "plugins", "tests"], "rs");
    let code = String::from_iter(sources.iter().map(|path| fs::read_to_string(path).unwrap()));
    let prose = parse(&repository().join("docs/failure-modes.md")).prose;
    let last_cells = prose.lines().filter_map(|row| row.split(" | ").nth(3));
    let in_backticks = last_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2));
    let is_test_name = |text: &&str| text.matches('_').count() > 2;
    let names = Vec::from_iter(in_backticks.filter(is_test_name));
    assert!(!names.is_empty());
    // `cargo test NAME` also finds a test by the start of its name.
    let missing = Vec::from_iter(
        names
            .iter()
            .filter(|name| !code.contains(&format!("fn {name}"))),
    );
    assert!(missing.is_empty(), "{missing:#?}");
}
