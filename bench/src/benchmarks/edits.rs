//! An author's loop: the time from an edit of a tool to the end of `toolcell test`.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use super::languages::succeed;
use super::{print_table_head, verdict};
use crate::Result;

const EDITS: usize = 5;
const TARGET: Duration = Duration::from_secs(10);
/// Every template's tool has this message.
const MESSAGE: &str = "Give one word per call.";

struct Project {
    title: &'static str,
    language: &'static str,
    code: &'static str,
    libraries: Option<Libraries>,
}

struct Libraries {
    manifest: &'static str,
    /// Text of the template's manifest, and what replaces it.
    dependencies: (&'static str, &'static str),
    imports: &'static str,
}

const PYTHON: Project = Project { title: "Python", language: "python", code: "plugin.py", libraries: None };
const TS: Project = Project { title: "TypeScript", language: "ts", code: "plugin.ts", libraries: None };
const PROJECTS: [Project; 5] = [
    Project { title: "Rust", language: "rust", code: "src/lib.rs", libraries: None },
    PYTHON,
    Project {
        title: "Python with requests and httpx",
        libraries: Some(Libraries {
            manifest: "pyproject.toml",
            dependencies: ("dependencies = []", r#"dependencies = ["requests", "httpx"]"#),
            imports: "import httpx\nimport requests\n",
        }),
        ..PYTHON
    },
    TS,
    Project {
        title: "TypeScript with zod",
        libraries: Some(Libraries {
            manifest: "package.json",
            dependencies: (r#""private""#, r#""dependencies": {"zod": "4"}, "private""#),
            imports: "import { z } from \"zod\";\nz.object({ text: z.string() }).parse({ text: \"\" });\n",
        }),
        ..TS
    },
];

pub(super) fn run(toolcell: &Path) -> Result<()> {
    print_table_head(&["Plugin", "The first test", "After an edit", "The slowest", ""]);
    for project in PROJECTS {
        let directory = tempfile::tempdir()?;
        let folder = directory.path().join("words");
        succeed(Command::new(toolcell).arg("new").arg(&folder).args(["--lang", project.language]))?;
        let mut source = fs::read_to_string(folder.join(project.code))?;
        if let Some(Libraries { manifest, dependencies: (none, some), imports }) = project.libraries {
            let manifest = folder.join(manifest);
            fs::write(&manifest, fs::read_to_string(&manifest)?.replace(none, some))?;
            source.insert_str(0, imports);
        }
        let mut last_built = Vec::new();
        let mut edit_and_test = |edit: usize| -> Result<Duration> {
            fs::write(
                folder.join(project.code),
                source.replace(MESSAGE, &format!("{MESSAGE} Edit {edit}.")),
            )?;
            let started = Instant::now();
            succeed(Command::new(toolcell).arg("test").current_dir(&folder).env_remove("CARGO_TARGET_DIR"))?;
            let (time, built) = (started.elapsed(), fs::read(folder.join("dist/words.wasm"))?);
            if built == std::mem::replace(&mut last_built, built.clone()) {
                return Err("an edit did not change the component".into());
            }
            Ok(time)
        };
        let first = edit_and_test(0)?;
        let mut times = (1..=EDITS).map(edit_and_test).collect::<Result<Vec<_>>>()?;
        times.sort();
        let (median, slowest) = (times[EDITS / 2], times[EDITS - 1]);
        let verdict = verdict("< 10 s", slowest < TARGET);
        println!("| {} | {first:.1?} | {median:.1?} | {slowest:.1?} | {verdict} |", project.title);
    }
    println!();
    Ok(())
}
