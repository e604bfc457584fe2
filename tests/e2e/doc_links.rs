//! Follows every link of the README and the manual.

use std::path::Path;

use crate::support::manual::{anchor, pages, parse};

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
