//! Runs that stop where a test wants to act as the user, and the backlogs that those tests build.
//!
//! An agent or a check calls `pause NAME`, which waits for the test and then prints its answer.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::Child;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
use serde_json::json;

use crate::DEADLINE;
use crate::support::{Env, Output, PRD, RALPH, open_pipe};

/// The line that follows the last pause on the pipe, once `ralph` has ended.
const ENDED: &str = "ended";

/// The script of `pause`. Each call has a pipe of its own for the answer, since several workers can
/// pause at once.
const PAUSE: &str = r#"n=0
until mkfifo "$NOTES/answer-$n" 2>/dev/null; do n=$((n + 1)); done
exec 3<>"$NOTES/answer-$n"; echo "answer-$n $1" >"$NOTES/paused"; read -r answer <&3
printf %s "$answer""#;

/// A `ralph` that is running. Dropping it kills it, so a failed test leaves nothing waiting.
pub struct Run<'a> {
    env: &'a Env,
    child: Child,
    lines: Receiver<String>,
}

/// What a [`Run`] does next.
pub enum Event {
    /// An agent or a check called `pause`.
    Paused(Pause),
    /// `ralph` ended.
    Ended(Output),
}

/// An agent or a check that is waiting in `pause`.
pub struct Pause {
    /// The argument of `pause`.
    pub name: String,
    pipe: File,
}

impl<'a> Run<'a> {
    /// Starts `ralph` with arguments that are separated by spaces.
    pub fn start(env: &'a Env, args: &str) -> Self {
        let announcements = env.root.join("notes/paused");
        if !announcements.exists() {
            env.pipe("paused");
            env.script("../bin/pause", PAUSE);
        }
        let reader = BufReader::new(open_pipe(&announcements));
        let mut writer = open_pipe(&announcements);
        let child = env
            .command(RALPH)
            .args(args.split_whitespace())
            .stdout(File::create(env.root.join("stdout")).unwrap())
            .stderr(File::create(env.root.join("stderr")).unwrap())
            .spawn()
            .unwrap();

        let pid = Pid::from_child(&child);
        std::thread::spawn(move || {
            // The child is not reaped here, so its id stays valid for `kill`.
            let _ = waitid(
                WaitId::Pid(pid),
                WaitIdOptions::EXITED | WaitIdOptions::NOWAIT,
            );
            writer.write_all(format!("{ENDED}\n").as_bytes()).unwrap();
        });
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            for line in reader.lines().map(Result::unwrap) {
                let is_last = line == ENDED;
                if sender.send(line).is_err() || is_last {
                    return;
                }
            }
        });
        Self { env, child, lines }
    }

    /// Returns the next event, if one comes within `limit`.
    pub fn event_within(&mut self, limit: Duration) -> Option<Event> {
        let line = self.lines.recv_timeout(limit).ok()?;
        let Some((pipe, name)) = line.split_once(' ') else {
            return Some(Event::Ended(Output {
                status: self.child.wait().unwrap().code(),
                stdout: self.env.read("../stdout"),
                stderr: self.env.read("../stderr"),
            }));
        };
        let pipe = open_pipe(&self.env.root.join("notes").join(pipe));
        Some(Event::Paused(Pause {
            name: name.to_owned(),
            pipe,
        }))
    }

    /// Returns the next event, which must come before the deadline.
    #[track_caller]
    pub fn event(&mut self) -> Event {
        let Some(event) = self.event_within(DEADLINE) else {
            panic!("the run neither paused nor ended:\n{}", self.printed());
        };
        event
    }

    /// Returns the next pause. The run must not end first.
    #[track_caller]
    pub fn pause(&mut self) -> Pause {
        match self.event() {
            Event::Paused(pause) => pause,
            Event::Ended(output) => {
                panic!(
                    "the run ended early, with {:?}:\n{}",
                    output.status,
                    self.printed()
                )
            }
        }
    }

    /// Lets every further pause go on, until the run ends.
    #[track_caller]
    pub fn finish(mut self) -> Output {
        loop {
            match self.event() {
                Event::Paused(pause) => pause.go_on(),
                Event::Ended(output) => return output,
            }
        }
    }

    /// Kills `ralph`, and returns what it had printed.
    #[track_caller]
    pub fn kill(mut self) -> Output {
        self.child.kill().unwrap();
        self.finish()
    }

    /// Returns all that the run has printed so far, on either stream.
    pub fn printed(&self) -> String {
        self.env.read("../stdout") + &self.env.read("../stderr")
    }
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Pause {
    /// Ends the pause with an empty answer.
    pub fn go_on(self) {
        self.answer("");
    }

    /// Ends the pause, and makes `pause` print `line`.
    pub fn answer(mut self, line: &str) {
        self.pipe.write_all(format!("{line}\n").as_bytes()).unwrap();
    }
}

/// Runs `ralph` to its end, within the deadline.
#[track_caller]
pub fn run(env: &Env, args: &str) -> Output {
    Run::start(env, args).finish()
}

/// Writes a PRD. Each story is one letter, its id, followed by the ids that it depends on.
pub fn write_prd(env: &Env, stories: &str, gates: &[&str]) {
    let story = |word: &str| {
        let id = &word[..1];
        let depends_on = Vec::from_iter(word[1..].chars());
        json!({"id": id, "title": format!("Write {id}"), "status": "open", "dependsOn": depends_on})
    };
    let stories = Vec::from_iter(stories.split(' ').map(story));
    env.write(
        PRD,
        format!("{:#}\n", json!({"qualityGates": gates, "stories": stories})),
    );
}

/// Returns the ids of the stories that have commits in a range, oldest first.
#[track_caller]
pub fn stories_in(env: &Env, range: &str) -> String {
    let format = "%(trailers:key=Ralph-Story,valueonly,separator=)";
    env.sh(&format!("git log --reverse --format='{format}' {range} --"))
        .replace('\n', "")
}
