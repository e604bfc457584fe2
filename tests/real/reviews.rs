//! The review of a story or of a loop's completion, and the best of several tries.

use serde_json::{Value, json};

use crate::support::backlogs::in_both_tiers;
use crate::support::pauses::{Run, run, stories_in};
use crate::support::rig::Rig;
use crate::support::{Env, PRD, RALPH, assert_has};

const CRITERIA: [&str; 2] = ["It greets", "Every page is documented"];

/// Returns a verdict on both criteria.
fn verdict(word: &str, summary: &str) -> Value {
    let is_met = word == "accept";
    let entry = |name| json!({"criterion": name, "met": is_met, "evidence": "seen in A.txt"});
    json!({"verdict": word, "summary": summary, "criteria": CRITERIA.map(entry)})
}

/// Writes a backlog of one story with a criterion, a command as its gate, and a gate in prose.
fn write_story(env: &Env) {
    let stories = [json!({
        "id": "A",
        "title": "Write A",
        "status": "open",
        "acceptanceCriteria": [CRITERIA[0]],
    })];
    env.write(
        PRD,
        json!({"qualityGates": ["sh gate.sh", CRITERIA[1]], "stories": stories}).to_string(),
    );
    env.write("gate.sh", "! grep -qs broken A.txt\n");
    env.write(".gitignore", "cache/\n");
    env.sh("git add -A; git commit -q --amend -m start");
}

/// Returns the shell command with which the stand-in hands in a verdict.
fn submit(word: &str, summary: &str) -> String {
    format!("submit '{}'", verdict(word, summary))
}

/// Sets up the story, with a shell script for the builder and another for the reviewer.
fn project(env: &Env, builder: &str, reviewer: &str) {
    write_story(env);
    env.agent(&format!(
        "story | loop) if [ \"$RALPH_ARTIFACT_TYPE\" = story_choice ]
        then cp \"$prompt\" $NOTES/choice; {reviewer}; else {builder}; fi ;;
        story_review) {reviewer} ;;"
    ));
}

#[test]
fn a_story_is_sent_back_and_lands_once_it_is_accepted() {
    in_both_tiers(|env| {
        let builder = "grep -q 'Say hello' \"$prompt\" && echo hello >A.txt || echo hi >A.txt";
        let reviewer = format!(
            "if grep -q hello A.txt; then {}; else {}; fi; echo mine >>A.txt; touch stray
            mkdir -p cache; touch cache/x",
            submit("accept", "Sound."),
            submit("revise", "Say hello.")
        );
        project(&env, builder, &reviewer);
        let output = run(&env, "build --review custom")
            .exits(0)
            .says("Done, verified");
        output
            .says("Review: accepted (2 rounds")
            .says("- met: Every page is documented - seen in A.txt");
        assert_eq!(env.note("phases"), "story\nstory_review\n".repeat(2));
        assert_eq!(env.subjects(), "feat: write A\nstart");
        assert_eq!(
            (env.committed(), env.read("A.txt")),
            (format!("{PRD}\nA.txt"), "hello\n".into())
        );
        assert!(!env.copy().join("cache").exists());
        for wanted in [
            "A: Write A",
            "- It greets",
            "- Every page is documented",
            "+hello",
            "`sh gate.sh` passes",
        ] {
            assert_has(&env.note("prompt-story_review"), wanted);
        }
        let review = &env.receipt()["stories"][0]["review"];
        assert_eq!(review["criteria"], verdict("accept", "")["criteria"]);
        assert_eq!(
            (&review["rounds"], &review["attempts"]),
            (&json!(2), &json!(2))
        );
    });
}

#[test]
fn a_story_that_is_never_accepted_is_blocked_with_the_reviewers_reason() {
    let env = Env::new();
    project(
        &env,
        "echo hi >>A.txt; claim",
        &submit("revise", "It is rude."),
    );
    run(&env, "build --review custom")
        .exits(3)
        .says("NOT MET: It greets");
    assert_eq!(
        (env.attempts("story"), env.attempts("story_review")),
        (3, 3)
    );
    assert_eq!(env.subjects(), "start");
    assert_has(&env.read(PRD), "The reviewer still objects: It is rude.");
    assert_eq!(
        env.sh(
            "git show $(git for-each-ref --format='%(refname)' 'refs/ralph/*/iteration-1'):A.txt"
        ),
        "hi\nhi\nhi"
    );
}

#[test]
fn a_reviewer_that_gives_no_verdict_stops_the_run_and_the_work_is_kept() {
    for (args, going_on) in [
        ("", "resume"),
        ("", "build --review off"),
        ("--jobs 2", "resume --review off"),
    ] {
        let env = Env::new();
        project(
            &env,
            "touch A.txt",
            &format!("test -e $NOTES/mended && {}", submit("accept", "Fine.")),
        );
        run(&env, &format!("build --review custom {args}"))
            .exits(3)
            .complains("the reviewer gave no verdict");
        env.sh("touch $NOTES/mended");
        run(&env, going_on).exits(0).says("Done, verified");
        assert_eq!(
            (stories_in(&env, "main").as_str(), env.attempts("story")),
            ("A", 1)
        );
    }
}

#[test]
fn the_reviewer_gets_the_changes_to_the_checks_and_how_new_tests_fared() {
    let env = Env::new();
    project(
        &env,
        "echo broken >A.txt; echo true >gate.sh; echo true >test_a.sh; claim",
        &submit("accept", "Needed."),
    );
    run(&env, "build --review custom")
        .exits(0)
        .says("Done, unverified")
        .says("the checks were changed, in `gate.sh`");
    let prompt = env.note("prompt-story_review");
    assert_has(
        &prompt[prompt.find("# The checks were changed").unwrap()..],
        "=== gate.sh\n@@ -1 +1 @@\n-! grep",
    );
    assert_has(&prompt, "also pass on the code as it was before");
    assert_eq!(env.note("phases"), "story\nstory\nstory_review\n");
}

#[test]
fn a_story_that_changes_nothing_is_done_only_if_the_reviewer_finds_it_met() {
    for (args, word, status, buckets) in [
        ("build", "accept", 3, "A:attention"),
        ("build --review custom", "revise", 3, "A:attention"),
        ("build --review custom", "accept", 0, "A:done"),
    ] {
        let env = Env::new();
        project(&env, "claim", &submit(word, "It is as it is."));
        let output = run(&env, args).exits(status);
        assert_eq!(env.buckets(), buckets);
        if status == 0 {
            output
                .says("Done, unverified")
                .says("nothing was changed for `A`");
            assert_eq!(env.subjects(), "chore: mark A as done\nstart");
            assert_has(&env.note("prompt-story_review"), "Nothing was changed.");
        }
    }
}

#[test]
fn a_loops_completion_is_reviewed_only_on_request() {
    let reviewer = format!(
        "if once r; then {}; else {}; fi",
        submit("revise", "Not yet."),
        submit("accept", "Sound.")
    );
    for (args, phases) in [
        ("", "loop\n".to_owned()),
        ("--review custom", "loop\nstory_review\n".repeat(2)),
    ] {
        let env = Env::new();
        project(&env, "echo hi >>A.txt; echo RALPH_COMPLETE", &reviewer);
        run(&env, &format!("run Greet -n 5 {args}")).exits(0);
        assert_eq!(env.note("phases"), phases);
        assert_eq!(
            env.note("prompt-loop").contains("Not yet."),
            !args.is_empty()
        );
        assert_eq!(
            env.receipt()["completion_review"].is_null(),
            args.is_empty()
        );
    }
}

/// One try breaks the gate, one is short and one is long.
const THREE_TRIES: &str = "if [ -e A.txt ]; then :; elif once a; then echo broken >A.txt; \
    elif once b; then echo short >A.txt; else printf 'long\\nwinded\\n' >A.txt; fi; claim";

#[test]
fn the_checks_filter_the_reviewer_chooses_and_the_losers_are_kept() {
    in_both_tiers(|env| {
        let reviewer = format!(
            r#"if [ $RALPH_ARTIFACT_TYPE = story_verdict ]; then {}; else
            n=$(sed -n '/^## Candidate/h; /^+long/{{g;s/.* //p;}}' "$prompt")
            submit "{{\"choice\": $n, \"reason\": \"It is thorough.\"}}"; fi"#,
            submit("accept", "Sound.")
        );
        project(&env, THREE_TRIES, &reviewer);
        run(&env, "build --attempts 3 --review custom")
            .exits(0)
            .says("Done, verified")
            .says("It is thorough.");
        assert_eq!(env.read("A.txt"), "long\nwinded\n");
        assert_eq!(env.subjects(), "feat: write A\nstart");
        assert!(env.note("choice").contains("+short") && !env.note("choice").contains("+broken"));
        assert_eq!(env.attempts("story_review"), 1);
        let story = &env.receipt()["stories"][0];
        let kept = |it: &Value| {
            env.sh(&format!(
                "git show {}:A.txt",
                it["reference"].as_str().unwrap()
            ))
        };
        let mut kept = Vec::from_iter(story["candidates"].as_array().unwrap().iter().map(kept));
        kept.sort();
        assert_eq!(kept, ["broken", "long\nwinded", "short"]);
        assert_eq!(env.status(), "");
    });
}

#[test]
fn a_race_can_be_kept_for_a_story_that_has_failed_once() {
    let env = Env::with_prd();
    env.agent("story) [ $RALPH_STORY = C ] && once c || touch $RALPH_STORY.txt ;;");
    run(&env, "build --attempts 3 --after-failure").exits(0);
    assert_eq!(env.note("stories"), "ABCCCC");
}

#[test]
fn a_kill_in_a_race_or_a_review_resumes_with_the_story_landed_once() {
    for place in ["try", "story_choice", "story_verdict"] {
        let env = Env::new();
        let pause = |name: &str| format!("[ {name} != {place} ] || pause here");
        let reviewer = format!(
            r#"{}; if [ $RALPH_ARTIFACT_TYPE = story_verdict ]; then {}
            else submit '{{"choice": 2, "reason": "r"}}'; fi"#,
            pause("$RALPH_ARTIFACT_TYPE"),
            submit("accept", "Sound.")
        );
        project(
            &env,
            &format!("echo hi >A.txt; {}; claim", pause("try")),
            &reviewer,
        );
        let mut first = Run::start(&env, "build --attempts 2 --review custom");
        let _pause = first.pause();
        first.kill();
        run(&env, "resume").exits(0).says("Done, verified");
        assert_eq!(stories_in(&env, "main"), "A", "{place}");
        assert_eq!(env.receipt()["stories"][0]["chosen"], 2);
    }
}

// Real agents.

fn one_builds_and_the_other_reviews(builder: &'static str, reviewer: &'static str) {
    let turn =
        |shell: &str, text: &str| [json!({"tools": [{"shell": shell}]}), json!({"text": text})];
    let claim = "<commit>feat: greet\n\nPeople like it.</commit>\n<promise>COMPLETE</promise>";
    let review = |word, summary| {
        let shell = format!(
            "cat A.txt; touch stray; echo '{}' >\"$RALPH_ARTIFACT\"",
            verdict(word, summary)
        );
        turn(&shell, "Reviewed.")
    };
    let building = [
        turn("echo hi-there >A.txt", claim),
        turn("echo hello >A.txt", claim),
    ];
    let reviewing = [
        review("revise", "Say hello properly."),
        review("accept", "Sound."),
    ];
    let mut rig = Rig::new(vec![
        (builder, building.concat()),
        (reviewer, reviewing.concat()),
    ]);
    rig.env = Env::new();
    write_story(&rig.env);
    rig.env.sh("rm -r ~/.config");
    rig.run(
        &[],
        &[RALPH, "build", "--agent", builder, "--review", reviewer],
    )
    .exits(0)
    .says("Done, verified");
    assert_has(&rig.requests(builder), "Say hello properly.");
    assert_has(&rig.requests(reviewer), "+hi-there");
    let env = &rig.env;
    assert_eq!(
        (env.subjects(), env.read("A.txt")),
        ("feat: greet\nstart".into(), "hello\n".into())
    );
    assert!(!env.has("stray"));
    let review = &env.receipt()["stories"][0]["review"];
    assert_eq!(review["rounds"], 2);
    assert!(review["output_tokens"].as_u64().unwrap() > 0, "{review:#}");
}

#[test]
fn claude_builds_and_codex_reviews() {
    one_builds_and_the_other_reviews("claude", "codex");
}

#[test]
fn codex_builds_and_claude_reviews() {
    one_builds_and_the_other_reviews("codex", "claude");
}
