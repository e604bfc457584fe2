//! `--jobs`: stories side by side, and the merge queue.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{Env, Output, PRD, RALPH, assert_has};

/// `A` and `B` each wait until the other has begun, so neither starts from the other's work.
const MEET: &str = r#"if once "met-$RALPH_STORY"; then case $RALPH_STORY in A) echo >"$NOTES/meet" ;; B) cat "$NOTES/meet" ;; esac; fi"#;

const BUILD: [&str; 3] = ["build", "--jobs", "4"];

/// Each story is its id, and then those that it depends on.
fn backlog(env: Env, stories: &[&str], gate: &str, work: &str) -> Env {
    let story = |it: &&str| json!({"id": it[..1], "title": format!("Write {}", &it[..1]), "status": "open", "dependsOn": Vec::from_iter(it[1..].chars())});
    let stories = Vec::from_iter(stories.iter().map(story));
    env.write(
        PRD,
        format!(
            "{:#}\n",
            json!({"qualityGates": ["sh gate.sh"], "stories": stories})
        ),
    );
    env.write("gate.sh", gate);
    env.pipe("meet");
    env.agent(&format!("story) {work} ;;"));
    env.sh("git rm -q PROMPT.md; git add -A; git commit -q --amend -m start");
    env
}

fn pair(gate: &str, work: &str) -> Env {
    backlog(Env::new(), &["A", "B"], gate, &format!("{MEET}; {work}"))
}

/// Each story that is done has one commit, in which it is done and nothing is in progress, and
/// which passes the gate. Gives their ids, oldest first.
#[track_caller]
fn landed(env: &Env) -> String {
    let each = format!(
        "for c in $(git rev-list --reverse --grep=^feat HEAD); do git show -s --format=%s $c | cut -d' ' -f3; \
         rm -rf ../at; git clone -q . ../at; (cd ../at; git checkout -q $c; sh gate.sh; ! grep in_progress {PRD}) || echo FAILS; done"
    );
    let ids = env.sh(&each).replace('\n', "");
    let stories = env.json(PRD)["stories"].as_array().unwrap().clone();
    let mut done = Vec::from_iter(
        stories
            .iter()
            .filter(|it| it["status"] == "done")
            .flat_map(|it| it["id"].as_str().unwrap().chars()),
    );
    let mut sorted = Vec::from_iter(ids.chars());
    sorted.sort();
    done.sort();
    assert_eq!(sorted, done);
    assert_eq!(
        env.receipt()["commits"].as_array().unwrap().len(),
        ids.len()
    );
    env.assert_no_worktree();
    ids
}

fn reason_of_blocked(env: &Env) -> String {
    let stories = env.receipt()["stories"].as_array().unwrap().clone();
    stories.iter().find(|it| it["result"] == "blocked").unwrap()["reason"]
        .as_str()
        .unwrap()
        .to_owned()
}

fn kept_branch(env: &Env) -> String {
    let branch = env.sh("git for-each-ref --format='%(refname:short)' refs/heads/ralph");
    assert_has(&reason_of_blocked(env), &branch);
    branch
}

const SAME_LINE: &str = r#"if once "$RALPH_STORY"; then edit notes.txt "s/^line 5$/by $RALPH_STORY/"; else cp "$prompt" "$NOTES/refusal"; RESOLVE; fi"#;

#[test]
fn a_conflict_goes_back_to_the_agent_until_no_marker_is_left() {
    let resolve =
        r#"once lazy || { cp notes.txt "$NOTES/seen"; edit notes.txt '/^[<=>]\{7\}/d'; }"#;
    let env = pair("true", &SAME_LINE.replace("RESOLVE", resolve));
    env.ralph(BUILD).exits(0);
    assert_eq!(landed(&env).len(), 2);
    assert_has(&env.note("refusal"), "conflicts with it in `notes.txt`");
    assert_has(&env.note("seen"), "<<<<<<< this story");
    assert_eq!(env.sh("grep -v ^line notes.txt | sort"), "by A\nby B");
    assert_eq!(
        (env.records("attempt-started").len(), env.status()),
        (4, String::new())
    );
}

#[test]
fn a_conflict_that_the_agent_does_not_mend_goes_to_a_person() {
    let env = pair("true", &SAME_LINE.replace("RESOLVE", "true"));
    env.ralph(BUILD).exits(3).complains("in need of a person");
    let (first, branch) = (landed(&env), kept_branch(&env));
    assert_eq!(env.sh("grep -v ^line notes.txt"), format!("by {first}"));
    assert_eq!(
        env.sh(&format!("git show {branch}:notes.txt | grep -v ^line")),
        if first == "A" { "by B" } else { "by A" }
    );
    assert_has(&env.buckets(), "attention");
}

#[test]
fn a_conflict_that_has_no_markers_is_mended_only_by_a_change() {
    let work =
        r#"if once "$RALPH_STORY"; then printf '\0%s' $RALPH_STORY >image; else RESOLVE; fi"#;
    let env = pair("true", &work.replace("RESOLVE", "true"));
    env.ralph(BUILD).exits(3);
    assert_eq!(env.read("image"), format!("\0{}", landed(&env)));
    let env = pair("true", &work.replace("RESOLVE", r"printf '\0both' >image"));
    env.ralph(BUILD).exits(0);
    assert_eq!(
        (landed(&env).len(), env.read("image")),
        (2, "\0both".into())
    );
}

#[test]
fn a_deletion_and_a_renaming_survive_the_rebase() {
    let env = pair(
        "true",
        r#"rm "$RALPH_STORY.old"; mv "$RALPH_STORY.from" "$RALPH_STORY.to""#,
    );
    env.sh("for it in A.old B.old A.from B.from; do echo $it >$it; done; git add -A; git commit -qm files");
    env.ralph(BUILD).exits(0);
    assert_eq!(
        (landed(&env).len(), env.sh("git ls-files '[AB].*'")),
        (2, "A.to\nB.to".into())
    );
}

#[test]
fn a_story_that_passes_thanks_to_an_ignored_file_is_not_vouched_for_and_the_file_is_kept() {
    let env = backlog(
        Env::new(),
        &["A"],
        "test ! -e A.txt || test -e lib/part",
        "touch A.txt; mkdir -p lib; echo code >lib/part",
    );
    env.sh("echo lib >.gitignore; git add -A; git commit -qm ignore");
    env.ralph(BUILD)
        .exits(3)
        .says("The check `in a fresh checkout` fails");
    assert_eq!(
        env.sh("cat ../home/.ralph/runs/*/shelves/*-ignored/lib/part | sort -u"),
        "code"
    );
}

#[test]
fn the_user_may_add_and_drop_stories_while_a_worker_runs() {
    let work = r#"touch "$RALPH_STORY.txt"; case $RALPH_STORY in A) echo >"$NOTES/meet"; cat "$NOTES/added" ;; N) echo >"$NOTES/added" ;; esac"#;
    let env = backlog(Env::new(), &["A", "BA"], "true", work);
    env.pipe("added");
    let ralph = env.spawn(BUILD);
    env.sh("cat $NOTES/meet");
    let mut prd = env.json(PRD);
    prd["stories"][1] = json!({"id": "N", "title": "New", "status": "open"});
    env.write("next.json", format!("{prd:#}\n"));
    env.sh(&format!("mv next.json {PRD}"));
    Output::wait(ralph).exits(0);
    assert_eq!(env.buckets(), "A:done N:done");
}

#[test]
fn two_that_pass_alone_and_fail_together_land_only_once_mended() {
    let gate = "test ! -e A.txt || test ! -e B.txt || test -e glue || { echo no glue; false; }";
    let env = pair(
        gate,
        r#"touch "$RALPH_STORY.txt"; if grep -q 'does not pass together' "$prompt" && grep -q 'no glue' "$prompt"; then touch glue; fi"#,
    );
    env.ralph(BUILD).exits(0).says("Done, verified");
    assert_eq!(landed(&env).len(), 2);

    let env = pair(gate, r#"touch "$RALPH_STORY.txt""#);
    env.write_trusted(".agents/ralph/config.sh", "MAX_STORY_FAILURES=1");
    env.ralph(BUILD).exits(3);
    assert_eq!(landed(&env).len(), 1);
    assert_eq!(
        env.sh("ls ../home/.ralph/runs/*/shelves/iteration-*/ | grep -c txt"),
        "1"
    );
}

#[test]
fn the_users_uncommitted_edits_stay_and_the_stories_that_they_block_wait_on_a_branch() {
    let env = backlog(
        Env::new(),
        &["A", "BA", "CB"],
        "true",
        r#"touch "$RALPH_STORY.txt"; [ $RALPH_STORY = A ] || edit notes.txt s/line/row/"#,
    );
    env.sh(
        "echo mine >>notes.txt; echo staged >staged.txt; git add staged.txt; echo draft >draft.txt",
    );
    env.ralph(BUILD)
        .exits(0)
        .says("your uncommitted changes to `notes.txt` are in the way");
    assert_eq!(env.subjects(), "feat: write A\nstart");
    let waiting =
        "git log --format=%s -p main..$(git branch --list 'ralph/*') -- notes.txt B.txt C.txt";
    assert_eq!(
        env.sh(&format!("{waiting} | grep -e ^feat -e mine")),
        "feat: write C\nfeat: write B"
    );
    assert_eq!(
        env.sh("git status --porcelain | grep -v prd.json; git diff notes.txt | grep '^[-+][a-z]'"),
        " M notes.txt\nA  staged.txt\n?? draft.txt\n+mine"
    );
    assert_eq!(env.buckets(), "A:done B:ready C:blocked");

    // Another build does not do them again, and delivers them once the way is clear.
    let attempts = env.attempts("story");
    env.sh("git checkout -q notes.txt");
    env.ralph(BUILD).exits(0);
    assert_eq!(
        (landed(&env), env.attempts("story")),
        ("ABC".into(), attempts)
    );
}

#[test]
fn a_commit_of_the_users_in_the_middle_of_a_landing_is_built_on() {
    let gate = r#"if [ -e A.txt ] && ! mkdir "$NOTES/first" 2>/dev/null && mkdir "$NOTES/second" 2>/dev/null; then echo >"$NOTES/meet"; cat "$NOTES/meet"; fi"#;
    let env = backlog(
        Env::new(),
        &["A"],
        gate,
        r#"touch A.txt; echo >"$NOTES/meet"; cat "$NOTES/meet""#,
    );
    let ralph = env.spawn(BUILD);
    for name in ["one", "two"] {
        env.sh(&format!("cat $NOTES/meet; touch {name}; git add {name}; git commit -qm {name}; echo >$NOTES/meet"));
    }
    Output::wait(ralph).exits(0);
    assert_eq!(
        (landed(&env), env.subjects()),
        ("A".into(), "feat: write A\ntwo\none\nstart".into())
    );
    assert_eq!(env.receipt()["changed_files"].as_array().unwrap().len(), 1);
}

#[test]
fn an_agents_own_commits_land_as_one_and_its_claim_in_an_untracked_prd_counts() {
    let work = format!(
        r#"touch broken; git add -A; git commit -qm half; git rm -q broken; touch "$RALPH_STORY.txt"; git add -A; git commit -qm whole; edit {PRD} 's/"\(open\|in_progress\)"/"done"/'"#
    );
    let env = pair("test ! -e broken", &work);
    env.sh("git rm -q --cached -r .agents; echo .agents >.gitignore; git add .gitignore; git commit -q --amend -m start");
    env.write_trusted(
        ".agents/ralph/config.sh",
        format!(
            "AGENT_CMD='{} {{prompt}}'",
            env.root.join("agent.sh").display()
        ),
    );
    env.ralph(BUILD).exits(0);
    assert_eq!(
        (
            env.sh("git rev-list --count HEAD; git ls-files .agents"),
            env.buckets()
        ),
        ("3".into(), "A:done B:done".into())
    );
    assert_eq!(env.records("story-claimed").len(), 2);
}

#[test]
fn each_workers_checkout_is_set_up_and_a_set_up_that_fails_stops_the_run_before_any_agent() {
    let env = backlog(
        Env::new(),
        &["A", "B"],
        "cat .env deps/built",
        r#"touch "$RALPH_STORY.txt""#,
    );
    env.sh("printf '.env\\ndeps\\n' >.gitignore; git add -A; git commit -qm ignore; echo x >.env");
    env.write(
        ".agent/ralph-workflow.toml",
        "worktree = { copy = ['.env'], setup = 'echo oops; false' }",
    );
    env.ralph(BUILD).exits(2).complains("oops");
    assert_eq!(env.attempts("story"), 0);
    env.write(".agent/ralph-workflow.toml", "general.jobs = 'auto'\nworktree = { copy = ['.env'], setup = 'mkdir -p deps; cp .env deps/built; echo lock >>notes.txt; touch stray' }");
    env.ralph(["build"])
        .exits(0)
        .says("each in a checkout of its own");
    assert_eq!(
        env.sh("git diff --name-only HEAD~2 HEAD"),
        format!("{PRD}\nA.txt\nB.txt")
    );
    env.assert_no_worktree();
}

#[test]
fn workers_share_the_cap_of_iterations_and_the_budget() {
    let env = backlog(
        Env::new(),
        &["A", "B", "C"],
        "true",
        r#"touch "$RALPH_STORY.txt""#,
    );
    env.ralph(["build", "2", "--jobs", "4"]).exits(0);
    assert_eq!(landed(&env).len(), 2);

    // Only both together spend the budget, and each stays until it is ended, so both get to report.
    let env = backlog(Env::new(), &["A", "B", "C", "D"], "true", "");
    env.pipe("never");
    env.fake_claude(r#"case $RALPH_STORY in A) echo >"$NOTES/meet" ;; B) cat "$NOTES/meet" ;; esac
echo '{"type":"result","subtype":"success","result":"No.","total_cost_usd":0.6,"usage":{"input_tokens":1,"output_tokens":1}}'
cat "$NOTES/never""#);
    env.ralph([
        "build",
        "--jobs",
        "2",
        "--agent",
        "claude",
        "--max-cost",
        "1",
    ])
    .exits(3)
    .complains("$1.20 of its budget of $1.00");
    assert_eq!(env.records("attempt-started").len(), 2);
    assert_eq!(env.receipt()["usage"][0]["cost_usd"], 1.2);
    assert_eq!(
        env.ralph(["usage", "--json"]).json()["total"]["cost_usd"],
        1.2
    );
    env.assert_no_worktree();
}

#[test]
fn one_workers_usage_limit_rests_that_agent_for_all() {
    let env = backlog(
        Env::new(),
        &["A", "BA", "CA"],
        "true",
        r#"touch "$RALPH_STORY.txt"; claim"#,
    );
    env.fake_claude(r#"echo '{"type":"result","subtype":"success","is_error":true,"result":"Claude AI usage limit reached. Resets in 5 hours"}'; exit 1"#);
    env.ralph([
        "build",
        "--jobs",
        "2",
        "--agent",
        "claude,custom",
        "--review=off",
    ])
    .exits(0);
    let agents = Vec::from_iter(
        env.records("attempt-started")
            .iter()
            .map(|it| format!("{} {}", it["worker"], it["agent"].as_str().unwrap())),
    );
    assert_eq!(
        (
            agents.len(),
            agents.iter().filter(|it| it.ends_with("claude")).count()
        ),
        (4, 1),
        "{agents:?}"
    );
}

const CUT: &str = r#"if once "cut-$RALPH_STORY"; then echo half >"$RALPH_STORY.txt"; case $RALPH_STORY in A) cat "$NOTES/meet"; signal SIGNAL ;; B) echo >"$NOTES/meet" ;; esac; cat "$NOTES/never"; fi; echo rest >>"$RALPH_STORY.txt""#;

fn cut_short(signal: &str) -> (Env, Output) {
    let env = backlog(
        Env::new(),
        &["A", "B"],
        "true",
        &CUT.replace("SIGNAL", signal),
    );
    env.pipe("never");
    let output = env.ralph(BUILD);
    (env, output)
}

#[test]
fn a_stop_leaves_no_worktree_and_every_worker_resumes_with_its_work() {
    let (env, output) = cut_short("TERM");
    output.exits(130);
    env.assert_no_worktree();
    assert_eq!(env.buckets(), "A:ready B:ready");
    // One at a time, which changes nothing for those that have begun.
    env.ralph(["build"]).exits(0).says("[B] committed");
    assert_eq!(
        (landed(&env).len(), env.sh("cat A.txt B.txt")),
        (2, "half\nrest\nhalf\nrest".into())
    );
    env.ralph(["undo", "--yes"]).exits(0);
    assert_eq!(
        (env.subjects(), env.status(), env.buckets()),
        ("start".into(), String::new(), "A:ready B:ready".into())
    );
}

#[test]
fn after_a_kill_resume_undo_and_cleanup_each_leave_no_worktree() {
    for command in [&["resume"][..], &["undo", "--yes"], &["cleanup", "--force"]] {
        let (env, output) = cut_short("KILL");
        output.gets_killed();
        Output::of(env.command(RALPH).args(command)).exits(0);
        env.assert_no_worktree();
        match command[0] {
            "resume" => assert_eq!(env.sh("cat A.txt B.txt"), "half\nrest\nhalf\nrest"),
            "undo" => assert_eq!(
                env.sh("cat ../home/.ralph/checkouts/*/*/tree/*/?.txt; git status --short"),
                "half\nhalf"
            ),
            _ => {
                env.ralph(["resume"]).exits(0);
                assert_eq!(landed(&env).len(), 2);
            }
        }
    }
}

/// `A` and `B` change the same line, and `C` needs both.
fn crowded() -> Env {
    let work = r#"touch "$RALPH_STORY.txt"; edit notes.txt '/^[<=>]\{7\}/d'; grep -q "by $RALPH_STORY" notes.txt || edit notes.txt "s/^line 5$/line 5\nby $RALPH_STORY/""#;
    let env = backlog(
        Env::new(),
        &["A", "B", "CAB"],
        "! grep '<<<<' notes.txt",
        work,
    );
    env.sh("echo mine >draft.txt");
    env
}

fn assert_recovers(env: &Env, case: &str) {
    let has_begun = env.ralph(["receipt"]).status == Some(0);
    let output = if has_begun {
        env.ralph(["resume"])
    } else {
        env.ralph(BUILD)
    };
    assert_eq!(
        output.status,
        Some(0),
        "{case}: {}{}",
        output.stdout,
        output.stderr
    );
    assert_eq!(
        (landed(env).len(), env.status()),
        (3, "?? draft.txt".into()),
        "{case}"
    );
    assert_eq!(
        env.sh("grep -v ^line notes.txt | sort"),
        "by A\nby B\nby C",
        "{case}"
    );
}

#[test]
fn a_kill_at_seeded_instants_loses_and_repeats_nothing() {
    let (calm, start) = (crowded(), Instant::now());
    calm.ralph(BUILD).exits(0);
    let (length, mut random) = (start.elapsed(), fastrand::Rng::with_seed(9));
    let cases = std::env::var("RALPH_TEST_KILLS").map_or(6, |it| it.parse().unwrap());
    for case in 0..cases {
        let (env, instant): (_, Duration) = (crowded(), length.mul_f64(random.f64()));
        let mut ralph = env.spawn(BUILD);
        std::thread::sleep(instant);
        ralph.kill().unwrap();
        ralph.wait_with_output().unwrap();
        assert_recovers(&env, &format!("case {case}, at {instant:?}"));
    }
}

#[test]
fn a_crash_at_each_step_of_a_landing_loses_and_repeats_nothing() {
    let set_up = || {
        backlog(
            Env::new(),
            &["A"],
            "true",
            "touch A.txt; edit notes.txt s/line/row/",
        )
    };
    let calm = set_up();
    calm.ralph(BUILD).exits(0);
    let seq = |kind| calm.records(kind)[0]["seq"].as_u64().unwrap();
    let commit = |env: &Env| {
        env.records("landing")[0]["commit"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let (landing, nothing) = (seq("committed"), |_: &Env| String::new());
    let half_merged: fn(&Env) -> String = |env| {
        format!(
            "git checkout -q {} -- A.txt {PRD}; git reset -q A.txt; : >notes.txt",
            env.records("landing")[0]["commit"].as_str().unwrap()
        )
    };
    let merged = |env: &Env| {
        format!(
            "git checkout -q {0} -- {PRD}; git merge -q --ff-only {0}",
            commit(env)
        )
    };
    let steps = (seq("effect-intended")..=seq("iteration-ended"))
        .map(|it| (it, &nothing as &dyn Fn(&Env) -> String));
    for (step, meanwhile) in steps.chain([(landing, &half_merged as _), (landing, &merged as _)]) {
        let mut env = set_up();
        env.variables
            .push(("RALPH_TEST_CRASH_AT", step.to_string()));
        env.ralph(BUILD).exits(137);
        env.variables.clear();
        env.sh(&meanwhile(&env));
        env.ralph(["resume"]).exits(0);
        assert_eq!(
            (
                landed(&env),
                env.attempts("story"),
                env.sh("grep -c row notes.txt")
            ),
            ("A".into(), 1, "12".into()),
            "step {step}"
        );
    }
}

#[test]
fn a_terminal_gets_a_row_for_each_worker_and_json_one_ordered_stream() {
    let env = pair(
        "true",
        r#"cat "$NOTES/$RALPH_STORY"; touch "$RALPH_STORY.txt""#,
    );
    ["A", "B"].iter().for_each(|it| drop(env.pipe(it)));
    env.watch_terminal(
        "build --jobs 2",
        &[
            "s  custom is working\n[B] ",
            "s  custom is working\n● 0/2 stories · 2 at work",
        ],
        "echo >$NOTES/A; echo >$NOTES/B",
    );
    let env = pair("true", r#"touch "$RALPH_STORY.txt""#);
    let lines = env.ralph(["build", "-j2", "--json"]).exits(0).stdout;
    let records = lines
        .lines()
        .map(|it| serde_json::from_str::<Value>(it).unwrap());
    assert!(records.zip(1..).all(|(record, seq)| record["seq"] == seq));
}

#[test]
fn jobs_that_could_land_nothing_are_refused() {
    let env = Env::with_prd();
    env.ralph(["build", "--jobs", "2", "--no-commit"])
        .exits(2)
        .complains("only as commits");
    env.ralph(["build", "--jobs", "0"])
        .exits(2)
        .complains("a number from 1 to 256");
    env.sh("rm -rf .git");
    env.ralph(["build", "--jobs", "2"])
        .exits(2)
        .complains("Use a git repository");
}
