//! How a run looks at a terminal, and in a pipe.

use crate::support::{Env, assert_has};

/// What is left on the screen: no colours, and no row that has been drawn over.
fn screen(env: &mut Env, variables: &[(&'static str, &str)], args: &str) -> (String, String) {
    env.variables = [("TERM", "xterm")]
        .iter()
        .chain(variables)
        .map(|(name, value)| (*name, (*value).to_owned()))
        .collect();
    let raw = env.ralph_at_terminal(args, "").exits(0).stdout;
    let mut terminal = vt100::Parser::new(2000, 300, 0);
    terminal.process(raw.as_bytes());
    (terminal.screen().contents(), raw)
}

#[test]
fn each_of_three_widths_has_its_own_banners_and_no_line_is_too_long() {
    for (columns, has, lacks) in [
        (
            "50",
            &[
                "\n▶ Planning Analysis  ◎ Dev 1/1  ▸ Analysis 1/1\n",
                "✓ Planning  ",
            ][..],
            &["(outer)", "──", "stats:", "\n\n▶", "Tokens"][..],
        ),
        (
            "80",
            &[
                "\n\n▶ Planning Analysis  ◎ Dev 1/1 (outer)  ▸ Analysis 1/1 (inner)\n",
                "↳ artifact: plan: a plan of 1 step",
                "↳ stats: content 1\n",
                "→ produced\n",
            ],
            &["──"],
        ),
        (
            "140",
            &["▶ Planning  ◎ Dev 1/1 (outer) ────", "→ completed ────"],
            &[],
        ),
    ] {
        let mut env = Env::new();
        env.agent("planning) echo 'A line of the agent, which is long enough to be broken in a narrow terminal.' ;;");
        let (screen, _) = screen(&mut env, &[("COLUMNS", columns)], "-Q");
        has.iter().for_each(|it| assert_has(&screen, it));
        assert!(
            lacks.iter().all(|it| !screen.contains(it)) && !screen.contains('●'),
            "{screen}"
        );
        let run = &screen[screen.find('▶').unwrap()..];
        assert!(
            run.lines()
                .all(|it| it.chars().count() <= columns.parse().unwrap()),
            "{screen}"
        );
    }
}

#[test]
fn the_status_line_has_the_story_its_progress_the_tool_the_silence_and_the_spend() {
    let env = Env::with_prd();
    env.pipe("seen");
    env.fake_claude(
        r#"touch "$RALPH_STORY.txt"
if [ $RALPH_STORY = B ]; then
  call='{"type":"tool_use","id":"1","name":"Bash","input":{"command":"make test"}}'
  echo '{"type":"assistant","message":{"id":"t","content":['"$call"']}}'
  cat "$NOTES/seen"
fi
result '<promise>COMPLETE</promise>' 1.25"#,
    );
    let rows = [
        "● B · 1/3 stories · Bash make test · ",
        "s ago · $1.25 of $5.00",
    ];
    env.watch_terminal(
        "build --agent claude --review off --max-cost 5",
        &rows,
        "echo >$NOTES/seen",
    );
}

#[test]
fn variables_choose_the_width_the_glyphs_and_the_colours() {
    let shown = |variables: &[(&'static str, &str)]| screen(&mut Env::new(), variables, "-Q");
    let (narrow, raw) = shown(&[("RALPH_FORCE_NARROW", "1"), ("COLUMNS", "140")]);
    assert!(
        !narrow.contains("(outer)") && raw.contains("\x1b[38;5;36m"),
        "{raw}"
    );
    let (ascii, raw) = shown(&[
        ("RALPH_FORCE_ASCII", "1"),
        ("NO_COLOR", "1"),
        ("FORCE_COLOR", "1"),
    ]);
    assert!(
        raw.is_ascii() && ascii.contains("-> produced") && !raw.contains("[38;"),
        "{raw}"
    );

    let mut env = Env::new();
    let piped = env
        .ralph(["-Q"])
        .exits(0)
        .says("== Planning  Dev 1/1 (outer)\n")
        .stdout;
    assert!(!piped.contains(['\x1b', '\r', '─']));
    env.variables.push(("FORCE_COLOR", "1".into()));
    env.ralph(["receipt"]).says("\x1b[");
}
