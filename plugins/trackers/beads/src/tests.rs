use ralph_task_data::testing::{TIME, assert_summaries, change, check_updates, summary};
use serde_json::json;

use super::*;

fn offered(text: &str) -> Result<Option<Reading>, Remark> {
    read(text, false)
}

/// Makes an export from lines such as `B open task blocks:A`.
fn export(lines: &[&str]) -> String {
    let issue = |line: &&str| {
        let words = Vec::from_iter(line.split(' '));
        let links = words[3..].iter().filter_map(|link| link.split_once(':'));
        let links = links.map(|(kind, id)| json!({"depends_on_id": id, "type": kind}));
        let issue = json!({
            "id": words[0],
            "title": "A title",
            "status": words[1],
            "issue_type": words[2],
            "updated_at": TIME,
            "dependencies": Vec::from_iter(links),
        });
        format!("{issue}\n")
    };
    lines.iter().map(issue).collect()
}

#[test]
fn statuses_and_links_are_read_as_bd_reads_them() {
    let cases: [(&[&str], &str); 9] = [
        (
            &[
                "A Closed task",
                "B open bug blocks:A related:C",
                "C hooked task",
            ],
            "A:Done B:Open<A C:InProgress",
        ),
        (
            &[
                "A pinned task",
                "B tombstone task",
                "C open message",
                "D odd task",
            ],
            "A:skipped B:skipped C:skipped D:Unknown",
        ),
        (
            &[
                "A deferred task",
                "B open task blocks:A",
                "C open task parent-child:A",
            ],
            "A:skipped<C B:skipped<A C:skipped",
        ),
        (
            &[
                "A open task",
                "E open epic blocks:A",
                "K open task parent-child:E",
            ],
            "A:Open E:skipped<A<K K:Open<A",
        ),
        (
            &[
                "E open epic blocks:K",
                "K open task parent-child:E",
                "Z open task blocks:E",
            ],
            "E:Open<K K:Open Z:Open<E",
        ),
        (
            &[
                "E open epic",
                "K open task parent-child:E",
                "W open task waits-for:E",
            ],
            "E:skipped<K K:Open W:Open<K",
        ),
        (
            &["G open gate", "A open task blocks:G"],
            "G:Blocked A:Open<G",
        ),
        (
            &["A open task", "B open task conditional-blocks:A"],
            "A:Open B:skipped",
        ),
        (&["A open task", "B open task blocked-by:A"], "2:…"),
    ];
    for (lines, wanted) in cases {
        assert_summaries(offered, &[(&export(lines), wanted)]);
    }
}

#[test]
fn only_issues_count_and_a_broken_line_is_named() {
    let one = export(&["A open task"]);
    assert_summaries(
        offered,
        &[
            (
                &format!("{one}\n{{\"_type\":\"memory\",\"key\":\"k\"}}"),
                "A:Open",
            ),
            (&format!("{one}<<<<<<< HEAD\n"), "2:1: a merge conflict…"),
            (
                &format!("{one}{{\"title\":\"x\"}}"),
                "2:1: an issue must be…",
            ),
            (
                &format!("{one}{{\"id\":\"B\",\"done\":true}}"),
                "2:1: give this issue a `status`",
            ),
            ("{\"id\":1,\"level\":\"info\"}\n", "none"),
        ],
    );
}

#[test]
fn an_issue_is_described_with_its_criteria_and_its_parent() {
    let text = r#"{"id":"E","title":"Shop"}
{"id":"K","description":"Do","design":"So","owner":"x","acceptance_criteria":"- [ ] One\n\nTwo","dependencies":[{"depends_on_id":"E","type":"parent-child"}]}"#;
    let details = Issues::parse(text)
        .and_then(|it| it.describe("K"))
        .expect("it is there");
    assert_eq!(details["criteria"], json!(["One", "Two"]));
    assert_eq!(details["extra"], json!(["design: So", "Part of: E: Shop"]));
}

#[test]
fn closing_sets_the_time_and_reopening_takes_it_away() {
    let open = export(&["A open task", "B blocked task"]);
    let closed = update(&open, "A", &change(Status::Done)).expect("it is there");
    let line: Value = serde_json::from_str(closed.lines().next().expect("a line")).expect("JSON");
    assert_eq!([&line["status"], &line["closed_at"]], ["closed", TIME]);
    assert_eq!(
        update(&closed, "A", &change(Status::Open)).expect("it is there"),
        open
    );
    check_updates(offered, update, &closed, str::to_owned);
}

#[test]
fn bd_gets_each_value_as_one_argument_and_only_our_claim_is_given_up() {
    let text = r#"{"id":"-A","status":"in_progress","assignee":"ralph"}
{"id":"B","status":"open","assignee":"kim"}
{"id":"C"}"#;
    let issues = Issues::parse(text).expect("valid");
    let issue = |id| issues.find(id).expect("it is there");
    let update = |id, change| command::update(issue(id), &change).map(|words| words.join("|"));
    assert_eq!(
        command::claim(issue("C")).join("|"),
        "update|--claim|--actor=ralph|--|C"
    );
    assert_eq!(command::claim(issue("B"))[1], "--status=in_progress");
    assert_eq!(update("B", change(Status::Open)), None);
    assert_eq!(
        update("B", change(Status::Done)).as_deref(),
        Some("close|--actor=ralph|--|B")
    );
    let blocked = StoryUpdate {
        reason: Some("--it fails".to_owned()),
        ..change(Status::Blocked)
    };
    assert_eq!(
        update("-A", blocked).as_deref(),
        Some("update|--status=blocked|--assignee=|--append-notes=--it fails|--actor=ralph|--|-A")
    );
}

#[test]
fn a_long_chain_is_read() {
    let lines = Vec::from_iter((0..3000).map(|id| format!("{} open task blocks:{id}", id + 1)));
    let text = export(&Vec::from_iter(lines.iter().map(String::as_str)));
    assert!(summary(offered, &text).ends_with(" 3000:Open<2999"));
}
