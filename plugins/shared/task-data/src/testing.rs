//! Checks that the trackers' tests share.

use ralph_plugin_sdk::{Status, StoryUpdate};

use crate::{Reading, Remark};

/// A tracker's `read`, with its host's answers filled in.
pub type Read = fn(&str) -> Result<Option<Reading>, Remark>;
/// A tracker's `update`, with its host's answers filled in.
pub type Update = fn(&str, &str, &StoryUpdate) -> Result<String, Remark>;

/// The time of every [`change`].
pub const TIME: &str = "2030-01-02T03:04:05.000Z";

/// Makes an update with no spelling or reason.
pub fn change(status: Status) -> StoryUpdate {
    StoryUpdate {
        status,
        ..crate::source::claim(TIME)
    }
}

/// Reads a text, and sums it up as `A:Done B:Open<A@1 C:skipped`, where `<` is a dependency and `@`
/// a stage. Returns the error instead if there is one, and `none` for another format.
pub fn summary(read: Read, text: &str) -> String {
    let reading = match read(text) {
        Ok(Some(reading)) => reading,
        Ok(None) => return "none".to_owned(),
        Err(error) => return error.locate(text),
    };
    let stories = reading.backlog.stories.iter().zip(&reading.placements);
    let parts = stories.map(|(story, placement)| {
        let status = format!("{:?}", story.status).replace("Status::", "");
        let status = if placement.skipped.is_some() {
            "skipped"
        } else {
            &status
        };
        let dependencies = String::from_iter(story.depends_on.iter().map(|id| format!("<{id}")));
        let stage = placement.stage.map(|stage| format!("@{stage}"));
        format!(
            "{}:{status}{dependencies}{}",
            story.id,
            stage.unwrap_or_default()
        )
    });
    Vec::from_iter(parts).join(" ")
}

/// Asserts that each text's [`summary`] is as given, or starts so if that ends in `…`.
#[track_caller]
pub fn assert_summaries(read: Read, cases: &[(&str, &str)]) {
    for (text, wanted) in cases {
        let found = summary(read, text);
        match wanted.strip_suffix('…') {
            Some(start) => assert!(found.starts_with(start), "{text}\n{found}"),
            None => assert_eq!(found, *wanted, "{text}"),
        }
    }
}

/// Makes a seeded series of updates to a text, with both kinds of line end. Each must read back,
/// change no other story, change nothing if it is repeated, and be undone by the earlier status.
/// Undoing must bring back every byte, apart from what `forget` takes out of a text.
pub fn check_updates(read: Read, update: Update, text: &str, forget: fn(&str) -> String) {
    let stories = |text: &str| {
        let reading = read(text).expect("it is valid").expect("it has the format");
        reading.backlog.stories
    };
    let crlf = text.replace('\n', "\r\n");
    assert_eq!(summary(read, &crlf), summary(read, text));
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut text = if seed % 2 == 0 { text } else { &crlf }.to_owned();
        for _ in 0..8 {
            let before = stories(&text);
            let index = random.usize(..before.len());
            let story = &before[index];
            let write = |text: &str, change: &StoryUpdate| {
                update(text, &story.id, change).expect("it is there")
            };
            let status = [
                Status::Open,
                Status::InProgress,
                Status::Done,
                Status::Blocked,
            ][random.usize(..4)];
            let written = write(&text, &change(status));
            assert_eq!(write(&written, &change(status)), written, "seed {seed}");
            let bare_line_ends = written.replace("\r\n", "").contains('\n');
            assert!(seed % 2 == 0 || !bare_line_ends, "seed {seed}: {written:?}");
            for (place, (old, new)) in before.iter().zip(stories(&written)).enumerate() {
                assert_eq!(
                    (&old.id, &old.title, old.terms),
                    (&new.id, &new.title, new.terms)
                );
                let is_right = match status {
                    _ if place != index => new.status == old.status,
                    Status::Open | Status::Done => new.status == status,
                    // Not every format can hold the others.
                    _ => [status, Status::Open, old.status].contains(&new.status),
                };
                assert!(
                    is_right,
                    "seed {seed}: {status:?} for {}\n{written}",
                    story.id
                );
            }
            let back = StoryUpdate {
                word: story.word.clone(),
                ..change(story.status)
            };
            assert_eq!(
                forget(&write(&written, &back)),
                forget(&text),
                "seed {seed}"
            );
            text = written;
        }
    }
}
