//! Lets a run follow its checkout to another path, as when a scheduler starts it again elsewhere.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use ralph_journal::RunDir;
use ralph_model::ports::{Journal, ProjectFiles};
use ralph_model::{Diagnostic, Record, Setup, Step, Stored};
use ralph_workspace::ConfinedFiles;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::commands::receipt;
use crate::earlier::StoredRun;
use crate::machine::{AppContext, runner_lock, warn_of_recovery};
use crate::{display, pid_lock};

/// In git's directory, which a move takes along and a clone does not.
const MARK_FILE: &str = "ralph-run.json";
const MARK_FORMAT: u32 = 1;
const MARK_LIMIT: u64 = 1 << 10;
/// In a run's directory: the `checkout` of the mark that it was given.
const CHECKOUT_FILE: &str = "checkout";

#[derive(Serialize, Deserialize)]
struct Mark {
    format: u32,
    /// Random, and kept from run to run. An unconfined agent can write the mark, so a run's id alone is no claim to it.
    checkout: String,
    run: String,
}

/// Makes it the checkout's latest run. A linked worktree gets no mark, since git cannot follow its move.
pub(crate) fn mark(root: &Path, dir: &RunDir) -> Result<(), Diagnostic> {
    let Ok(files) = ConfinedFiles::open(&root.join(".git")) else {
        return Ok(());
    };
    let checkout = checkout_at(root).unwrap_or_else(|| format!("{:032x}", fastrand::u128(..)));
    let mark = Mark {
        format: MARK_FORMAT,
        checkout,
        run: dir.id.clone(),
    };
    files.write(
        MARK_FILE.as_ref(),
        &serde_json::to_vec(&mark).unwrap_or_default(),
    )?;
    Ok(ConfinedFiles::open(&dir.path)?.write(CHECKOUT_FILE.as_ref(), mark.checkout.as_bytes())?)
}

/// Where the checkout at `root` has its mark.
pub(crate) fn mark_path(root: &Path) -> PathBuf {
    root.join(".git").join(MARK_FILE)
}

fn mark_at(root: &Path) -> Option<Mark> {
    let bytes = ConfinedFiles::open(&root.join(".git"))
        .ok()?
        .read(MARK_FILE.as_ref(), MARK_LIMIT)
        .ok()??;
    serde_json::from_slice(&bytes)
        .ok()
        .filter(|it: &Mark| it.format == MARK_FORMAT)
}

fn checkout_at(root: &Path) -> Option<String> {
    mark_at(root).map(|it| it.checkout)
}

fn checkout_of(dir: &RunDir) -> Option<String> {
    std::fs::read_to_string(dir.path.join(CHECKOUT_FILE)).ok()
}

/// Whether its checkout is no longer at its path. A new clone there has none of its work.
pub(crate) fn has_lost_checkout(dir: &RunDir) -> bool {
    checkout_of(dir)
        .zip(dir.places())
        .is_some_and(|(own, [_, root])| checkout_at(&root) != Some(own))
}

/// If the project's checkout has moved since its latest run, says so in that run's journal.
pub(crate) fn follow(machine: &AppContext) -> Result<(), Diagnostic> {
    let Some(root) = machine
        .project
        .root
        .ancestors()
        .find(|it| it.join(".git").exists())
    else {
        return Ok(());
    };
    let Some(Mark { checkout, run, .. }) = mark_at(root) else {
        return Ok(());
    };
    // A copy leaves the run with the original.
    let has_come = |dir: &RunDir| checkout_of(dir) == Some(checkout) && has_lost_checkout(dir);
    let Some(dir) = machine.runs().find(&run).filter(has_come) else {
        return Ok(());
    };
    let Some([project, old_root]) = dir.places() else {
        return Ok(());
    };
    ralph_process::recover_moved(&machine.home, &old_root, root)
        .iter()
        .for_each(warn_of_recovery);
    let Some(_running) = pid_lock::take(&runner_lock(&dir))? else {
        return Ok(());
    };
    let Ok(StoredRun { state, length, .. }) = StoredRun::read(dir.clone()) else {
        return Ok(());
    };

    let (journal, setup) = (
        dir.open_journal(length)?,
        state
            .setup()
            .cloned()
            .ok_or_else(|| receipt::never_began(&dir))?,
    );
    let moved = |stored: &Stored| -> Result<Stored, Diagnostic> {
        let mut value = dir.load(stored)?;
        rebase(&mut value, &old_root, root);
        Ok(Stored::Blob(
            journal.put_blob(value.to_string().as_bytes())?,
        ))
    };
    let step = Step::RunMoved {
        project: root
            .iter()
            .chain(project.iter().skip(old_root.iter().count()))
            .collect(),
        repository: root.to_owned(),
        setup: Setup {
            workflow: moved(&setup.workflow)?,
            flags: moved(&setup.flags)?,
            ..setup
        },
    };
    let record = Record {
        seq: state.seq() + 1,
        at: Timestamp::now(),
        worker: None,
        step,
        snapshot: None,
    };
    journal.append(&record)?;
    dir.note_move(&record)?;
    display::note(&format!(
        "Run {} has moved here with its checkout, from `{}`.",
        dir.id,
        old_root.display()
    ));
    crate::checkouts::point_out_unsaved_work(machine, &old_root, &dir);
    Ok(())
}

fn rebase(value: &mut Value, from: &Path, to: &Path) {
    match value {
        Value::String(text) => {
            // The rest stays byte for byte, since it may be a command line, or end in a slash that counts.
            if let (true, Some(rest)) = (
                Path::new(text).starts_with(from),
                text.strip_prefix(&*from.to_string_lossy()),
            ) {
                *text = format!("{}{rest}", to.display());
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|it| rebase(it, from, to)),
        Value::Object(fields) => fields.values_mut().for_each(|it| rebase(it, from, to)),
        _ => {}
    }
}
