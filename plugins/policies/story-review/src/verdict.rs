//! A reviewer's verdict, and what it must cover.

use serde::Deserialize;

/// The artifact that the reviewer hands in.
#[derive(Deserialize)]
pub(crate) struct Verdict {
    verdict: String,
    pub summary: String,
    criteria: Vec<Entry>,
}

/// The reviewer's judgement of one criterion.
#[derive(Deserialize)]
struct Entry {
    criterion: String,
    met: bool,
    evidence: String,
}

impl Verdict {
    pub(crate) fn accepts(&self) -> bool {
        self.verdict == "accept"
    }

    /// Returns feedback for the reviewer, if it has left a criterion out or contradicts itself.
    pub(crate) fn objection(&self, criteria: &[String]) -> Option<String> {
        let mut unused: Vec<_> = self
            .criteria
            .iter()
            .map(|entry| words(&entry.criterion))
            .collect();
        let mut wanted: Vec<_> = criteria.iter().collect();
        // A short criterion may be part of a longer one, and must not take that one's entry.
        wanted.sort_by_key(|criterion| std::cmp::Reverse(criterion.len()));
        wanted.retain(|criterion| {
            let index = unused
                .iter()
                .position(|entry| entry.contains(&words(criterion)));
            index.map(|index| unused.remove(index)).is_none()
        });
        if !wanted.is_empty() {
            let lines: String = wanted.iter().flat_map(|it| ["\n- ", it]).collect();
            return Some(format!(
                "`criteria` needs an entry for each of these, copied word for word:{lines}"
            ));
        }
        let unmet = self
            .criteria
            .iter()
            .find(|entry| !entry.met)
            .filter(|_| self.accepts())?;
        Some(format!(
            "You accept the work, and yet find this not met: {}\n\n\
             Work that misses a criterion gets `revise`.",
            unmet.criterion
        ))
    }

    /// Returns feedback for the agent that did the work.
    pub(crate) fn feedback(&self) -> String {
        let unmet = self.criteria.iter().filter(|entry| !entry.met);
        let unmet: String = unmet
            .map(|it| format!("\n- Not met: {} ({})", it.criterion, it.evidence))
            .collect();
        format!(
            "A reviewer has sent the work back.\n\n{}\n{unmet}",
            self.summary
        )
    }
}

/// Returns a text without its case, punctuation and markup.
fn words(text: &str) -> String {
    let words = text
        .split(|it: char| !it.is_alphanumeric())
        .filter(|word| !word.is_empty());
    words
        .flat_map(|word| [" ".to_owned(), word.to_lowercase()])
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(word: &str, entries: &[(&str, bool)]) -> Verdict {
        let entry = |(text, met): &(&str, bool)| Entry {
            criterion: text.to_string(),
            met: *met,
            evidence: "seen".into(),
        };
        Verdict {
            verdict: word.into(),
            summary: String::new(),
            criteria: entries.iter().map(entry).collect(),
        }
    }

    #[test]
    fn each_criterion_needs_an_entry_of_its_own() {
        let criteria = ["It logs in".to_owned(), "It logs in `twice`.".to_owned()];
        let both = [("2. it logs in twice", true), ("It logs in.", true)];
        assert_eq!(verdict("accept", &both).objection(&criteria), None);
        assert!(
            verdict("accept", &both[..1])
                .objection(&criteria)
                .unwrap()
                .ends_with("\n- It logs in")
        );
    }

    #[test]
    fn work_that_misses_a_criterion_cannot_be_accepted() {
        assert!(verdict("accept", &[("a", false)]).objection(&[]).is_some());
        assert_eq!(verdict("revise", &[("a", false)]).objection(&[]), None);
    }
}
