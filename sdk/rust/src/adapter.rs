//! Starting an agent.

use crate::bindings::adapter::exports::ralph::plugin::adapter::Guest;
use crate::{Attempt, Command, Failure, Process};

/// The most bytes that one argument can safely have. Linux allows 128 KiB.
pub const ARGUMENT_LIMIT: usize = 100_000;

/// The variable in which a program gets the token of [`Attempt::serve_tools`].
pub const TOKEN_VARIABLE: &str = "RALPH_MCP_TOKEN";

/// How long an agent should wait for one of the host's tools. Most give up after a minute, which is
/// less than a tool may take.
pub const TOOL_TIMEOUT_SECONDS: u64 = 600;

/// Stands for the URL of [`Attempt::serve_tools`], to a program that fills in `${NAME}`.
pub const ENDPOINT_PLACEHOLDER: &str = "${RALPH_MCP_ENDPOINT}";

/// The headers for that URL, to such a program.
pub fn tool_headers() -> serde_json::Value {
    serde_json::json!({"Authorization": format!("Bearer ${{{TOKEN_VARIABLE}}}")})
}

/// An agent's usual flags, each as words with spaces between. The user's `print_flag`,
/// `output_flag` and so on take their places.
#[derive(Debug, Clone, Copy, Default)]
pub struct Flags<'a> {
    /// Has it answer and exit.
    pub print: &'a str,
    /// Chooses the format of its output.
    pub output: &'a str,
    /// Has it stream parts of messages.
    pub streaming: &'a str,
    /// Has it tell more.
    pub verbose: &'a str,
    /// Turns off its permission prompts.
    pub yolo: &'a str,
    /// Used if there is a model, for which `{}` stands.
    pub model: &'a str,
    /// Used if there is a session to continue, for which `{}` stands.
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
    /// One of this agent's settings. `None` if it is not set, or is not a `T`.
    pub fn setting<T: serde::de::DeserializeOwned>(&self, key: &str) -> Option<T> {
        let mut settings: serde_json::Value = serde_json::from_str(&self.settings()).ok()?;
        serde_json::from_value(settings.get_mut(key)?.take()).ok()
    }

    /// The arguments that come of `usual` and the user's own flags.
    pub fn flags(&self, usual: Flags) -> Vec<String> {
        let own = |key: &str| self.setting::<Vec<String>>(key);
        let split = |usual: &str| {
            usual
                .split_whitespace()
                .map(String::from)
                .collect::<Vec<_>>()
        };
        let fill = |words: Vec<String>, value: String| {
            words
                .iter()
                .map(|it| it.replace("{}", &value))
                .collect::<Vec<_>>()
        };
        let plain = [
            ("print_flag", usual.print),
            ("output_flag", usual.output),
            ("streaming_flag", usual.streaming),
            ("verbose_flag", usual.verbose),
            ("yolo_flag", usual.yolo),
        ];
        let mut words: Vec<_> = plain
            .into_iter()
            .flat_map(|(key, usual)| own(key).unwrap_or_else(|| split(usual)))
            .collect();
        // The user's flag most often has its value in it, and then yields to a model that is named.
        let (template, whole) = match own("model_flag") {
            Some(flag) if flag.iter().any(|it| it.contains("{}")) => (flag, Vec::new()),
            flag => (split(usual.model), flag.unwrap_or_default()),
        };
        words.extend(
            self.model()
                .filter(|_| !template.is_empty())
                .map_or(whole, |model| fill(template, model)),
        );
        words.extend(self.session().into_iter().flat_map(|id| {
            fill(
                own("session_flag").unwrap_or_else(|| split(usual.session)),
                id,
            )
        }));
        words
    }

    /// For an agent that takes its prompt only as an argument: the prompt or, if that is too long
    /// for one, a request to read it from a file.
    pub fn prompt_argument(&self) -> String {
        let prompt = self.prompt();
        if prompt.len() <= ARGUMENT_LIMIT && !prompt.contains('\0') {
            // Or it could be taken for a flag.
            return if prompt.starts_with('-') {
                format!(" {prompt}")
            } else {
                prompt
            };
        }
        format!(
            "Your task is in the file {}. Read all of it first, in parts if need be, and then do as it says.",
            self.scratch_file("prompt.md", &prompt)
        )
    }

    /// Starts a program to talk with. See [`Process`].
    pub fn start(&self, command: &Command) -> Process {
        Process::start(self, command)
    }

    /// What comes before the first `/` of the model, for an agent that has many providers.
    pub fn provider(&self) -> Option<String> {
        Some(self.model()?.split_once('/')?.0.to_owned())
    }

    /// The command that the user configured for this agent, or else `program`.
    /// The plugin named `parser` reads its output.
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
