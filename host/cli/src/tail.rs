//! Reads a file of any size from its last few lines on, as `tail -f` does.

use std::io;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use fs_err as fs;

const CHUNK: u64 = 64 << 10;

/// A file that is being read a chunk at a time.
pub(crate) struct Tail {
    file: fs::File,
    /// The start of a character that the last chunk cut through.
    partial: Vec<u8>,
}

impl Tail {
    /// Opens a file at the start of its last `lines` lines or, if that is zero, at its own start.
    pub(crate) fn open(path: &Path, mut lines: usize) -> io::Result<Self> {
        let mut file = fs::File::open(path)?;
        let mut start = 0;
        // The last byte is passed over, since it may be the end of the last line.
        let mut end = file.metadata()?.len().saturating_sub(1);
        while lines > 0 && end > 0 {
            let from = end.saturating_sub(CHUNK);
            let mut chunk = Vec::new();
            file.seek(SeekFrom::Start(from))?;
            (&mut file).take(end - from).read_to_end(&mut chunk)?;
            let line_ends = (0..chunk.len()).rev().filter(|at| chunk[*at] == b'\n');
            for at in line_ends.take(lines) {
                lines -= 1;
                if lines == 0 {
                    start = from + at as u64 + 1;
                }
            }
            end = from;
        }
        file.seek(SeekFrom::Start(start))?;
        Ok(Self {
            file,
            partial: Vec::new(),
        })
    }

    /// Reads the next chunk, which is empty at the present end of the file.
    pub(crate) fn read(&mut self) -> io::Result<String> {
        let mut bytes = std::mem::take(&mut self.partial);
        (&mut self.file).take(CHUNK).read_to_end(&mut bytes)?;
        let cut = bytes
            .utf8_chunks()
            .last()
            .map_or(0, |it| it.invalid().len());
        self.partial = bytes.split_off(bytes.len() - cut);
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_lines_are_found_across_chunks_and_no_character_is_split() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let last_two = format!("x{}\nlast\n", "é".repeat(CHUNK as usize));
        fs::write(file.path(), format!("first\n{last_two}")).unwrap();
        let mut tail = Tail::open(file.path(), 2).unwrap();
        let chunks = std::iter::from_fn(|| tail.read().ok().filter(|it| !it.is_empty()));
        assert_eq!(chunks.collect::<String>(), last_two);
    }
}
