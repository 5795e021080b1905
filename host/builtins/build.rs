//! Builds the plugins that the host embeds.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    toolcell_guest_build::build(&[
        ("toolcell-plugin-datetime", "plugins/datetime"),
        ("toolcell-plugin-files", "plugins/files"),
        ("toolcell-plugin-media-check", "plugins/media_check"),
    ])
}
