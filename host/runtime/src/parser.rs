//! A parser plugin, reading one process's output.

use ralph_model::{Channel, Event, Exit, Halt, Interface};
use wasmtime::Store;
use wasmtime::component::ResourceAny;

use crate::Runtime;
use crate::bindings::parser::ParserPlugin;
use crate::guest::{self, Guest, Subject};
use crate::usage_host::UsageReports;

pub struct Parser {
    store: Store<Guest>,
    plugin: ParserPlugin,
    reader: ResourceAny,
}

impl Parser {
    pub fn new(runtime: &Runtime, name: &str) -> Result<Self, Halt> {
        let (store, (plugin, reader)) = runtime.instantiate(
            name,
            Interface::Parser,
            Subject::Bytes,
            |store, instance| {
                let plugin = ParserPlugin::new(&mut *store, instance)?;
                let reader = plugin
                    .ralph_plugin_parser()
                    .reader()
                    .call_constructor(store)?;
                Ok((plugin, reader))
            },
        )?;
        Ok(Self {
            store,
            plugin,
            reader,
        })
    }

    pub fn feed(&mut self, channel: Channel, bytes: &[u8]) -> Result<Vec<Event>, Halt> {
        let reader = self.plugin.ralph_plugin_parser().reader();
        let events = guest::call(&mut self.store, |store| {
            reader.call_feed(store, self.reader, channel.into(), bytes)
        })?;
        Ok(events.into_iter().map(Event::from).collect())
    }

    /// What it has told about the cost since this was last called.
    pub fn take_reports(&mut self) -> UsageReports {
        std::mem::take(&mut self.store.data_mut().usage)
    }

    /// The last events, and the exit itself, unless the parser has seen that and is content.
    pub fn finish(&mut self, exit: Exit) -> Result<Vec<Event>, Halt> {
        let reader = self.plugin.ralph_plugin_parser().reader();
        let events = guest::call(&mut self.store, |store| {
            reader.call_finish(store, self.reader, exit.into())
        })?;
        let mut events: Vec<_> = events.into_iter().map(Event::from).collect();
        if !events.contains(&Event::Finished) {
            events.push(Event::Exited(exit));
        }
        Ok(events)
    }
}
