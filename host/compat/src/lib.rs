//! Other tools' files and formats.
