//! Tells those who are away what happens in a run: the targets of `notify`, and observer plugins.

use std::sync::Mutex;

use ralph_model::ports::Observer;
use ralph_model::{Event, Record};
use ralph_util::lock;

use super::news::{News, NewsReader};
use super::notify::Notifier;
use super::observers::EventFeed;

/// Finds each record's news, and passes it on.
pub(super) struct Reporter {
    pub reader: Mutex<NewsReader>,
    pub notifier: Option<Notifier>,
    pub feed: Option<EventFeed>,
}

impl Observer for Reporter {
    fn record(&self, record: &Record) {
        let news = lock(&self.reader).read(record);
        if let Some(feed) = &self.feed {
            feed.push(record, news.as_ref().and_then(News::summary));
        }
        if let Some((notifier, news)) = self.notifier.as_ref().zip(news) {
            notifier.tell(&news);
        }
    }

    fn event(&self, _: &Event) {}
}
