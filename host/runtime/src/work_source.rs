//! The calls into a work source.

use std::sync::Arc;

use ralph_model::ports::{Page, SourceError, WorkSource};
use ralph_model::text::headline;
use ralph_model::{Halt, Status, Story, StoryUpdate};
use serde_json::Value;
use wasmtime::Store;

use crate::bindings::Fallible;
use crate::bindings::work_source::WorkSourcePlugin;
use crate::bindings::work_source::exports::ralph::plugin::work_source::{
    Guest as Exports, Item, ItemStatus, ItemUpdate,
};
use crate::convert;
use crate::guest::{Guest, Subject};
use crate::runtime::Runtime;
use crate::service::ServiceHost;

/// A work source's plugin, with the host through which it reaches the world.
pub struct SourcePlugin {
    /// The runtime that has the plugin.
    pub runtime: Arc<Runtime>,
    /// The host, which also names the plugin.
    pub host: Arc<dyn ServiceHost>,
}

impl SourcePlugin {
    /// Makes one call into a fresh instance.
    fn call<T: 'static>(
        &self,
        function: &str,
        call: impl FnOnce(&Exports, &mut Store<Guest>) -> Fallible<T, String>,
    ) -> Result<T, SourceError> {
        let name = &self.host.plugin().name;
        let subject = Subject::WorkSource(&*self.host);
        let runtime = &self.runtime;
        let answer = runtime.call_once(name, function, subject, |store, instance| {
            let plugin = WorkSourcePlugin::new(&mut *store, instance)?;
            call(plugin.ralph_plugin_work_source(), store)
        })?;
        answer.map_err(|error| SourceError::Failed(headline(&error, 1000)))
    }
}

impl WorkSource for SourcePlugin {
    fn list(&self, cursor: Option<&str>) -> Result<Page, SourceError> {
        let page = self.call("list-items", |it, store| it.call_list_items(store, cursor))?;
        Ok(Page {
            items: page.items.into_iter().map(story).collect(),
            next: page.next,
        })
    }

    fn describe(&self, id: &str) -> Result<Value, SourceError> {
        let details = self.call("describe", |it, store| it.call_describe(store, id))?;
        serde_json::from_str(&details).map_err(|error| {
            let message = format!("failed to describe `{id}`: {error}");
            Halt::plugin(&self.host.plugin().name, message).into()
        })
    }

    fn claim(&self, id: &str, at: &str) -> Result<bool, SourceError> {
        self.call("claim", |it, store| it.call_claim(store, id, at))
    }

    fn update(&self, id: &str, update: StoryUpdate) -> Result<(), SourceError> {
        let update = ItemUpdate {
            status: match update.status {
                Status::Open => ItemStatus::Open,
                Status::InProgress => ItemStatus::InProgress,
                Status::Done => ItemStatus::Done,
                Status::Blocked => ItemStatus::Blocked,
                Status::ToRevise | Status::NeedsReview => ItemStatus::NeedsReview,
                Status::InDesign => ItemStatus::InDesign,
                Status::Unknown => ItemStatus::Unknown,
            },
            word: update.raw_status,
            reason: update.reason,
            at: update.at,
        };
        self.call("update", |it, store| it.call_update(store, id, &update))
    }
}

fn story(item: Item) -> Story {
    let mut story = Story {
        id: item.id.into(),
        title: item.title,
        status: match item.status {
            ItemStatus::Open | ItemStatus::Skipped => Status::Open,
            ItemStatus::InProgress => Status::InProgress,
            ItemStatus::Done => Status::Done,
            ItemStatus::Blocked => Status::Blocked,
            ItemStatus::NeedsReview => Status::NeedsReview,
            ItemStatus::InDesign => Status::InDesign,
            ItemStatus::Unknown => Status::Unknown,
        },
        raw_status: item.word,
        reason: item.reason,
        priority: item.priority,
        depends_on: convert::all(item.depends_on),
        ..Story::default()
    };
    if item.status == ItemStatus::Skipped {
        let reason = story.reason.take().or(story.raw_status.clone());
        story.skipped = Some(headline(reason.as_deref().unwrap_or("skipped"), 500));
    }
    story
}
