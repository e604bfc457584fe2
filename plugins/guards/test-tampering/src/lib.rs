//! Points out tests that were deleted, skipped or stripped of assertions. It counts telltale
//! lines, so a reviewer has the last word unless the user sets `refuse`.

use std::collections::{BTreeMap, BTreeSet};

use ralph_plugin_sdk::{
    ChangeKind, Finding, Globs, Guard, Patch, Run, Severity, Since, export_guard,
};
use serde::Deserialize;

/// This plugin's settings.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    /// Whether a finding blocks the work, and is not just noted.
    refuse: bool,
    /// Files that are not looked at.
    allow: Globs,
}

const CODE_ENDINGS: &str =
    "c cc cjs cpp cs ex exs go java js jsx kt mjs php py rb rs scala sh swift ts tsx";
/// Marks of a test's definition. The first two are Rust's.
const TESTS: &[&str] = &[
    "#[test]",
    "#[tokio::test",
    "def test",
    "func Test",
    "@Test",
    "it(",
    "it \"",
    "it '",
    "test(",
    "test \"",
    "[Fact]",
    "[Test]",
    "TEST(",
    "TEST_F(",
];
const ASSERTIONS: &[&str] = &[
    "assert",
    "Assert.",
    "expect(",
    "EXPECT_",
    "ASSERT_",
    "t.Error",
    "t.Fatal",
    "require.",
    "pytest.raises",
];
const SKIPS: &[&str] = &[
    "#[ignore",
    "mark.skip",
    "mark.xfail",
    "pytest.skip(",
    "unittest.skip",
    "skipTest(",
    "it.skip",
    "test.skip",
    "describe.skip",
    "it.only",
    "test.only",
    "describe.only",
    "xit(",
    "xtest(",
    "xdescribe(",
    "t.Skip",
    "@Disabled",
    "@Ignore",
    "[Ignore",
    "GTEST_SKIP",
];

struct TestTampering;

impl Guard for TestTampering {
    fn inspect(run: &Run) -> Result<Vec<Finding>, String> {
        let settings: Settings = run.settings_as()?;
        let severity = if settings.refuse {
            Severity::BlocksWork
        } else {
            Severity::Note
        };
        let patches = run.patches(Since::Accepted);
        let moves = Moves::of(&patches);
        let mut findings = Vec::new();
        for patch in patches
            .iter()
            .filter(|it| settings.allow.find(&it.path).is_none())
        {
            let Some(message) = tampering(patch, &moves) else {
                continue;
            };
            let finding = Finding::at(&patch.path, severity, message);
            match first_skip(patch) {
                Some(line) => finding.report_on_line(line),
                None => findings.push(finding),
            }
        }
        Ok(findings)
    }
}

/// Returns the first new line that skips a test. What was removed has no line to point to.
fn first_skip(patch: &Patch) -> Option<u32> {
    let removed = BTreeSet::from_iter(patch.removed().map(str::trim));
    let is_new_skip = |line: &str| count(&[line], SKIPS) > 0 && !removed.contains(line.trim());
    let (number, _) = patch.numbered_added().find(|(_, line)| is_new_skip(line))?;
    Some(number)
}

/// The files that gain and lose each line, so that a test which moves is not taken for lost.
#[derive(Default)]
struct Moves<'a> {
    added_in: BTreeMap<&'a str, &'a str>,
    removed_from: BTreeMap<&'a str, &'a str>,
}

impl<'a> Moves<'a> {
    fn of(patches: &'a [Patch]) -> Self {
        let mut moves = Self::default();
        for patch in patches {
            // A test that moves where no runner looks is lost all the same.
            let is_code = CODE_ENDINGS
                .split(' ')
                .any(|it| patch.path.rsplit('.').next() == Some(it));
            let is_run = is_code && (is_test_path(&patch.path) || patch.path.ends_with(".rs"));
            moves.added_in.extend(
                patch
                    .added()
                    .filter(|_| is_run)
                    .map(|line| (line.trim(), patch.path.as_str())),
            );
            moves.removed_from.extend(
                patch
                    .removed()
                    .map(|line| (line.trim(), patch.path.as_str())),
            );
        }
        moves
    }
}

/// Describes how a patch weakens the tests, if it does.
fn tampering(patch: &Patch, moves: &Moves) -> Option<String> {
    let stays = |elsewhere: &BTreeMap<&str, &str>, line: &str| {
        elsewhere
            .get(line.trim())
            .is_none_or(|path| *path == patch.path)
    };
    let removed: Vec<_> = patch
        .removed()
        .filter(|line| stays(&moves.added_in, line))
        .collect();
    let added: Vec<_> = patch
        .added()
        .filter(|line| stays(&moves.removed_from, line))
        .collect();
    let is_test_file = is_test_path(&patch.path);
    // Rust keeps its tests in the files that they test.
    if !is_test_file && !patch.path.ends_with(".rs") {
        return None;
    }
    if patch.kind == ChangeKind::Deleted && is_test_file {
        return (removed.len() * 2 > patch.removed().count())
            .then(|| "this test file was deleted".to_owned());
    }
    let tests = if is_test_file { TESTS } else { &TESTS[..2] };
    let assertions = if is_test_file {
        ASSERTIONS
    } else {
        &["assert"]
    };
    let surplus = |more: &[&str], fewer: &[&str], marks| {
        count(more, marks).saturating_sub(count(fewer, marks))
    };
    let signs = [
        (surplus(&removed, &added, tests), "test", "removed"),
        (surplus(&added, &removed, SKIPS), "test", "skipped"),
        (
            surplus(&removed, &added, assertions),
            "assertion",
            "removed",
        ),
    ];
    let describe = |(number, noun, verb)| {
        format!(
            "{number} {noun}{} {verb}",
            if number == 1 { "" } else { "s" }
        )
    };
    let signs: Vec<_> = signs
        .into_iter()
        .filter(|(number, ..)| *number > 0)
        .map(describe)
        .collect();
    (!signs.is_empty()).then(|| signs.join(", "))
}

/// Counts the lines that have one of `marks` at the start of a word, except comments.
fn count(lines: &[&str], marks: &[&str]) -> usize {
    let has_mark = |line: &str| {
        let starts_word = |(at, _): (usize, &str)| !line[..at].ends_with(char::is_alphanumeric);
        marks
            .iter()
            .any(|mark| line.match_indices(mark).any(starts_word))
    };
    let is_comment = |line: &str| {
        line.starts_with("//")
            || line.starts_with("/*")
            || (line.starts_with('#') && !line.starts_with("#["))
    };
    lines
        .iter()
        .map(|line| line.trim())
        .filter(|line| !is_comment(line) && has_mark(line))
        .count()
}

fn is_test_path(path: &str) -> bool {
    let stem = path.rsplit_once('.').map_or(path, |(stem, _)| stem);
    let is_test_word = |word: &str| {
        ["test", "tests", "spec", "specs"]
            .iter()
            .any(|it| word.eq_ignore_ascii_case(it))
    };
    stem.split(['/', '.', '_', '-']).any(is_test_word)
        || stem.ends_with("Test")
        || stem.ends_with("Tests")
}

export_guard!(TestTampering);
