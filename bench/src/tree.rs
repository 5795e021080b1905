//! A tree of source-like files that is the same in every run: 2,000 files and about 30 MB, in 200 folders.

use std::fs;
use std::path::Path;

use fastrand::Rng;

use crate::Result;

pub(crate) const FILES: usize = 2000;
/// In one file of a hundred.
pub(crate) const RARE_NAME: &str = "reconcile_ledger";
pub(crate) const RARE_NAME_LINES: usize = FILES / 100;
/// Matches one function in every fortieth file. It has no rare literal, so the matcher sees many near misses.
pub(crate) const REGEX: &str = r"fn \w+_v[0-9]+\(";
/// Matches about one file of ten.
pub(crate) const GLOB: &str = "*_test.rs";

const TOP_FOLDERS: usize = 20;
/// The top folder itself, and nine below it.
const FOLDERS_PER_TOP: usize = 10;

const WORDS: &str = "account batch buffer cache client config count cursor entry error event field frame handle header \
    index item key length limit message name node offset order path queue reader record reply request result route \
    schema session state stream table token user value version writer";

/// Writes the tree as `directory/tree`, and gives the config of a `files` plugin that sees it as `/data`.
pub(crate) fn generate(directory: &Path) -> Result<String> {
    let mut writer = Writer { random: Rng::with_seed(1), words: WORDS.split(' ').collect() };
    for file in 0..FILES {
        let (top, sub) = (file % TOP_FOLDERS, file / TOP_FOLDERS % FOLDERS_PER_TOP);
        let mut folder = directory.join(format!("tree/{}", writer.words[top]));
        if sub > 0 {
            folder.push(writer.words[TOP_FOLDERS + sub]);
        }
        fs::create_dir_all(&folder)?;
        let ending = if writer.random.u8(..10) == 0 { "_test.rs" } else { ".rs" };
        fs::write(folder.join(format!("{}{file}{ending}", writer.name())), writer.source(file))?;
    }
    Ok("[plugins.files]\nsource = 'builtin:files'\ndirs = [{ host = 'tree', guest = '/data' }]\n".to_owned())
}

struct Writer {
    random: Rng,
    words: Vec<&'static str>,
}

impl Writer {
    fn source(&mut self, file: usize) -> String {
        // Most files are small and a few are large, with a mean of 15 KB.
        let size = 500 + (42_500.0 * self.random.f64().powi(2)) as usize;
        let mut text = String::new();
        self.fill(&mut text, size / 2);
        if file % (FILES / RARE_NAME_LINES) == 7 {
            text += &self.function(RARE_NAME);
        }
        if file % 40 == 11 {
            let name = format!("{}_v{}", self.name(), self.random.u8(2..12));
            text += &self.function(&name);
        }
        self.fill(&mut text, size);
        text
    }

    fn fill(&mut self, text: &mut String, size: usize) {
        while text.len() < size {
            let name = self.name();
            *text += &self.function(&name);
        }
    }

    fn function(&mut self, name: &str) -> String {
        let [a, b, c, d] = [(); 4].map(|()| self.word());
        let mut text = format!(
            "/// Gives the {a} of each {b} in the {c}.\npub fn {name}({d}: &str) -> Result<u64> {{\n"
        );
        for _ in 0..self.random.u8(2..12) {
            let ([a, b, c], number) = ([(); 3].map(|()| self.name()), self.random.u16(..1000));
            text += &match self.random.u8(..3) {
                0 => format!("    let {a} = {b}({d}, &{c})?;\n"),
                1 => format!("    if {a}.len() > {number} {{\n        return Err({b}.into());\n    }}\n"),
                _ => format!("    {a}.push({b}.{c}() + {number});\n"),
            };
        }
        text + "    Ok(0)\n}\n\n"
    }

    fn name(&mut self) -> String {
        format!("{}_{}", self.word(), self.word())
    }

    fn word(&mut self) -> &'static str {
        self.words[self.random.usize(..self.words.len())]
    }
}
