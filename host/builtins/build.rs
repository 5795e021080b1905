//! Builds the plugins that the host embeds.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    toolcell_guest_build::build(&[
        ("toolcell-plugin-advisor", "plugins/advisor"),
        ("toolcell-plugin-apply-patch", "plugins/apply_patch"),
        ("toolcell-plugin-datetime", "plugins/datetime"),
        ("toolcell-plugin-files", "plugins/files"),
        ("toolcell-plugin-image-generation", "plugins/image_generation"),
        ("toolcell-plugin-media-check", "plugins/media_check"),
        ("toolcell-plugin-memory", "plugins/memory"),
        ("toolcell-plugin-web-fetch", "plugins/web_fetch"),
        ("toolcell-plugin-web-search", "plugins/web_search"),
    ])
}
