//! Sizes and durations as people write them.

use std::time::Duration;

use super::{Node, Result};

pub(crate) const KIB: u64 = 1 << 10;
pub(crate) const MIB: u64 = 1 << 20;
pub(crate) const GIB: u64 = 1 << 30;
pub(crate) const DAY: Duration = Duration::from_hours(24);

/// A size in the largest binary unit that holds it exactly, such as `128MiB`.
pub fn format_size(bytes: u64) -> String {
    in_largest_unit(bytes, &[("GiB", GIB), ("MiB", MIB), ("KiB", KIB)], "B")
}

/// A duration in the largest unit that holds it exactly, such as `30s`.
pub fn format_duration(duration: Duration) -> String {
    let millis = u64::try_from(duration.as_millis()).unwrap_or(u64::MAX);
    in_largest_unit(millis, &[("h", 3_600_000), ("s", 1000)], "ms")
}

fn in_largest_unit(amount: u64, units: &[(&str, u64)], smallest: &str) -> String {
    match units.iter().find(|(_, size)| amount > 0 && amount.is_multiple_of(*size)) {
        Some((unit, size)) => format!("{}{unit}", amount / size),
        None => format!("{amount}{smallest}"),
    }
}

pub(crate) fn size(node: &Node<'_>, least: u64, most: u64) -> Result<u64> {
    if node.value().is_integer() {
        return node.integer(least, most);
    }
    let bytes = node.parsed(|text| {
        let size = text.trim().parse::<bytesize::ByteSize>();
        size.map(|size| size.as_u64()).map_err(|_| "expected a size such as \"256KiB\" or \"128MiB\"".into())
    })?;
    if !(least..=most).contains(&bytes) {
        return Err(node.error(format!("must be from {} to {}", format_size(least), format_size(most))));
    }
    Ok(bytes)
}

pub(crate) fn duration(node: &Node<'_>) -> Result<Duration> {
    duration_up_to(node, DAY, "a duration with a unit, from \"1ms\" to \"24h\", such as \"30s\"")
}

/// Reads how long something is kept, which may be far longer than a [`duration`].
pub(crate) fn period(node: &Node<'_>) -> Result<Duration> {
    let expected = "a duration with a unit, from \"1ms\" to \"3650d\", such as \"7d\"";
    duration_up_to(node, 3650 * DAY, expected)
}

fn duration_up_to(node: &Node<'_>, longest: Duration, expected: &str) -> Result<Duration> {
    if node.value().is_integer() {
        return Err(node.expected(expected));
    }
    node.parsed(|text| {
        humantime::parse_duration(&text.to_lowercase())
            .ok()
            .filter(|duration| (Duration::from_millis(1)..=longest).contains(duration))
            .ok_or_else(|| format!("expected {expected}"))
    })
}
