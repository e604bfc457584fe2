//! Follows the checks' commands to the scripts and settings that decide their outcome.
//!
//! A check names the product's own files too, as in `./greet.sh | grep hello`. So a file counts
//! only if its exit status is the verdict, if it is given as configuration, or if its name or its
//! text is that of a check.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use ralph_model::name_matches;

use super::names::{has_word, is_check_file, is_in_sources, is_test_file};
use crate::conventions::{has_extension, is_among};
use crate::disk::file_name;

/// The most files that are followed.
const FILE_LIMIT: usize = 200;
/// The programs whose argument is a script to run.
const INTERPRETERS: &str = "sh bash dash zsh python python3 node tsx ruby perl exec";
/// The words after which a file is given as configuration.
const CONFIGURATION_FLAGS: &str =
    "--config --config-file --rcfile --file --require include -include sinclude";
/// The words that mark a file's name as that of a check.
const CHECK_WORDS: &str = "check checks checker verify validate lint gate gates ci assert compare \
    skip skipped ignore allow allowed allowlist known baseline threshold exclude cases";
/// The words that mark a script's text as that of a check.
const JUDGING_WORDS: &str =
    "assert expect expected fail failed failures pytest unittest vitest jest";

/// A function that returns a file's texts, before the work and now. A file that has never been
/// there has none.
pub(super) type ReadVersions<'a> = &'a dyn Fn(&Path) -> Vec<String>;

/// What the checks' commands lead to. Paths are from the top of the checkout.
#[derive(Default)]
pub(super) struct CheckInputs {
    /// The scripts and settings that decide the checks' outcome.
    pub files: BTreeSet<PathBuf>,
    /// Every word on the lines that are run.
    pub words: BTreeSet<String>,
    /// The patterns by which scripts pick files, such as `examples/*.txt`.
    patterns: BTreeSet<String>,
}

impl CheckInputs {
    /// Follows `commands`, which are run in the directory `project`.
    pub(super) fn find(commands: &[String], project: &Path, read: ReadVersions<'_>) -> Self {
        let script = |command: &String| (project.to_owned(), command.clone());
        let mut search = Search {
            found: Self::default(),
            project,
            read,
            pending: commands.iter().map(script).collect(),
            targets: BTreeMap::new(),
        };
        while let Some((mut directory, text)) = search.pending.pop() {
            let lines = text.lines().filter(|it| !it.trim_start().starts_with('#'));
            for command in lines
                .flat_map(|it| it.split("&&"))
                .flat_map(|it| it.split(';'))
            {
                search.read_command(&mut directory, command);
            }
            let named = search
                .targets
                .extract_if(.., |name, _| search.found.words.contains(name));
            search.pending.extend(named.flat_map(|(_, bodies)| bodies));
        }
        search.found
    }

    /// Whether a script picks this file by a pattern, as it would its cases.
    pub(super) fn picks(&self, path: &Path) -> bool {
        let path = path.to_string_lossy();
        self.patterns.iter().any(|it| name_matches(it, &path))
    }
}

/// The directory in which some lines are run, and those lines.
type Script = (PathBuf, String);

/// The state of [`CheckInputs::find`].
struct Search<'a> {
    found: CheckInputs,
    project: &'a Path,
    read: ReadVersions<'a>,
    /// The scripts that are still to be read.
    pending: Vec<Script>,
    /// The bodies of package scripts and make targets that no line has named yet.
    targets: BTreeMap<String, Vec<Script>>,
}

impl Search<'_> {
    /// Reads one command, word by word. A `cd` in it changes `directory`.
    fn read_command(&mut self, directory: &mut PathBuf, command: &str) {
        let is_separator = |letter: char| !letter.is_alphanumeric() && !"_-./:$*".contains(letter);
        let tokens = Vec::from_iter(command.split(is_separator).filter(|it| !it.is_empty()));
        // Where a program's output is captured, its exit status is not the verdict.
        let is_captured = command.replace("||", "").contains(['|', '`'])
            || ["=$(", "\"$(", "output"]
                .iter()
                .any(|it| command.contains(it));
        for (index, &token) in tokens.iter().enumerate() {
            let earlier = &tokens[..index];
            let previous = earlier.last().copied().unwrap_or_default();
            let program = earlier
                .iter()
                .rfind(|it| !it.starts_with('-'))
                .unwrap_or(&"");
            let is_interpreted = is_among(INTERPRETERS, program.rsplit('/').next().unwrap_or(""));
            if is_interpreted && previous == "-m" && token.contains('.') {
                let module = format!("{}.py", token.replace('.', "/"));
                self.pending.push((directory.clone(), mention(&module)));
            }
            self.found.words.insert(token.to_owned());
            if is_among("cd -C --prefix", previous) {
                *directory = normalise(&directory.join(token));
            }
            if token.contains('*') && token.contains(['/', '.']) {
                let pattern = normalise(&directory.join(token));
                self.found.patterns.insert(pattern.display().to_string());
            }
            for name in implied_files(token) {
                self.add(directory, &directory.join(name));
            }
            let is_in_command_position = index == 0 || is_among("if then do else", previous);
            let is_started = is_interpreted || (token.contains('/') && is_in_command_position);
            for path in self.candidates(directory, token) {
                if self.is_check(&path, previous, is_started && !is_captured) {
                    self.add(directory, &path);
                }
            }
        }
    }

    /// Lists the paths that a word of a command may stand for.
    fn candidates(&self, directory: &Path, token: &str) -> Vec<PathBuf> {
        // In `"$(dirname "$0")/lib.sh"` and `$ROOT/lib.sh`, only the end is known.
        let name = match token.rsplit_once('$') {
            Some((_, variable)) => variable.split_once('/').map_or("", |(_, rest)| rest),
            None => token,
        };
        let mut directories = BTreeSet::from([directory, self.project]);
        if name.starts_with('/') || name != token {
            directories.extend(self.found.files.iter().filter_map(|file| file.parent()));
        }
        let name = name.trim_start_matches('/');
        directories
            .iter()
            .map(|it| normalise(&it.join(name)))
            .collect()
    }

    /// Whether a file that a command names after the word `previous` is part of the check.
    /// `gives_verdict` says that it is run, and that its exit status counts.
    fn is_check(&self, path: &Path, previous: &str, gives_verdict: bool) -> bool {
        let relative = path.strip_prefix(self.project).unwrap_or(path);
        let is_option =
            previous.starts_with('-') && has_extension(relative, "ini cfg toml conf mk");
        if is_check_file(relative) || is_option || is_among(CONFIGURATION_FLAGS, previous) {
            return true;
        }
        if is_in_sources(relative) {
            return false;
        }
        let top = relative.iter().next().unwrap_or_default().to_string_lossy();
        let is_shell = relative.extension().is_none() || has_extension(relative, "sh bash awk");
        let may_judge = is_shell || is_among("scripts script tools ci", &top);
        let judges = |text: &String| has_word(text, JUDGING_WORDS);
        (gives_verdict && !is_entry_point(relative))
            || has_word(relative, CHECK_WORDS)
            || (may_judge && (self.read)(path).first().is_some_and(judges))
    }

    /// Counts a file as part of the checks, if it exists, and queues what it would run.
    fn add(&mut self, directory: &Path, path: &Path) {
        if self.found.files.len() >= FILE_LIMIT || self.found.files.contains(path) {
            return;
        }
        let name = file_name(path);
        let is_script =
            path.extension().is_none() || has_extension(path, "sh bash py js mjs cjs rb");
        for text in (self.read)(path) {
            self.found.files.insert(path.to_owned());
            if name == "package.json" {
                self.add_package_scripts(directory, &text);
            } else if name.to_lowercase().ends_with("makefile") || name.ends_with(".mk") {
                self.add_make_targets(directory, &text);
            } else if is_script && !is_test_file(path) {
                self.pending.push((directory.to_owned(), text));
            }
        }
    }

    fn add_target(&mut self, name: &str, directory: &Path, body: &str) {
        let bodies = self.targets.entry(name.to_owned()).or_default();
        bodies.push((directory.to_owned(), body.to_owned()));
    }

    fn add_package_scripts(&mut self, directory: &Path, text: &str) {
        let manifest: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
        for (name, body) in manifest["scripts"].as_object().into_iter().flatten() {
            // A package manager runs `pretest` and `posttest` with `test`.
            let main = name.strip_prefix("pre").or(name.strip_prefix("post"));
            self.add_target(
                main.unwrap_or(name),
                directory,
                body.as_str().unwrap_or_default(),
            );
        }
    }

    fn add_make_targets(&mut self, directory: &Path, text: &str) {
        let mut targets = Vec::new();
        let mut has_default = false;
        for line in text.lines() {
            let body = if let Some(recipe) = line.strip_prefix('\t') {
                recipe.trim_start_matches(['@', '-', '+']).to_owned()
            } else if let Some((names, prerequisites)) = line.split_once(':')
                && !names.contains('=')
                && !prerequisites.starts_with('=')
            {
                targets =
                    Vec::from_iter(names.split_whitespace().filter(|it| !it.starts_with('.')));
                // A bare `make` builds the first target.
                if !has_default && let Some(&first) = targets.first() {
                    self.found.words.insert(first.to_owned());
                    has_default = true;
                }
                mention(prerequisites)
            } else {
                self.pending.push((directory.to_owned(), line.to_owned()));
                continue;
            };
            for target in &targets {
                self.add_target(target, directory, &body);
            }
        }
    }
}

/// Returns a made-up command that names these files without starting any.
fn mention(files: &str) -> String {
    format!("needs {files}")
}

/// Returns the files that a program reads without being told to.
fn implied_files(program: &str) -> &'static [&'static str] {
    match program {
        "make" | "MAKE" => &["GNUmakefile", "makefile", "Makefile"],
        "npm" | "pnpm" | "yarn" | "bun" => &["package.json"],
        _ => &[],
    }
}

/// Whether a file is named like the product's own program, which a check may run just to see that
/// it starts.
fn is_entry_point(path: &Path) -> bool {
    let stem = path.file_stem().unwrap_or_default();
    is_among("main app cli index server", &stem.to_string_lossy())
}

/// Resolves `.` and `..` in a path, without looking at the disk.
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
        let inputs = CheckInputs::find(&commands, "".as_ref(), &read);
        assert_eq!(
            inputs.files,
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
                ". \"$(dirname \"$0\")/common.sh\"\n./greet.sh | grep -q hello\n\
                 make -s all\ncd web && npm run verify",
            ),
            (
                "common.sh",
                "same() { [ \"$1\" = \"$2\" ] || echo FAILED; }",
            ),
            ("greet.sh", "echo hello"),
            (
                "Makefile",
                "include flags.inc\nall: main.c lint\nlint:\n\t@sh bin/style.sh known.txt\n\
                 serve:\n\tpython main.py",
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
        let inputs = CheckInputs::find(&["./ci".to_owned()], "".as_ref(), &read);
        let expected =
            "Makefile bin/style.sh ci common.sh flags.inc known.txt web/package.json web/run.js";
        assert_eq!(
            inputs.files,
            expected.split(' ').map(PathBuf::from).collect()
        );
    }
}
