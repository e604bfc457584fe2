//! Task files and TOML that are missing, broken, huge or oddly encoded.

use insta::assert_snapshot;
use ralph_config::{SETTINGS_FILE, STARTER, TASK_FILE, read_task};
use ralph_model::Diagnostic;

use crate::scratch::{PIPELINE, Scratch, assert_has};

fn task_error(scratch: &Scratch) -> String {
    let task = read_task(&scratch.project, &scratch.flags);
    scratch.messages(task.map_err(Diagnostic::from))
}

#[test]
fn a_run_needs_a_task() {
    let mut scratch = Scratch::new();
    assert_eq!(
        task_error(&scratch),
        "error: there is no task: `/project` has no `PROMPT.md`\n\
         hint: Run `ralph init` and describe the task in `PROMPT.md`, or give the task directly: \
         `ralph -Q \"fix the login bug\"`. `ralph run \"TASK\"` starts a loop, and \
         `ralph prd \"IDEA\"` a backlog.\n"
    );
    scratch.write(TASK_FILE, " \n");
    assert_snapshot!(task_error(&scratch), @r#"
    error: there is no task: `PROMPT.md` is empty
    hint: Describe the task there, or give the task directly: `ralph -Q "fix the login bug"`.
    "#);
    scratch.write(TASK_FILE, STARTER);
    assert_eq!(
        task_error(&scratch),
        "error: `PROMPT.md` is still the starter\n\
         hint: Edit it to describe your task, \
         and delete the line that begins `<!-- ralph:starter-prompt`.\n"
    );
    scratch.write(TASK_FILE, "y".repeat(17_000_000));
    assert_snapshot!(task_error(&scratch), @r"
    error: `PROMPT.md` is over the limit of 16 MiB
    hint: Move the bulk into another file, and refer to that.
    ");
    scratch.flags.task = Some(" ".to_owned());
    assert_snapshot!(task_error(&scratch), @r#"
    error: the task is empty
    hint: Say what to do: `ralph -Q "fix the login bug"`.
    "#);
}

#[test]
fn bad_toml_gets_one_error_at_its_place() {
    let mut scratch = Scratch::with(SETTINGS_FILE, "[general]\ndeveloper_iters = 'many'");
    assert_snapshot!(scratch.refusal(), @r#"
    error: `general.developer_iters` cannot be the string "many"
     --> .agent/ralph-workflow.toml:2:19
      |
    2 | developer_iters = 'many'
      |                   ^^^^^^
    hint: Use a whole number, 1 or more.
    "#);
    let deep = format!("a = {}", "[".repeat(100_000));
    for (file, text, expected) in [
        (PIPELINE, "# é\n[phases\n", "pipeline.toml:2:8"),
        (
            ".agent/artifacts.toml",
            "a = “b”",
            "Use straight quotes on line 1.",
        ),
        (
            SETTINGS_FILE,
            "[[checks]]\ncomand = 'x'",
            "a table with `command`",
        ),
        (SETTINGS_FILE, &deep, "ralph-workflow.toml:1:"),
    ] {
        let refusal = Scratch::with(file, text).refusal();
        assert_has(&refusal, expected);
        assert_eq!(refusal.matches("error: ").count(), 1, "{refusal}");
    }
}

#[test]
fn a_check_needs_a_command() {
    let mut scratch = Scratch::new();
    scratch.flags.checks.push(String::new());
    assert_snapshot!(scratch.refusal(), @r"
    error: a check has no command, so it could never fail
    hint: Give it a command, or remove it.
    ");
}

#[test]
fn files_as_windows_saves_them_read_like_clean_ones() {
    let utf16 = "\u{feff}Grüße\r\nzwei\r\n".encode_utf16();
    let mut scratch = Scratch::with(TASK_FILE, Vec::from_iter(utf16.flat_map(u16::to_le_bytes)));
    let task = read_task(&scratch.project, &scratch.flags).unwrap();
    assert_eq!(task, "Grüße\nzwei\n");

    scratch
        .settings("\u{feff}[general]\r\ndeveloper_iters = 1\r\nchecks = ['''\r\ntrue\r\n''']\r\n");
    let workflow = scratch.pipeline_workflow().unwrap();
    assert_eq!(workflow.counters["iteration"].cap, 1);
    assert_eq!(workflow.checks[0].command, "true");
}
