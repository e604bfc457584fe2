//! A work source in memory, which can be down and can lose its answers.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use ralph_model::ports::{Page, SourceError, WorkSource};
use ralph_model::{Halt, Status, Story, StoryUpdate};
use serde_json::{Value, json};

use crate::doubles::parse_story;
use crate::machine::Machine;

/// The number of items on a page.
const PAGE_SIZE: usize = 2;

/// What a [`Board`] holds.
#[derive(Default)]
pub(crate) struct BoardState {
    items: Vec<Story>,
    /// The ids of the items that somebody else takes just before the run asks for them.
    contested: Vec<String>,
    calls: usize,
    outage: Option<Outage>,
    down_until: Timestamp,
}

struct Outage {
    at_call: usize,
    length: Duration,
    /// Whether that call still takes effect, so that only its answer is lost.
    takes_effect: bool,
}

/// A world's work source. A test uses it as the other people who work there would.
#[derive(Clone)]
pub struct Board(pub(crate) Arc<Machine>);

impl Board {
    /// Replaces the items, with a line for each: `ID STATUS DEPENDENCY...`.
    pub fn set(&self, lines: &str) {
        self.0.state().board.items = lines.lines().filter_map(parse_story).collect();
    }

    /// Returns each item with its status, as in `a:done b:open`.
    pub fn statuses(&self) -> String {
        let word = |it: &Story| format!("{}:{}", it.id, json!(it.status)).replace('"', "");
        Vec::from_iter(self.0.state().board.items.iter().map(word)).join(" ")
    }

    /// Has somebody else take an item just before the run claims it.
    pub fn contest(&self, id: &str) {
        self.0.state().board.contested.push(id.to_owned());
    }

    /// Returns the number of calls that the board has had.
    pub fn calls(&self) -> usize {
        self.0.state().board.calls
    }

    /// Has the board go down for a time, from the call with this number, counted from 0. With
    /// `takes_effect`, that call is carried out and only its answer is lost.
    pub fn go_down(&self, at_call: usize, length: Duration, takes_effect: bool) {
        self.0.state().board.outage = Some(Outage {
            at_call,
            length,
            takes_effect,
        });
    }

    /// Ends an outage.
    pub fn come_up(&self) {
        self.0.state().board.down_until = Timestamp::MIN;
    }

    /// Serves one call, unless the board is down. `None` stands for an item that does not exist.
    fn serve<T>(&self, call: impl FnOnce(&mut BoardState) -> Option<T>) -> Result<T, SourceError> {
        let mut state = self.0.live().map_err(Halt::from)?;
        let now = state.now;
        let board = &mut state.board;
        let number = board.calls;
        board.calls += 1;
        let outage = board.outage.take_if(|it| it.at_call == number);
        if let Some(outage) = &outage {
            board.down_until = now + outage.length;
        }
        if now >= board.down_until {
            return call(board).ok_or(SourceError::Failed("no such item".to_owned()));
        } else if outage.is_some_and(|it| it.takes_effect) {
            call(board);
        }
        Err(SourceError::Failed("it is down".to_owned()))
    }
}

impl WorkSource for Board {
    fn list(&self, cursor: Option<&str>) -> Result<Page, SourceError> {
        self.serve(|board| {
            let start = cursor.unwrap_or("0").parse().ok()?;
            let end = board.items.len().min(start + PAGE_SIZE);
            Some(Page {
                items: board.items.get(start..end)?.to_vec(),
                next: (end < board.items.len()).then(|| end.to_string()),
            })
        })
    }

    fn describe(&self, id: &str) -> Result<Value, SourceError> {
        self.serve(|board| {
            let item = board.items.iter().find(|it| it.id == id)?;
            Some(json!({ "description": item.title }))
        })
    }

    fn claim(&self, id: &str, _: &str) -> Result<bool, SourceError> {
        self.serve(|board| {
            let item = board.items.iter_mut().find(|it| it.id == id)?;
            if board.contested.iter().any(|it| it == id) {
                item.status = Status::InProgress;
                item.reason = Some("claimed by another".to_owned());
            }
            if matches!(item.status, Status::InProgress | Status::Done) {
                return Some(false);
            }
            item.status = Status::InProgress;
            item.reason = None;
            Some(true)
        })
    }

    fn update(&self, id: &str, update: StoryUpdate) -> Result<(), SourceError> {
        self.serve(|board| {
            update.apply_to(board.items.iter_mut().find(|it| it.id == id)?);
            Some(())
        })
    }
}
