//! Parses a loop's cron expression, and refuses one that systems would read differently.

use std::str::FromStr;

use croner::Cron;
use jiff::ZonedDateTime;
use ralph_model::Diagnostic;
use ralph_model::text::headline;

const MONTHS_AND_DAYS: &str =
    "jan feb mar apr may jun jul aug sep oct nov dec sun mon tue wed thu fri sat";

/// An expression that every cron reads alike.
pub struct Schedule {
    /// The expression, as it goes into the crontab.
    pub expression: String,
    /// The next three times that it names. There are none for `@reboot`.
    pub next: Vec<ZonedDateTime>,
}

impl Schedule {
    /// Parses five fields, or a nickname such as `@daily`.
    pub fn parse(text: &str) -> Result<Self, Diagnostic> {
        let mut expression = Vec::from_iter(text.split_whitespace()).join(" ");
        // To Debian's cron, Sunday is day 0 even at the end of a range, which is then empty.
        while let Some(at) = expression.to_ascii_lowercase().find("-sun") {
            expression.replace_range(at..at + 4, "-7");
        }
        if expression == "@reboot" {
            return Ok(Self {
                expression,
                next: Vec::new(),
            });
        }
        let refuse = |why: &str| {
            let expression = headline(&expression, 80);
            Diagnostic::new(
                format!("`{expression}` is not a usable cron expression: {why}"),
                "Give minute, hour, day, month and weekday, in quotes: \"0 */2 * * *\" is every \
                 two hours.",
            )
        };
        let is_nickname = expression.starts_with('@') && !expression.contains(' ');
        if !is_nickname && let Some(why) = why_not_portable(&expression) {
            return Err(refuse(&why));
        }
        let cron = Cron::from_str(&expression.replace("@midnight", "@daily"));
        let cron = cron.map_err(|error| refuse(&error.to_string()))?;
        let after = |time: &ZonedDateTime| cron.find_next_occurrence(time, false).ok();
        let next =
            Vec::from_iter(std::iter::successors(after(&ZonedDateTime::now()), after).take(3));
        if next.is_empty() {
            return Err(refuse("that time never comes"));
        }
        Ok(Self { expression, next })
    }
}

/// Why some cron would refuse or misread an expression that the parsing library may accept.
fn why_not_portable(expression: &str) -> Option<String> {
    let [_, _, day, _, weekday] = Vec::from_iter(expression.split(' '))[..] else {
        return Some("it must have five fields".to_owned());
    };
    let is_known = |part: &str| {
        let mut names = MONTHS_AND_DAYS.split(' ');
        part == "*" || part.parse::<u8>().is_ok() || names.any(|it| part.eq_ignore_ascii_case(it))
    };
    if let Some(part) = expression
        .split([' ', ',', '-', '/'])
        .find(|it| !is_known(it))
    {
        return Some(format!("cron does not know `{}`", headline(part, 20)));
    }
    if day != "*" && weekday != "*" && (day.starts_with('*') || weekday.starts_with('*')) {
        return Some("crons disagree on a step in the day or weekday when both are given".into());
    }
    let ends_in_zero = weekday.split([',', '/']).any(|part| part.ends_with("-0"));
    ends_in_zero.then(|| "a range must end in 7 for Sunday".to_owned())
}

#[cfg(test)]
mod tests {
    use super::Schedule;

    #[test]
    fn an_expression_is_written_as_every_cron_reads_it() {
        for (typed, written) in [
            ("0  */2 * * *", "0 */2 * * *"),
            ("0 9 * * fri-SUN", "0 9 * * fri-7"),
            ("@midnight", "@midnight"),
        ] {
            let schedule = Schedule::parse(typed).unwrap();
            assert_eq!((&*schedule.expression, schedule.next.len()), (written, 3));
        }
        assert!(Schedule::parse("@reboot").unwrap().next.is_empty());
    }

    #[test]
    fn an_expression_that_crons_read_differently_is_refused() {
        for (typed, why) in [
            ("* * * * * *", "it must have five fields"),
            ("0 0 L * *", "cron does not know `L`"),
            ("0 0 */2 * mon", "when both are given"),
            ("0 0 * * 5-0", "a range must end in 7 for Sunday"),
            ("0 0 31 feb *", "that time never comes"),
        ] {
            let message = Schedule::parse(typed).err().unwrap().message;
            assert!(message.ends_with(why), "{message}");
        }
    }
}
