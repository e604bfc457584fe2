//! The claim on a topic, which lets one instance at a time work on it and write to it.
//!
//! It is a note at a reference in the remote repository. Git moves a reference only from the value
//! that the pusher expects, which a comment or a label cannot offer. It starts no CI, and notifies
//! nobody.

use std::fs::File;
use std::sync::{Arc, Mutex};

use jiff::{SignedDuration, Timestamp};
use ralph_model::CommitId;
use ralph_model::forge::Topic;
use ralph_util::lock;
use serde::{Deserialize, Serialize};
use tracing::debug;

use crate::error::Result;
use crate::git::Git;
use crate::piece::slug;
use crate::publication::Publication;

/// How long a claim lasts unless it is renewed.
pub(crate) const TERM: SignedDuration = SignedDuration::from_mins(15);

/// The text of a claim.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Note {
    pub instance: String,
    pub until: Timestamp,
    /// What the holder has begun to publish. Whoever holds the claim next finishes that.
    pub publication: Option<Publication>,
}

/// A claim that this process holds. Dropping it releases it.
pub(crate) struct Claim {
    git: Arc<dyn Git>,
    reference: String,
    instance: String,
    held: Mutex<Held>,
    _lock: File,
}

struct Held {
    /// The note's version, or `None` once the claim is not this process's to change.
    version: Option<CommitId>,
    publication: Option<Publication>,
}

fn reference(topic: Topic) -> String {
    format!("refs/ralph/claims/{}", slug(topic))
}

/// Returns a claim's version and text. One that cannot be read has expired.
fn read(git: &dyn Git, reference: &str) -> Result<Option<(CommitId, Note)>> {
    let found = git.read_note(reference)?;
    Ok(found.map(|it| {
        (
            it.version,
            serde_json::from_str(&it.text).unwrap_or_default(),
        )
    }))
}

/// Whether anybody has begun to publish on a topic, and not finished.
pub(crate) fn has_publication(git: &dyn Git, topic: Topic) -> Result<bool> {
    Ok(read(git, &reference(topic))?.is_some_and(|(_, note)| note.publication.is_some()))
}

impl Claim {
    /// Claims a topic, unless another instance holds it. `lock` is the topic's on this machine.
    pub(crate) fn take(
        git: &Arc<dyn Git>,
        topic: Topic,
        instance: &str,
        lock: File,
    ) -> Result<Option<Self>> {
        let reference = reference(topic);
        let (expected, earlier) = read(&**git, &reference)?.unzip();
        let earlier: Note = earlier.unwrap_or_default();
        if earlier.instance != instance && earlier.until > Timestamp::now() {
            debug!(reference, earlier.instance, %earlier.until, "another instance has the claim");
            return Ok(None);
        }
        let note = Note {
            instance: instance.to_owned(),
            until: Timestamp::now() + TERM,
            publication: earlier.publication,
        };
        let version = write(&**git, &reference, expected.as_ref(), &note)?;
        Ok(version.map(|version| Self {
            git: Arc::clone(git),
            reference,
            instance: note.instance,
            held: Mutex::new(Held {
                version: Some(version),
                publication: note.publication,
            }),
            _lock: lock,
        }))
    }

    /// Returns what an earlier holder had begun to publish.
    pub(crate) fn publication(&self) -> Option<Publication> {
        lock(&self.held).publication.clone()
    }

    /// Sets what the claim says is being published, from its next renewal or its release on.
    pub(crate) fn set_publication(&self, publication: Option<Publication>) {
        lock(&self.held).publication = publication;
    }

    /// Whether another instance has been found to have taken the claim over.
    pub(crate) fn is_lost(&self) -> bool {
        lock(&self.held).version.is_none()
    }

    /// Starts the claim's term anew. Returns false if the claim is lost.
    pub(crate) fn renew(&self) -> Result<bool> {
        self.set_end(Timestamp::now() + TERM)
    }

    /// Leaves the claim in force when this is dropped.
    pub(crate) fn keep(&self) {
        lock(&self.held).version = None;
    }

    fn set_end(&self, until: Timestamp) -> Result<bool> {
        let mut held = lock(&self.held);
        let note = Note {
            instance: self.instance.clone(),
            until,
            publication: held.publication.clone(),
        };
        let change = |version: &CommitId| write(&*self.git, &self.reference, Some(version), &note);
        if let Some(version) = held.version.clone() {
            held.version = self.change_own(&version, change)?;
        }
        Ok(held.version.is_some())
    }

    /// Changes the note if it is still ours. It may have a later version than we know of, if the
    /// answer to a push was lost.
    fn change_own<T>(
        &self,
        known: &CommitId,
        change: impl Fn(&CommitId) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        if let Some(changed) = change(known)? {
            return Ok(Some(changed));
        }
        match read(&*self.git, &self.reference)? {
            Some((version, note)) if note.instance == self.instance => change(&version),
            _ => Ok(None),
        }
    }

    /// Deletes the claim or, if it has a publication, lets it expire now.
    fn release(&self) -> Result<()> {
        if self.publication().is_some() {
            return self.set_end(Timestamp::now()).map(drop);
        }
        let delete = |it: &CommitId| Ok(self.git.delete_note(&self.reference, it)?.then_some(()));
        let version = lock(&self.held).version.take();
        version.map_or(Ok(()), |it| self.change_own(&it, delete).map(drop))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Err(error) = self.release() {
            debug!(self.reference, %error, "the claim is left to expire");
        }
    }
}

fn write(
    git: &dyn Git,
    reference: &str,
    expected: Option<&CommitId>,
    note: &Note,
) -> Result<Option<CommitId>> {
    let text = serde_json::to_string(note).expect("a claim is plain data");
    let commit = note.publication.as_ref().and_then(Publication::commit);
    git.write_note(reference, expected, &text, commit)
}
