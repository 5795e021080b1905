//! Builds the test guests.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    toolcell_guest_build::build(&[
        ("toolcell-guest-commit", "tests/guests/commit"),
        ("toolcell-guest-echo", "tests/guests/echo"),
        ("toolcell-guest-finder", "tests/guests/finder"),
        ("toolcell-guest-nest", "tests/guests/nest"),
        ("toolcell-guest-net", "tests/guests/net"),
        ("toolcell-guest-plain", "tests/guests/plain"),
        ("toolcell-guest-plain-reach", "tests/guests/plain_reach"),
        ("toolcell-guest-probe", "tests/guests/probe"),
        ("toolcell-guest-raw", "tests/guests/raw"),
        ("toolcell-guest-relay", "tests/guests/relay"),
        ("toolcell-guest-spy", "tests/guests/spy"),
        ("toolcell-guest-work", "tests/guests/work"),
    ])
}
