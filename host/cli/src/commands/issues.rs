//! `ralph issue`, `follow` and the hidden `piece`: from a forge's issue to a merged pull request.

use std::path::Path;
use std::time::Duration;

use ralph_app::forge::Forges;
use ralph_app::{App, current_dir};
use ralph_config::Flags;
use ralph_fleet::{Coordinator, Driver, Error, Piece, Standing, bundle, run_piece};
use ralph_model::forge::{ForgeError, IssueNumber, RequestNumber, Topic};
use ralph_model::{Diagnostic, Halt};
use ralph_workspace::{Repository, save_json};
use serde::de::DeserializeOwned;

use crate::args::{FollowArgs, Format, IssueArgs, IssuePolicyArgs, PieceArgs, RunArgs};
use crate::display::issues::{PieceDisplay, progress, standing};
use crate::exit::{CommandResult, Status};
use crate::{display, terminal};

/// The user's clone, with its forge.
struct Session {
    app: App,
    coordinator: Coordinator,
    /// The branch that is checked out.
    branch: Option<String>,
    flags: Flags,
    format: Format,
}

/// Builds an issue, and opens its request.
pub(crate) fn issue(args: IssueArgs) -> CommandResult {
    let topic = Topic::Issue(IssueNumber(args.number));
    let policy = IssuePolicyArgs::default();
    let ended = Session::open(args.run, args.forge.as_deref(), &policy)
        .and_then(|session| session.drive(topic, None));
    match ended {
        Ok(Standing::Requested { .. } | Standing::Merged | Standing::Closed) => Ok(Status::Done),
        Ok(_) => Ok(Status::WorkLeft),
        Err(error) => failure(error),
    }
}

/// Sees a request through.
pub(crate) fn follow(args: FollowArgs) -> CommandResult {
    let interval = (!args.once).then(|| Duration::from_millis(args.interval.ms));
    let ended = Session::open(args.run, args.forge.as_deref(), &args.policy).and_then(|session| {
        let usual = || session.coordinator.usual_request(session.branch.as_deref());
        let number = args.number.map(RequestNumber).map_or_else(usual, Ok)?;
        session.drive(Topic::Request(number), interval)
    });
    match ended {
        Ok(Standing::Merged | Standing::Waiting { .. }) => Ok(Status::Done),
        Ok(Standing::Closed) => Ok(Status::Failed),
        Ok(_) => Ok(Status::WorkLeft),
        Err(error) => failure(error),
    }
}

/// Runs a piece from a file, and writes its outcome last of all.
pub(crate) fn piece(args: PieceArgs) -> CommandResult {
    let piece: Piece = read_json(&args.piece)?;
    let flags = args
        .flags
        .as_deref()
        .map_or(Ok(Flags::default()), read_json)?;
    let mut app = terminal::app_without_plugins()?;
    if let Some(file) = &args.bundle_in {
        app.project.root = current_dir()?;
        bundle::import_piece(&app, &app.project.root, &piece, file)?;
    }
    let app = app.for_project(&app.project.root)?;
    let display = PieceDisplay(args.run.format);
    let outcome = match run_piece(&app, &piece, args.run.over(flags), &display) {
        Err(Halt::Interrupted) => return Ok(Status::Interrupted),
        outcome => outcome?,
    };
    if let Some(file) = &args.bundle_out {
        let repository = Repository::require(&app.project.root, &app.sandbox_for_git()?)?;
        bundle::export_outcome(&repository, &piece, &outcome, file)?;
    }
    save_json(&std::path::absolute(&args.outcome)?, &outcome)?;
    Ok(Status::Done)
}

fn read_json<T: DeserializeOwned>(file: &Path) -> Result<T, Diagnostic> {
    serde_json::from_slice(&fs_err::read(file)?).map_err(|error| {
        let message = format!("`{}` is not a piece's file: {error}", file.display());
        Diagnostic::new(message, "Use the same version of ralph as has written it.")
    })
}

/// Returns the flags of the runs for an issue or a pull request.
pub(super) fn flags_of(run: RunArgs) -> Result<Flags, Diagnostic> {
    let flags = run.over(Flags::default());
    if flags.in_place {
        let message = "work on an issue or a pull request cannot be done in your checkout";
        return Err(Diagnostic::new(message, "Leave out `--in-place`."));
    }
    Ok(flags)
}

impl Session {
    fn open(run: RunArgs, forge: Option<&str>, policy: &IssuePolicyArgs) -> Result<Self, Error> {
        let app = terminal::app()?;
        let format = run.format;
        let flags = flags_of(run)?;
        let mut configuration = app.configuration(&flags)?;
        app.warn_of_each(configuration.warnings.drain(..));
        app.interrupt.listen(|| {
            display::note("Stopping after the current step. Press Ctrl-C again to stop at once.");
        })?;
        let repository = app.repository(&configuration.sandbox())?;
        let branch = repository.branch()?;
        let forges = Forges::new(&app, &configuration, forge);
        let route = forges.of_clone(&repository, branch.as_deref().unwrap_or("HEAD"))?;
        let settings = policy.over(configuration.issues(), &flags);
        let clone = move || Ok(repository.clone());
        Ok(Self {
            coordinator: Coordinator::new(&app.home, route.base, route.head, settings, clone)?,
            app,
            branch,
            flags,
            format,
        })
    }

    /// Does what a topic needs. With an `interval`, it goes on until the topic waits no longer.
    fn drive(&self, topic: Topic, interval: Option<Duration>) -> Result<Standing, Error> {
        let driver = Driver {
            app: &self.app,
            coordinator: &self.coordinator,
            flags: self.flags.clone(),
            display: &PieceDisplay(self.format),
            report: &|it| progress(self.format, topic, it),
        };
        let ended = match interval {
            Some(interval) => driver.follow(topic, interval)?,
            None => driver.advance(topic)?,
        };
        standing(self.format, topic, &ended);
        Ok(ended)
    }
}

/// Tells trouble with the forge, which may come after an agent has run, from bad input.
fn failure(error: Error) -> CommandResult {
    match error {
        Error::Other(Halt::Interrupted) => {
            display::note("Interrupted. The same command carries on from here.");
            Ok(Status::Interrupted)
        }
        Error::Other(_) | Error::Forge(ForgeError::NotFound(_) | ForgeError::NotAllowed(_)) => {
            Err(error.into())
        }
        Error::Forge(_) | Error::Git(_) => {
            let hint = "The same command carries on from here, and does nothing twice.";
            display::error(&Diagnostic::new(Diagnostic::from(error).message, hint));
            Ok(Status::Failed)
        }
    }
}
