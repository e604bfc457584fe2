//! Reads when a usage limit resets, from the words in which agents say it.

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::{Failure, FailureKind, Reset};

const LEAD_INS: [&str; 3] = ["try again", "resets", "reset"];
const MONTHS: [&str; 12] = [
    "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec",
];
/// A time of day that passed less long ago is not tomorrow's: the limit has outlasted it.
const JUST_PASSED: SignedDuration = SignedDuration::from_hours(2);

/// Milliseconds until the failure's reset, zero if that has passed. `local` is for a time that
/// names no zone.
pub fn wait_ms(failure: &Failure, now: Timestamp, local: &TimeZone) -> Option<u64> {
    let at = match &failure.reset {
        Some(Reset::AfterMs(ms)) => return Some(*ms),
        Some(Reset::At(ms)) => Timestamp::from_millisecond(i64::try_from(*ms).ok()?).ok()?,
        Some(Reset::WallClock(text)) => read(text, now, local)?,
        None if failure.kind == FailureKind::UsageLimit => {
            in_message(&failure.message, now, local)?
        }
        None => return None,
    };
    Some(u64::try_from(at.duration_since(now).as_millis()).unwrap_or(0))
}

fn in_message(message: &str, now: Timestamp, local: &TimeZone) -> Option<Timestamp> {
    let message = message.split_whitespace().collect::<Vec<_>>().join(" ");
    let epoch = message
        .split_once('|')
        .and_then(|(_, rest)| pieces(rest).first()?.parse().ok());
    if let Some(seconds) = epoch.filter(|seconds| *seconds > 1_000_000_000) {
        return Timestamp::from_second(seconds).ok();
    }
    let lower = message.to_ascii_lowercase();
    LEAD_INS
        .iter()
        .find_map(|lead| read(&message[lower.find(lead)? + lead.len()..], now, local))
}

fn read(text: &str, now: Timestamp, local: &TimeZone) -> Option<Timestamp> {
    let (before, bracketed) = text.split_once('(').unwrap_or((text, ""));
    let before = before.to_ascii_lowercase();
    let words = pieces(&before);
    if let ["in" | "after", rest @ ..] = &words[..] {
        return now.checked_add(span(rest)?).ok();
    }
    let named = bracketed
        .split_once(')')
        .and_then(|(name, _)| TimeZone::get(&name.replace(' ', "")).ok());
    let zone = named
        .or(words.contains(&"utc").then_some(TimeZone::UTC))
        .unwrap_or_else(|| local.clone());
    let (today, time) = (
        now.to_zoned_datetime(zone.clone()).date(),
        time_of_day(&words),
    );
    let at = |date: Date| {
        zone.to_ambiguous_timestamp(date.to_datetime(time.unwrap_or_default()))
            .later()
            .ok()
    };
    match month_and_day(&words) {
        Some((month, day, Some(year))) => at(Date::new(year, month, day).ok()?),
        Some((month, day, None)) => {
            let years =
                [-1, 0, 1].map(|offset| at(Date::new(today.year() + offset, month, day).ok()?));
            years
                .into_iter()
                .flatten()
                .min_by_key(|it| it.duration_since(now).abs())
        }
        None => {
            let days =
                time.map(|_| [today.yesterday().ok(), Some(today), today.tomorrow().ok()])?;
            days.into_iter()
                .filter_map(|day| at(day?))
                .find(|it| now.duration_since(*it) < JUST_PASSED)
        }
    }
}

/// Runs of digits, runs of letters, and colons.
fn pieces(text: &str) -> Vec<&str> {
    let class = |byte: &u8| {
        [
            byte.is_ascii_digit(),
            byte.is_ascii_alphabetic(),
            *byte == b':',
        ]
    };
    let runs = text.as_bytes().chunk_by(|a, b| class(a) == class(b));
    runs.filter(|run| class(&run[0]).contains(&true))
        .filter_map(|run| std::str::from_utf8(run).ok())
        .take(24)
        .collect()
}

fn span(words: &[&str]) -> Option<SignedDuration> {
    let words: Vec<_> = words.iter().filter(|word| **word != "and").collect();
    let seconds = words.chunks_exact(2).map_while(|pair| {
        let unit = match pair[1].trim_end_matches('s') {
            "d" | "day" => 86_400,
            "h" | "hr" | "hour" => 3600,
            "m" | "min" | "minute" if *pair[1] != "ms" => 60,
            "" | "sec" | "second" => 1,
            _ => return None,
        };
        Some(i64::from(pair[0].parse::<u32>().ok()?) * unit)
    });
    seconds.reduce(|a, b| a + b).map(SignedDuration::from_secs)
}

fn time_of_day(words: &[&str]) -> Option<Time> {
    (0..words.len()).find_map(|at| {
        let (hour, minute, half) = match words[at..] {
            [hour, ":", minute, ":", _, half @ ("am" | "pm"), ..]
            | [hour, ":", minute, half @ ("am" | "pm"), ..] => (hour, minute, half),
            [hour, ":", minute, ..] => (hour, minute, ""),
            [hour, half @ ("am" | "pm"), ..] => (hour, "0", half),
            _ => return None,
        };
        let hour: i8 = hour.parse().ok()?;
        let hour = if half.is_empty() {
            hour
        } else {
            hour % 12 + if half == "pm" { 12 } else { 0 }
        };
        Time::new(hour, minute.parse().ok()?, 0, 0).ok()
    })
}

fn month_and_day(words: &[&str]) -> Option<(i8, i8, Option<i16>)> {
    let date = words.windows(2).find_map(|pair| {
        let month = MONTHS
            .iter()
            .zip(1..)
            .find(|(name, _)| pair[0].starts_with(**name))?
            .1;
        Some((month, pair[1].parse().ok()?))
    });
    let year = words
        .iter()
        .filter(|word| word.len() == 4)
        .find_map(|word| word.parse().ok());
    date.map(|(month, day)| (month, day, year))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// It is noon in UTC and 14:00 on the machine, on 4 July 2026.
    #[track_caller]
    fn check(message: &str, expected: Option<&str>) {
        let now: Timestamp = "2026-07-04T12:00:00Z".parse().unwrap();
        let wait = wait_ms(
            &Failure::new(FailureKind::UsageLimit, message),
            now,
            &TimeZone::get("Europe/Berlin").unwrap(),
        );
        let at = wait.map(|ms| {
            (now + SignedDuration::from_millis(ms as i64))
                .strftime("%m-%d %H:%M:%S")
                .to_string()
        });
        assert_eq!(
            at.as_deref().map(|it| it.strip_suffix(":00").unwrap_or(it)),
            expected,
            "{message}"
        );
    }

    #[test]
    fn every_known_wording_gives_its_time() {
        for (message, expected) in [
            ("Claude AI usage limit reached|1783170000", "07-04 13:00"),
            (
                "Claude usage limit reached. Your limit will reset at 3pm (America/Santiago).",
                "07-04 19:00",
            ),
            ("5-hour limit reached ∙ resets 2am", "07-05 00:00"),
            (
                "Weekly limit reached · resets 10am (Asia/Seoul) · /upgrade to Max or turn on /extra-usage",
                "07-05 01:00",
            ),
            (
                "You've hit your limit · resets 10pm (America/New_York)",
                "07-05 02:00",
            ),
            (
                "You’ve hit your session limit · resets\n 7:30pm (Asia/\nNicosia)",
                "07-04 16:30",
            ),
            (
                "You've hit your weekly limit · resets Nov 10, 7pm (UTC)",
                "11-10 19:00",
            ),
            (
                "You've hit your weekly limit · resets Aug 21 at 3pm (UTC)",
                "08-21 15:00",
            ),
            (
                "You're out of extra usage · resets 12pm (Etc/GMT+5)",
                "07-04 17:00",
            ),
            (
                "You've hit your usage limit. Upgrade (https://x.test), or try again in 5 days 22 hours 11 minutes.",
                "07-10 10:11",
            ),
            (
                "You've hit your usage limit. Purchase more credits or try again at 5:02 PM.",
                "07-04 15:02",
            ),
            (
                "You've hit your usage limit. Upgrade or try again at Jul 5th, 2026 8:19 PM.",
                "07-05 18:19",
            ),
            (
                "You've hit your usage limit. Upgrade or try again at Aug 20, 2026, 7:38 AM",
                "08-20 05:38",
            ),
            (
                "Weekly usage limit reached. Resets in 4 days.",
                "07-08 12:00",
            ),
            ("Usage limit reached. Resets in 13min.", "07-04 12:13"),
            (
                "You have exhausted your capacity on this model. Your quota will reset after 8h44m7s.",
                "07-04 20:44:07",
            ),
        ] {
            check(message, Some(expected));
        }
    }

    #[test]
    fn a_time_that_has_just_passed_is_now_and_not_tomorrow() {
        check(
            "You've hit your limit · resets 11:55am (UTC)",
            Some("07-04 12:00"),
        );
        check(
            "You've hit your limit · resets Jul 3, 9am (UTC)",
            Some("07-04 12:00"),
        );
        check(
            "You've hit your limit · resets 9am (UTC)",
            Some("07-05 09:00"),
        );
    }

    #[test]
    fn words_that_give_no_time_give_none() {
        check(
            "You've hit your usage limit. Upgrade or wait for limits to reset (every 5h and every week.).",
            None,
        );
        check(
            "Monthly usage limit reached | resets 99:99, or in 99999999999999 days",
            None,
        );
    }
}
