//! Each role and each key of a phase, in real runs.

use crate::support::policies::{TERMINALS, phase, routes};
use crate::support::{Env, assert_has};

const ISSUE: &str = r#"submit '{"summary": "One flaw.", "issues": [{"path": "hello.txt", "summary": "too quiet"}]}'"#;
const CLEAN: &str = r#"submit '{"status": "no_issues", "summary": "Sound.", "issues": []}'"#;

fn with_phases(entry: &str, phases: &[String]) -> Env {
    Env::with_policy(&format!(
        "entry_phase = '{entry}'\n{}{TERMINALS}",
        phases.concat()
    ))
}

#[test]
fn a_policy_with_all_new_names_runs() {
    let judge = "loop_policy = { iteration_state_field = 'tastings', loopback_review_outcome = 'sour' }\ntransitions.on_loopback = 'cook'\n\
        decisions = { serve = { target = 'plate', reset_loop = true }, redo.target = 'cook', bin.target = 'spoilt' }";
    let env = Env::with_policy(
        &[
            "entry_phase = 'cook'\nterminal_phase = 'eaten'\nrecovery.failed_route = 'spoilt'\nloop_counters.tastings = {}\nbudget_counters.courses.default_max = 9\n\
             phases.eaten = { role = 'terminal', terminal_outcome = 'success' }\nphases.spoilt = { role = 'terminal', terminal_outcome = 'failure' }\n",
            &phase("cook", "execution", "kitchen", "taste", ""),
            &phase("taste", "analysis", "palate", "plate", judge),
            &phase("plate", "commit", "commit", "eaten", "commit_policy.increments_counter = 'courses'"),
            &routes("plate", ["cook", "eaten", "eaten"]),
        ]
        .concat(),
    );
    env.write(".agent/artifacts.toml", "[artifacts.verdict]\ndrain = 'palate'\nartifact_type = 'palate_decision'\ndecision_vocabulary = ['serve', 'redo', 'bin']");
    env.agent(r#"cook) echo salt >>soup; grep -c 'More salt' "$prompt" >>$NOTES/told || true ;;
        taste) once taste && submit '{"status": "redo", "summary": "More salt."}' || submit '{"status": "Serve", "summary": "Good."}' ;;"#);
    env.ralph(["--counter", "courses=2"]).exits(0).says(
        "-> cook (the phase ended as `redo`: sour) [phases.taste.decisions.redo, by declared]",
    );
    assert_eq!(
        env.entered(),
        "cook taste cook taste plate cook taste plate eaten"
    );
    assert_eq!(
        (env.note("told").as_str(), env.subjects().lines().count()),
        ("0\n1\n0\n", 3)
    );
    assert_has(
        &env.note("prompt-taste"),
        "- `redo`: send it to the phase `cook`\n- `serve`: accept it",
    );

    env.agent(r#"taste) submit '{"status": "bin", "summary": "Burnt."}' ;;"#);
    env.ralph([])
        .exits(1)
        .complains("`taste` led to `spoilt`: Burnt.");
}

#[test]
fn the_review_template_fixes_what_a_review_finds() {
    let env = Env::new();
    env.ralph(["init", "--template", "plan-build-review-fix"])
        .exits(0);
    env.agent(&format!(
        r#"build) echo hello >hello.txt ;; review) once review && {ISSUE} || {CLEAN} ;; fix) echo HELLO >hello.txt; submit '{{"summary": "Louder."}}' ;;"#
    ));
    env.ralph([]).exits(0);
    assert_eq!(
        env.entered(),
        "plan build commit_build review fix commit_fix review complete"
    );
    assert_has(&env.note("prompt-fix"), "`hello.txt`: too quiet");
    assert_eq!(
        env.sh("git show HEAD:hello.txt; cat .agent/ISSUES.md"),
        "HELLO\n# Review: clean\n\nSound."
    );
}

#[test]
fn a_review_with_nothing_new_to_see_takes_its_bypass_and_its_objection_stands() {
    let review = "issues_outcome = 'bad'\nclean_outcome = 'same'\nbypass_routes.same = 'other'\ntransitions.on_loopback = 'mend'";
    let phases = [
        phase("look", "review", "review", "complete", review),
        phase("mend", "execution", "job", "look", ""),
        phase("other", "execution", "job", "complete", ""),
    ];
    let env = with_phases("look", &phases);
    env.agent(&format!("look) {ISSUE} ;; mend) echo mended >hello.txt ;;"));
    env.ralph([]).exits(0);
    assert_eq!(
        (env.entered().as_str(), env.attempts("look")),
        ("look mend look mend look other complete", 2)
    );
    assert_has(
        &env.review(),
        "Nothing was changed after this review: One flaw.",
    );
}

#[test]
fn the_test_first_template_wants_a_failing_test_and_commits_only_a_passing_one() {
    let env = Env::new();
    env.ralph(["init", "--template", "test-first"]).exits(0);
    env.agent("write_tests) once lazy || echo 'test -e hello.txt' >test.sh ;; implement) touch hello.txt ;;");
    env.ralph(["--check", "test ! -e test.sh || sh test.sh"])
        .exits(0)
        .says("a check must fail")
        .says("Done, verified");
    assert_eq!(
        (env.entered().as_str(), env.committed().as_str()),
        (
            "plan write_tests implement judge commit complete",
            "hello.txt\ntest.sh"
        )
    );
    assert_has(&env.note("prompt-write_tests"), "Write only the tests");
}

#[test]
fn a_failed_gate_takes_its_route_with_the_reason() {
    for (gate, verifier, reason, calls) in [
        (
            "kind = 'command', command = 'cat mended'",
            "",
            "mended: No such file",
            0,
        ),
        (
            "kind = 'artifact', gate_for = 'release'",
            "test -e mended && echo fine >$RALPH_ARTIFACT || echo It crashes.",
            "It crashes.",
            2,
        ),
    ] {
        let keys = format!("verification = {{ {gate}, on_failure_route = 'mend' }}");
        let env = with_phases(
            "gate",
            &[
                phase("gate", "verification", "qa", "complete", &keys),
                phase("mend", "execution", "job", "gate", ""),
            ],
        );
        env.agent(&format!("gate) {verifier} ;; mend) touch mended ;;"));
        env.ralph(["--check", "true"])
            .exits(0)
            .says("Done, verified");
        assert_eq!(
            (env.entered().as_str(), env.attempts("gate")),
            ("gate mend gate complete", calls)
        );
        assert_has(&env.note("prompt-mend"), reason);
    }
}

#[test]
fn a_join_runs_the_checks_and_a_skipped_phase_runs_nothing() {
    let phases = [
        phase("idle", "execution", "job", "join", "skip_invocation = true"),
        phase("join", "fanout_join", "job", "complete", ""),
    ];
    let env = with_phases("idle", &phases);
    env.sh("rm -r ~/.config");
    env.ralph(["--check", "true"]).exits(0);
    assert_eq!(env.entered(), "idle join complete");
    env.ralph(["--check", "false"])
        .exits(1)
        .complains("`join` failed 3 times in a row");
}

#[test]
fn proof_is_demanded_for_each_step_and_each_fix() {
    let env = Env::with_policy("phases.development.artifact_proof_policy = {}");
    let result = |more: &str| {
        format!(
            r#"submit '{{"status": "completed", "summary": "s", "plan_items_proven": [{{"plan_item": "step 1 - greet", "proof": "ran it"}}]{more}}}'"#
        )
    };
    let fixed = result(
        r#", "analysis_items_addressed": [{"how_to_fix_item": "Add a test for the greetings", "proof": "added"}]"#,
    );
    env.agent(&format!(
        r#"development) echo x >>hello.txt; n=$(wc -l <hello.txt); cp "$prompt" $NOTES/prompt$n; case $n in 2 | 3) {} ;; 4) {fixed} ;; esac ;;
        development_analysis) once judge && submit '{{"status": "failed", "summary": "s", "how_to_fix": ["Add a test for the greeting."]}}' || true ;;"#,
        result("")
    ));
    env.ralph(["-Q"]).exits(0);
    assert_eq!(env.attempts("development"), 4);
    assert_has(&env.note("prompt1"), "  - Step 1: Greet\n");
    assert_has(&env.note("prompt2"), "whose `plan_item` is `Step 1: Greet`");
    assert_has(
        &env.note("prompt4"),
        "whose `how_to_fix_item` is `Add a test for the greeting.`",
    );
}

#[test]
fn history_keeps_each_version_until_a_fresh_entry() {
    for (clears, kept) in [(true, "1"), (false, "3")] {
        let env = Env::with_policy(&format!(
            "phases.planning.artifact_history = {{ enabled = true, clear_on_fresh_entry = {clears} }}"
        ));
        env.agent(r#"planning_analysis) once plan && submit '{"status": "failed", "summary": "s", "how_to_fix": ["f"]}' || true ;;
            development) once count && ls .agent/artifacts/history/plan | wc -l >$NOTES/versions; echo x >>hello.txt ;;"#);
        env.ralph(["-D2"]).exits(0);
        assert_eq!(
            (
                env.note("versions").trim(),
                env.sh("ls .agent/artifacts/history/plan | wc -l").as_str()
            ),
            ("2", kept)
        );
        assert_eq!(env.status(), "?? .agent/pipeline.toml");
    }
}

#[test]
fn a_guard_can_be_for_one_phase() {
    let guarded = "guards = ['protect-paths']\nsettings.protect-paths.paths = ['notes.txt']";
    let env = with_phases(
        "a",
        &[
            phase("a", "execution", "job", "b", guarded),
            phase("b", "execution", "job", "complete", ""),
        ],
    );
    env.agent("a) once edit && echo a >>notes.txt || git checkout -q notes.txt ;; b) echo b >>notes.txt ;;");
    env.ralph([]).exits(0).says("guard protect-paths");
    assert_eq!(
        (
            env.attempts("a"),
            env.attempts("b"),
            env.read("notes.txt").ends_with("12\nb\n")
        ),
        (2, 1, true)
    );
}

#[test]
fn a_commit_that_needs_no_artifact_gets_the_task_as_its_message() {
    let env = Env::with_policy("phases.development_commit.commit_policy.requires_artifact = false");
    env.agent("development_commit) rm $RALPH_ARTIFACT ;;");
    env.ralph(["-Q"]).exits(0);
    assert_eq!(env.subjects(), "Write hello.txt.\nstart");
}

#[test]
fn a_template_for_another_tool_still_gets_the_task_and_the_way_to_hand_in() {
    let env = Env::new();
    env.write(
        ".agent/prompts/planning.jinja",
        "{% include 'shared/rules.jinja' %}\nPlan {{ PROMPT }}",
    );
    env.write(".agent/prompts/shared/rules.jinja", "House rules.\n");
    env.ralph(["-Q"])
        .exits(0)
        .says("The template `planning.jinja` uses `PROMPT`, which ralph leaves empty.");
    for part in [
        "House rules.\nPlan",
        "Write hello.txt.",
        ".agent/artifacts/plan.json",
    ] {
        assert_has(&env.note("prompt-planning"), part);
    }
}

#[test]
fn a_retry_continues_the_session_if_the_policy_says_so() {
    for in_session in [true, false] {
        let env = with_phases(
            "a",
            &[phase(
                "a",
                "execution",
                "job",
                "complete",
                &format!("retry_policy.retry_in_session = {in_session}"),
            )],
        );
        env.fake_claude("used 1; touch half; once fail && fail crashed; result done 0");
        env.ralph(["--agent", "claude"]).exits(0);
        assert_eq!(env.note("args").contains("--resume s"), in_session);
    }
}

#[test]
fn a_plan_is_refused_until_its_work_units_can_go_side_by_side() {
    let unit = |id: &str, folder: &str, needs: &[&str]| serde_json::json!({"unit_id": id, "allowed_directories": [folder], "dependencies": needs});
    let plan = |units: Vec<_>| serde_json::json!({"steps": [{"title": "t", "content": "c"}], "work_units": units});
    let faulty = plan(vec![
        unit("a", "./src/", &["b"]),
        unit("b", "src/api", &["a"]),
        unit("c", ".git", &["z"]),
        unit("c", "src2", &[]),
        unit("d", "lib/**", &[]),
        unit("e", "docs/guide.md", &[]),
    ]);
    let sound = plan(vec![unit("a", "src", &[]), unit("b", "src2", &["a"])]);
    let env =
        Env::with_policy("phases.development.parallelization.dispatch_mode = 'agent_subagents'");
    env.agent(&format!(
        "planning) once first && submit '{faulty}' || submit '{sound}' ;;"
    ));
    env.ralph(["-Q"]).exits(0);
    let refusal = env.note("prompt-planning");
    for words in [
        "two have the `unit_id` `c`",
        "depends on `z`",
        "`a`, `b` can never start",
        "cannot have `.git`",
        "cannot have `lib/**`",
        "cannot have `docs/guide.md`",
        "`a` and `b` both have `src/api`",
    ] {
        assert_has(&refusal, words);
    }
    assert!(!refusal.contains("src2") && env.attempts("planning") == 2);
    assert_has(
        &env.note("prompt-development"),
        "give each work unit to one",
    );
}
