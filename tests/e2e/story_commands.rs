//! The story commands other than `build`.

use crate::support::{Env, PRD, assert_has};

fn with_mixed_prd() -> Env {
    let env = Env::with_prd();
    env.write(
        PRD,
        r#"{"project": "Network", "qualityGates": ["make test"], "stories": [
        {"id": "US-001", "title": "One", "passes": true},
        {"id": "US-002", "title": "Two\u001b[2J", "passes": true,
         "status": "to-revise", "status_reason": "Wire format replaced"},
        {"id": "US-003", "title": "Three", "status": "open", "dependsOn": ["US-002"]},
        {"id": "US-004", "title": "Four", "status": "done"},
        {"id": "US-005", "title": "Five", "status": "done"},
        {"id": "US-006", "title": "Six", "status": "done"},
        {"id": "US-007", "title": "Seven"}]}"#,
    );
    env
}

#[test]
fn status_review_and_overview_say_what_needs_a_person() {
    let env = with_mixed_prd();
    insta::assert_snapshot!(env.ralph(["status"]).exits(0).stdout, @r"
    Ralph progress: Network
    PRD: .agents/tasks/prd.json
    Tracker: prd-json
    [################------------] 4/7 complete (57%)
    Done: 4   Ready: 1   Attention: 1   Blocked: 1

    ⚠ Attention required (review before running):
      ⚠ US-002  Two
          to-revise: Wire format replaced

    → US-007  Seven
    ");
    env.ralph(["review"])
        .exits(0)
        .says("## Attention Required\n\n- US-002: Two (to-revise: Wire format replaced)");
    env.ralph(["overview"]).exits(0);
    for wanted in [
        "- make test",
        "- [done] US-001: One\n",
        "- [open] US-003: Three (depends on: US-002)",
    ] {
        assert_has(&env.read(".agents/tasks/prd.overview.md"), wanted);
    }
}

#[test]
fn prd_has_an_agent_write_a_file_that_builds_and_never_overwrites_one() {
    let env = Env::new();
    env.agent(r#"prd) touch stray; once first && submit '{"stories": []}'; true ;;"#);
    env.ralph(["prd", "A task management app"])
        .exits(0)
        .says("Wrote `.agents/tasks/prd.json`, with 1 story");
    assert_has(&env.note("prompt-prd"), "A task management app");
    assert_eq!(
        (env.attempts("prd"), env.status()),
        (2, format!("?? {PRD}"))
    );
    env.ralph(["build", "1"]).exits(0);

    env.ralph(["prd", "--out", ".agents/tasks/prd-auth.json", "Auth API"])
        .exits(0)
        .says("--prd .agents/tasks/prd-auth.json");
    env.ralph(["prd", "--out", ".agents/tasks/prd-auth.json", "Again"])
        .exits(2)
        .complains("already exists");
    env.ralph(["prd", "--out", "../elsewhere", "Away"]).exits(0);
    env.ralph(["prd"]).exits(2).complains("there is no request");
    env.ralph_at_terminal("prd", "Typed in\n").exits(0);
    assert!(env.has(".agents/tasks/prd-typed-in.json") && env.has("../elsewhere/prd.json"));
}

#[test]
fn install_keeps_the_users_files_and_its_own_change_nothing() {
    let env = Env::with_prd();
    env.ralph(["install"]).exits(0);
    assert_eq!(env.ralph(["build", "1"]).exits(0).stderr, "");
    let template = ".agents/ralph/PROMPT_build.md";
    env.write(template, "mine");
    env.ralph(["install", "--skills"])
        .exits(0)
        .says("Kept your");
    assert_eq!(
        (
            env.read(template).as_str(),
            env.sh("ls .claude/skills").as_str()
        ),
        ("mine", "commit\ndev-browser\nprd\nralph-task")
    );
    env.ralph([
        "install", "--force", "--skills", "--global", "--agent", "opencode",
    ])
    .exits(0);
    assert_has(&env.read(template), "{{STORY_BLOCK}}");
    assert_eq!(env.read(format!("{template}.bak")), "mine");
    assert_has(
        &env.read("../home/.config/opencode/skills/prd/SKILL.md"),
        "name: prd",
    );
}

#[test]
fn config_asks_only_at_a_terminal_and_so_does_the_first_build() {
    let env = Env::with_prd();
    let saved = || env.json("../home/.ralph/config.json");
    env.sh("rm -r ~/.config");
    for name in ["claude", "codex"] {
        env.script(format!("../bin/{name}"), "exit 1");
    }
    env.ralph(["config"]).exits(0).says("none");
    env.write(".agents/ralph/config.sh", "MAX_RETRIES=1");
    env.ralph_at_terminal("build 1", "claude\n")
        .exits(1)
        .says("Which agent");
    assert_eq!(saved()["defaultAgent"], "claude");

    env.write("../home/.ralph/config.json", r#"{"theirs": 1}"#);
    env.ralph_at_terminal("config", "7\n2\n").exits(0);
    assert!(
        saved()["defaultAgent"] == "codex"
            && saved()["theirs"] == 1
            && saved()["configuredAt"].is_string()
    );
    env.ralph(["set-agent", "--agent", "clod"])
        .exits(2)
        .complains("no agent named `clod`");
}

#[test]
fn ping_passes_only_on_an_answer() {
    let mut env = Env::with_prd();
    for (line, status) in [
        ("echo '<end>pong</end>'", 0),
        ("cat", 1),
        ("echo '<end>pong</end>'; exit 1", 1),
    ] {
        env.variables = vec![("AGENT_CMD", line.to_owned())];
        env.ralph(["ping"]).exits(status);
    }
}

#[test]
fn log_adds_one_stamped_line_and_help_lists_the_commands() {
    let env = Env::with_prd();
    env.ralph(["log", "two\nlines\x1b[2J"]).exits(0);
    assert!(env.read(".ralph/activity.log").ends_with("] two lines\n"));
    env.ralph(["help"]).exits(0).says("Stories:");
    env.ralph(["biuld"])
        .exits(2)
        .complains("Did you mean `build`?");
}
