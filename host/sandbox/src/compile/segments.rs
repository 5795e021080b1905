//! A limit on passive element segments.
//!
//! wasmtime copies them to the host's heap for each instance, and asks neither the limiter nor the
//! pool. A small file that instantiates one module many times could take gigabytes for each call.

use wasmparser::{ElementItems, ElementKind, Parser, Payload};

/// This many elements of 16 bytes take 4 MiB in a component that has the most instances allowed.
const MAX_ELEMENTS: u64 = 1024;

/// The memory that an empty segment takes, counted in elements.
const SEGMENT_OVERHEAD: u64 = 2;

pub(crate) fn check(component: &[u8]) -> wasmtime::Result<()> {
    let mut elements = 0;
    for payload in Parser::new(0).parse_all(component) {
        let Payload::ElementSection(segments) = payload? else { continue };
        for segment in segments {
            let segment = segment?;
            let length = match segment.items {
                ElementItems::Functions(items) => items.count(),
                ElementItems::Expressions(_, items) => items.count(),
            };
            if matches!(segment.kind, ElementKind::Passive) {
                elements += u64::from(length) + SEGMENT_OVERHEAD;
            }
        }
    }
    wasmtime::ensure!(
        elements <= MAX_ELEMENTS,
        "its passive element segments hold over {MAX_ELEMENTS} entries"
    );
    Ok(())
}
