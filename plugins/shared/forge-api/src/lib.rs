//! What the plugins for forges have in common: a client for their REST APIs, and readers of JSON.
//!
//! The host adds the token, makes reads conditional, repeats them and follows redirects.

mod client;
mod error;
pub mod github_like;
mod json;

pub use client::{Api, Pages, Paging};
pub use error::found;
pub use json::{encode, format_time, has_label, is_since, items, number, text, time};

use ralph_plugin_sdk::forge::{ForgeError, Head, Mergeability, Request, RequestState, Result};

/// Picks the open request from `head` or else, of those from there into `base`, the newest.
pub fn pick_request(requests: Vec<Request>, head: &Head, base: &str) -> Option<Request> {
    let is_open = |request: &Request| request.state == RequestState::Open;
    let is_from_head = |request: &Request| {
        request.head.branch == head.branch && request.head.repo.eq_ignore_ascii_case(&head.repo)
    };
    let requests = requests.into_iter().filter(is_from_head);
    requests
        .filter(|request| is_open(request) || request.base == base)
        .max_by_key(|request| (is_open(request), request.base == base, request.number))
}

/// Fails unless the request is open at `commit`, and the forge sees no obstacle to merging it.
/// Some forges would let an administrator merge it anyway.
pub fn require_mergeable(request: &Request, commit: &str) -> Result<()> {
    let obstacle = match request.mergeability {
        _ if request.state != RequestState::Open => "it is not open",
        _ if request.head_commit != commit => "its head has moved",
        Mergeability::Mergeable => return Ok(()),
        Mergeability::Unknown => {
            let message = "it is still checking whether the request can be merged";
            return Err(ForgeError::Unavailable(message.to_owned()));
        }
        Mergeability::Conflict => "it conflicts with its base",
        Mergeability::Behind => "it is behind its base",
        Mergeability::Blocked => "it is a draft, or lacks an approval or a check",
    };
    let message = format!("request {} cannot be merged: {obstacle}", request.number);
    Err(ForgeError::Refused(message))
}

/// Returns a title without any of the `prefixes` that mark a draft, which are in lower case.
pub fn without_prefixes<'a>(title: &'a str, prefixes: &[&str]) -> &'a str {
    let mut title = title.trim_start();
    let starts = |title: &str, prefix: &str| {
        let start = title.get(..prefix.len());
        start.is_some_and(|start| start.eq_ignore_ascii_case(prefix))
    };
    while let Some(prefix) = prefixes.iter().find(|prefix| starts(title, prefix)) {
        title = title[prefix.len()..].trim_start();
    }
    title
}
