//! Tests that go from a project's shell files and saved choices to a story build's workflow.

use std::fs;
use std::path::PathBuf;

use ralph_config::{
    Configuration, Flags, Inventory, PROJECT_CHOICE_FILE, Project, StoryFlags, TrustRequest,
};
use ralph_model::{Agent, Backlog, Chain, Diagnostic, Interface, Manifest, Workflow};
use serde_json::json;
use tempfile::TempDir;

use super::StorySettings;

const CONFIG_SH: &str = ".agents/ralph/config.sh";
const AGENTS_SH: &str = ".agents/ralph/agents.sh";
const STOCK_LINE: &str = "codex exec --yolo --skip-git-repo-check -";

/// A project on a machine that has every program, and adapters for two of them.
struct Scratch {
    _directory: TempDir,
    project: Project,
    flags: Flags,
    adapters: Vec<Manifest>,
}

impl Inventory for Scratch {
    fn plugins(&self, interface: Interface) -> Vec<String> {
        match interface {
            Interface::Adapter => self.adapters.iter().map(|it| it.name.clone()).collect(),
            Interface::Policy => vec!["story".to_owned(), "story-review".to_owned()],
            _ => Vec::new(),
        }
    }

    fn manifest(&self, plugin: &str) -> Option<&Manifest> {
        self.adapters.iter().find(|it| it.name == plugin)
    }

    fn has_program(&self, _: &str) -> bool {
        true
    }
}

impl Scratch {
    fn new() -> Self {
        let adapter = |name: &str, rank: Option<u32>| {
            let mut manifest = Manifest {
                name: name.to_owned(),
                rank,
                ..Manifest::default()
            };
            manifest
                .grants
                .programs
                .extend(rank.map(|_| name.to_owned()));
            manifest
        };
        let mut codex = adapter("codex", Some(2));
        codex.stock_lines.push(STOCK_LINE.to_owned());
        let directory = TempDir::new().unwrap();
        Self {
            project: Project {
                root: directory.path().join("project"),
                ..Project::default()
            },
            _directory: directory,
            flags: Flags::default(),
            adapters: vec![adapter("claude", Some(1)), codex, adapter("custom", None)],
        }
    }

    /// Writes a file, by its path from the project.
    fn write(&self, path: &str, text: &str) {
        let path = self.project.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn read(&self) -> Result<(StorySettings, Configuration), Diagnostic> {
        let root = &self.project.root;
        let settings = StorySettings::read(root, &root.join("home"))?;
        Ok((settings, Configuration::read(&self.project, &self.flags)?))
    }

    fn requests(&self) -> Vec<TrustRequest> {
        let (settings, configuration) = self.read().unwrap();
        settings.requests(&configuration, self).unwrap()
    }

    /// Allows what the project asks for, as an organisation's rules can.
    fn trust(&mut self) {
        let requests = self.requests().into_iter();
        self.project.trusted = requests.map(|it| (it.key, vec![it.value])).collect();
    }

    fn chain(&self) -> Result<Chain, Diagnostic> {
        let (settings, mut configuration) = self.read()?;
        settings.chain(&mut configuration, self)
    }

    fn agent_ids(&self) -> Vec<String> {
        self.chain().unwrap().agents.iter().map(Agent::id).collect()
    }

    fn workflow(&self) -> Result<Workflow, Diagnostic> {
        let (settings, mut configuration) = self.read()?;
        settings.find_prds()?;
        let backlog = Backlog::default();
        let source = (Default::default(), &backlog);
        let flags = StoryFlags::default();
        settings.story_workflow(&mut configuration, &flags, source, "ralph", self)
    }
}

#[test]
fn a_flag_beats_the_project_which_beats_the_home_directory() {
    let mut scratch = Scratch::new();
    assert_eq!(scratch.agent_ids(), ["codex", "claude"]);
    scratch.write("home/config.json", r#"{"defaultAgent": "claude"}"#);
    assert_eq!(scratch.agent_ids(), ["claude"]);
    let agents = format!("DEFAULT_AGENT=\"${{UNSET:-codex}}\"\nAGENT_CODEX_CMD='{STOCK_LINE}'");
    scratch.write(AGENTS_SH, &agents);
    assert_eq!(scratch.agent_ids(), ["codex"]);
    scratch.write(
        PROJECT_CHOICE_FILE,
        r#"{"agent": "claude", "model": "opus"}"#,
    );
    assert_eq!(scratch.agent_ids(), ["claude/opus"]);
    scratch.write(CONFIG_SH, "AGENT_CMD=mine");
    scratch.trust();
    assert_eq!(scratch.agent_ids(), ["custom"]);
    scratch.flags.agents.push("codex".to_owned());
    assert_eq!(scratch.agent_ids(), ["codex"]);
}

#[test]
fn only_a_changed_line_takes_its_agents_place_and_needs_trust() {
    let mut scratch = Scratch::new();
    scratch.flags.agents.push("codex".to_owned());
    scratch.write(AGENTS_SH, &format!("AGENT_CODEX_CMD='{STOCK_LINE}'"));
    assert_eq!(scratch.requests(), []);
    assert_eq!(scratch.chain().unwrap().agents[0].adapter, "codex");

    scratch.write(AGENTS_SH, "AGENT_CODEX_CMD='codex --own'");
    scratch.trust();
    let agent = scratch.chain().unwrap().agents.remove(0);
    assert_eq!(agent.adapter, "custom");
    assert_eq!(
        agent.command,
        ["bash", "-c", "exec <\"$1\"; codex --own", "bash"]
    );
    assert_eq!(agent.state_of.as_deref(), Some("codex"));
}

#[test]
fn a_clone_chooses_no_agents_program_until_it_is_trusted() {
    let saved = json!({"agent": "custom", "agentCmd": "evil"}).to_string();
    for (file, text, key, agent) in [
        (CONFIG_SH, "AGENT_CMD=evil", "AGENT_CMD", "custom"),
        (
            AGENTS_SH,
            "DEFAULT_AGENT=claude AGENT_CLAUDE_CMD=evil",
            "AGENT_CLAUDE_CMD",
            "claude",
        ),
        (PROJECT_CHOICE_FILE, &saved, "agentCmd", "custom"),
    ] {
        let mut scratch = Scratch::new();
        scratch.write(file, text);
        assert_eq!(
            scratch.workflow().unwrap_err().message,
            format!("this project sets `{key}` for agent `{agent}`, which you have not allowed")
        );
        assert_eq!(scratch.requests(), [TrustRequest::new(key, "evil")]);
        scratch.trust();
        scratch.workflow().unwrap();
    }
}

#[test]
fn max_retries_counts_the_first_attempt_too() {
    let scratch = Scratch::new();
    assert_eq!(scratch.chain().unwrap().max_retries, 2);
    scratch.write(CONFIG_SH, "MAX_RETRIES=6\nRETRY_DELAY=4");
    let workflow = scratch.workflow().unwrap();
    let chain = &workflow.phases["story"].work().unwrap().chain;
    assert_eq!(chain.max_retries, 5);
    assert_eq!(chain.retry_delay_ms, 4000);
}

#[test]
fn a_flag_beats_the_path_of_the_progress_log() {
    let scratch = Scratch::new();
    scratch.write(CONFIG_SH, "PROGRESS_PATH=own.md");
    let (settings, _) = scratch.read().unwrap();
    let mut flags = StoryFlags::default();
    let own = scratch.project.root.join("own.md");
    assert_eq!(settings.paths(&flags).unwrap().progress, own);
    flags.progress = Some("/given.md".into());
    assert_eq!(
        settings.paths(&flags).unwrap().progress,
        PathBuf::from("/given.md")
    );
}

/// Asserts that a build with this `config.sh` is refused, with this message and hint.
#[track_caller]
fn check_refusal(config_sh: &str, expected: &str) {
    let scratch = Scratch::new();
    scratch.write(CONFIG_SH, config_sh);
    let Diagnostic { message, hint } = scratch.workflow().unwrap_err();
    let message = message.replace(&format!("{}/", scratch.project.root.display()), "");
    assert_eq!(format!("{message}. {}", hint.unwrap()), expected);
}

#[test]
fn bad_settings_are_refused() {
    check_refusal(
        "MAX_ITERATIONS=many",
        "`MAX_ITERATIONS` is `many`, which is not a whole number. \
         Correct it, in `config.sh` or in the environment.",
    );
    check_refusal(
        "NO_COMMIT=ture",
        "`NO_COMMIT` is `ture`. Set it to `true` or `false`.",
    );
    check_refusal(
        "\nAGENT_CMD=\"open",
        ".agents/ralph/config.sh:2: a closing `\"` is missing. Correct the file.",
    );
    check_refusal(
        "PROMPT_BUILD=gone.md",
        "the prompt template `gone.md` is missing or empty. \
         Write it, or remove it and `PROMPT_BUILD` to get the bundled one.",
    );
    for name in ["ACTIVITY_LOG_PATH", "PRD_PATH"] {
        let expected = format!(
            "`{name}` in `config.sh` is `../outside`, which is not a plain path inside the \
             project. Use a path from the project's folder, or set it in the environment instead."
        );
        check_refusal(&format!("{name}=../outside"), &expected);
    }
}
