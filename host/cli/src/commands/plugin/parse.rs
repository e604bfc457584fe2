//! `ralph plugin parse`: what a parser makes of recorded output.

use std::io::Read;

use ralph_model::{Channel, Diagnostic};
use ralph_runtime::Parser;

use crate::args::ParseArgs;
use crate::authoring::{Reading, exit_of};
use crate::display;
use crate::exit::Status;
use crate::machine::AppContext;

/// The report is JSON with or without `--json`, which only puts it on one line.
pub(super) fn run(args: &ParseArgs) -> Result<Status, Diagnostic> {
    let machine = AppContext::here()?;
    let mut parser = Parser::new(&machine.runtime, &args.agent)?;
    let mut reading = Reading::default();
    let mut chunk = vec![0; 64 << 10];
    for (channel, path) in [
        (Channel::Stdout, Some(&args.stdout)),
        (Channel::Stderr, args.stderr.as_ref()),
    ] {
        let Some(path) = path else { continue };
        let mut file = fs_err::File::open(path)?;
        while let length @ 1.. = file.read(&mut chunk)? {
            parser
                .feed(channel, &chunk[..length])?
                .iter()
                .for_each(|it| reading.observe(it));
        }
    }
    parser
        .finish(exit_of(args.exit))?
        .iter()
        .for_each(|it| reading.observe(it));
    let parsed = reading.finish(args.exit);
    if args.format.json {
        display::json_line(&parsed);
    } else {
        display::json(&parsed);
    }
    Ok(Status::Done)
}
