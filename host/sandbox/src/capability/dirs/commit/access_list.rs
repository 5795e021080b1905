//! POSIX access lists, in the form that Linux keeps in an extended attribute.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;

use rustix::fs::{XattrFlags, fgetxattr, fremovexattr, fsetxattr};

const ATTRIBUTE: &str = "system.posix_acl_access";

const VERSION: u32 = 2;
const NO_ID: u32 = u32::MAX;
// The kinds of entry, in the order that the kernel wants them.
const OWNER: (u16, u32) = (0x01, NO_ID);
const NAMED_USER: u16 = 0x02;
const GROUP: (u16, u32) = (0x04, NO_ID);
const NAMED_GROUP: u16 = 0x08;
const MASK: (u16, u32) = (0x10, NO_ID);
const OTHERS: (u16, u32) = (0x20, NO_ID);

/// Removes the list that `new` got from its directory. The old file's list comes with its attributes.
pub(super) fn drop_inherited(_old: Option<&File>, new: &File) -> io::Result<()> {
    _ = fremovexattr(new, ATTRIBUTE);
    Ok(())
}

/// Adds entries for a former owner and group, which the file could not be given to.
pub(super) fn keep_access(file: &File, mode: u32, owner: Option<u32>, group: Option<u32>) -> io::Result<()> {
    let mut stored = vec![0; super::permissions::ATTRIBUTE_BYTES];
    let length = fgetxattr(file, ATTRIBUTE, &mut stored[..]).unwrap_or(0);
    Ok(fsetxattr(file, ATTRIBUTE, &keeping(&stored[..length], mode, owner, group), XattrFlags::empty())?)
}

/// The list under which a file's former owner and former group keep the access that they had.
///
/// `stored` is the file's list, which is empty if it has only its `mode`.
fn keeping(stored: &[u8], mode: u32, owner: Option<u32>, group: Option<u32>) -> Vec<u8> {
    let bits = |shift: u32| (mode >> shift & 7) as u16;
    let mut entries = BTreeMap::from([(OWNER, bits(6)), (GROUP, bits(3)), (OTHERS, bits(0))]);
    entries.extend(decode(stored));
    // The mask may have to widen, so what it withheld is taken out of the entries themselves.
    let is_masked = |key: &(u16, u32)| ![OWNER, OTHERS].contains(key);
    let mask = entries.remove(&MASK).unwrap_or(7);
    entries.iter_mut().filter(|(key, _)| is_masked(key)).for_each(|(_, access)| *access &= mask);
    if let Some(owner) = owner {
        entries.insert((NAMED_USER, owner), entries[&OWNER]);
    }
    if let Some(group) = group {
        let had = entries[&GROUP];
        *entries.entry((NAMED_GROUP, group)).or_default() |= had;
        entries.insert(GROUP, had & entries[&OTHERS]);
    }
    let mask = entries.iter().filter(|(key, _)| is_masked(key)).fold(0, |mask, (_, access)| mask | access);
    entries.insert(MASK, mask);
    let encode = |((kind, id), access): ((u16, u32), u16)| {
        [&kind.to_le_bytes()[..], &access.to_le_bytes(), &id.to_le_bytes()].concat()
    };
    VERSION.to_le_bytes().into_iter().chain(entries.into_iter().flat_map(encode)).collect()
}

fn decode(stored: &[u8]) -> impl Iterator<Item = ((u16, u32), u16)> {
    let (entries, _) = stored.get(size_of::<u32>()..).unwrap_or_default().as_chunks();
    entries.iter().map(|&[k0, k1, a0, a1, i0, i1, i2, i3]| {
        ((u16::from_le_bytes([k0, k1]), u32::from_le_bytes([i0, i1, i2, i3])), u16::from_le_bytes([a0, a1]))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_former_owner_and_group_keep_their_access_and_nobody_gains_any() {
        let list = keeping(&[], 0o760, Some(1000), None);
        let expected = [(OWNER, 7), ((NAMED_USER, 1000), 7), (GROUP, 6), (MASK, 7), (OTHERS, 0)];
        assert_eq!(decode(&list).collect::<Vec<_>>(), expected);

        // As after `chmod g=r`, which narrows the mask alone.
        let mut narrowed = list;
        narrowed[4 + 3 * 8 + 2] = 4;
        let expected = [
            (OWNER, 7),
            ((NAMED_USER, 1000), 4),
            ((NAMED_USER, 1001), 7),
            (GROUP, 0),
            ((NAMED_GROUP, 50), 4),
            (MASK, 7),
            (OTHERS, 0),
        ];
        assert_eq!(decode(&keeping(&narrowed, 0o740, Some(1001), Some(50))).collect::<Vec<_>>(), expected);
    }
}
