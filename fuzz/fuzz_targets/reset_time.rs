//! Telling a usage limit by its words, and reading when it resets.
#![no_main]

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use ralph_engine::reset::wait_ms;
use ralph_fuzz::{Dice, stretched};
use ralph_model::{Failure, FailureKind, Reset};

/// With clocks that change by an hour, by half of one, at midnight, and never.
const ZONES: [&str; 6] = [
    "Europe/Berlin",
    "Australia/Lord_Howe",
    "America/Santiago",
    "America/Argentina/Buenos_Aires",
    "Etc/GMT-14",
    "UTC",
];
const MINUTES_A_DAY: usize = 24 * 60;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut dice = Dice::new(input);
    let stretched = stretched(input);
    let message = String::from_utf8_lossy(stretched.as_deref().unwrap_or(input));
    // From 2026 to 2036.
    let now = Timestamp::constant(1_767_225_600, 0) + minutes(dice.below(3653 * MINUTES_A_DAY));
    let local = TimeZone::get(dice.pick(&ZONES)).expect("a known zone");
    let wait = |text: &str| wait_ms(&Failure::new(FailureKind::UsageLimit, text), now, &local);

    ralph_plugin_sdk::Failure::of_provider(None, &*message);
    let reset = Some(Reset::WallClock(message.to_string()));
    wait_ms(
        &Failure {
            reset,
            ..Failure::new(FailureKind::UsageLimit, "")
        },
        now,
        &local,
    );

    let found = wait(&message);
    assert!(found.is_none() || message.contains(|it: char| it.is_ascii_digit()));
    assert_eq!(
        wait(&message.to_ascii_uppercase()),
        found,
        "the case matters"
    );
    assert_eq!(
        wait(&message.replace(' ', "\n  ")),
        found,
        "wrapping matters"
    );

    let (words, ahead, slack) = wording(&mut dice, now, &local);
    let found = wait(&words).map(|ms| SignedDuration::from_millis(ms as i64));
    assert!(
        found.is_some_and(|it| (ahead..=ahead + slack).contains(&it)),
        "{words} at {now}"
    );
});

/// A reset as an agent would put it, how far ahead that is, and how much later it may be read.
fn wording(
    dice: &mut Dice,
    now: Timestamp,
    local: &TimeZone,
) -> (String, SignedDuration, SignedDuration) {
    let (format, days) = dice.pick(&[
        ("resets %-I:%M%P", 0),
        ("try again at %H:%M", 0),
        ("resets %b %-d at %-I:%M%P", 150),
        ("try again at %B %-dth, %Y %-I:%M %p", 1000),
    ]);
    // A time of day that is further ahead counts as just passed.
    let ahead = minutes(dice.below(days * MINUTES_A_DAY + 20 * 60));
    let (zone, suffix) = match dice.pick(&ZONES) {
        _ if dice.pick(&[true, false]) => (local.clone(), String::new()),
        name => (
            TimeZone::get(name).expect("a known zone"),
            format!(" ({name})"),
        ),
    };
    let time = zone.to_datetime(now + ahead);
    let slack = minutes(if zone.to_ambiguous_timestamp(time).is_ambiguous() {
        60
    } else {
        0
    });
    (
        format!("Limit reached · {}{suffix}", time.strftime(format)),
        ahead,
        slack,
    )
}

fn minutes(count: usize) -> SignedDuration {
    SignedDuration::from_mins(count as i64)
}
