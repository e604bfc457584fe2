//! Which new files a cleanup may not remove or hide, whatever the agent says.

const GENERATED_DIRECTORIES: &str = ".cache .gradle .mypy_cache .next .pytest_cache .ruff_cache \
    .tox .venv __pycache__ build coverage dist htmlcov node_modules target tmp venv";
const SCRATCH_WORDS: &str = "debug dump out output scratch temp tmp";
const JUNK_ENDINGS: &str = "bak log orig pyc rej swp tmp";
const WORK_DIRECTORIES: &str = "doc docs spec test tests";
const WORK_NAMES: &str = "dockerfile gemfile gitignore license makefile readme";
const WORK_ENDINGS: &str = "c cc cfg cpp cs css dart ex go gradle h hpp html ini java js json jsx \
    kt lock lua md mjs mod php proto py rb rs rst scala sh sql sum swift tf toml ts tsx txt vue \
    xml yaml yml";

/// Whether `path` looks like source, a test, documentation or a lock file.
pub(crate) fn looks_like_work(path: &str) -> bool {
    let is_among = |word: &str, words: &str| words.split_whitespace().any(|known| known == word);
    let path = path.to_ascii_lowercase();
    let (directories, name) = path.rsplit_once('/').unwrap_or(("", &path));
    let in_directory = |names: &str| {
        directories
            .split('/')
            .any(|directory| is_among(directory, names))
    };
    let ending = name.rsplit('.').next().unwrap_or_default();
    if in_directory(GENERATED_DIRECTORIES) || is_among(ending, JUNK_ENDINGS) {
        return false;
    }
    // `debug.py` at the top is a leftover; `src/debug.py` is a module.
    let is_scratch = directories.is_empty()
        && name
            .split(['.', '-', '_'])
            .any(|word| is_among(word, SCRATCH_WORDS));
    in_directory(WORK_DIRECTORIES)
        || is_among(ending, WORK_NAMES)
        || (is_among(ending, WORK_ENDINGS) && !is_scratch)
}
