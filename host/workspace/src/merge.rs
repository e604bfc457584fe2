//! Three-way merges of text.

use git2::{FileFavor, MergeFileInput, MergeFileOptions, MergeFileResult};

/// Applies the change from `base` to `theirs` to `ours`. Returns `None` on a conflict, or for
/// binary data.
pub(crate) fn merge_text(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    let merged = merge([base, ours, theirs], FileFavor::Normal)?;
    merged.is_automergeable().then(|| merged.content().to_vec())
}

/// Like [`merge_text`], but where both sides have changed the same lines, it keeps the lines of
/// both.
pub(crate) fn merge_keeping_both(base: &[u8], ours: &[u8], theirs: &[u8]) -> Vec<u8> {
    let merged =
        merge([base, ours, theirs], FileFavor::Union).filter(MergeFileResult::is_automergeable);
    merged.map_or_else(|| ours.to_vec(), |merged| merged.content().to_vec())
}

fn merge(texts: [&[u8]; 3], favor: FileFavor) -> Option<MergeFileResult> {
    // `git2` initialises the library in this call, and forgets to in `merge_file`.
    drop(git2::Buf::new());
    let [base, ours, theirs] = texts.map(|bytes| {
        let mut input = MergeFileInput::new();
        input.content(bytes);
        input
    });
    let mut options = MergeFileOptions::new();
    git2::merge_file(&base, &ours, &theirs, Some(options.favor(favor))).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_to_other_lines_merge_and_to_the_same_conflict_or_are_both_kept() {
        let base = b"a\nb\nc\n";
        assert_eq!(
            merge_text(base, b"a\nb\nc\nz\n", b"top\na\nb\nc\n").unwrap(),
            b"top\na\nb\nc\nz\n"
        );
        assert_eq!(
            merge_keeping_both(base, b"a\nb\nc\nz\n", b"top\na\nb\nc\n"),
            b"top\na\nb\nc\nz\n"
        );
        assert_eq!(merge_text(base, b"a\nx\nc\n", b"a\ny\nc\n"), None);
        assert_eq!(
            merge_keeping_both(base, b"a\nx\nc\n", b"a\ny\nc\n"),
            b"a\nx\ny\nc\n"
        );
    }
}
