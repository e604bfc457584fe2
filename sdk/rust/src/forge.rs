//! The [`Forge`] trait and its types. A forge sends its requests with [`crate::service`].

pub use crate::bindings::forge::exports::ralph::plugin::forge::{
    CiJob, CiState, Comment, Dependency, ForgeError, Guest as Forge, Head, InlineComment, Instant,
    Issue, IssueList, LabelledText, Labelling, ListKind, MergeMethod, Mergeability, NewRequest,
    RepoInfo, Request, RequestList, RequestState, Review, ReviewDecision, Topic,
};

/// The result of a [`Forge`]'s function.
pub type Result<T> = std::result::Result<T, ForgeError>;

/// Exports a type that implements [`Forge`].
#[macro_export]
macro_rules! export_forge {
    ($forge:ident) => {
        $crate::bindings::forge::export!($forge);
    };
}
