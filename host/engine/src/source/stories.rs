//! Chooses the next story from the backlog, and describes it.

use std::path::PathBuf;

use ralph_model::text::headline;
use ralph_model::{
    Backlog, BacklogOrigin, BacklogSpec, Ending, Halt, IterationResult, RunResult, Status, Stored,
    Story, StoryId,
};
use serde_json::{Value, json};

use crate::backlog::unfinished_reason;
use crate::context::Context;
use crate::worker::Worker;
use crate::worker::checks::CheckRunner;

/// The most bytes of a story's own file that go into a prompt.
const STORY_FILE_LIMIT: u64 = 32 << 10;

/// Returns the next story that is ready and that no worker has, with its details.
pub(super) fn next(lead: &mut Worker, spec: &BacklogSpec) -> Result<Option<(Story, Stored)>, Halt> {
    loop {
        let awaiting_answers = apply_answers(lead)?;
        let backlog = lead.backlog(|backlog| backlog.read())?;
        let Some(story) = choose(lead, spec, &backlog, awaiting_answers) else {
            return Ok(None);
        };
        let Some(mut details) = lead.backlog(|backlog| backlog.describe(&story))? else {
            continue;
        };
        if backlog.unfinished().count() == 1 {
            CheckRunner::new(lead).begin_finishing()?;
        }
        add_details(&mut details, &lead.context(), spec, &backlog, &story);
        return Ok(Some((story, lead.store(&details)?)));
    }
}

/// Returns the first story that is ready, is not among `taken`, and that no worker has.
fn choose(
    lead: &mut Worker,
    spec: &BacklogSpec,
    backlog: &Backlog,
    mut taken: Vec<StoryId>,
) -> Option<Story> {
    let now = lead.context().clock.now();
    lead.shared(|shared| {
        let history = &shared.history;
        let locate = backlog.locator();
        let in_hand = history.open_stories().filter_map(|(it, _)| locate(it));
        taken.extend(in_hand.map(|story| story.id.clone()));
        // A format that cannot say "blocked" still says "open" of a story that was given up.
        let is_set_aside = |story: &Story| {
            taken.contains(&story.id) || history.result_of(story) == Some(IterationResult::Blocked)
        };
        backlog.next(&spec.eligibility, now, is_set_aside).cloned()
    })
}

/// Returns the end of a run that has no story to take, unless every story is done.
pub(super) fn ending_if_unfinished(lead: &mut Worker) -> Result<Option<Ending>, Halt> {
    let reason = lead.backlog(|backlog| Ok(unfinished_reason(&*backlog.read()?)))?;
    let Some(mut reason) = reason else {
        return Ok(None);
    };
    if let Some(question) = lead.shared(|shared| shared.history.questions().first().cloned()) {
        let id = question.story_id().unwrap_or_default();
        let text = headline(&question.text, 500);
        reason.hint = Some(format!(
            "`{id}` asks: {text} Reply with `ralph answer {id} \"TEXT\"`."
        ));
    }
    Ok(Some(Ending::from_diagnostic(RunResult::Stopped, reason)))
}

/// Reopens the stories whose questions have been answered. Returns the ids of those that still
/// wait, in a format that cannot show it. In any other, a person may reopen one without answering.
fn apply_answers(lead: &mut Worker) -> Result<Vec<StoryId>, Halt> {
    let questions = lead.shared(|shared| shared.history.questions().to_vec());
    lead.backlog(|backlog| {
        let mut waiting = Vec::new();
        for question in &questions {
            let stories = backlog.read()?;
            let Some(asker) = &question.story else {
                continue;
            };
            let Some(story) = stories.locator()(asker) else {
                continue;
            };
            match (story.status, &question.answer) {
                (Status::Blocked, Some(_)) => backlog.reopen(asker)?,
                (Status::Open, None) if !backlog.can_block(story)? => {
                    waiting.push(story.id.clone())
                }
                _ => {}
            }
        }
        Ok(waiting)
    })
}

/// Adds what the engine knows to a plugin's description of a story.
fn add_details(
    details: &mut Value,
    context: &Context,
    spec: &BacklogSpec,
    backlog: &Backlog,
    story: &Story,
) {
    if details.is_object() {
        details["status"] = json!("in_progress");
        details["depends_on"] = json!(story.depends_on);
        details["file"] = json!(story_file(context, spec, backlog, story));
        details["documents"] = json!(existing(context, spec.origin.documents()));
    }
}

/// Returns those of the paths at which there is a file or a directory.
fn existing(context: &Context, paths: &[PathBuf]) -> Vec<String> {
    let exists = |path: &&PathBuf| {
        let path = context.project_files.absolute(path);
        let names = context.project_files.list(path.parent().unwrap_or(&path));
        names.iter().any(|name| path.ends_with(name))
    };
    let found = paths.iter().filter(exists);
    found.map(|path| path.display().to_string()).collect()
}

/// Reads the story's own file in `issues/` beside the backlog. That is named for the story's id, or
/// else for the number at the end of the id, if no other story has that number.
fn story_file(
    context: &Context,
    spec: &BacklogSpec,
    backlog: &Backlog,
    story: &Story,
) -> Option<String> {
    let BacklogOrigin::File(file) = &spec.origin else {
        return None;
    };
    let directory = file.path.with_file_name("issues");
    let id = story.id.to_lowercase();
    let names = context.project_files.list(&directory);
    let has_id = |name: &&String| {
        let name = name.to_lowercase();
        name.strip_prefix(&id)
            .is_some_and(|rest| rest.starts_with(['-', '_', '.', ' ']))
    };
    let is_other = |letter: char| !letter.is_ascii_digit();
    let number_of = |id: &str| id.rsplit(is_other).next()?.parse::<u64>().ok();
    let by_number = || {
        let number = Some(number_of(&id)?);
        let numbers = backlog.stories.iter().map(|story| number_of(&story.id));
        let is_unique = numbers.filter(|other| *other == number).count() == 1;
        let leading = |name: &str| name.split(is_other).next()?.parse().ok();
        names.iter().find(|it| is_unique && leading(it) == number)
    };
    let path = directory.join(names.iter().find(has_id).or_else(by_number)?);
    context.project_files.excerpt(&path, STORY_FILE_LIMIT).ok()
}
