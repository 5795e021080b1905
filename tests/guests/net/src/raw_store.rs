//! The parts of `wasi:keyvalue` and `wasi:config` that the SDK leaves out.

use toolcell_sdk::{Error, Result, tool};

use self::bindings::wasi::keyvalue::{batch, store};

#[allow(unsafe_code, clippy::undocumented_unsafe_blocks)]
mod bindings {
    wit_bindgen::generate!({
        path: "../../../wit",
        inline: "
            package toolcell:net;

            world imports {
                import wasi:config/store@0.2.0-rc.1;
                import wasi:keyvalue/batch@0.2.0-draft;
                import wasi:keyvalue/store@0.2.0-draft;
            }
        ",
        world: "toolcell:net/imports",
        generate_all,
    });
}

/// In one bucket, sets each of `set` to its own name, deletes `delete`, and reports on `get`.
#[tool]
pub(crate) fn many(name: String, set: Vec<String>, delete: Vec<String>, get: Vec<String>) -> Result<String> {
    let run = || -> std::result::Result<String, store::Error> {
        let bucket = store::open(&name)?;
        let entries: Vec<_> = set.iter().map(|key| (key.clone(), key.clone().into_bytes())).collect();
        batch::set_many(&bucket, &entries)?;
        batch::delete_many(&bucket, &delete)?;
        let mut report = Vec::new();
        for (key, entry) in get.iter().zip(batch::get_many(&bucket, &get)?) {
            assert_eq!(bucket.exists(key)?, entry.is_some());
            report.push(entry.map_or("-".into(), |(key, value)| format!("{key}={}", value.escape_ascii())));
        }
        Ok(format!("[{}]", report.join(" ")))
    };
    run().map_err(|error| Error::new(format!("{error:?}")))
}

/// Lists every setting and variable.
#[tool(read_only)]
pub(crate) fn settings() -> String {
    let settings = bindings::wasi::config::store::get_all().unwrap_or_default();
    format!("{settings:?} {:?}", std::env::vars().collect::<Vec<_>>())
}
