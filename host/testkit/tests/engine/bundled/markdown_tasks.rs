//! The trackers of other tools' Markdown plans, as components in a run.

use ralph_model::RunResult::{Failure, Paused, Stopped, Success};

use super::harness::{CONFIG_SH, Project, assert_has};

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

#[test]
fn the_ticks_of_work_that_is_shelved_are_taken_back_and_earlier_ones_stay() {
    let plan = "### Task 1: A\n- [x] a\n- [ ] b\n- [ ] c\n";
    let path = "docs/plans/a.md";
    for ticked in [1, 2] {
        let run = Project::build_from(path, plan)
            .iterations(1)
            .config(CONFIG_SH, "MAX_RETRIES=1")
            .on("story", move |agent| {
                agent.write(path, &plan.replacen("[ ]", "[x]", ticked));
                agent.exit_with(1);
            })
            .run_to(Failure);
        assert_eq!(run.file(path), plan);
    }
}

#[test]
fn an_agent_cannot_strike_out_a_task() {
    let path = "TODO.md";
    let run = Project::build_from(path, "- [ ] A1: One\n- [ ] A2: Two\n")
        .on("story", move |agent| {
            agent.do_usual_work();
            agent.edit(path, "A2: Two", "~~A2: Two~~");
        })
        .run_to(Success);
    assert_eq!(run.stories(), "A1A2");
    assert_has(&run.remarks(), "`A2` was marked as not to be built");
}

#[test]
fn a_blocked_story_holds_back_later_stages_but_not_its_own() {
    let plan = "- [ ] T001 [P] One\n- [ ] T002 [P] Two\n- [ ] T003 Three\n";
    let run = Project::build_from("specs/1-a/tasks.md", plan)
        .jobs(3)
        .config(CONFIG_SH, "MAX_RETRIES=1\nMAX_STORY_FAILURES=1")
        .on("story", |agent| match agent.story() {
            "T001" => agent.exit_with(1),
            _ => agent.do_usual_work(),
        })
        .run_to(Stopped);
    assert_eq!(run.buckets(), "T001:ready T002:done T003:blocked");
    assert_has(&run.reason(), "waiting for earlier stories: `T003`");
}
