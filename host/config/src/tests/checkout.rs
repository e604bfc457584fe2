//! `in_place` and `[worktree]`.

use super::{Bundled, Scratch, assert_has};
use crate::{Flags, SETTINGS_FILE};

#[test]
fn a_run_is_in_place_by_the_flag_or_by_the_key_in_the_users_file() {
    let mut scratch = Scratch::new();
    assert!(!scratch.story_workflow().unwrap().in_place);
    scratch.settings("[general]\nin_place = false");
    scratch.flags.in_place = true;
    assert!(scratch.story_workflow().unwrap().in_place);

    // A project's own file needs `ralph trust` for it.
    for (file, expected) in [(SETTINGS_FILE, false), ("user/ralph-workflow.toml", true)] {
        let mut scratch = Scratch::new();
        scratch.write(file, "[general]\nagent_cmd = 'true'\nin_place = true");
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
        let policy = scratch.read().unwrap().policy(&Bundled).unwrap();
        assert_eq!(policy.workflow.in_place, expected, "{file}");
    }
}

#[test]
fn a_commit_message_is_always_written_in_place() {
    let mut configuration = Scratch::new().read().unwrap();
    assert!(
        configuration
            .message_workflow(false, &Bundled)
            .unwrap()
            .in_place
    );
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
