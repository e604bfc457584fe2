//! `ralph status`, `review` and `overview`: three ways to show where a PRD stands.

use ralph_app::App;
use ralph_app::build::BuildStatus;
use ralph_model::ports::ProjectFiles;
use ralph_model::text::{headline, list};
use ralph_model::{Backlog, Bucket, Diagnostic, Status as StoryStatus, Story};
use ralph_process::sanitize;
use ralph_workspace::ConfinedFiles;
use serde_json::{Value, json};

use crate::args::ReportArgs;
use crate::exit::{CommandResult, Status};
use crate::{display, terminal};

const BAR_WIDTH: usize = 28;
/// The most stories that `status` lists under one heading, and the most warnings that it shows.
const MOST_SHOWN: usize = 30;

/// A PRD that is being shown.
struct PrdReport {
    app: App,
    build: BuildStatus,
    /// Each story's bucket, in the stories' order.
    buckets: Vec<Bucket>,
}

impl PrdReport {
    fn read(args: &ReportArgs) -> Result<Self, Diagnostic> {
        let app = terminal::app_for_stories()?;
        let build = BuildStatus::read(&app, args.prd.as_deref(), args.tracker.as_deref())?;
        let backlog = &build.prd.backlog;
        app.warn_of_each(backlog.warnings().iter().take(MOST_SHOWN));
        let buckets = backlog.buckets().map(|(_, bucket)| bucket).collect();
        Ok(Self {
            app,
            build,
            buckets,
        })
    }

    fn backlog(&self) -> &Backlog {
        &self.build.prd.backlog
    }

    fn stories(&self, wanted: Bucket) -> impl Iterator<Item = &Story> {
        let stories = self.backlog().stories.iter().zip(&self.buckets);
        stories.filter_map(move |(story, bucket)| (*bucket == wanted).then_some(story))
    }

    /// The PRD's title, or else the name of the project's directory.
    fn title(&self) -> String {
        let directory = self.app.project.root.file_name().unwrap_or_default();
        match self.backlog().title.as_str() {
            "" => directory.display().to_string(),
            title => headline(title, 200),
        }
    }

    fn path(&self) -> String {
        self.build.prd.origin.place(&self.app.project.root)
    }

    fn completion(&self) -> String {
        let done = self.stories(Bucket::Done).count();
        format!(
            "{done}/{} complete ({}%)",
            self.backlog().planned(),
            self.share_done(100)
        )
    }

    /// The share of the planned stories that are done, out of `whole`.
    fn share_done(&self, whole: usize) -> usize {
        let done = self.stories(Bucket::Done).count();
        (done * whole)
            .checked_div(self.backlog().planned())
            .unwrap_or(whole)
    }

    /// How many stories each bucket has. The last three are left out if they have none.
    fn counts(&self) -> String {
        let mut shown = vec![
            ("Done", Bucket::Done),
            ("Ready", Bucket::Ready),
            ("Attention", Bucket::Attention),
            ("Blocked", Bucket::Waiting),
        ];
        let rare = [
            ("Active", Bucket::Active),
            ("In design", Bucket::InDesign),
            ("Skipped", Bucket::Skipped),
        ];
        shown.extend(rare.into_iter().filter(|(_, it)| self.buckets.contains(it)));
        let describe = |(name, bucket)| format!("{name}: {}", self.stories(bucket).count());
        Vec::from_iter(shown.into_iter().map(describe)).join("   ")
    }

    fn gates(&self) -> String {
        let gates = self.backlog().quality_gates.iter();
        section("Quality Gates", gates.map(|gate| headline(gate, 500)))
    }

    fn json(&self) -> Value {
        let backlog = self.backlog();
        let stories = backlog
            .stories
            .iter()
            .zip(&self.buckets)
            .map(|(story, bucket)| {
                json!({
                    "id": story.id, "bucket": bucket, "title": story.title, "status": story.status,
                    "reason": story.explanation(), "depends_on": story.depends_on,
                    "stage": story.stage,
                })
            });
        let questions = self.build.questions.iter();
        let questions = questions.map(|it| json!({ "story": it.story_id(), "question": it.text }));
        let path = self.build.prd.path(&self.app);
        json!({
            "project": self.title(), "prd": path.map(|it| it.display().to_string()),
            "stories": Vec::from_iter(stories), "next": self.build.next.as_ref().map(|it| &it.id),
            "questions": Vec::from_iter(questions), "quality_gates": backlog.quality_gates,
            "warnings": backlog.warnings(), "tracker": self.build.prd.origin.plugin(),
        })
    }

    /// Lists a bucket's stories under a heading, if it has any.
    fn show_bucket(&self, bucket: Bucket, mark: &str, heading: &str) {
        let total = self.stories(bucket).count();
        if total > 0 {
            display::heading(heading);
        }
        for story in self.stories(bucket).take(MOST_SHOWN) {
            let mut text = format!("  {mark} {}  {}", story.id, headline(&story.title, 200));
            if let Some(reason) = &story.skipped {
                text += &format!(" ({reason})");
            } else if bucket == Bucket::Attention || story.reason.is_some() {
                text += &format!("\n      {}", status_and_reason(story));
            }
            display::line(&text);
        }
        if total > MOST_SHOWN {
            let more = total - MOST_SHOWN;
            display::line(&format!("  and {more} more, which `ralph review` lists"));
        }
    }
}

/// Shows the progress, and what needs a person.
pub(crate) fn status(args: &ReportArgs) -> CommandResult {
    let report = PrdReport::read(args)?;
    if args.format.json {
        display::json(&report.json());
        return Ok(Status::Done);
    }
    let bar = "#".repeat(report.share_done(BAR_WIDTH));
    display::line(&format!(
        "Ralph progress: {}\nPRD: {}\nTracker: {}\n[{bar:-<BAR_WIDTH$}] {}\n{}",
        report.title(),
        report.path(),
        report.build.prd.origin.plugin(),
        report.completion(),
        report.counts()
    ));
    let attention = "⚠ Attention required (review before running):";
    report.show_bucket(Bucket::Attention, "⚠", attention);
    report.show_bucket(Bucket::InDesign, "·", "In design, so waiting for a person:");
    report.show_bucket(Bucket::Active, "·", "In progress:");
    report.show_bucket(Bucket::Skipped, "·", "Skipped:");
    let holding_back = list(report.backlog().holding_back().map(|story| &story.id));
    if !holding_back.is_empty() {
        display::line(&format!("\nThe later stories wait for {holding_back}."));
    }
    for question in &report.build.questions {
        let id = question.story_id().unwrap_or_default();
        let text = question.text.replace('\n', "\n  ");
        display::heading(&format!("{id} asks:"));
        display::line(&format!(
            "  {text}\n  Reply with `ralph answer {id} \"TEXT\"`."
        ));
    }
    display::line(&match &report.build.next {
        Some(story) => format!("\n→ {}  {}", story.id, headline(&story.title, 200)),
        None if report.backlog().unfinished().next().is_some() => "\nNo story is ready.".into(),
        None if report.buckets.contains(&Bucket::Skipped) => "\nEvery other story is done.".into(),
        None => "\nEvery story is done.".into(),
    });
    Ok(Status::Done)
}

/// Prints every story by its bucket, as Markdown.
pub(crate) fn review(args: &ReportArgs) -> CommandResult {
    let report = PrdReport::read(args)?;
    if args.format.json {
        display::json(&report.json());
        return Ok(Status::Done);
    }
    let group = |heading, bucket, line: fn(&Story) -> String| {
        section(heading, report.stories(bucket).map(line))
    };
    let with_reason = |story: &Story| format!("{} ({})", name(story), status_and_reason(story));
    let awaited = report.backlog().awaited();
    let waiting = report
        .stories(Bucket::Waiting)
        .map(|story| match &story.depends_on[..] {
            [] => format!("{} (comes after {})", name(story), list(awaited(story))),
            ids => format!("{} (depends on {})", name(story), list(ids)),
        });
    let has_skipped = report.buckets.contains(&Bucket::Skipped);
    let skipped = has_skipped.then(|| group("Skipped", Bucket::Skipped, with_reason));
    let parts = [
        format!("# Review: {}\n\nPRD: {}\n\n", report.title(), report.path()),
        format!("{}\n\n{}\n", report.completion(), report.counts()),
        group("Attention Required", Bucket::Attention, with_reason),
        group("In Design", Bucket::InDesign, name),
        group("In Progress", Bucket::Active, name),
        section("Waiting for a Dependency", waiting),
        group("Ready", Bucket::Ready, name),
        group("Done", Bucket::Done, name),
        skipped.unwrap_or_default(),
        report.gates(),
    ];
    display::line(parts.concat().trim_end());
    Ok(Status::Done)
}

/// Writes a summary as Markdown, beside the PRD.
pub(crate) fn overview(args: &ReportArgs) -> CommandResult {
    let report = PrdReport::read(args)?;
    let line = |story: &Story| {
        let line = format!("[{}] {}", status_word(story), name(story));
        match &story.depends_on[..] {
            [] => line,
            ids => format!("{line} (depends on: {})", ids.join(", ")),
        }
    };
    let parts = [
        format!("# PRD Overview: {}\n\n", report.title()),
        format!("{}\n\n{}\n", report.completion(), report.counts()),
        report.gates(),
        section("Stories", report.backlog().stories.iter().map(line)),
    ];
    let prd = &report.build.prd;
    let in_project = || report.app.project.root.join(prd.origin.plugin());
    let path = prd
        .path(&report.app)
        .unwrap_or_else(in_project)
        .with_extension("overview.md");
    let files = ConfinedFiles::open(&report.app.project.root)?;
    files.write(&path, sanitize(&parts.concat()).as_bytes())?;
    args.format
        .json_or_else(&json!({ "path": path.to_string_lossy() }), || {
            display::line(&format!("Wrote `{}`", report.app.relative(&path)));
        });
    Ok(Status::Done)
}

fn name(story: &Story) -> String {
    let id = headline(&story.id, 100);
    format!("{id}: {}", headline(&story.title, 200))
}

/// A story's status as its file spells it, unless that is only a checkbox such as `[x]`.
fn status_word(story: &Story) -> String {
    match (story.raw_status.as_deref(), story.status) {
        (_, status) if status != StoryStatus::Done && story.is_settled() => "skipped".to_owned(),
        (Some(word), status) if status == StoryStatus::Unknown || !word.starts_with('[') => {
            headline(word, 40)
        }
        (_, StoryStatus::Done) => "done".to_owned(),
        (None, StoryStatus::InProgress) => "in progress".to_owned(),
        (None, StoryStatus::Blocked) => "blocked".to_owned(),
        _ => "open".to_owned(),
    }
}

fn status_and_reason(story: &Story) -> String {
    match story.explanation() {
        Some(reason) => format!("{}: {}", status_word(story), reason.replace('\n', " ")),
        None => status_word(story),
    }
}

/// A Markdown heading with a list.
fn section(heading: &str, items: impl Iterator<Item = String>) -> String {
    let items: String = items.map(|item| format!("- {item}\n")).collect();
    let items = if items.is_empty() {
        "- (none)\n"
    } else {
        &items
    };
    format!("\n## {heading}\n\n{items}")
}
