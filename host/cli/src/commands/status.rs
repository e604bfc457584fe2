//! `ralph status`, `review` and `overview`: a PRD, for people.

use jiff::Timestamp;
use ralph_config::StoryFlags;
use ralph_model::ports::ProjectFiles;
use ralph_model::text::{headline, list};
use ralph_model::{Bucket, Diagnostic, Story};
use ralph_workspace::ConfinedFiles;
use serde_json::json;

use crate::args::ReportArgs;
use crate::display;
use crate::earlier::StoredRun;
use crate::exit::Status;
use crate::machine::{AppContext, runner_of};
use crate::prd::{Prd, shown};
use ralph_engine::Question;

const BAR_WIDTH: usize = 28;
/// `review` lists them all.
const STORIES_SHOWN: usize = 30;

struct Report {
    machine: AppContext,
    prd: Prd,
    buckets: Vec<Bucket>,
    next: Option<Story>,
    questions: Vec<Question>,
}

impl Report {
    fn read(args: &ReportArgs) -> Result<Self, Diagnostic> {
        let machine = AppContext::for_stories()?;
        let path = Prd::locate(&machine, args.prd.as_deref())?;
        let run = StoredRun::of_stories(&machine).filter(|it| it.prd() == Some(&path));
        let killed = run.as_ref().filter(|it| runner_of(&it.dir).is_none());
        // What an agent wrote just before a crash has not been vetted.
        let prd = match killed.map(StoredRun::trusted_prd).transpose()?.flatten() {
            Some(bytes) => Prd::parse(&machine, path, &bytes)?,
            None => Prd::read(&machine, path)?,
        };
        let questions = run
            .iter()
            .flat_map(StoredRun::open_questions)
            .cloned()
            .collect();
        prd.backlog
            .warnings()
            .iter()
            .take(STORIES_SHOWN)
            .for_each(|warning| display::warning(warning));
        let eligibility = machine
            .story_settings()?
            .eligibility(&StoryFlags::default())?;
        let next = prd
            .backlog
            .next(&eligibility, Timestamp::now(), |_| false)
            .cloned();
        Ok(Self {
            buckets: prd.backlog.buckets().map(|(_, bucket)| bucket).collect(),
            machine,
            prd,
            next,
            questions,
        })
    }

    fn stories(&self, bucket: Bucket) -> impl Iterator<Item = &Story> {
        self.prd
            .backlog
            .stories
            .iter()
            .zip(&self.buckets)
            .filter(move |(_, it)| **it == bucket)
            .map(|(story, _)| story)
    }

    fn title(&self) -> String {
        match self.prd.backlog.title.as_str() {
            "" => self
                .machine
                .project
                .root
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
            title => headline(title, 200),
        }
    }

    fn completion(&self) -> String {
        let (done, all) = (self.stories(Bucket::Done).count(), self.buckets.len());
        format!("{done}/{all} complete ({}%)", done * 100 / all)
    }

    fn counts(&self) -> String {
        let always = [
            ("Done", Bucket::Done),
            ("Ready", Bucket::Ready),
            ("Attention", Bucket::Attention),
            ("Blocked", Bucket::Blocked),
        ];
        let if_any = [("Active", Bucket::Active), ("In design", Bucket::InDesign)]
            .into_iter()
            .filter(|(_, it)| self.buckets.contains(it));
        let counts = always
            .into_iter()
            .chain(if_any)
            .map(|(name, it)| format!("{name}: {}", self.stories(it).count()));
        counts.collect::<Vec<_>>().join("   ")
    }

    fn print_json(&self) -> Status {
        let Prd { path, backlog, .. } = &self.prd;
        let story = |(story, bucket): (&Story, &Bucket)| {
            json!({
                "id": story.id, "bucket": bucket, "title": story.title, "status": story.status, "reason": story.reason, "depends_on": story.depends_on,
            })
        };
        display::json(&json!({
            "project": self.title(),
            "prd": path.to_string_lossy(),
            "stories": backlog.stories.iter().zip(&self.buckets).map(story).collect::<Vec<_>>(),
            "next": self.next.as_ref().map(|story| &story.id),
            "questions": self.questions.iter().map(|it| json!({ "story": it.story_id(), "question": it.text })).collect::<Vec<_>>(),
            "quality_gates": backlog.quality_gates,
            "warnings": backlog.warnings(),
        }));
        Status::Done
    }

    fn gates(&self) -> String {
        section(
            "Quality Gates",
            self.prd
                .backlog
                .quality_gates
                .iter()
                .map(|gate| headline(gate, 500)),
        )
    }
}

fn name(story: &Story) -> String {
    format!(
        "{}: {}",
        headline(&story.id, 100),
        headline(&story.title, 200)
    )
}

fn word(story: &Story) -> String {
    let default = if story.status == ralph_model::Status::Done {
        "done"
    } else {
        "open"
    };
    match (story.word.as_deref(), story.status) {
        (Some(word), ralph_model::Status::Unknown) => headline(word, 40),
        (Some(word), _) if !word.starts_with('[') => headline(word, 40),
        _ => default.to_owned(),
    }
}

fn why(story: &Story) -> String {
    format!(
        "{}{}",
        word(story),
        story
            .reason
            .as_ref()
            .map(|it| format!(": {}", it.replace('\n', " ")))
            .unwrap_or_default()
    )
}

fn section(heading: &str, items: impl Iterator<Item = String>) -> String {
    let items: String = items.map(|item| format!("- {item}\n")).collect();
    format!(
        "\n## {heading}\n\n{}",
        if items.is_empty() {
            "- (none)\n"
        } else {
            &items
        }
    )
}

pub(crate) fn status(args: &ReportArgs) -> Result<Status, Diagnostic> {
    let report = Report::read(args)?;
    if args.format.json {
        return Ok(report.print_json());
    }
    let filled = report.stories(Bucket::Done).count() * BAR_WIDTH / report.buckets.len();
    display::line(&format!(
        "Ralph progress: {}\nPRD: {}",
        report.title(),
        shown(&report.machine, &report.prd.path)
    ));
    display::line(&format!(
        "[{:-<BAR_WIDTH$}] {}\n{}",
        "#".repeat(filled),
        report.completion(),
        report.counts()
    ));
    for (heading, mark, bucket) in [
        (
            "⚠ Attention required (review before running):",
            "⚠",
            Bucket::Attention,
        ),
        ("In design, so waiting for a person:", "·", Bucket::InDesign),
        ("In progress:", "·", Bucket::Active),
    ] {
        let count = report.stories(bucket).count();
        if count > 0 {
            display::heading(heading);
        }
        for story in report.stories(bucket).take(STORIES_SHOWN) {
            let why = if bucket == Bucket::Attention || story.reason.is_some() {
                format!("\n      {}", why(story))
            } else {
                String::new()
            };
            display::line(&format!(
                "  {mark} {}  {}{why}",
                story.id,
                headline(&story.title, 200)
            ));
        }
        if count > STORIES_SHOWN {
            display::line(&format!(
                "  and {} more, which `ralph review` lists",
                count - STORIES_SHOWN
            ));
        }
    }
    for question in &report.questions {
        let id = question.story_id().unwrap_or_default();
        display::heading(&format!("{id} asks:"));
        display::line(&format!(
            "  {}\n  Reply with `ralph answer {id} \"TEXT\"`.",
            question.text.replace('\n', "\n  ")
        ));
    }
    display::line(&match &report.next {
        Some(story) => format!("\n→ {}  {}", story.id, headline(&story.title, 200)),
        None if report.prd.backlog.unfinished().next().is_none() => {
            "\nEvery story is done.".to_owned()
        }
        None => "\nNo story is ready.".to_owned(),
    });
    Ok(Status::Done)
}

pub(crate) fn review(args: &ReportArgs) -> Result<Status, Diagnostic> {
    let report = Report::read(args)?;
    if args.format.json {
        return Ok(report.print_json());
    }
    let of = |heading: &str, bucket: Bucket| section(heading, report.stories(bucket).map(name));
    let waiting =
        |story: &Story| format!("{} (depends on {})", name(story), list(&story.depends_on));
    let brief = [
        format!(
            "# Review: {}\n\nPRD: {}\n\n{}\n\n{}\n",
            report.title(),
            shown(&report.machine, &report.prd.path),
            report.completion(),
            report.counts()
        ),
        section(
            "Attention Required",
            report
                .stories(Bucket::Attention)
                .map(|it| format!("{} ({})", name(it), why(it))),
        ),
        of("In Design", Bucket::InDesign),
        of("In Progress", Bucket::Active),
        section(
            "Waiting for a Dependency",
            report.stories(Bucket::Blocked).map(waiting),
        ),
        of("Ready", Bucket::Ready),
        of("Done", Bucket::Done),
        report.gates(),
    ];
    display::line(brief.concat().trim_end());
    Ok(Status::Done)
}

pub(crate) fn overview(args: &ReportArgs) -> Result<Status, Diagnostic> {
    let report = Report::read(args)?;
    let line = |story: &Story| {
        let depends = if story.depends_on.is_empty() {
            String::new()
        } else {
            format!(" (depends on: {})", story.depends_on.join(", "))
        };
        format!("[{}] {}{depends}", word(story), name(story))
    };
    let page = [
        format!(
            "# PRD Overview: {}\n\n{}\n\n{}\n",
            report.title(),
            report.completion(),
            report.counts()
        ),
        report.gates(),
        section("Stories", report.prd.backlog.stories.iter().map(line)),
    ];
    let path = report.prd.path.with_extension("overview.md");
    ConfinedFiles::open(&report.machine.project.root)?
        .write(&path, display::plain(&page.concat()).as_bytes())?;
    if args.format.json {
        display::json(&json!({ "path": path.to_string_lossy() }));
    } else {
        display::line(&format!("Wrote `{}`", shown(&report.machine, &path)));
    }
    Ok(Status::Done)
}
