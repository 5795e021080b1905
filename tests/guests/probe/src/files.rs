//! File operations straight through WASI, so that no library refuses them before the host can.

use toolcell_sdk::{Error, Result, data, tool};
use wasip2::filesystem::preopens::get_directories;
use wasip2::filesystem::types::{Descriptor, DescriptorFlags, NewTimestamp, OpenFlags, PathFlags};
use wasip2::io::streams::OutputStream;

const FOLLOW: PathFlags = PathFlags::SYMLINK_FOLLOW;

/// What to do to a path.
#[data]
#[serde(rename_all = "snake_case")]
pub(crate) enum Operation {
    Read,
    Stat,
    List,
    Create,
    Truncate,
    Write,
    WriteSparse,
    WriteUnopened,
    Stream,
    Append,
    Resize,
    Touch,
    TouchOpen,
    MakeDir,
    RemoveDir,
    Remove,
    Rename,
    HardLink,
    SoftLink,
    CreateMany,
    MakeDirMany,
    WriteDeleted,
    Rewrite,
    OpenMany,
    ReadMany,
    ListMany,
}

/// Does one thing to `path` in the first granted directory. `to` is in the last.
#[tool]
pub(crate) fn file(op: Operation, path: String, to: Option<String>, size: Option<u64>) -> Result<String> {
    let granted = get_directories();
    let (Some((dir, _)), Some((last, _))) = (granted.first(), granted.last()) else {
        return Err(Error::new("no directory"));
    };
    let (to, size) = (to.unwrap_or_default(), size.unwrap_or(1));
    let bytes = || vec![b'x'; size as usize];
    let open = |flags| dir.open_at(FOLLOW, &path, flags, DescriptorFlags::READ);
    let create = |path: &str| dir.open_at(FOLLOW, path, OpenFlags::CREATE, DescriptorFlags::WRITE);
    match op {
        Operation::Read => return Ok(String::from_utf8(open(OpenFlags::empty())?.read(4096, 0)?.0)?),
        Operation::Stat => _ = dir.stat_at(FOLLOW, &path)?,
        Operation::List => return Ok(count_entries(&open(OpenFlags::DIRECTORY)?)?.to_string()),
        Operation::Create => _ = open(OpenFlags::CREATE)?,
        Operation::Truncate => _ = open(OpenFlags::TRUNCATE)?,
        Operation::Write => _ = create(&path)?.write(&bytes(), 0)?,
        Operation::WriteSparse => _ = create(&path)?.write(b"x", size)?,
        Operation::WriteUnopened => _ = open(OpenFlags::empty())?.write(&bytes(), 0)?,
        Operation::Stream => pour(&create(&path)?.write_via_stream(0)?, &bytes())?,
        Operation::Append => pour(&open_to_append(dir, &path)?.append_via_stream()?, &bytes())?,
        Operation::Resize => open_to_append(dir, &path)?.set_size(size)?,
        Operation::Touch => dir.set_times_at(FOLLOW, &path, NewTimestamp::Now, NewTimestamp::Now)?,
        Operation::TouchOpen => open(OpenFlags::empty())?.set_times(NewTimestamp::Now, NewTimestamp::Now)?,
        Operation::MakeDir => dir.create_directory_at(&path)?,
        Operation::RemoveDir => dir.remove_directory_at(&path)?,
        Operation::Remove => dir.unlink_file_at(&path)?,
        Operation::Rename => dir.rename_at(&path, last, &to)?,
        Operation::HardLink => dir.link_at(PathFlags::empty(), &path, last, &to)?,
        Operation::SoftLink => dir.symlink_at(&to, &path)?,
        Operation::CreateMany => (0..size).try_for_each(|n| create(&format!("{path}{n}")).map(drop))?,
        Operation::MakeDirMany => {
            (0..size).try_for_each(|n| dir.create_directory_at(&format!("{path}{n}")))?
        }
        Operation::WriteDeleted | Operation::Rewrite => {
            for _ in 0..20 {
                let file = create(&path)?;
                dir.unlink_file_at(&path)?;
                file.write(&bytes(), 0)?;
                if matches!(op, Operation::WriteDeleted) {
                    std::mem::forget(file);
                }
            }
        }
        Operation::OpenMany => loop {
            std::mem::forget(open(OpenFlags::empty())?);
        },
        Operation::ReadMany => {
            let file = open(OpenFlags::empty())?;
            loop {
                Box::leak(Box::new(file.read_via_stream(0)?)).read(u64::MAX)?;
            }
        }
        Operation::ListMany => {
            let listed = open(OpenFlags::DIRECTORY)?;
            for _ in 0..size {
                std::mem::forget(listed.read_directory()?);
            }
            // Holds them, for the test to count.
            create(&to)?;
            std::thread::sleep(std::time::Duration::from_secs(3600));
        }
    }
    Ok("done".into())
}

/// Falls back to reading, to try the change itself where opening for it is refused.
fn open_to_append(dir: &Descriptor, path: &str) -> Result<Descriptor> {
    let open = |flags| dir.open_at(FOLLOW, path, OpenFlags::empty(), flags);
    Ok(open(DescriptorFlags::WRITE).or_else(|_| open(DescriptorFlags::READ))?)
}

fn pour(stream: &OutputStream, bytes: &[u8]) -> Result<()> {
    Ok(bytes.chunks(4096).try_for_each(|chunk| stream.blocking_write_and_flush(chunk))?)
}

fn count_entries(dir: &Descriptor) -> Result<usize> {
    let (entries, mut count) = (dir.read_directory()?, 0);
    while entries.read_directory_entry()?.is_some() {
        count += 1;
    }
    Ok(count)
}
