//! Measures how the time to read a backlog grows with its length, in each format.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use serde_json::Value;

use super::{Scratch, WINDOW, repeated};

/// How to write a backlog of any length. In `task`, `{n}` is its number, `{m}` the number before
/// it, and `{words}` some prose. A `path` with `{n}` gives each task a file of its own.
struct Format {
    tracker: &'static str,
    path: &'static str,
    head: &'static str,
    task: &'static str,
    tail: &'static str,
}

const FORMATS: [Format; 11] = [
    Format {
        tracker: "prd-json",
        path: "prd.json",
        head: "{\"stories\": [\n",
        task: r#"{"id": "US-{n}", "title": "Task {n}", "description": "{words}", "status": "open",
            "acceptanceCriteria": ["One", "Two"], "dependsOn": ["US-{m}"]},"#,
        tail: "]}\n",
    },
    Format {
        tracker: "task-master",
        path: ".taskmaster/tasks/tasks.json",
        head: "{\"master\": {\"tasks\": [\n",
        task: r#"{"id": {n}, "title": "Task {n}", "details": "{words}", "status": "pending",
            "dependencies": [{m}], "subtasks": [{"id": 1, "title": "One", "status": "pending"}]},"#,
        tail: "]}}\n",
    },
    Format {
        tracker: "feature-list",
        path: "feature_list.json",
        head: "[\n",
        task: r#"{"description": "Task {n}", "steps": ["{words}"], "passes": false},"#,
        tail: "]\n",
    },
    Format {
        tracker: "ralphy",
        path: "tasks.yaml",
        head: "tasks:\n",
        task: "- title: Task {n}\n  description: {words}\n  parallel_group: {n}",
        tail: "",
    },
    Format {
        tracker: "beads",
        path: ".beads/issues.jsonl",
        head: "",
        task: concat!(
            r#"{"id":"b-{n}","title":"Task {n}","description":"{words}","status":"open","#,
            r#""issue_type":"task","dependencies":[{"depends_on_id":"b-{m}","type":"blocks"}]}"#
        ),
        tail: "",
    },
    Format {
        tracker: "backlog-md",
        path: "backlog/tasks/task-{n} - Task.md",
        head: "",
        task: "---\nid: TASK-{n}\ntitle: Task {n}\nstatus: To Do\ndependencies: [TASK-{m}]\n---\n\
               {words}",
        tail: "",
    },
    Format {
        tracker: "checklist",
        path: "PRD.md",
        head: "# Plan\n\n",
        task: "- [ ] US-{n}: Task {n} (depends on US-{m})\n  - {words}",
        tail: "",
    },
    Format {
        tracker: "spec-kit",
        path: "specs/001-shop/tasks.md",
        head: "# Tasks\n\n## Phase 1: Setup\n\n",
        task: "- [ ] T00{n} [P] [US1] {words}",
        tail: "",
    },
    Format {
        tracker: "kiro",
        path: ".kiro/specs/shop/tasks.md",
        head: "# Implementation Plan\n\n",
        task: "- [ ] {n}. Task {n}\n  - {words}\n  - _Requirements: 1.1_",
        tail: "",
    },
    Format {
        tracker: "openspec",
        path: "openspec/changes/shop/tasks.md",
        head: "## 1. Shop\n\n",
        task: "- [ ] 1.{n} {words}",
        tail: "",
    },
    Format {
        tracker: "ralphex",
        path: "docs/plans/shop.md",
        head: "# Plan\n\n",
        task: "### Task {n}: A title\n\n{words}\n\n- [ ] One\n- [ ] Two\n",
        tail: "",
    },
];

impl Format {
    fn write(&self, project: &Path, count: usize) -> Result<()> {
        let task = |number: usize| {
            let text = self.task.replace("{n}", &number.to_string());
            let text = text.replace("{m}", &(number - 1).to_string());
            text.replace("{words}", ["Some words."; 10].join(" ").as_str()) + "\n"
        };
        fs::create_dir_all(project.join(self.path).parent().context("no directory")?)?;
        if !self.path.contains("{n}") {
            let tasks = String::from_iter((1..=count).map(task));
            let text = [self.head, &tasks, self.tail].concat();
            return Ok(fs::write(project.join(self.path), text)?);
        }
        for number in 1..=count {
            let path = self.path.replace("{n}", &number.to_string());
            fs::write(project.join(path), task(number))?;
        }
        Ok(())
    }
}

/// Measures `ralph status` on long backlogs, less its time on a single task.
pub(crate) fn backlog(root: &Path) -> Result<()> {
    println!("each figure is the median of {WINDOW}, in milliseconds");
    println!("tracker       start-up  1,000 more  10,000 more  ratio");
    for format in FORMATS {
        let scratch = Scratch::new(root)?;
        let time = |count: usize| {
            format.write(&scratch.path("project"), count)?;
            repeated(|| time_status(&scratch, format.tracker, count))
        };
        let start_up = time(1)?;
        let short = time(1000)? - start_up;
        let long = time(10_000)? - start_up;
        let ratio = long / short;
        println!(
            "{:12}  {start_up:8.1}  {short:10.1}  {long:11.1}  {ratio:5.1}",
            format.tracker
        );
    }
    Ok(())
}

/// Returns the milliseconds that `ralph status` takes, which must find `count` stories.
fn time_status(scratch: &Scratch, tracker: &str, count: usize) -> Result<f64> {
    let start = Instant::now();
    let output = scratch
        .ralph(&format!("status --json --tracker {tracker}"))
        .output()?;
    let elapsed = start.elapsed();
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "`ralph status` failed for {tracker}: {errors}"
    );
    let status: Value = serde_json::from_slice(&output.stdout)?;
    let found = status["stories"].as_array().map_or(0, Vec::len);
    ensure!(found == count, "{tracker} read {found} tasks of {count}");
    Ok(elapsed.as_secs_f64() * 1e3)
}
