//! The docs name only what exists.

use std::fs;
use std::path::Path;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn rust_source(dir: &Path) -> String {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: std::path::PathBuf| match path.extension() {
        _ if path.is_dir() => rust_source(&path),
        Some(extension) if extension == "rs" => fs::read_to_string(path).unwrap(),
        _ => String::new(),
    };
    paths.map(read).collect()
}

#[test]
fn every_security_promise_names_tests_that_exist() {
    let source = ["host", "tests/e2e"].map(|dir| rust_source(&Path::new(ROOT).join(dir))).concat();
    let page = fs::read_to_string(Path::new(ROOT).join("docs/security.md")).unwrap();
    let rows = page.lines().filter(|line| line.ends_with("` |"));
    let tests: Vec<_> =
        rows.flat_map(|row| row.rsplit(" | ").next().unwrap().split('`').skip(1).step_by(2)).collect();
    assert!(tests.len() > 50);
    for test in tests {
        assert!(source.contains(&format!("fn {test}(")), "there is no test {test}");
    }
}

#[test]
fn the_guides_code_is_code_that_the_tests_build() {
    let read = |file: &str| fs::read_to_string(Path::new(ROOT).join(file)).unwrap();
    let built = [
        "sdk/rust/template/src/lib.rs",
        "sdk/python/template/plugin.py",
        "sdk/js/template/plugin.ts",
        "sdk/template/tests/cases.toml",
        "examples/python/feeds/plugin.py",
        "examples/python/feeds/tests/cases.toml",
        "examples/ts/feeds/plugin.ts",
        "tests/sdks/parity/python/plugin.py",
    ];
    let (built, guide) = (built.map(read), read("docs/writing-plugins.md"));
    let blocks = guide.split("```").skip(1).step_by(2).filter(|block| !block.starts_with("sh\n"));
    let blocks: Vec<_> = blocks.map(|block| block.split_once('\n').unwrap().1).collect();
    assert!(blocks.len() > 5);
    for block in blocks {
        assert!(built.iter().any(|file| file.contains(block)), "{block}");
    }
}
