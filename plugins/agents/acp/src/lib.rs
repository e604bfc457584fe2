//! Any agent that speaks version 1 of the Agent Client Protocol (ACP).
//!
//! The adapter holds the conversation: `session.rs` has its steps, and `connection.rs` its
//! messages. The parser reads the same output, and makes the events.

mod connection;
mod failure;
mod message;
mod parser;
mod session;
mod usage;

use ralph_plugin_sdk::{Adapter, Attempt, Command, Failure, Flags, export_adapter, export_parser};

use self::connection::{Connection, Stop};
use self::session::Session;

/// The programs that accept any model in a flag, but over ACP only the models that they list.
const TAKE_MODEL_FLAG: [&str; 4] = ["copilot", "gemini", "kiro-cli", "qwen"];
/// The default time for each step of the handshake. Some agents unpack hundreds of megabytes at
/// their first start, and all start the user's MCP servers.
const HANDSHAKE_SECONDS: u64 = 120;

struct Acp;

impl Adapter for Acp {
    fn run(attempt: &Attempt) -> Result<(), Failure> {
        let mut command = attempt.command("", "acp");
        let program = command
            .program
            .rsplit('/')
            .next()
            .unwrap_or_default()
            .to_owned();
        let model_flag = if TAKE_MODEL_FLAG.contains(&&*program) {
            "--model {}"
        } else {
            ""
        };
        command.add_args(attempt.flags(Flags {
            model: model_flag,
            ..Flags::default()
        }));
        let has_flag =
            !model_flag.is_empty() || attempt.setting::<Vec<String>>("model_flag").is_some();
        set_variables(attempt, &program, &mut command);

        // The tools are served first, since the program's sandbox must allow their address from the
        // start.
        let tools_url = attempt.serve_tools(attempt.provider().as_deref());
        let seconds = attempt
            .setting("handshake_seconds")
            .unwrap_or(HANDSHAKE_SECONDS);
        let mut connection = Connection::new(attempt.start(&command), seconds);
        let model = attempt.model().filter(|_| !has_flag);
        let session = Session::open(&mut connection, attempt, tools_url, model);
        match session.and_then(|it| it.prompt(&mut connection, &attempt.prompt())) {
            Ok(()) | Err(Stop::Reported) => {
                connection.hang_up();
                Ok(())
            }
            Err(Stop::Ended) => Ok(()),
            Err(Stop::Failed(failure)) => Err(failure),
        }
    }
}

/// Sets the variables that particular programs need.
fn set_variables(attempt: &Attempt, program: &str, command: &mut Command) {
    let mut set = |name: &str, value: &str| command.env.push((name.to_owned(), value.to_owned()));
    if program == "qwen" {
        // Without this, Qwen takes the prompt before Ralph's tools are connected.
        set("QWEN_CODE_LEGACY_MCP_BLOCKING", "1");
    }
    // These agents' own sandbox is a container, whose daemon is out of reach in Ralph's.
    if attempt.confined() && ["gemini", "qwen"].contains(&program) {
        set(&format!("{}_SANDBOX", program.to_uppercase()), "false");
    }
}

export_adapter!(Acp);
export_parser!(parser::AcpParser);
