//! Reads when a usage limit resets, from the words in which agents say it.

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use ralph_model::{Failure, FailureKind, Reset, elapsed_ms};

/// The words after which a message names the time.
const LEAD_INS: [&str; 3] = ["try again", "resets", "reset"];
const MONTHS: [&str; 12] = [
    "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec",
];
/// How long after a time of day it still means today. The limit has then merely outlasted it.
const JUST_PASSED: SignedDuration = SignedDuration::from_hours(2);

/// Returns the milliseconds until the failure's reset, or zero if that has passed. `local` is the
/// zone of a time that names none.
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
    Some(elapsed_ms(now, at))
}

/// Finds the reset in a whole error message: as Unix seconds after a `|`, or after a lead-in.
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

/// Parses a span such as "in 2 hours", or a time such as "Nov 10, 7pm (UTC)".
fn read(text: &str, now: Timestamp, local: &TimeZone) -> Option<Timestamp> {
    let (before, bracketed) = text.split_once('(').unwrap_or((text, ""));
    let before = before.to_ascii_lowercase();
    let words = pieces(&before);
    if let ["in" | "after", rest @ ..] = &words[..] {
        return now.checked_add(span(rest)?).ok();
    }
    let zone = bracketed
        .split_once(')')
        .and_then(|(name, _)| TimeZone::get(&name.replace(' ', "")).ok())
        .or(words.contains(&"utc").then_some(TimeZone::UTC))
        .unwrap_or_else(|| local.clone());
    let today = now.to_zoned_datetime(zone.clone()).date();
    let time = time_of_day(&words);
    let on = |date: Result<Date, jiff::Error>| {
        let civil = date.ok()?.to_datetime(time.unwrap_or_default());
        zone.to_ambiguous_timestamp(civil).later().ok()
    };
    match month_and_day(&words) {
        Some((month, day, Some(year))) => on(Date::new(year, month, day)),
        Some((month, day, None)) => (-1..=1)
            .filter_map(|offset| on(Date::new(today.year() + offset, month, day)))
            .min_by_key(|at| at.duration_since(now).abs()),
        None if time.is_some() => [today.yesterday(), Ok(today), today.tomorrow()]
            .into_iter()
            .filter_map(on)
            .find(|at| now.duration_since(*at) < JUST_PASSED),
        None => None,
    }
}

/// Splits the start of a text into runs of digits, of letters and of colons, and drops the rest.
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

/// Adds up the leading pairs of a number and a unit, as in "5 days 22 hours".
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

/// Finds the first time such as "15:30", "3:30 pm" or "3pm".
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
        let hour = match half {
            "am" => hour % 12,
            "pm" => hour % 12 + 12,
            _ => hour,
        };
        Time::new(hour, minute.parse().ok()?, 0, 0).ok()
    })
}

/// Finds the first month's name that a day follows, and any year.
fn month_and_day(words: &[&str]) -> Option<(i8, i8, Option<i16>)> {
    let (month, day) = words.windows(2).find_map(|pair| {
        let index = MONTHS.iter().position(|name| pair[0].starts_with(name))?;
        Some((index as i8 + 1, pair[1].parse().ok()?))
    })?;
    let mut years = words.iter().filter(|word| word.len() == 4);
    Some((month, day, years.find_map(|word| word.parse().ok())))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks the reset as read at noon in UTC, which is 14:00 on the machine, on 4 July 2026.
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
                "Weekly limit reached · resets 10am (Asia/Seoul) · \
                 /upgrade to Max or turn on /extra-usage",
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
                "You've hit your usage limit. Upgrade (https://x.test), \
                 or try again in 5 days 22 hours 11 minutes.",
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
                "You have exhausted your capacity on this model. \
                 Your quota will reset after 8h44m7s.",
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
            "You've hit your usage limit. Upgrade or wait for limits to reset \
             (every 5h and every week.).",
            None,
        );
        check(
            "Monthly usage limit reached | resets 99:99, or in 99999999999999 days",
            None,
        );
    }
}
