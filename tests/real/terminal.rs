//! How long messages and floods of output are shown.

use crate::support::{Env, Output};

const LONG: &str = r#"planning) echo '## The parser is rewritten. It was slow.'
    for a in 1 2 3 4 5 6 7 8 9; do for b in $(yes | head -n 40); do n=$((n + 1))
    echo "detail number $n of the work"; done; done; echo same; echo same; echo 'The end.' ;;"#;

fn with_long_message(variables: &[(&'static str, &str)], agent: &str) -> Output {
    let mut env = Env::new();
    env.agent(agent);
    env.variables.extend(
        variables
            .iter()
            .map(|(name, value)| (*name, (*value).to_owned())),
    );
    env.ralph(["-Q"]).exits(0)
}

#[test]
fn a_long_message_is_condensed_under_a_headline() {
    let shown = with_long_message(&[], LONG)
        .says("summary: The parser is rewritten.\n   | (")
        .says("so far: ")
        .says("number 360 of the work\n   | same\n   | The end.")
        .stdout;
    assert!(
        !shown.contains("number 100 ") && !shown.contains("ai-summary"),
        "{shown}"
    );
    let off = [
        "RALPH_LONG_CONTENT_SUMMARY",
        "RALPH_STREAMING_CHECKPOINTS",
        "RALPH_STREAMING_DEDUP",
    ]
    .into_iter()
    .zip(["off", "0", "No"]);
    let shown = with_long_message(&Vec::from_iter(off), LONG)
        .says("same\n   | same")
        .stdout;
    assert!(
        !shown.contains("summary:") && !shown.contains("so far:"),
        "{shown}"
    );
    with_long_message(&[], "planning) yes '{\"a\": 1}' | head -n 1000 ;;")
        .says("summary: (no headline available)");
}

#[test]
fn the_end_of_one_long_line_is_shown() {
    let agent = r#"planning) for it in $(yes | head -n 900); do n=$((n + 1))
        printf 'wörd%s ' $n; done; echo CONCLUSION ;;"#;
    assert!(
        !with_long_message(&[], agent)
            .says("wörd900 CONCLUSION")
            .stdout
            .contains("wörd400 ")
    );
    let env = Env::new();
    env.agent(agent);
    let all = env.ralph(["-Q", "--debug"]).exits(0).stdout;
    let shown: String = all.lines().filter(|it| it.starts_with("   | ")).collect();
    assert_eq!(shown.matches("wörd").count(), 900);
}

#[test]
fn an_ai_summary_is_made_only_when_asked_for_and_counts_in_the_receipt_and_the_budget() {
    let agent = format!(
        r#"{LONG}
"") grep -q 'Sum up' "$prompt" && grep -q rewritten "$prompt" && echo 'A faster parser.' ;;"#
    );
    with_long_message(&[("RALPH_LONG_CONTENT_AI_SUMMARY", "1")], &agent)
        .says("ai-summary: A faster parser.");
    let mut env = Env::new();
    env.variables
        .push(("RALPH_LONG_CONTENT_AI_SUMMARY", "1".into()));
    // The second iteration waits for the first summary, so that the third is the one not to start.
    env.fake_claude(&format!(
        r#"if [ -z "$RALPH_PHASE" ]; then used 900; result Short 4; touch $NOTES/summed; exit; fi
        if once long; then result '{}' 0.5; else until [ -e $NOTES/summed ]; do sleep 0.05; done
        sleep 0.5; result More 0.5; fi
        echo $$ >>work.txt"#,
        "word ".repeat(2000)
    ));
    env.ralph([
        "run",
        "Talk.",
        "-p",
        "claude",
        "-d",
        "0",
        "-n",
        "50",
        "--max-cost",
        "5",
    ])
    .exits(3)
    .says("ai-summary: Short");
    let usage = &env.receipt()["usage"][0];
    assert_eq!(
        (usage["attempts"].as_u64(), usage["cost_usd"].as_f64()),
        (Some(3), Some(5.0))
    );
    assert_eq!(
        env.ralph(["usage", "--json"]).json()["total"]["cost_usd"],
        5.0
    );
}

#[test]
fn a_flood_into_a_pipe_that_nobody_reads_does_not_hold_the_agent_up() {
    let env = Env::new();
    env.pipe("through");
    env.fake_claude(
        r#"input='{"command":"a command of some length, as many are"}'
call='{"type":"tool_use","id":"1","name":"Bash","input":'"$input"'}'
yes '{"type":"assistant","message":{"id":"t","content":['"$call"']}}' | head -n 30000
echo >"$NOTES/through"; result RALPH_COMPLETE 0; touch done.txt"#,
    );
    let ralph = env.spawn(["run", "Flood.", "--agent", "claude"]);
    env.sh("cat $NOTES/through");
    Output::wait(ralph)
        .exits(0)
        .says("left out, since they came faster")
        .says("Receipt of run");
}
