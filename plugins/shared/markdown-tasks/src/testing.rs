//! Assertions that hold for every format, for the trackers' tests and the fuzz target.

use ralph_plugin_sdk::{Status, Story, StoryUpdate};

use crate::{Document, Format};

/// The statuses that a run writes.
pub const STATUSES: [Status; 4] = [
    Status::Open,
    Status::InProgress,
    Status::Done,
    Status::Blocked,
];

/// Parses a file that must be valid.
pub fn parse<F: Format>(content: &str) -> Document<'_> {
    Document::parse::<F>(content).unwrap_or_else(|error| panic!("{error}\n{content}"))
}

/// Returns the stories in brief, such as `A Done @1; B Open @2 <A (optional)`: each with its id,
/// status, stage, dependencies and reason for being skipped.
pub fn outline<F: Format>(content: &str) -> String {
    let document = parse::<F>(content);
    let stories = document
        .backlog()
        .stories
        .into_iter()
        .zip(document.placements(false));
    let briefs = stories.map(|(story, placement)| {
        let status = format!("{:?}", story.status).replace("Status::", "");
        let mut words = vec![story.id, status];
        words.extend(placement.stage.map(|stage| format!("@{stage}")));
        words.extend(story.depends_on.iter().map(|id| format!("<{id}")));
        words.extend(placement.skipped.map(|reason| format!("({reason})")));
        words.join(" ")
    });
    Vec::from_iter(briefs).join("; ")
}

/// Returns the file with a story's status changed.
pub fn set<F: Format>(content: &str, id: &str, status: Status) -> String {
    write::<F>(content, id, status, None)
}

fn write<F: Format>(content: &str, id: &str, status: Status, word: Option<String>) -> String {
    let update = StoryUpdate {
        status,
        word,
        reason: None,
        at: String::new(),
    };
    let written = parse::<F>(content).update(id, &update);
    written.expect("a story that was read can be updated")
}

/// Asserts that a status can be written twice, read and put back, and that nothing else changes.
/// Returns the file with that status.
pub fn assert_update<F: Format>(content: &str, index: usize, status: Status) -> String {
    let before = parse::<F>(content).backlog();
    let Story { id, word, .. } = &before.stories[index];
    parse::<F>(content)
        .describe(id)
        .expect("a story that was read can be described");
    let written = set::<F>(content, id, status);
    assert_eq!(
        set::<F>(&written, id, status),
        written,
        "a second update differs"
    );
    assert_eq!(without_marks::<F>(&written), without_marks::<F>(content));

    let mut after = parse::<F>(&written).backlog();
    let story = &mut after.stories[index];
    assert_eq!(
        story.status == Status::Done,
        status == Status::Done,
        "{written}"
    );
    story.status = before.stories[index].status;
    story.word.clone_from(word);
    story.reason.clone_from(&before.stories[index].reason);
    assert_eq!(
        format!("{after:?}"),
        format!("{before:?}"),
        "more than a status has changed"
    );

    let restored = write::<F>(&written, id, before.stories[index].status, word.clone());
    let restored = parse::<F>(&restored).backlog();
    assert_eq!(
        format!("{restored:?}"),
        format!("{before:?}"),
        "it was not put back"
    );
    written
}

fn without_marks<F: Format>(content: &str) -> String {
    let mut rest = String::new();
    let mut copied = 0;
    for checkbox in parse::<F>(content)
        .lines
        .iter()
        .filter_map(|it| it.checkbox())
    {
        let start = checkbox.mark.as_ptr().addr() - content.as_ptr().addr();
        rest += &content[copied..start];
        copied = start + checkbox.mark.len();
    }
    rest + &content[copied..]
}

/// Returns a file in each of the ways that people save or type it.
fn variants(content: &str) -> Vec<String> {
    let changes = [
        ("\n", "\n"),
        ("\n", "\r\n"),
        ("\n", "\r"),
        ("\n", "  \n"),
        ("  ", "\t"),
        ("  ", "    "),
        ("  ", "\u{a0}\u{a0}"),
        ("] ", "]\u{a0}"),
        ("\n", "\x1b[0m\n"),
        ("\n-", "\n\x1b[1;31m-"),
        ("\n-", "\n\u{feff}-"),
        ("- ", "* "),
        ("- ", "+ "),
        ("- ", "• "),
        ("- [", "1. ["),
        ("- [", "-["),
        ("- [", "-\t["),
        ("- [", "["),
        ("[ ]", "[]"),
        ("[ ]", "\\[ \\]"),
        ("[x]", "[X]"),
        ("[x]", "[ x ]"),
        ("[P]", "[p]"),
        ("Task", "TASK"),
        ("depends on", "Depends On"),
    ];
    let mut variants = Vec::from(changes.map(|(from, to)| content.replace(from, to)));
    variants.extend([format!("\u{feff}{content}"), content.trim_end().to_owned()]);
    variants
}

/// Asserts that a file is recognised and has this [`outline`] however it is saved, that each story
/// can be ticked and put back to the byte, and that seeded runs of updates hold.
pub fn assert_reads<F: Format>(content: &str, expected: &str) {
    for (seed, variant) in (0..).zip(variants(content)) {
        assert!(Document::recognises::<F>("file.md", &variant), "{variant}");
        assert_eq!(outline::<F>(&variant), expected, "{variant}");
        let stories = parse::<F>(&variant).backlog().stories;
        let mut random = fastrand::Rng::with_seed(seed);
        let mut file = variant.clone();
        for _ in 0..8 {
            let status = STATUSES[random.usize(..STATUSES.len())];
            file = assert_update::<F>(&file, random.usize(..stories.len()), status);
        }
    }
    for story in parse::<F>(content).backlog().stories {
        let done = set::<F>(content, &story.id, Status::Done);
        assert_eq!(
            write::<F>(&done, &story.id, story.status, story.word),
            content
        );
    }
}

/// Asserts that the last of 10,000 tasks, which `task` writes from their numbers, can be ticked.
pub fn assert_handles_many<F: Format>(task: impl Fn(usize) -> String) {
    let content = String::from_iter((1..=10_000).map(task));
    let document = parse::<F>(&content);
    let stories = document.backlog().stories;
    assert_eq!(stories.len(), 10_000);
    let id = &stories[9_999].id;
    assert!(document.describe(id).is_ok());
    let written = set::<F>(&content, id, Status::Done);
    let changed = content
        .bytes()
        .zip(written.bytes())
        .position(|(a, b)| a != b);
    assert_eq!(changed, content.rfind("[ ]").map(|at| at + 1));
}
