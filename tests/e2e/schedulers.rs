//! The commands that the files in `deploy/` rely on: `--resume`, `usage` and `receipt`.

use serde_json::json;

use crate::support::{Env, assert_has};

#[test]
fn resuming_takes_the_flags_that_a_new_run_would_and_no_agents_checkpoint() {
    let env = Env::new();
    env.agent(r#"development) touch hello.txt; if once stop; then signal TERM; sleep 600; fi ;;"#);
    env.ralph(["--resume", "-Q"]).exits(130);
    let first = env.receipt()["run"].clone();
    env.sh(r#"echo '{"phase": "planning"}' >.agent/checkpoint.json; touch -d tomorrow .agent/checkpoint.json"#);
    env.ralph(["--resume", "--git-user-name", "Ada"]).exits(0);
    assert_eq!(
        (
            env.sh("git log -1 --format=%an").as_str(),
            &env.receipt()["run"]
        ),
        ("Ada", &first)
    );
}

#[test]
fn a_last_run_that_cannot_be_read_is_not_passed_over() {
    let env = Env::new();
    env.agent("development) signal TERM; sleep 600 ;;");
    env.ralph(["--resume", "-Q"]).exits(130);
    env.sh(r#"sed -i.old '1s/"format":2/"format":99/' ../home/.ralph/runs/*/journal.jsonl"#);
    env.ralph(["--resume", "-Q"])
        .exits(2)
        .complains("newer than this ralph");
}

#[test]
fn usage_adds_up_the_receipts_of_many_machines_and_counts_each_run_once() {
    let office = Env::empty();
    for (machine, cost) in [("one", "0.25"), ("two", "2")] {
        let env = Env::new();
        env.fake_claude(&format!("used 70; result More {cost}"));
        env.ralph(["run", "task", "--agent", "claude", "-n", "1"])
            .exits(3);
        office.write(
            format!("receipts/{machine}/early.json"),
            env.receipt().to_string(),
        );
        env.ralph(["resume", "-n", "2"]).exits(3);
        office.write(
            format!("receipts/{machine}/a-later.json"),
            format!("\u{feff}{:#}\r\n", env.receipt()),
        );
    }
    office.write("receipts/died.json", "");
    let usage = office
        .ralph(["usage", "receipts", "receipts/one/early.json", "--json"])
        .exits(0)
        .complains("died.json` is no receipt")
        .json();
    assert_eq!(
        [
            &usage["total"]["attempts"],
            &usage["total"]["output_tokens"],
            &usage["total"]["cost_usd"]
        ],
        [&json!(4), &json!(280), &json!(4.5)]
    );
    assert_eq!(
        (
            usage["by_project"].as_array().unwrap().len(),
            &usage["by_agent"][0]["agent"]
        ),
        (2, &json!("claude"))
    );
    assert_eq!(
        office
            .ralph(["usage", "receipts", "--since", "0.001", "--json"])
            .json()["by_day"],
        json!([])
    );
    office
        .ralph(["usage", "receipts/died.json"])
        .exits(2)
        .complains("`ralph receipt --json`");
    office
        .ralph(["usage", "none.json"])
        .exits(2)
        .complains("there is no file `none.json`");
}

#[test]
fn an_agents_words_stay_text_in_the_markdown_receipt() {
    let env = Env::new();
    env.agent(r#"development) touch hello.txt; submit '{"status": "completed", "summary": "```\n<img src=x>"}' ;;"#);
    env.ralph(["-Q"]).exits(0);
    let markdown = env.ralph(["receipt", "--markdown"]).exits(0).stdout;
    assert!(
        markdown.starts_with("````text\nDone, unverified") && markdown.ends_with("\n````\n"),
        "{markdown}"
    );
    assert_has(&markdown, "<img src=x>");
}
