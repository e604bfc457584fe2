//! Counts how often in a row a check has failed in the same way.

use ralph_model::CheckReport;

/// The units by which a number in a check's output is known to be a duration.
const TIME_UNITS: [&str; 7] = ["s", "ms", "µs", "ns", "sec", "secs", "seconds"];

/// The failure with which the latest iterations have ended.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct SameFailure {
    /// The failing check's latest report.
    pub report: Option<CheckReport>,
    /// How many iterations in a row have ended with it.
    pub count: u32,
}

impl SameFailure {
    /// Returns the count after one more iteration, which has left this check failing, or none.
    pub(crate) fn after(&self, failing: Option<&CheckReport>) -> Self {
        let Some(new) = failing else {
            return Self::default();
        };
        let is_same = self.report.as_ref().is_some_and(|old| {
            old.name == new.name && signature(&old.output_tail) == signature(&new.output_tail)
        });
        Self {
            report: Some(new.clone()),
            count: if is_same { self.count + 1 } else { 1 },
        }
    }

    /// Says what fails, with its output, if it has done so `limit` times. Zero is no limit.
    pub(crate) fn beyond(&self, limit: u32) -> Option<String> {
        let report = self.report.as_ref()?;
        let output = ralph_model::text::tail(&report.output_tail, 1500);
        (limit > 0 && self.count >= limit).then(|| {
            format!(
                "`{}` has failed in the same way for {} iterations:\n{output}",
                report.name, self.count
            )
        })
    }
}

/// Returns an output without what differs from one run to the next: times, addresses, process ids,
/// temporary paths and the order of its lines. Counts stay, since fewer failures are progress.
fn signature(output: &str) -> Vec<Vec<&str>> {
    let mut lines: Vec<_> = output.lines().map(steady_words).collect();
    lines.sort();
    lines
}

/// Returns the words of a line that are the same on every run.
fn steady_words(line: &str) -> Vec<&str> {
    let mut words = line.split_whitespace().peekable();
    let mut steady = Vec::new();
    while let Some(word) = words.next() {
        if !varies(word, words.peek().unwrap_or(&"")) {
            steady.push(word);
        }
    }
    steady
}

/// Whether a word, which is followed by `next`, is likely to differ from run to run.
fn varies(word: &str, next: &str) -> bool {
    let is_digit = |letter: char| letter.is_ascii_digit();
    let is_unit =
        |word: &str| TIME_UNITS.contains(&word.trim_matches(|it: char| !it.is_alphabetic()));
    let is_clock = word.matches(':').count() >= 2 && word.starts_with(is_digit);
    let has_long_number = word.split(|it| !is_digit(it)).any(|run| run.len() >= 5);
    let is_id = has_long_number || (word.starts_with('(') && word.ends_with(')'));
    let is_varying_number = word.contains(is_digit)
        && (is_clock || is_id || is_unit(word) || is_unit(next) || word.contains("0x"));
    // The length of a ruled line depends on the time that is written in it.
    let is_ruled_line = word.len() > 3 && word.chars().all(|it| "=-_".contains(it));
    is_varying_number || is_ruled_line || word.contains("tmp/")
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
