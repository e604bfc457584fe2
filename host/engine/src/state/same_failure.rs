//! Counts how often in a row a check has failed in the same way.

use ralph_model::CheckReport;

const TIME_UNITS: [&str; 7] = ["s", "ms", "µs", "ns", "sec", "secs", "seconds"];

/// The failure with which the latest iterations have ended.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct SameFailure {
    pub report: Option<CheckReport>,
    pub count: u32,
}

impl SameFailure {
    /// What it is after one more iteration, which has left this check failing, or none.
    pub(crate) fn after(&self, failing: Option<&CheckReport>) -> Self {
        let is_same = self.report.as_ref().zip(failing).is_some_and(|(old, new)| {
            old.name == new.name && signature(&old.output_tail) == signature(&new.output_tail)
        });
        let count = if is_same {
            self.count + 1
        } else {
            u32::from(failing.is_some())
        };
        Self {
            report: failing.cloned(),
            count,
        }
    }

    /// Says what fails, with its output, if it has done so `limit` times. Zero is no limit.
    pub(crate) fn beyond(&self, limit: u32) -> Option<String> {
        let CheckReport {
            name, output_tail, ..
        } = self
            .report
            .as_ref()
            .filter(|_| limit > 0 && self.count >= limit)?;
        let output = ralph_model::text::tail(output_tail, 1500);
        Some(format!(
            "`{name}` has failed in the same way for {} iterations:\n{output}",
            self.count
        ))
    }
}

/// An output without what differs from one run to the next: times, addresses, process ids,
/// temporary paths and the order of its lines. Counts stay, since fewer failures are progress.
fn signature(output: &str) -> Vec<Vec<&str>> {
    let mut lines: Vec<_> = output.lines().map(steady_words).collect();
    lines.sort();
    lines
}

fn steady_words(line: &str) -> Vec<&str> {
    let words: Vec<_> = line.split_whitespace().collect();
    let is_unit =
        |word: &str| TIME_UNITS.contains(&word.trim_matches(|it: char| !it.is_alphabetic()));
    let varies = |index: usize, word: &str| {
        let is_digit = |it: char| it.is_ascii_digit();
        let is_clock = word.matches(':').count() >= 2 && word.starts_with(is_digit);
        let is_id = word
            .split(|it| !is_digit(it))
            .any(|digits| digits.len() >= 5)
            || (word.starts_with('(') && word.ends_with(')'));
        let is_duration = is_unit(word) || words.get(index + 1).is_some_and(|next| is_unit(next));
        // A rule's length depends on the time that is written in it.
        let is_rule = word.len() > 3 && word.chars().all(|it| "=-_".contains(it));
        is_rule
            || word.contains("tmp/")
            || (word.contains(is_digit)
                && (is_clock || is_id || is_duration || word.contains("0x")))
    };
    words
        .iter()
        .enumerate()
        .filter(|(index, word)| !varies(*index, word))
        .map(|(_, word)| *word)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_and_addresses_make_no_difference_and_counts_do() {
        for (one, other, is_same) in [
            (
                "===== 1 failed in 0.03s ====",
                "==== 1 failed in 10.5s ====",
                true,
            ),
            (
                "Start at 10:01:02\nDuration 312ms (setup 4 ms)",
                "Start at 10:05:09\nDuration 1.2s (setup 9 ms)",
                true,
            ),
            (
                "thread 'a' (812) <A at 0x7f01> /tmp/x",
                "thread 'a' (97) <A at 0x55aa> /tmp/y",
                true,
            ),
            ("a fails\nb fails", "b fails\na fails", true),
            ("5 failed in 1s", "4 failed in 1s", false),
            ("a.py:3: assert 1 == 2", "a.py:3: assert 3 == 2", false),
        ] {
            assert_eq!(signature(one) == signature(other), is_same, "{one}");
        }
    }
}
