//! Chooses the message of a commit.

use ralph_model::text::{head, headline};
use ralph_model::{Halt, Since};

use super::Worker;

/// The longest subject, in bytes. Commitlint allows 100 characters.
const SUBJECT_LIMIT: usize = 72;

/// The messages to try, best first. `proposed` may be empty.
pub(super) fn in_order(worker: &mut Worker, proposed: &str) -> Result<Vec<String>, Halt> {
    let workflow = worker.workflow();
    let mut messages = vec![proposed.to_owned()];
    match worker.state().story().cloned() {
        Some(story) if worker.tree().changes(Since::Accepted)?.is_empty() => {
            messages = vec![conventional("chore", &format!("mark {} as done", story.id))];
        }
        Some(story) => match &workflow.commit_template {
            Some(template) => {
                let body = proposed
                    .split_once('\n')
                    .map_or("", |(_, body)| body.trim());
                let title = headline(&story.title, SUBJECT_LIMIT);
                let values = [("{id}", &*story.id), ("{title}", &title), ("{body}", body)];
                messages = vec![fill(template, &values)];
            }
            None => messages.push(conventional("feat", &story.title)),
        },
        None if workflow.repeat.is_some() => messages.push(conventional("feat", &workflow.task)),
        // A pipeline has a phase that writes the message, and that gets any refusal of it.
        None => return Ok(messages),
    }
    messages.retain(|message| !message.trim().is_empty());
    Ok(messages)
}

/// A subject that passes commitlint's conventional rules, which refuse a capital at its start and
/// a full stop at its end.
fn conventional(kind: &str, title: &str) -> String {
    let title = title.trim_start_matches(|it: char| it == '#' || it.is_whitespace());
    let words: Vec<_> = title
        .lines()
        .next()
        .unwrap_or_default()
        .split_whitespace()
        .collect();
    let title = words.join(" ");
    let mut letters = words.first().copied().unwrap_or_default().chars();
    let is_plain_word = letters.next().is_some_and(|it| it.is_ascii_alphabetic())
        && letters.all(|it| it.is_ascii_lowercase());
    let subject = match title.split_at_checked(1).filter(|_| is_plain_word) {
        Some((first, rest)) => format!("{kind}: {}{rest}", first.to_lowercase()),
        None => format!("{kind}: implement {title}"),
    };
    head(&subject, SUBJECT_LIMIT)
        .trim_end_matches(['.', ' '])
        .to_owned()
}

/// In one pass, so that braces in a value stay text.
fn fill(template: &str, values: &[(&str, &str)]) -> String {
    let fill_end = |piece: &str| {
        let filled =
            |(name, value): &(&str, &str)| Some(piece.strip_suffix(name)?.to_owned() + value);
        values
            .iter()
            .find_map(filled)
            .unwrap_or_else(|| piece.to_owned())
    };
    template.split_inclusive('}').map(fill_end).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_becomes_a_conventional_subject() {
        for (title, subject) in [
            ("Add OAuth login.", "feat: add OAuth login"),
            ("OAuth login", "feat: implement OAuth login"),
            ("# Story 1\nmore", "feat: story 1"),
            ("Écrire", "feat: implement Écrire"),
            ("", "feat: implement"),
        ] {
            assert_eq!(conventional("feat", title), subject);
        }
        assert!(conventional("feat", &"word ".repeat(50)).len() <= SUBJECT_LIMIT);
    }

    #[test]
    fn a_value_is_never_taken_for_a_placeholder() {
        assert_eq!(
            fill(
                "[{id}] {title} {x}",
                &[("{id}", "{title}"), ("{title}", "T")]
            ),
            "[{title}] T {x}"
        );
    }
}
