//! A plugin that misbehaves on request.

mod files;
mod host;
mod limits;

use toolcell_sdk::Need;

toolcell_sdk::plugin! {
    name: "probe",
    tools: [limits::spin, limits::sleep, limits::hog, limits::panic, files::file, host::demand, host::env],
    needs: [
        Need::write_dirs("To try each file operation").optional(),
        Need::env("UNITS", "To show which variables arrive").optional(),
    ],
}
