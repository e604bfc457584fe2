//! A piece that has been handed out, with the claim that keeps others from it.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;

use ralph_model::forge::CommentId;
use serde::{Deserialize, Serialize};

use crate::claim::{Claim, TERM};
use crate::piece::Piece;

/// A piece, with what is needed to publish its outcome.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub piece: Piece,
    /// The branch that the request leads to.
    pub base_branch: String,
    /// The comments that the piece is to answer.
    pub comments: Vec<CommentId>,
    /// The dollars that the topic's other pieces have cost.
    pub spent: f64,
}

/// A piece to run, and the claim on its topic, which is renewed until this is dropped.
pub struct Work {
    pub(crate) plan: Plan,
    pub(crate) claim: Arc<Claim>,
    /// The thread that renews the claim, which ends when the sender is dropped.
    renewal: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Work {
    pub(crate) fn new(plan: Plan, claim: Claim) -> io::Result<Self> {
        let claim = Arc::new(claim);
        let renewed = Arc::clone(&claim);
        let (sender, receiver) = mpsc::channel();
        let renew = move || {
            let pause = TERM.unsigned_abs() / 5;
            while receiver.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                let is_held = renewed.renew();
                tracing::debug!(?is_held, "renewed a claim");
            }
        };
        let thread = std::thread::Builder::new().name("claim".into());
        Ok(Self {
            plan,
            claim,
            renewal: Some((sender, thread.spawn(renew)?)),
        })
    }

    /// Returns the piece.
    pub fn piece(&self) -> &Piece {
        &self.plan.piece
    }

    /// Lets go without releasing the claim, for a caller that exits while the piece runs on
    /// elsewhere. The same instance can take it up again at once, and any other once it expires.
    pub fn detach(self) {
        self.claim.keep();
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.renewal.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}
