//! Images, documents, sound and video: inline where the model takes that, and else by reference.

pub(crate) mod references;
pub(crate) mod support;
pub(crate) mod tools;
