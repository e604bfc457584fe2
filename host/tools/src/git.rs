//! Reading from git, in the sandbox.

use ralph_process::{Command, Watcher};

use crate::Toolbox;
use crate::arguments::Arguments;
use crate::exec::{Ran, USUAL_TIME_LIMIT};
use crate::reply::Answer;

/// The starts of the options that write a file, read any file or run a program. Git takes a prefix.
const REFUSED: [&str; 5] = ["--ou", "--ext", "--textc", "--no-in", "-O"];

impl Toolbox {
    pub(crate) fn git_status(&self, _: &Arguments, watcher: &mut dyn Watcher) -> Answer {
        self.git(&["status"], Vec::new(), watcher)
    }

    pub(crate) fn git_diff(&self, arguments: &Arguments, watcher: &mut dyn Watcher) -> Answer {
        self.git(
            &["diff", "--no-ext-diff"],
            arguments.words("args")?,
            watcher,
        )
    }

    pub(crate) fn git_log(&self, arguments: &Arguments, watcher: &mut dyn Watcher) -> Answer {
        self.git(
            &["log", "--oneline"],
            vec![format!(
                "--max-count={}",
                arguments.number("count")?.unwrap_or(10)
            )],
            watcher,
        )
    }

    pub(crate) fn git_show(&self, arguments: &Arguments, watcher: &mut dyn Watcher) -> Answer {
        self.git(
            &["show", "--no-ext-diff", "--end-of-options"],
            vec![arguments.text("ref")?.to_owned()],
            watcher,
        )
    }

    fn git(&self, start: &[&str], given: Vec<String>, watcher: &mut dyn Watcher) -> Answer {
        // With a path outside the repository, `git diff` compares any two files.
        let is_refused = |word: &&String| {
            REFUSED.iter().any(|it| word.starts_with(it))
                || (!word.starts_with('-') && self.is_outside(word.as_ref()))
        };
        if let Some(word) = given.iter().find(is_refused) {
            return Err(
                format!("`{word}` is refused: this tool only reads the repository.").into(),
            );
        }
        let git = Command::new("git", &self.project).args([
            "--no-optional-locks",
            "-c",
            "color.ui=false",
        ]);
        match self.run(
            git.args(start).args(given).time_limit(USUAL_TIME_LIMIT),
            watcher,
        )? {
            Ran {
                code: Ok(0),
                stdout,
                ..
            } => Ok(stdout.into()),
            Ran {
                code: Ok(_),
                stdout,
                stderr,
            } => Err(format!("{stdout}\n{stderr}").trim().into()),
            Ran {
                code: Err(ending), ..
            } => Err(format!("Git {ending}.").into()),
        }
    }
}
