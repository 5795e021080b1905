//! A limit on passive element segments.
//!
//! wasmtime copies them to the host's heap for each instance, and asks neither the limiter nor the
//! pool. A small file that instantiates one module many times could take gigabytes for each call.

/// At 16 bytes each, in the most instances that a component may have, these take 4 MiB.
const MAX_ELEMENTS: u64 = 1024;

/// What a segment takes by itself, in elements.
const SEGMENT_OVERHEAD: u64 = 2;

// Section ids.
const CORE_MODULE: u8 = 1;
const COMPONENT: u8 = 4;
const ELEMENTS: u8 = 9;

/// Checks a component that wasmtime has validated. An encoding that is not known here is refused.
pub(crate) fn check(component: &[u8]) -> wasmtime::Result<()> {
    match count(Reader(component), true) {
        Some(..=MAX_ELEMENTS) => Ok(()),
        Some(_) => wasmtime::bail!("its passive element segments hold over {MAX_ELEMENTS} entries"),
        None => wasmtime::bail!("its element segments cannot be measured"),
    }
}

fn count(mut binary: Reader<'_>, is_component: bool) -> Option<u64> {
    binary.take(8)?;
    let mut elements = 0;
    while let Some(id) = binary.byte() {
        let length = binary.number()?;
        let mut section = Reader(binary.take(length)?);
        elements += match (is_component, id) {
            (true, CORE_MODULE | COMPONENT) => count(section, id == COMPONENT)?,
            (false, ELEMENTS) => (0..section.number()?).map(|_| section.segment()).sum::<Option<_>>()?,
            _ => 0,
        };
    }
    Some(elements)
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    /// Reads one segment, and gives its size if it is passive.
    fn segment(&mut self) -> Option<u64> {
        let flags = self.number()?;
        let (mode, holds_expressions) = (flags & 3, flags & 4 != 0);
        if mode == 2 {
            self.number()?; // The table.
        }
        if mode & 1 == 0 {
            self.expression()?; // The offset.
        }
        // The type, which is followed by a heap type in its long form.
        if mode != 0 && matches!(self.byte()?, 0x63 | 0x64) {
            self.number()?;
        }
        let length = self.number()?;
        for _ in 0..length {
            if holds_expressions { self.expression()? } else { self.number().map(drop)? }
        }
        Some(if mode == 1 { length + SEGMENT_OVERHEAD } else { 0 })
    }

    fn expression(&mut self) -> Option<()> {
        loop {
            match self.byte()? {
                // end
                0x0b => return Some(()),
                // global.get, i32.const, ref.null, ref.func
                0x23 | 0x41 | 0xd0 | 0xd2 => _ = self.number()?,
                // i32.add, i32.sub, i32.mul
                0x6a..=0x6c => {}
                _ => return None,
            }
        }
    }

    /// A 32-bit LEB128.
    fn number(&mut self) -> Option<u64> {
        let length = self.0.iter().take(5).position(|byte| byte & 0x80 == 0)? + 1;
        let digits = self.take(length as u64)?.iter().rev();
        Some(digits.fold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)))
    }

    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn take(&mut self, length: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(length).ok()?)
    }
}
