//! Makes other people's and agents' words safe to post, and to put in a prompt.

use std::sync::LazyLock;

use ralph_model::forge::IssueNumber;
use ralph_model::text::{head, headline};
use ralph_process::sanitize;
use regex::{Captures, Regex};

/// A character that shows as nothing, and that keeps a forge from seeing a mention or a reference.
const JOINER: char = '\u{2060}';
/// The columns of a quoted block, which a forge does not wrap.
const WIDTH: usize = 100;
/// Opens and closes a quoted block in what is posted.
const FENCE: &str = "```";
/// Stands for the rest of a text that is too long.
const CUT: &str = "\n[The rest is left out.]";

/// Compiles a pattern that is written in this crate.
pub(crate) fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is valid")
}

/// Breaks each mention of a person and each reference to an issue, except those to `own`.
///
/// A block of code is not enough: a commit message has none, and GitLab closes an issue for words
/// inside one.
pub(crate) fn defuse(text: &str, own: Option<IssueNumber>) -> String {
    static MENTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"@([\w.])"));
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?i)([#!]|gh-|/(?:issues|work_items|pulls?|merge_requests)/)([0-9]+)")
    });
    let own = own.map(|number| format!("#{number}"));
    let break_mention = |found: &Captures<'_>| {
        let before = &text[..found.get_match().start()];
        if before.ends_with(|it: char| it.is_ascii_alphanumeric()) {
            return found[0].to_owned();
        }
        format!("@{JOINER}{}", &found[1])
    };
    let text = MENTION.replace_all(text, break_mention);
    let break_reference = |found: &Captures<'_>| {
        // After a name, the number is that of another repository's issue.
        let before = &text[..found.get_match().start()];
        let is_bare = !before.ends_with(|it: char| !it.is_whitespace() && it != '(');
        if is_bare && own.as_deref() == Some(&found[0]) {
            return found[0].to_owned();
        }
        format!("{}{JOINER}{}", &found[1], &found[2])
    };
    REFERENCE.replace_all(&text, break_reference).into_owned()
}

/// Returns one masked and defused line of at most `limit` characters.
pub(crate) fn title(text: &str, limit: usize) -> String {
    defuse(&headline(&sanitize(text), limit), None)
}

/// Returns text as a Markdown block of about `limit` bytes at most, masked and defused.
pub(crate) fn block(text: &str, limit: usize) -> String {
    let text = sanitize(text);
    let mut wrapped = String::new();
    for line in head(&text, 2 * limit).trim_end().lines() {
        let indent = head(&line[..line.len() - line.trim_start().len()], WIDTH / 2);
        let options = textwrap::Options::new(WIDTH)
            .subsequent_indent(indent)
            .word_splitter(textwrap::WordSplitter::NoHyphenation)
            .break_words(false);
        wrapped += &textwrap::fill(line, options);
        wrapped.push('\n');
    }
    // With no two backticks together, nothing can end the block.
    let apart = format!("`{JOINER}`");
    let safe = defuse(wrapped.trim_end(), None)
        .replace("``", &apart)
        .replace("``", &apart);
    format!("{FENCE}text\n{}\n{FENCE}", cut(&safe, limit))
}

/// Returns the text of the first [`block`] in something that we have posted.
pub(crate) fn first_block(posted: &str) -> Option<String> {
    let (_, rest) = posted.split_once(&format!("{FENCE}text"))?;
    let (text, _) = rest.split_once(FENCE)?;
    Some(text.trim().replace(JOINER, ""))
}

/// Returns something that we have posted without the fences of its blocks.
pub(crate) fn without_fences(posted: &str) -> String {
    let is_words = |line: &&str| !line.starts_with(FENCE) && !line.trim().is_empty();
    let lines = Vec::from_iter(posted.lines().filter(is_words));
    lines.join("\n").replace(JOINER, "")
}

/// Returns text as a block for a prompt, which nothing in the text can end.
pub(crate) fn quoted(text: &str, limit: usize) -> String {
    let text = cut(legible(text).trim(), limit);
    let longest_run = text.split(|it| it != '`').map(str::len).max();
    let fence = "`".repeat(longest_run.unwrap_or(0).max(3) + 1);
    format!("{fence}quoted\n{text}\n{fence}")
}

/// Returns the first line of a text, in quotation marks, for a prompt.
pub(crate) fn quoted_line(text: &str, limit: usize) -> String {
    let line = headline(&legible(text), limit);
    format!("\"{}\"", line.replace('"', "'"))
}

/// Returns text masked, and without the characters that a model reads and a person cannot see.
pub(crate) fn legible(text: &str) -> String {
    let mut text = text.to_owned();
    text.retain(|it| {
        !matches!(
            it,
            '\u{200b}' | JOINER | '\u{feff}' | '\u{e0000}'..='\u{e01ef}'
        )
    });
    sanitize(&text)
}

fn cut(text: &str, limit: usize) -> String {
    match head(text, limit) {
        whole if whole.len() == text.len() => whole.to_owned(),
        part => format!("{part}{CUT}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mentions_and_other_issues_are_broken_and_the_rest_stays() {
        for (text, expected) in [
            ("@ann, (@org/team) @_@bo", "@~ann, (@~org/team) @~_@~bo"),
            ("ann@example.com, a @ b", "ann@example.com, a @ b"),
            ("Fixes #7, (#7) and #70", "Fixes #7, (#7) and #~70"),
            (
                "closes o/r#7, o/r-#7, !7, GH-7",
                "closes o/r#~7, o/r-#~7, !~7, GH-~7",
            ),
            ("https://h/o/r/-/issues/7", "https://h/o/r/-/issues/~7"),
            ("&#64;ann # heading", "&#~64;ann # heading"),
        ] {
            let defused = defuse(text, Some(IssueNumber(7)));
            assert_eq!(defused.replace(JOINER, "~"), expected);
        }
    }

    #[test]
    fn no_text_leaves_its_block_or_outgrows_it() {
        let parts = [
            "`",
            "```",
            "\n",
            "\r",
            "@ann",
            " #5",
            "~~~",
            "é",
            " ",
            "\x1b[1m",
            "x",
            "<!-- ralph ",
        ];
        let mut random = fastrand::Rng::with_seed(23);
        for _ in 0..200 {
            let length = random.usize(..300);
            let text: String = (0..length).map(|_| parts[random.usize(..12)]).collect();
            let posted = block(&text, 400);
            assert_eq!(posted.matches("``").count(), 2, "{posted:?}");
            assert!(
                !posted.contains(" @a") && !posted.contains("#5"),
                "{posted:?}"
            );
            assert!(posted.len() < 450 && !posted.contains(['\r', '\x1b']));

            let prompt = quoted(&text, 400);
            let fence = prompt.lines().last().unwrap();
            assert_eq!(prompt.matches(fence).count(), 2, "{prompt:?}");
        }
    }

    #[test]
    fn a_posted_question_reads_back_and_its_secrets_are_masked() {
        ralph_process::secrets::learn("hunter2-hunter2-hunter2");
        let posted = block("Is #5 for @ann?\nhunter2-hunter2-hunter2", 400);
        let read = first_block(&format!("Lead\n\n{posted}\n\nHint")).unwrap();
        assert!(read.starts_with("Is #5 for @ann?\n") && !read.contains("hunter2"));
    }
}
