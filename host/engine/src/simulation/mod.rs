//! Runs the real engine in a scripted world that has no agents, files or git.
//!
//! A [`Simulation`] shows the way through a whole graph, for `ralph simulate`. A [`PluginTest`]
//! plays one phase, to test a plugin. Each is a *scenario* for the same in-memory `world`.

mod graph_simulation;
mod plugin_test;
mod scripted_story;
mod tree;
mod world;

pub use self::graph_simulation::{Script, Simulation};
pub use self::plugin_test::{Observed, Played, PluginTest};
pub use self::tree::UntrackedTree;
