//! The diagnostic log, for whoever debugs ralph itself.
//!
//! Each run keeps the `tracing` events of ralph's own crates in its `debug.log`. `RALPH_LOG` also
//! sends events to the front end. Both get lines with their secrets masked.

use std::io;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use fs_err as fs;
use ralph_journal::RunDir;
use ralph_model::text::{head, headline};
use ralph_process::sanitize;
use ralph_util::env::text_variable;
use ralph_util::lock;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

/// The prefix of the names of ralph's own crates.
const OWN_CRATES: &str = "ralph";
const FILE: &str = "debug.log";
/// The file that holds the lines before those in [`FILE`].
const OLDER_FILE: &str = "debug.older.log";
/// The size at which a log is rotated, so that a run keeps twice this at most.
const SIZE_LIMIT: u64 = 2 << 20;

/// The directories of the runs that this process is running. Each gets every event, since helper
/// threads belong to no span; an event's spans tell two runs in one process apart.
static OPEN_RUNS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Installs the process's subscriber, unless it has one. `show` gets the lines that `RALPH_LOG`
/// asks for: a level such as `debug`, or a list such as `ralph_workspace=debug,ralph_engine=info`.
///
/// Returns a warning if that variable cannot be read. It is no error, since it must not keep a
/// command such as `ralph stop` from working.
pub fn init(show: fn(&str)) -> Option<String> {
    let own_crates_at = |level: LevelFilter| Targets::new().with_target(OWN_CRATES, level);
    let wanted = text_variable("RALPH_LOG").unwrap_or("off".to_owned());
    let shown = if wanted.contains('=') {
        wanted.parse().ok()
    } else {
        wanted.parse().ok().map(own_crates_at)
    };
    let warning = shown.is_none().then(|| {
        format!(
            "`RALPH_LOG` is `{}`, which is no level; use `debug`, `info` or `warn`",
            headline(&wanted, 80)
        )
    });
    let layer =
        |sink: fn(&str)| tracing_subscriber::fmt::layer().with_writer(move || LineSink(sink));
    let layers = vec![
        layer(show).with_filter(shown.unwrap_or_default()),
        layer(write_to_open_runs).with_filter(own_crates_at(LevelFilter::DEBUG)),
    ];
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layers));
    warning
}

/// Passes each event on as masked text. The formatter writes a whole event at a time.
struct LineSink(fn(&str));

impl Write for LineSink {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        (self.0)(sanitize(&String::from_utf8_lossy(event)).trim_end());
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Has events written to a run's log, until it is dropped.
pub(crate) struct RunLog(PathBuf);

impl RunLog {
    pub(crate) fn open(run: &RunDir) -> Self {
        lock(&OPEN_RUNS).push(run.path.clone());
        Self(run.path.clone())
    }
}

impl Drop for RunLog {
    fn drop(&mut self) {
        lock(&OPEN_RUNS).retain(|it| *it != self.0);
    }
}

/// Ignores errors, since a log that cannot be written must stop nothing.
fn write_to_open_runs(line: &str) {
    for directory in lock(&OPEN_RUNS).iter() {
        let _ = append(directory, line, SIZE_LIMIT);
    }
}

fn append(directory: &Path, line: &str, size_limit: u64) -> io::Result<()> {
    let path = directory.join(FILE);
    let mut file = fs::OpenOptions::new()
        .create(true)
        .append(true)
        .open(&path)?;
    file.write_all(format!("{}\n", head(line, 8 << 10)).as_bytes())?;
    if file.metadata()?.len() >= size_limit {
        fs::rename(path, directory.join(OLDER_FILE))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_keeps_only_its_latest_lines() {
        let temp = tempfile::tempdir().unwrap();
        for number in 10..21 {
            append(temp.path(), &number.to_string(), 9).unwrap();
        }
        let read = |name| fs::read_to_string(temp.path().join(name)).unwrap();
        assert_eq!([OLDER_FILE, FILE].map(read), ["16\n17\n18\n", "19\n20\n"]);
    }
}
