//! `ralph plugin parse`: what a parser makes of recorded output.

use std::io::Read;

use ralph_model::{Channel, Diagnostic};
use ralph_runtime::Parser;

use crate::args::ParseArgs;
use crate::authoring::{ReportBuilder, exit_of};
use crate::display;
use crate::exit::Status;
use crate::terminal;

/// Feeds the files to the parser, and prints its report. That is JSON with or without `--json`,
/// which only puts it on one line.
pub(super) fn run(args: &ParseArgs) -> Result<Status, Diagnostic> {
    let context = terminal::app()?;
    let mut parser = Parser::new(&context.runtime, &args.agent)?;
    let mut builder = ReportBuilder::default();
    let mut chunk = vec![0; 64 << 10];
    for (channel, path) in [
        (Channel::Stdout, Some(&args.stdout)),
        (Channel::Stderr, args.stderr.as_ref()),
    ] {
        let Some(path) = path else { continue };
        let mut file = fs_err::File::open(path)?;
        while let length @ 1.. = file.read(&mut chunk)? {
            builder.observe(&parser.feed(channel, &chunk[..length])?);
        }
    }
    builder.observe(&parser.finish(exit_of(args.exit))?);
    let report = builder.finish(args.exit);
    if args.format.json {
        display::json_line(&report);
    } else {
        display::json(&report);
    }
    Ok(Status::Done)
}
