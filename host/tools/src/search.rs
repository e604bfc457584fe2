//! Finding files, and lines in them.

use std::path::{Path, PathBuf};

use ignore::WalkBuilder;
use ignore::overrides::OverrideBuilder;
use ralph_model::text;
use regex::Regex;
use serde::Deserialize;

use crate::{Answer, Toolbox, sentence, within_limit};

const LINE_LIMIT: usize = 300;

#[derive(Deserialize)]
pub(crate) struct Search {
    pattern: String,
    path: Option<PathBuf>,
    #[serde(default)]
    include: Vec<String>,
}

impl Toolbox {
    pub(crate) fn find_files(&self, Search { pattern, path, .. }: Search) -> Answer {
        Ok(found(self.walk(path, &[pattern])?.map(|it| self.shown(&it))))
    }

    pub(crate) fn find_lines(&self, Search { pattern, path, include }: Search) -> Answer {
        let pattern = Regex::new(&pattern).map_err(sentence)?;
        let lines_of = |file: PathBuf| {
            let bytes = self.bytes(&file).ok().filter(|it| !it.contains(&0)).unwrap_or_default();
            let shown = |(line, number): (&str, u32)| {
                format!("{}:{number}: {}", self.shown(&file), text::head(line, LINE_LIMIT))
            };
            String::from_utf8_lossy(&bytes)
                .lines()
                .zip(1..)
                .filter(|(line, _)| pattern.is_match(line))
                .map(shown)
                .collect::<Vec<_>>()
        };
        Ok(found(self.walk(path, &include)?.flat_map(lines_of)))
    }

    fn walk(
        &self,
        start: Option<PathBuf>,
        globs: &[String],
    ) -> Result<impl Iterator<Item = PathBuf>, String> {
        let start = self.locate(&start.unwrap_or_default())?;
        let mut wanted = OverrideBuilder::new(&start);
        globs.iter().try_for_each(|it| wanted.add(it).map(drop)).map_err(sentence)?;
        let wanted = wanted.build().map_err(sentence)?;
        let mut walk = WalkBuilder::new(&start);
        walk.hidden(false).filter_entry(|it| it.file_name() != ".git").sort_by_file_name(Ord::cmp);
        let files = walk
            .build()
            .flatten()
            .filter(|it| it.file_type().is_some_and(|it| it.is_file()))
            .map(ignore::DirEntry::into_path);
        Ok(files.filter(move |it| *it == start || !wanted.matched(it, false).is_ignore()))
    }

    fn shown(&self, path: &Path) -> String {
        path.strip_prefix(&self.project).unwrap_or(path).display().to_string()
    }
}

fn found(lines: impl Iterator<Item = String>) -> String {
    Some(within_limit(lines, |_| "[There are more. Narrow the search.]".to_owned()))
        .filter(|it| !it.is_empty())
        .unwrap_or_else(|| "Nothing was found.".to_owned())
}
