//! Agents that are missing, misspelt or badly defined.

use insta::assert_snapshot;

use crate::scratch::{Scratch, USER_SETTINGS, assert_has};

/// Returns the error of a loop with these settings of the user's, and this `--agent`.
fn error(settings: &str, agent: Option<&str>) -> String {
    let mut scratch = Scratch::with(USER_SETTINGS, settings);
    scratch.machine.0.push("wrapper");
    scratch.flags.agents.extend(agent.map(String::from));
    let workflow = scratch.loop_workflow();
    scratch.messages(workflow)
}

#[test]
fn a_missing_agent_comes_with_the_way_to_get_it() {
    assert_snapshot!(error("", None), @r"
    error: no agent is installed
    hint: Install one, or see `ralph demo`, which needs none. `ralph agents` lists them all.
      claude: npm install -g @anthropic-ai/claude-code
      codex: npm install -g @openai/codex
      opencode: npm install -g opencode-ai
    ");
    assert_snapshot!(error("", Some("codex")), @r"
    error: agent `codex` is not installed: `codex` is not on PATH
    hint: Install it with `npm install -g @openai/codex`, or choose another with `--agent`.
    ");
    assert_snapshot!(error("", Some("cladue/opus")), @r"
    error: there is no agent named `cladue`
    hint: Did you mean `claude`?
    ");
    assert_has(&error("", Some("custom")), "`--agent-cmd PATH`");
}

#[test]
fn a_script_must_be_executable() {
    let mut scratch = Scratch::new();
    scratch.flags.agent_command = Some("notes.txt".to_owned());
    let workflow = scratch.loop_workflow();
    assert_snapshot!(scratch.messages(workflow), @r"
    error: agent `custom` needs `notes.txt`, which is missing or not executable
    hint: Correct the path, or make the file executable with `chmod +x`.
    ");
}

#[test]
fn a_bad_definition_is_named() {
    let error = |keys: &str| error(&format!("agents.mine = {{ {keys} }}"), Some("mine"));
    assert_snapshot!(error("cmd = 'wrapper', transport = 'claud'"), @r"
    error: there is no agent named `claud`
    hint: Did you mean `claude`?
    ");
    assert_snapshot!(error("cmd = 'wrapper', yolo_flag = '\"open'"), @r"
    error: `yolo_flag` of agent `mine` cannot be split into words
    hint: Give it as one string, with its quotes closed.
    ");
    assert_snapshot!(error("cmd = 'absent'"), @r"
    error: agent `mine` needs `absent`, which is missing or not executable
    hint: Correct the path, or make the file executable with `chmod +x`.
    ");
    // These hints go on to list the bundled plugins.
    assert_has(
        &error("cmd = 'wrapper', json_parser = 'xml'"),
        "error: agent `mine` names the parser `xml`, and there is none such\n\
         hint: The parsers are `",
    );
    assert_has(
        &error("model = 'x'"),
        "error: there is no agent named `mine`\nhint: Set `agents.mine.plugin` to one of `",
    );
}
