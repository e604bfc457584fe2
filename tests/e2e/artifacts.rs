//! Artifacts and cleanups on a real file system, with real git.

use serde_json::json;

use crate::support::{Env, assert_has};

#[test]
fn an_artifact_that_is_a_pipe_too_large_or_a_link_goes_back() {
    let env = Env::new();
    env.agent(
        r#"planning) cat "$prompt" >>"$NOTES/prompts"
        if once pipe; then rm "$RALPH_ARTIFACT"; mkfifo "$RALPH_ARTIFACT"
        elif once large; then yes | head -c 17000000 >"$RALPH_ARTIFACT"
        elif once link; then ln -sf "$HOME/.gitconfig" "$RALPH_ARTIFACT"
        fi ;;"#,
    );
    // The stand-in begins by writing its artifact, which would block on the pipe.
    env.sh(r#"sed 's|^prompt=$1|&; rm -f "$RALPH_ARTIFACT"|' ../agent.sh >../new"#);
    env.sh("cat ../new >../agent.sh");
    env.ralph(["-Q"]).exits(0).says("refused: ");
    assert_eq!(env.attempts("planning"), 4);
    let prompts = env.note("prompts");
    assert_has(&prompts, "not a plain file");
    assert_has(&prompts, "over the limit of 16 MiB");
    assert_has(&prompts, "outside of the filesystem");
}

#[test]
fn cleanup_shelves_scratch_files_and_has_git_ignore_only_what_is_no_work() {
    let env = Env::new();
    let actions = json!([
        {"action": "delete_file", "path": "run.log"},
        {"action": "delete_file", "path": "./debug.py"},
        {"action": "delete_file", "path": "tests/t.py"},
        {"action": "delete_file", "path": "notes.txt"},
        {"action": "delete_file", "path": "../agent.sh"},
        {"action": "add_to_gitignore", "pattern": "*.o"},
        {"action": "add_to_gitignore", "pattern": "src/"},
        {"action": "add_to_git_exclude", "pattern": "notes.*"},
    ]);
    let cleanup = json!({"analysis_complete": true, "actions": actions});
    env.agent(&format!(
        "development) mkdir -p src tests; echo x >src/a.rs; touch run.log debug.py tests/t.py a.o ;;
        development_commit_cleanup) submit '{cleanup}' ;;"
    ));
    env.ralph(["-Q"])
        .exits(0)
        .says("carried out 3 of 8 actions");
    assert_eq!(env.committed(), ".gitignore\nsrc/a.rs\ntests/t.py");
    assert_eq!(env.read(".gitignore"), "*.o\n");
    assert_eq!(env.status(), "");
    assert_eq!(env.undelivered("a.o"), "");
    assert!(env.has("notes.txt") && env.has("../agent.sh") && !env.has("run.log"));
    let shelf = &env.records("shelved")[0]["shelf"];
    assert!(env.has(&format!("{}/debug.py", shelf["folder"].as_str().unwrap())));
}
