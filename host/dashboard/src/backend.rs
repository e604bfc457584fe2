//! The trait through which the dashboard reaches the rest of Ralph.

use std::path::Path;

use ralph_journal::RunDir;
use ralph_model::{Backlog, BacklogOrigin, Diagnostic, Message};

/// All that needs plugins, git or other processes. Each action returns a sentence for the user.
pub trait Backend: Send + Sync {
    /// Whether a process is carrying the run out just now.
    fn is_running(&self, run: &RunDir) -> bool;
    /// Lists a run's unanswered questions: the id of each one's story, if it has one, and its text.
    fn open_questions(&self, run: &RunDir) -> Result<Vec<(Option<String>, String)>, Diagnostic>;
    /// Reads the backlog of the last build, or else finds and reads the project's, if it has one.
    fn read_backlog(
        &self,
        project: &Path,
        last_build: Option<&BacklogOrigin>,
    ) -> Result<Option<(BacklogOrigin, Backlog)>, Diagnostic>;
    /// Returns up to `limit` bytes of a commit's diff, or `None` if git no longer has the commit.
    fn diff(
        &self,
        project: &Path,
        commit: &str,
        limit: usize,
    ) -> Result<Option<Vec<u8>>, Diagnostic>;
    /// Stops a run, so that it can be resumed.
    fn stop(&self, run: &RunDir) -> Result<String, Diagnostic>;
    /// Puts an instruction or an answer into a run's inbox.
    fn send(&self, run: &RunDir, message: Message) -> Result<String, Diagnostic>;
    /// Sets a story's status in a backlog back to open.
    fn reopen(
        &self,
        project: &Path,
        origin: &BacklogOrigin,
        story: &str,
    ) -> Result<String, Diagnostic>;
}
