//! The settings that say where a run works: `in_place` and `[worktree]`.

use ralph_config::{Flags, SETTINGS_FILE};

use crate::scratch::{Scratch, USER_SETTINGS, assert_has};

#[test]
fn a_run_is_in_place_by_the_flag_or_by_the_key_in_the_users_file() {
    let mut scratch = Scratch::new();
    assert!(!scratch.story_workflow().unwrap().in_place);
    scratch.settings("[general]\nin_place = false");
    scratch.flags.in_place = true;
    assert!(scratch.story_workflow().unwrap().in_place);

    // A project's own file needs `ralph trust` for it.
    for (file, expected) in [(SETTINGS_FILE, false), (USER_SETTINGS, true)] {
        let mut scratch = Scratch::new();
        scratch.write(file, "[general]\nagent_cmd = 'true'\nin_place = true");
        scratch.flags.agent_command = Some("true".to_owned());
        assert_eq!(
            scratch.story_workflow().unwrap().in_place,
            expected,
            "{file}"
        );
        assert_eq!(
            scratch.loop_workflow().unwrap().in_place,
            expected,
            "{file}"
        );
        let pipeline = scratch.inspect().unwrap();
        assert_eq!(pipeline.workflow.in_place, expected, "{file}");
    }
}

#[test]
fn a_commit_message_is_always_written_in_place() {
    let workflow = Scratch::new().build(|it, machine| it.message_workflow(false, machine));
    assert!(workflow.unwrap().in_place);
}

#[test]
fn stored_flags_need_no_in_place() {
    let flags: Flags = serde_json::from_str(r#"{"mode": "pipeline"}"#).unwrap();
    assert!(!flags.in_place);
}

#[test]
fn the_copy_limit_is_a_size_or_a_number_of_bytes() {
    let mut scratch = Scratch::new();
    assert_eq!(scratch.loop_workflow().unwrap().worktree.copy_limit, None);
    for (written, bytes) in [
        ("'1MB'", 1_000_000),
        ("'1.5 GiB'", 3 << 29),
        ("'512'", 512),
        ("4096", 4096),
        ("0", 0),
    ] {
        scratch.settings(&format!(
            "[worktree]\nsetup = 'a'\ncopy = ['b']\ncopy_limit = {written}"
        ));
        let worktree = scratch.loop_workflow().unwrap().worktree;
        assert_eq!(worktree.copy_limit, Some(bytes), "{written}");
        assert_eq!(worktree.setup.as_deref(), Some("a"));
        assert_eq!(worktree.copy, ["b"]);
    }
}

#[test]
fn a_copy_limit_that_is_no_size_is_refused_at_its_line() {
    let mut scratch = Scratch::new();
    for written in ["'lots'", "''", "'-1MB'", "'1 parsec'", "-1", "1.5", "true"] {
        scratch.settings(&format!("[worktree]\ncopy_limit = {written}"));
        let message = scratch.loop_workflow().unwrap_err().message;
        assert_has(
            &message,
            "`worktree.copy_limit` cannot be used: not a size, such as",
        );
        assert_has(&message, "ralph-workflow.toml:2:");
    }
}
