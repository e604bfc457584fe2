//! What "verified" rests on: the commit alone, the user's own checks, and their hooks.

use crate::support::backlogs::backlog;
use crate::support::pauses::run;
use crate::support::programs::{link_programs, require_tool, tool};
use crate::support::{Env, assert_has};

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
