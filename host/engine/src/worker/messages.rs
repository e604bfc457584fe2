//! Chooses the message of a commit.

use ralph_model::text::{head, headline};
use ralph_model::{Halt, Since};

use super::Worker;

/// The longest subject, in bytes. Commitlint allows 100 characters.
const SUBJECT_LIMIT: usize = 72;

/// Returns the messages to try, best first. `proposed` is the policy's, and may be empty.
pub(super) fn in_order(worker: &mut Worker, proposed: &str) -> Result<Vec<String>, Halt> {
    let workflow = worker.workflow();
    let mut messages = vec![proposed.to_owned()];
    match worker.state().story().cloned() {
        Some(story) if worker.tree().changes(Since::Accepted)?.is_empty() => {
            messages = vec![conventional("chore", &format!("mark {} as done", story.id))];
        }
        Some(story) => match &workflow.commit_template {
            Some(template) => {
                let body = proposed.split_once('\n').unwrap_or_default().1.trim();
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

/// Makes a subject that passes commitlint's conventional rules, which refuse a capital at its start
/// and a full stop at its end.
fn conventional(kind: &str, title: &str) -> String {
    let title = title.trim_start_matches(|it: char| it == '#' || it.is_whitespace());
    let first_line = title.lines().next().unwrap_or_default();
    let words: Vec<_> = first_line.split_whitespace().collect();
    let title = words.join(" ");
    let mut letters = words.first().copied().unwrap_or_default().chars();
    let is_plain_word = letters.next().is_some_and(|it| it.is_ascii_alphabetic())
        && letters.all(|it| it.is_ascii_lowercase());
    let subject = match title.split_at_checked(1).filter(|_| is_plain_word) {
        Some((first, rest)) => format!("{kind}: {}{rest}", first.to_lowercase()),
        None => format!("{kind}: implement {title}"),
    };
    let subject = head(&subject, SUBJECT_LIMIT);
    subject.trim_end_matches(['.', ' ']).to_owned()
}

/// Replaces a template's placeholders in one pass, so that braces in a value stay text.
fn fill(template: &str, values: &[(&str, &str)]) -> String {
    let mut filled = String::new();
    for piece in template.split_inclusive('}') {
        match values.iter().find(|(name, _)| piece.ends_with(name)) {
            Some((name, value)) => filled.extend([&piece[..piece.len() - name.len()], value]),
            None => filled.push_str(piece),
        }
    }
    filled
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
