//! The web server of `ralph dashboard`. `web/src/api-types.ts` describes the JSON that it serves.
//!
//! A request goes from `server.rs` through `auth.rs` to `routes.rs`, which opens a `Project` and
//! calls one of the modules that make JSON of it: `overview`, `stories`, `metrics`, `logs` or
//! `run`.
//!
//! **Invariant:** it stores nothing but the list of projects. All that it shows is read from
//! journals and the projects' own files, and all that it does is done by its [`Backend`].

#![warn(missing_docs)]

mod auth;
mod backend;
mod backlogs;
mod dashboard;
mod error;
mod graph;
mod imported;
mod live;
mod logs;
mod metrics;
mod overview;
mod paging;
mod project;
mod project_list;
mod routes;
mod run;
mod run_index;
mod server;
mod spend;
mod stories;
mod summary;
mod timeline;

pub use self::backend::Backend;
pub use self::dashboard::Dashboard;
pub use self::error::Error;
pub use self::server::Server;
