//! The trackers of other tools' Markdown plans, as components in a run.

use ralph_model::RunResult::{Paused, Success};

use super::harness::{Project, assert_has};

#[test]
fn a_spec_kit_file_keeps_its_encoding_and_the_prompt_has_the_phase() {
    let plan = "\u{feff}## Phase 1: A\r\n- [ ] T001 One\r\n- [ ] T002 [P] Two\r\n";
    let path = "specs/1-a/tasks.md";
    let project = Project::build_from(path, plan).iterations(1);
    let run = project.run_to(Paused);
    assert_eq!(run.file(path), plan.replace("[ ] T001", "[X] T001"));
    assert_has(&run.prompt("story"), "## Phase 1: A");
}

#[test]
fn a_kiro_task_in_progress_is_carried_on_and_an_optional_one_is_left() {
    let plan = "- [ ] 1. A\n  - [-] 1.1 B\n  - [ ]* 1.2 C\n  - [ ] 1.3 D\n- [ ] 2. E\n";
    let path = ".kiro/specs/a/tasks.md";
    let run = Project::build_from(path, plan).run_to(Success);
    assert_eq!(run.stories(), "1.11.32");
    assert_eq!(
        run.file(path),
        plan.replace("[ ] ", "[x] ").replace("[-]", "[x]")
    );
}

#[test]
fn an_openspec_agent_may_tick_its_task_and_the_parent() {
    let plan = "## 1. A\n- [ ] 1.1 B\n  - [ ] 1.1.1 C\n";
    let path = "openspec/changes/a/tasks.md";
    let run = Project::build_from(path, plan)
        .on("story", move |agent| {
            agent.do_usual_work();
            agent.write(path, &plan.replace("[ ]", "[x]"));
        })
        .run_to(Success);
    assert_eq!(run.stories(), "1.1.1");
    assert_eq!(run.file(path), plan.replace("[ ]", "[x]"));
    assert_eq!(run.remarks(), "");
}

#[test]
fn a_ralphex_section_is_one_story() {
    let plan = "## Validation Commands\n- `test -e 1.txt`\n\
        ### Task 1: A\nWhy.\n- [x] a\n- [ ] b\n### Task 2: B\n- [ ] c\n- [ ] d\n";
    let path = "docs/plans/a.md";
    let run = Project::build_from(path, plan).run_to(Success);
    assert!(run.receipt().verified);
    assert_eq!(run.stories(), "12");
    assert_eq!(run.file(path), plan.replace("[ ]", "[x]"));
}
