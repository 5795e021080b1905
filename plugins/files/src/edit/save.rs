//! Writes files so that a failure loses nothing.
//!
//! Renaming a new file over the old one would be atomic, but it replaces a symlink, splits a hard link
//! and drops the mode, which WASI cannot set again. So files are written in place, in an order that
//! is safe: growth first, where a full disk or quota shows before any old byte is touched, and
//! truncation last. Only a call that is killed between those steps can leave a mixed file.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use toolcell_sdk::{Error, Result};

use crate::failure::At;

pub(super) fn create(path: &Path, content: &[u8]) -> Result<()> {
    let mut file = match File::create_new(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create_new(path))
        }
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            return Err(Error::new(format!(
                "{} is a broken symlink, or has only just been created. View it, or use another path.",
                path.display()
            )));
        }
        opened => opened,
    }
    .at(path)?;
    // Half a file would pass for a whole one.
    file.write_all(content).map_err(|error| failed(&error, path, fs::remove_file(path)))
}

pub(super) fn overwrite(path: &Path, content: &[u8]) -> Result<()> {
    rewrite(&mut File::options().read(true).write(true).open(path).at(path)?, path, content)
}

/// A file, or in tests one that fails on cue.
trait Storage: Read + Write + Seek {
    fn truncate(&mut self, length: u64) -> io::Result<()>;

    fn write_from(&mut self, offset: usize, bytes: &[u8]) -> io::Result<()> {
        self.seek(SeekFrom::Start(offset as u64))?;
        self.write_all(bytes)
    }
}

impl Storage for File {
    fn truncate(&mut self, length: u64) -> io::Result<()> {
        self.set_len(length)
    }
}

fn rewrite(file: &mut impl Storage, path: &Path, new: &[u8]) -> Result<()> {
    // Only the bytes that will be written over need a copy.
    let mut old = Vec::with_capacity(new.len());
    Read::by_ref(file).take(new.len() as u64).read_to_end(&mut old).at(path)?;
    let old_length = file.seek(SeekFrom::End(0)).at(path)?;
    let (head, growth) = new.split_at(old.len());
    let same = old.iter().zip(head).take_while(|(old, new)| old == new).count();

    if let Err(error) = file.write_from(old.len(), growth) {
        return Err(failed(&error, path, file.truncate(old_length)));
    }
    let shrinks = (new.len() as u64) < old_length;
    let written = file.write_from(same, &head[same..]);
    let finished = written.and_then(|()| if shrinks { file.truncate(new.len() as u64) } else { Ok(()) });
    finished.map_err(|error| {
        let restored = file.truncate(old_length).and(file.write_from(same, &old[same..]));
        failed(&error, path, restored)
    })
}

fn failed(error: &io::Error, path: &Path, restored: io::Result<()>) -> Error {
    let state = match restored {
        Ok(()) => "Nothing was changed.",
        Err(_) => "Undoing the write failed too, so view the file before relying on it.",
    };
    // WASI streams carry no error code, so a full disk often arrives as a plain I/O error.
    Error::new(format!(
        "Could not write {}: {error}. {state} The disk or its quota may be full: write less, or ask the \
         operator for more space.",
        path.display()
    ))
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::*;

    /// Writes a byte at a time, and refuses one write.
    struct Faulty {
        content: Cursor<Vec<u8>>,
        writes_until_fault: isize,
    }

    impl Write for Faulty {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.writes_until_fault -= 1;
            if self.writes_until_fault == -1 {
                return Err(io::ErrorKind::QuotaExceeded.into());
            }
            self.content.write(&bytes[..1])
        }

        fn flush(&mut self) -> io::Result<()> {
            self.content.flush()
        }
    }

    impl Read for Faulty {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.content.read(buffer)
        }
    }

    impl Seek for Faulty {
        fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
            self.content.seek(position)
        }
    }

    impl Storage for Faulty {
        fn truncate(&mut self, length: u64) -> io::Result<()> {
            self.content.get_mut().truncate(length as usize);
            Ok(())
        }
    }

    #[test]
    fn a_write_that_fails_at_any_byte_leaves_the_old_content() {
        for new in ["NEW", "NEW AND LONGER TEXT"] {
            for writes_until_fault in 0..new.len() as isize {
                let mut file = Faulty { content: Cursor::new(b"old.text".to_vec()), writes_until_fault };
                let error = rewrite(&mut file, Path::new("/a"), new.as_bytes()).unwrap_err();
                assert!(error.message().contains("Nothing was changed"), "{error}");
                assert_eq!(file.content.get_ref(), b"old.text");
            }
        }
    }
}
