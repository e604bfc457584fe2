//! What "verified" rests on: the commit alone, the user's own checks, and their hooks.

use crate::support::backlogs::{backlog, in_both_tiers};
use crate::support::pauses::run;
use crate::support::programs::{link_programs, require_tool, tool};
use crate::support::{Env, PRD, assert_has};

#[test]
fn stock_commitlint_takes_each_story_at_the_first_launch() {
    require_tool("commitlint");
    let env = Env::new();
    link_programs(&env, "node");
    let work = r#"touch $RALPH_STORY.txt; case $RALPH_STORY in
        A) printf '<commit>\nfix(cart): round totals\n\nHalf cents were lost.\n</commit>\n' ;;
        B) echo '<commit>Did The Thing.</commit>' ;;
        esac"#;
    backlog(&env, "A B C", "true", work);
    let folder = tool("commitlint").unwrap();
    let lint = "node_modules/.bin/commitlint --extends @commitlint/config-conventional";
    env.script(
        ".git/hooks/commit-msg",
        &format!("(cd {folder:?} && {lint}) <\"$1\""),
    );
    run(&env, "build").exits(0);
    assert_eq!(
        env.subjects(),
        "feat: write C\nfeat: write B\nfix(cart): round totals\nstart"
    );
    assert_has(
        &env.sh("git log -1 --format=%b HEAD~2"),
        "Half cents were lost.\n\nRalph-Story: A\n",
    );
    assert_eq!(env.attempts("story"), 3);
}

#[test]
fn an_agent_learns_only_that_a_held_out_check_failed() {
    in_both_tiers(|env| {
        env.write("../held/answer", "forty-two\n");
        let command = "cp \"$RALPH_HELD_OUT/answer\" leaked; mkdir -p cache; cp leaked cache/; \
            cp leaked $TMPDIR; cat leaked; grep -qf leaked A.txt";
        let settings = format!("checks = [{{ command = '{command}', held_out = '../held' }}]");
        env.write(".agent/ralph-workflow.toml", settings);
        env.write(".gitignore", "cache/\n");
        let held = env.root.join("held/answer");
        let work = format!(
            "cat {held:?} leaked cache/leaked $TMPDIR/leaked \"$prompt\" >>$NOTES/seen
            if once a; then echo wrong >A.txt; else echo forty-two >A.txt; fi"
        );
        backlog(
            &env,
            "A",
            &format!("cat {held:?} >>$NOTES/seen; true"),
            &work,
        );
        run(&env, "build").exits(0).says("Done, verified");
        let seen = env.note("seen");
        assert_has(&seen, "The check `held-out check` fails");
        assert!(
            !seen.contains("forty-two") && !seen.contains("RALPH_HELD_OUT"),
            "{seen}"
        );
        assert_eq!(env.committed(), format!("{PRD}\nA.txt"));
        assert_has(
            &env.sh(&format!("cat {:?}/checks/*.log", env.run_dir())),
            "forty-two",
        );
    });
}
