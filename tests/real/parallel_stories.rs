//! `--jobs` with real git: stories side by side, the merge queue, and kills at any point.

use std::time::Instant;

use crate::support::pauses::write_prd;
use crate::support::tiers::{BUBBLEWRAP, LANDLOCK, in_tiers};
use crate::support::{Env, Output, PRD, RALPH, assert_has};

/// `A` and `B` each wait until the other has begun, so neither starts from the other's work.
const MEET: &str = r#"if once "met-$RALPH_STORY"
    then case $RALPH_STORY in A) echo >"$NOTES/meet" ;; B) cat "$NOTES/meet" ;; esac; fi"#;

const BUILD: [&str; 3] = ["build", "--jobs", "4"];

/// Commits a backlog. Each story is given as its id, followed by the ids that it depends on.
fn backlog(env: Env, stories: &[&str], gate: &str, work: &str) -> Env {
    write_prd(&env, &stories.join(" "), &["sh gate.sh"]);
    env.write("gate.sh", gate);
    env.pipe("meet");
    env.agent(&format!("story) {work} ;;"));
    env.sh("git rm -q PROMPT.md; git add -A; git commit -q --amend -m start");
    env
}

/// Returns a project whose stories `A` and `B` start from the same commit.
fn pair(gate: &str, work: &str) -> Env {
    backlog(Env::new(), &["A", "B"], gate, &format!("{MEET}; {work}"))
}

/// Returns the ids of the stories that are done, oldest first. Asserts that each has one commit,
/// which passes the gate and has no story in progress.
#[track_caller]
fn landed(env: &Env) -> String {
    let each = format!(
        "for c in $(git rev-list --reverse --grep=^feat HEAD)
        do git show -s --format=%s $c | cut -d' ' -f3
        rm -rf ../at; git clone -q . ../at
        (cd ../at; git checkout -q $c; sh gate.sh; ! grep in_progress {PRD}) || echo FAILS; done"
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

#[test]
fn a_diamond_is_built_from_merged_work_and_its_sides_at_once() {
    in_tiers(&[BUBBLEWRAP, LANDLOCK], |env, _| {
        let work = format!(
            r#"{MEET}; echo $(ls *.story) >"$RALPH_STORY.story"
            grep -q "unattended in $PWD," "$prompt" || exit 1
            echo "$RALPH_STORY was here" >>"$PROGRESS_PATH"; touch "$NOTES/../project/escaped""#
        );
        let env = backlog(env, &["ZAB", "AT", "BT", "T"], "true", &(work + "; true"));
        let output = env
            .ralph(BUILD)
            .exits(0)
            .says("Done, verified")
            .says("[A] started: Write A");
        assert!(["TABZ", "TBAZ"].contains(&landed(&env).as_str()));
        assert_has(&output.stdout, "[Z] committed: ");
        assert_eq!(
            env.sh("cat A.story B.story Z.story"),
            "T.story\nT.story\nA.story B.story T.story"
        );
        assert_eq!(
            (
                env.status(),
                env.read(".ralph/progress.md").matches("was here").count()
            ),
            (String::new(), 4)
        );
        assert_eq!(
            env.sh("ls .ralph/runs | wc -l; grep -c story=Z .ralph/activity.log"),
            "8\n2"
        );
    });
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

/// Work in which both stories change one line. `RESOLVE` stands for the later attempts.
const SAME_LINE: &str = r#"if once "$RALPH_STORY"
    then edit notes.txt "s/^line 5$/by $RALPH_STORY/"; else cp "$prompt" "$NOTES/refusal"
    RESOLVE; fi"#;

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
fn a_conflict_that_the_agent_does_not_resolve_goes_to_a_person() {
    let env = pair("true", &SAME_LINE.replace("RESOLVE", "true"));
    env.ralph(BUILD).exits(3).complains("in need of a person");
    let first = landed(&env);
    let branch = kept_branch(&env);
    assert_eq!(env.sh("grep -v ^line notes.txt"), format!("by {first}"));
    assert_eq!(
        env.sh(&format!("git show {branch}:notes.txt | grep -v ^line")),
        if first == "A" { "by B" } else { "by A" }
    );
    assert_has(&env.buckets(), "attention");
}

#[test]
fn a_conflict_that_has_no_markers_is_resolved_only_by_a_change() {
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
    env.sh(
        "for it in A.old B.old A.from B.from; do echo $it >$it; done; git add -A
        git commit -qm files",
    );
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
    let gate = r#"if [ -e A.txt ] && ! mkdir "$NOTES/first" 2>/dev/null &&
        mkdir "$NOTES/second" 2>/dev/null; then echo >"$NOTES/meet"; cat "$NOTES/meet"; fi"#;
    let env = backlog(
        Env::new(),
        &["A"],
        gate,
        r#"touch A.txt; echo >"$NOTES/meet"; cat "$NOTES/meet""#,
    );
    let ralph = env.spawn(BUILD);
    for name in ["one", "two"] {
        env.sh(&format!(
            "cat $NOTES/meet; touch {name}; git add {name}; git commit -qm {name}
            echo >$NOTES/meet"
        ));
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
        r#"touch broken; git add -A; git commit -qm half; git rm -q broken
        touch "$RALPH_STORY.txt"; git add -A; git commit -qm whole
        edit {PRD} 's/"\(open\|in_progress\)"/"done"/'"#
    );
    let env = pair("test ! -e broken", &work);
    env.sh(
        "git rm -q --cached -r .agents; echo .agents >.gitignore; git add .gitignore
        git commit -q --amend -m start",
    );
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
    env.write(
        ".agent/ralph-workflow.toml",
        "general.jobs = 'auto'
        [worktree]
        copy = ['.env']
        setup = 'mkdir -p deps; cp .env deps/built; echo lock >>notes.txt; touch stray'",
    );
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
fn the_spending_of_all_workers_ends_their_processes_and_adds_up_in_usage() {
    // Only both together spend the budget, and each stays until it is ended, so both report.
    let env = backlog(Env::new(), &["A", "B", "C", "D"], "true", "");
    env.pipe("never");
    env.fake_claude(
        r#"case $RALPH_STORY in A) echo >"$NOTES/meet" ;; B) cat "$NOTES/meet" ;; esac
echo '{"type":"result","subtype":"success","result":"No.","total_cost_usd":0.6,'\
'"usage":{"input_tokens":1,"output_tokens":1}}'
cat "$NOTES/never""#,
    );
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

/// Work that has `ralph` get `SIGNAL` when both stories are half done.
const CUT: &str = r#"if once "cut-$RALPH_STORY"; then echo half >"$RALPH_STORY.txt"
    case $RALPH_STORY in A) cat "$NOTES/meet"; signal SIGNAL ;; B) echo >"$NOTES/meet" ;; esac
    cat "$NOTES/never"; fi; echo rest >>"$RALPH_STORY.txt""#;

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
    let work = r#"touch "$RALPH_STORY.txt"; edit notes.txt '/^[<=>]\{7\}/d'
        grep -q "by $RALPH_STORY" notes.txt ||
        edit notes.txt "s/^line 5$/line 5\nby $RALPH_STORY/""#;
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
    let calm = crowded();
    let start = Instant::now();
    calm.ralph(BUILD).exits(0);
    let length = start.elapsed();
    let mut random = fastrand::Rng::with_seed(9);
    let cases = std::env::var("RALPH_TEST_KILLS").map_or(6, |it| it.parse().unwrap());
    for case in 0..cases {
        let env = crowded();
        let instant = length.mul_f64(random.f64());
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
    let landing = seq("committed");
    let nothing = |_: &Env| String::new();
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
fn a_terminal_gets_a_row_for_each_worker() {
    let env = pair(
        "true",
        r#"cat "$NOTES/$RALPH_STORY"; touch "$RALPH_STORY.txt""#,
    );
    env.pipe("A");
    env.pipe("B");
    env.watch_terminal(
        "build --jobs 2",
        &[
            "s  custom is working\n[B] ",
            "s  custom is working\n● 0/2 stories · 2 at work",
        ],
        "echo >$NOTES/A; echo >$NOTES/B",
    );
}
