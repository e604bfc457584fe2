//! The [`Adapter`] trait, and helpers for putting an agent's command together.

use crate::bindings::adapter::exports::ralph::plugin::adapter::Guest;
use crate::{Attempt, Command, Failure, Process};

/// The most bytes that one argument can safely have. Linux allows 128 KiB.
pub const ARGUMENT_LIMIT: usize = 100_000;

/// The variable in which a program gets the token of [`Attempt::serve_tools`].
pub const TOKEN_VARIABLE: &str = "RALPH_MCP_TOKEN";

/// How long an agent should wait for one of the host's tools. Most give up after a minute, which is
/// less than a tool may take.
pub const TOOL_TIMEOUT_SECONDS: u64 = 600;

/// The placeholder for the URL of [`Attempt::serve_tools`], in the settings of a program that
/// expands `${NAME}`.
pub const ENDPOINT_PLACEHOLDER: &str = "${RALPH_MCP_ENDPOINT}";

/// Returns the headers for [`ENDPOINT_PLACEHOLDER`], with a placeholder for the token.
pub fn tool_headers() -> serde_json::Value {
    serde_json::json!({"Authorization": format!("Bearer ${{{TOKEN_VARIABLE}}}")})
}

/// An agent's usual flags, each as words with spaces between. The user's `print_flag`,
/// `output_flag` and so on take their places.
#[derive(Debug, Clone, Copy, Default)]
pub struct Flags<'a> {
    /// The flag that makes the agent answer and exit.
    pub print: &'a str,
    /// The flag that chooses the format of the output.
    pub output: &'a str,
    /// The flag that makes the agent stream parts of messages.
    pub streaming: &'a str,
    /// The flag that makes the agent print more.
    pub verbose: &'a str,
    /// The flag that turns off permission prompts.
    pub yolo: &'a str,
    /// The flag that names the model, for which `{}` stands. It is used only if there is one.
    pub model: &'a str,
    /// The flag that continues a session, for which `{}` stands. It is used only if there is one.
    pub session: &'a str,
}

/// Starts one agent.
pub trait Adapter {
    /// Makes one attempt. An error is for what the parser cannot see, such as a missing setting.
    fn run(attempt: &Attempt) -> Result<(), Failure>;
}

impl<T: Adapter> Guest for T {
    fn run(attempt: &Attempt) -> Result<(), Failure> {
        <T as Adapter>::run(attempt)
    }
}

/// Exports a type that implements [`Adapter`].
#[macro_export]
macro_rules! export_adapter {
    ($adapter:ident) => {
        $crate::bindings::adapter::export!($adapter);
    };
}

impl Attempt {
    /// Returns one of this agent's settings, or `None` if it is not set or is not a `T`.
    pub fn setting<T: serde::de::DeserializeOwned>(&self, key: &str) -> Option<T> {
        let mut settings: serde_json::Value = serde_json::from_str(&self.settings()).ok()?;
        serde_json::from_value(settings.get_mut(key)?.take()).ok()
    }

    /// Returns the arguments for the `usual` flags, or for the user's own where they have set any.
    pub fn flags(&self, usual: Flags) -> Vec<String> {
        let own = |name: &str| self.setting::<Vec<String>>(&format!("{name}_flag"));
        let split = |flag: &str| Vec::from_iter(flag.split_whitespace().map(String::from));
        let choose = |name, usual| own(name).unwrap_or_else(|| split(usual));
        let mut words = [
            choose("print", usual.print),
            choose("output", usual.output),
            choose("streaming", usual.streaming),
            choose("verbose", usual.verbose),
            choose("yolo", usual.yolo),
        ]
        .concat();
        // A `model_flag` with no `{}` names a model itself, and is used only if no other is named.
        let (template, fallback) = match own("model") {
            Some(flag) if flag.iter().any(|word| word.contains("{}")) => (flag, Vec::new()),
            flag => (split(usual.model), flag.unwrap_or_default()),
        };
        match self.model() {
            Some(model) if !template.is_empty() => {
                words.extend(template.iter().map(|word| word.replace("{}", &model)));
            }
            _ => words.extend(fallback),
        }
        if let Some(id) = self.session() {
            let template = choose("session", usual.session);
            words.extend(template.iter().map(|word| word.replace("{}", &id)));
        }
        words
    }

    /// Returns the prompt as an argument, for an agent that takes it in no other way. If it cannot
    /// be one, the argument is a request to read it from a file.
    pub fn prompt_argument(&self) -> String {
        let prompt = self.prompt();
        if prompt.len() <= ARGUMENT_LIMIT && !prompt.contains('\0') {
            // The space keeps a leading dash from being read as a flag.
            return if prompt.starts_with('-') {
                format!(" {prompt}")
            } else {
                prompt
            };
        }
        format!(
            "Your task is in the file {}. Read all of it first, in parts if need be, and then \
             do as it says.",
            self.scratch_file("prompt.md", &prompt)
        )
    }

    /// Starts a program to talk with. See [`Process`].
    pub fn start(&self, command: &Command) -> Process {
        Process::start(self, command)
    }

    /// Returns the part of the model's name before its first `/`, for an agent with many providers.
    pub fn provider(&self) -> Option<String> {
        Some(self.model()?.split_once('/')?.0.to_owned())
    }

    /// Returns the command that the user configured for this agent, or else `program`. The plugin
    /// named `parser` reads its output.
    pub fn command(&self, program: &str, parser: &str) -> Command {
        let mut words = self.configured_command().into_iter();
        Command {
            program: words.next().unwrap_or_else(|| program.to_owned()),
            args: words.collect(),
            env: Vec::new(),
            merged_env: Vec::new(),
            unset: Vec::new(),
            stdin: None,
            parser: parser.to_owned(),
            prints_at_end: false,
            terminal: false,
        }
    }
}

impl Command {
    /// Appends arguments.
    pub fn add_args(&mut self, args: impl IntoIterator<Item = impl Into<String>>) {
        self.args.extend(args.into_iter().map(Into::into));
    }
}
