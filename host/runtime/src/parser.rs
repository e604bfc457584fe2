//! Calls into a parser: the plugin that turns an agent's output into events.

use ralph_model::{Channel, Event, Exit, Halt};
use wasmtime::Store;
use wasmtime::component::ResourceAny;

use crate::bindings::parser::ParserPlugin;
use crate::convert;
use crate::guest::{self, Guest, Subject};
use crate::runtime::Runtime;
use crate::usage::UsageReports;

/// An instance of a parser plugin, which reads the output of one process.
pub struct Parser {
    store: Store<Guest>,
    plugin: ParserPlugin,
    /// The plugin's `reader` resource, which holds its state between chunks.
    reader: ResourceAny,
}

impl Parser {
    /// Makes a fresh instance of the parser of this name.
    pub fn new(runtime: &Runtime, name: &str) -> Result<Self, Halt> {
        let (mut store, instance) = runtime.instantiate(name, Subject::Parser)?;
        let (plugin, reader) = guest::call(&mut store, "new", |store| {
            let plugin = ParserPlugin::new(&mut *store, &instance)?;
            let readers = plugin.ralph_plugin_parser().reader();
            let reader = readers.call_constructor(store)?;
            Ok((plugin, reader))
        })?;
        Ok(Self {
            store,
            plugin,
            reader,
        })
    }

    /// Passes on a chunk of output, which may end anywhere, and returns the events it completes.
    pub fn feed(&mut self, channel: Channel, bytes: &[u8]) -> Result<Vec<Event>, Halt> {
        let reader = self.plugin.ralph_plugin_parser().reader();
        let events = guest::call_without_span(&mut self.store, |store| {
            reader.call_feed(store, self.reader, channel.into(), bytes)
        })?;
        Ok(convert::all(events))
    }

    /// Returns what the parser has reported about cost since this was last called.
    pub fn take_usage(&mut self) -> UsageReports {
        std::mem::take(&mut self.store.data_mut().usage)
    }

    /// Tells the parser that the process has ended, and returns its last events. The exit is added
    /// as an event, unless the parser says that the agent has finished.
    pub fn finish(&mut self, exit: Exit) -> Result<Vec<Event>, Halt> {
        let reader = self.plugin.ralph_plugin_parser().reader();
        let mut events = convert::all(guest::call(&mut self.store, "finish", |store| {
            reader.call_finish(store, self.reader, exit.into())
        })?);
        if !events.contains(&Event::Finished) {
            events.push(Event::Exited(exit));
        }
        Ok(events)
    }
}
