//! Every agent's parser, on the same output.
#![no_main]

// The plugins are compiled from their sources, and take this crate for their SDK. It differs only
// in the macros that export, since no two plugins' exports can be linked into one program.
extern crate ralph_plugin_sdk as sdk;
extern crate self as ralph_plugin_sdk;

use ralph_fuzz::{Dice, stretched};
use sdk::bindings::parser::exports::ralph::plugin::parser::{Channel, GuestReader};
use sdk::*;
use serde::de::IgnoredAny;

#[path = "../../plugins/agents/acp/src/lib.rs"]
mod acp;
#[path = "../../plugins/agents/agy/src/lib.rs"]
mod agy;
#[path = "../../plugins/agents/aider/src/lib.rs"]
mod aider;
#[path = "../../plugins/agents/ccs/src/lib.rs"]
mod ccs;
#[path = "../../plugins/agents/claude/src/lib.rs"]
mod claude;
#[path = "../../plugins/agents/claude-interactive/src/lib.rs"]
mod claude_interactive;
#[path = "../../plugins/agents/codex/src/lib.rs"]
mod codex;
#[path = "../../plugins/agents/custom/src/lib.rs"]
mod custom;
#[path = "../../plugins/agents/droid/src/lib.rs"]
mod droid;
#[path = "../../plugins/agents/gemini/src/lib.rs"]
mod gemini;
#[path = "../../plugins/agents/nanocoder/src/lib.rs"]
mod nanocoder;
#[path = "../../plugins/agents/opencode/src/lib.rs"]
mod opencode;
#[path = "../../plugins/agents/openrouter/src/reply.rs"]
mod openrouter;
#[path = "../../plugins/agents/pi/src/lib.rs"]
mod pi;

#[macro_export]
macro_rules! export_adapter {
    ($adapter:ty) => {
        const _: fn(&$crate::Attempt) -> Result<(), $crate::Failure> = <$adapter>::run;
    };
}

#[macro_export]
macro_rules! export_parser {
    ($parser:ty) => {
        pub(crate) const READ: $crate::Read = $crate::read::<$parser>;
    };
}

const PARSERS: [(&str, Read); 13] = [
    ("acp", acp::READ),
    ("agy", agy::READ),
    ("aider", aider::READ),
    ("ccs", ccs::READ),
    ("claude", claude::READ),
    ("claude-interactive", claude_interactive::READ),
    ("codex", codex::READ),
    ("custom", custom::READ),
    ("droid", droid::READ),
    ("gemini", gemini::READ),
    ("nanocoder", nanocoder::READ),
    ("opencode", opencode::READ),
    ("pi", pi::READ),
];
/// As much as a pipe holds.
const LARGEST_CHUNK: usize = 64 << 10;

type Read = fn(&Printed, usize) -> Vec<Event>;

struct Printed<'a> {
    output: &'a [u8],
    channels: &'a [Channel],
    exit: Exit,
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    use Channel::{Stderr, Stdout};
    let mut dice = Dice::new(input);
    let stretched = stretched(input);
    let code = dice.below(256) as i32;
    let exits = [
        Exit::Code(0),
        Exit::Code(1),
        Exit::Code(code),
        Exit::Signal(9),
        Exit::EndedByHost,
    ];
    let process = Printed {
        output: stretched.as_deref().unwrap_or(input),
        exit: dice.pick(&exits),
        channels: dice.pick(&[
            &[Stdout][..],
            &[Stderr],
            &[Stdout, Stderr],
            &[Stderr, Stdout],
        ]),
    };
    let is_read_twice = stretched.is_none() && dice.below(4) == 0;
    for (name, read) in PARSERS {
        let events = read(&process, LARGEST_CHUNK);
        check(name, &process, &events);
        // That one answers a dialog as soon as it is on the screen.
        if is_read_twice && name != "claude-interactive" {
            let in_pieces = read(&process, 1 + dice.below(100));
            assert_eq!(
                comparable(events),
                comparable(in_pieces),
                "{name} depends on the chunks"
            );
        }
    }
    check_reply(&String::from_utf8_lossy(process.output));
});

fn read<P: Parser>(process: &Printed, chunk_size: usize) -> Vec<Event> {
    let reader = LineReader::<P>::new();
    let mut events = Vec::new();
    for channel in process.channels {
        for chunk in process.output.chunks(chunk_size) {
            events.extend(reader.feed(*channel, chunk.to_vec()));
        }
    }
    events.extend(reader.finish(process.exit));
    events
}

fn check(name: &str, process: &Printed, events: &[Event]) {
    let has_verdict = events
        .iter()
        .any(|it| matches!(it, Event::Finished | Event::Failure(_)));
    assert!(
        has_verdict || process.exit == Exit::EndedByHost,
        "{name} came to no verdict"
    );
    for event in events {
        match event {
            Event::ToolCall(ToolCall { input, .. }) => {
                let is_json = serde_json::from_str::<IgnoredAny>(input).is_ok();
                assert!(is_json, "{name} gave a tool the input {input}");
            }
            // The host would drop it, and with it all that the attempt has cost so far.
            Event::Usage(Usage {
                cost_usd: Some(cost),
                ..
            }) => {
                assert!(!cost.is_nan(), "{name} gave a cost that is no number");
            }
            _ => {}
        }
    }
}

/// Text may come in any number of events.
fn comparable(mut events: Vec<Event>) -> Vec<Event> {
    events.dedup_by(|next, earlier| match (earlier, next) {
        (Event::Text(text), Event::Text(more)) => {
            text.push_str(more);
            true
        }
        _ => false,
    });
    events
}

/// `openrouter` starts no program, and reads a server's events.
fn check_reply(stream: &str) {
    let mut reply = openrouter::Reply::default();
    let mut shown = String::new();
    let mut emit = |event| {
        if let Event::Text(text) = event {
            shown += &text;
        }
    };
    let read = stream
        .split_inclusive('\n')
        .try_for_each(|line| reply.read(line, &mut emit));
    if read.and_then(|()| reply.conclude(&mut emit)).is_ok() {
        assert_eq!(
            shown, reply.text,
            "openrouter showed other words than the model's"
        );
    }
}
