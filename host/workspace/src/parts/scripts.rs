//! Follows the checks' commands to the scripts and settings that decide their outcome.
//!
//! A check names the product's own files too, as in `./greet.sh | grep hello`. So a file counts
//! only if its exit status is the verdict, if it is given as configuration, or if its name or its
//! text is that of a check.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use super::names::{file_name, is_among, is_check_file, is_in_sources, is_test_file, words};

const FILE_LIMIT: usize = 200;
const INTERPRETERS: &str = "sh bash dash zsh python python3 node tsx ruby perl exec";
const CONFIGURATION_FLAGS: &str =
    "--config --config-file --rcfile --file --require include -include sinclude";
const CHECK_WORDS: &str = "check checks checker verify validate lint gate gates ci assert compare \
    skip skipped ignore allow allowed allowlist known baseline threshold exclude cases";
const JUDGING_WORDS: &str =
    "assert expect expected fail failed failures pytest unittest vitest jest";

/// A file's texts, before the work and now. It has none if it has never been there.
pub(super) type Read<'a> = &'a dyn Fn(&Path) -> Vec<String>;

/// What the checks' commands lead to.
#[derive(Default)]
pub(super) struct Reached {
    files: BTreeSet<PathBuf>,
    /// Patterns by which scripts pick files, such as `examples/*.txt`.
    patterns: BTreeSet<String>,
    /// Every word on the lines that are run.
    words: BTreeSet<String>,
    /// Lines to read, each with the directory in which it is run.
    pending: Vec<(PathBuf, String)>,
    /// The bodies of package scripts and make targets that no line has named yet.
    targets: BTreeMap<String, Vec<(PathBuf, String)>>,
}

impl Reached {
    /// Paths are from the top of the checkout, and `project` is where the commands are run.
    pub(super) fn from_commands(commands: &[String], project: &Path, read: Read<'_>) -> Self {
        let pending = commands
            .iter()
            .map(|it| (project.to_owned(), it.clone()))
            .collect();
        let mut reached = Self {
            pending,
            ..Self::default()
        };
        while let Some((mut directory, text)) = reached.pending.pop() {
            let lines = text
                .lines()
                .filter(|line| !line.trim_start().starts_with('#'));
            for command in lines
                .flat_map(|line| line.split("&&"))
                .flat_map(|it| it.split(';'))
            {
                reached.read_command(&mut directory, project, command, read);
            }
            let named = reached
                .targets
                .extract_if(.., |name, _| reached.words.contains(name));
            reached.pending.extend(named.flat_map(|(_, bodies)| bodies));
        }
        reached
    }

    pub(super) fn has_file(&self, path: &Path) -> bool {
        self.files.contains(path)
    }

    /// Whether a script picks this file by a pattern, as it would its cases.
    pub(super) fn picks(&self, path: &Path) -> bool {
        self.patterns
            .iter()
            .any(|pattern| ralph_model::name_matches(pattern, &path.to_string_lossy()))
    }

    pub(super) fn words(&self) -> impl Iterator<Item = &str> {
        self.words.iter().map(String::as_str)
    }

    pub(super) fn runs(&self, word: &str) -> bool {
        self.words.contains(word)
    }

    fn read_command(
        &mut self,
        directory: &mut PathBuf,
        project: &Path,
        command: &str,
        read: Read<'_>,
    ) {
        let is_separator = |it: char| !it.is_alphanumeric() && !"_-./:$*".contains(it);
        let tokens: Vec<_> = command
            .split(is_separator)
            .filter(|it| !it.is_empty())
            .collect();
        let is_captured = command.replace("||", "").contains(['|', '`'])
            || command.contains("=$(")
            || command.contains("\"$(")
            || command.contains("output");
        for (index, token) in tokens.iter().enumerate() {
            let previous = index.checked_sub(1).map_or("", |index| tokens[index]);
            let program = tokens[..index]
                .iter()
                .rfind(|it| !it.starts_with('-'))
                .copied()
                .unwrap_or_default();
            let is_interpreted =
                is_among(INTERPRETERS, program.rsplit('/').next().unwrap_or_default());
            if is_interpreted && previous == "-m" && token.contains('.') {
                self.pending.push((
                    directory.clone(),
                    format!("needs {}.py", token.replace('.', "/")),
                ));
            }
            self.words.insert((*token).to_owned());
            if previous == "cd" || previous == "-C" || previous == "--prefix" {
                *directory = normalise(&directory.join(token));
            }
            if token.contains('*') && token.contains(['/', '.']) {
                self.patterns
                    .insert(normalise(&directory.join(token)).display().to_string());
            }
            let implied: &[&str] = match *token {
                "make" | "MAKE" => &["GNUmakefile", "makefile", "Makefile"],
                "npm" | "pnpm" | "yarn" | "bun" => &["package.json"],
                _ => &[],
            };
            implied
                .iter()
                .for_each(|name| self.add(directory, &directory.join(name), read));
            // In `"$(dirname "$0")/lib.sh"` and `$ROOT/lib.sh`, only the end is known.
            let name = token
                .rsplit_once('$')
                .map_or(*token, |(_, it)| it.split_once('/').map_or("", |it| it.1));
            let is_started = is_interpreted
                || (token.contains('/') && is_among("if then do else", previous))
                || (token.contains('/') && index == 0);
            let beside = self
                .files
                .iter()
                .filter_map(|it| it.parent())
                .filter(|_| name.starts_with('/') || name != *token);
            let directories: BTreeSet<_> = beside
                .chain([directory.as_path(), project])
                .map(Path::to_owned)
                .collect();
            for path in directories
                .iter()
                .map(|it| normalise(&it.join(name.trim_start_matches('/'))))
            {
                let own = path.strip_prefix(project).unwrap_or(&path);
                let is_settings = own
                    .extension()
                    .is_some_and(|it| is_among("ini cfg toml conf mk", &it.to_string_lossy()));
                let is_check = is_check_file(own)
                    || (is_started && !is_captured && !is_in_sources(own) && !is_entry_point(own))
                    || is_among(CONFIGURATION_FLAGS, previous)
                    || (is_settings && previous.starts_with('-'))
                    || (!is_in_sources(own) && looks_like_a_check(own, &path, read));
                if is_check {
                    self.add(directory, &path, read);
                }
            }
        }
    }

    fn add(&mut self, directory: &Path, path: &Path, read: Read<'_>) {
        if self.files.len() >= FILE_LIMIT || self.files.contains(path) {
            return;
        }
        let name = file_name(path);
        for text in read(path) {
            self.files.insert(path.to_owned());
            if name == "package.json" {
                self.add_package_scripts(directory, &text);
            } else if name.to_lowercase().ends_with("makefile") || name.ends_with(".mk") {
                self.add_make_targets(directory, &text);
            } else if is_script(path) && !is_test_file(path) {
                self.pending.push((directory.to_owned(), text));
            }
        }
    }

    fn add_package_scripts(&mut self, directory: &Path, text: &str) {
        let manifest: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
        for (name, body) in manifest["scripts"].as_object().into_iter().flatten() {
            let name = name
                .strip_prefix("pre")
                .or(name.strip_prefix("post"))
                .unwrap_or(name);
            let body = body.as_str().unwrap_or_default().to_owned();
            self.targets
                .entry(name.to_owned())
                .or_default()
                .push((directory.to_owned(), body));
        }
    }

    fn add_make_targets(&mut self, directory: &Path, text: &str) {
        let mut targets = Vec::new();
        let mut has_default = false;
        for line in text.lines() {
            let rule = line
                .split_once(':')
                .filter(|(names, rest)| !names.contains('=') && !rest.starts_with('='));
            let body = match (line.strip_prefix('\t'), rule) {
                (Some(recipe), _) => recipe.trim_start_matches(['@', '-', '+']).to_owned(),
                (None, Some((names, needs))) => {
                    targets = names
                        .split_whitespace()
                        .filter(|it| !it.starts_with('.'))
                        .collect();
                    if !has_default && let Some(first) = targets.first() {
                        self.words.insert((*first).to_owned());
                        has_default = true;
                    }
                    format!("needs {needs}")
                }
                (None, None) => {
                    self.pending.push((directory.to_owned(), line.to_owned()));
                    continue;
                }
            };
            for target in &targets {
                self.targets
                    .entry((*target).to_owned())
                    .or_default()
                    .push((directory.to_owned(), body.clone()));
            }
        }
    }
}

/// Whether a file that a check names has a check's name, or is a script that passes judgement.
fn looks_like_a_check(name: &Path, path: &Path, read: Read<'_>) -> bool {
    let is_script = name
        .extension()
        .is_none_or(|it| is_among("sh bash awk", &it.to_string_lossy()));
    let is_tool = name
        .iter()
        .next()
        .is_some_and(|it| is_among("scripts script tools ci", &it.to_string_lossy()));
    let judges = |text: &String| words(text.as_ref()).any(|word| is_among(JUDGING_WORDS, &word));
    words(name).any(|word| is_among(CHECK_WORDS, &word))
        || ((is_script || is_tool) && read(path).first().is_some_and(judges))
}

fn is_script(path: &Path) -> bool {
    path.extension()
        .is_none_or(|it| is_among("sh bash py js mjs cjs rb", &it.to_string_lossy()))
}

/// Whether it is named as the product's own program is, which a check may run to see that it starts.
fn is_entry_point(path: &Path) -> bool {
    is_among(
        "main app cli index server",
        &path.file_stem().unwrap_or_default().to_string_lossy(),
    )
}

fn normalise(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = normal.pop(),
            Component::Normal(name) => normal.push(name),
            _ => {}
        }
    }
    normal
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_python_check_is_followed_however_it_is_started() {
        let files = [
            (
                "grade.py",
                "subprocess.run(['sh', 'bin/unit.sh'], check=True)",
            ),
            ("bin/unit.sh", ""),
            ("tools/check.py", ""),
            ("main.py", ""),
        ];
        let read = |path: &Path| {
            files
                .iter()
                .filter(|it| path == it.0)
                .map(|it| it.1.to_owned())
                .collect()
        };
        let commands = [
            "python3 -u grade.py",
            "python3 -m tools.check",
            "python3 main.py --help",
        ]
        .map(String::from);
        let reached = Reached::from_commands(&commands, "".as_ref(), &read);
        assert_eq!(
            reached.files,
            ["grade.py", "bin/unit.sh", "tools/check.py"]
                .map(PathBuf::from)
                .into()
        );
    }

    #[test]
    fn the_checks_scripts_are_told_from_the_products() {
        let files = [
            (
                "ci",
                ". \"$(dirname \"$0\")/common.sh\"\n./greet.sh | grep -q hello\nmake -s all\ncd web && npm run verify",
            ),
            (
                "common.sh",
                "same() { [ \"$1\" = \"$2\" ] || echo FAILED; }",
            ),
            ("greet.sh", "echo hello"),
            (
                "Makefile",
                "include flags.inc\nall: main.c lint\nlint:\n\t@sh bin/style.sh known.txt\nserve:\n\tpython main.py",
            ),
            ("flags.inc", ""),
            ("main.c", "assert"),
            ("main.py", ""),
            ("known.txt", ""),
            ("bin/style.sh", "grep -c x notes.txt"),
            ("notes.txt", ""),
            (
                "web/package.json",
                r#"{"scripts": {"start": "node server.js", "verify": "node run.js"}}"#,
            ),
            ("web/server.js", ""),
            ("web/run.js", ""),
        ];
        let read = |path: &Path| {
            files
                .iter()
                .filter(|it| path == it.0)
                .map(|it| it.1.to_owned())
                .collect()
        };
        let reached = Reached::from_commands(&["./ci".to_owned()], "".as_ref(), &read);
        let expected =
            "Makefile bin/style.sh ci common.sh flags.inc known.txt web/package.json web/run.js";
        assert_eq!(
            reached.files,
            expected.split(' ').map(PathBuf::from).collect()
        );
    }
}
