//! The source keeps the shape that docs/architecture.md describes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

type Graph = BTreeMap<String, BTreeSet<String>>;

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let is_generated =
        |path: &PathBuf| ["node_modules", "target", "__pycache__"].iter().any(|it| path.ends_with(it));
    let below = |path: PathBuf| if path.is_dir() { files(&path) } else { vec![path] };
    paths.filter(|path| !is_generated(path)).flat_map(below).collect()
}

fn reachable<'a>(graph: &'a Graph, from: &str) -> BTreeSet<&'a str> {
    let (mut found, mut left) = (BTreeSet::new(), Vec::from_iter(&graph[from]));
    while let Some(name) = left.pop() {
        if found.insert(name.as_str()) {
            left.extend(graph.get(name).into_iter().flatten());
        }
    }
    found
}

#[test]
fn no_source_folder_has_more_than_14_files() {
    let mut counts = BTreeMap::<_, usize>::new();
    for top in ["bench", "host", "plugins", "sdk", "tests"] {
        for file in files(&Path::new(ROOT).join(top)) {
            *counts.entry(file.parent().unwrap().to_owned()).or_default() += 1;
        }
    }
    assert!(counts.len() > 100);
    counts.retain(|_, count| *count > 14);
    assert!(counts.is_empty(), "group the files of these in subfolders: {counts:?}");
}

#[test]
fn no_two_modules_of_a_crate_import_each_other() {
    let mut imports = 0;
    for source in
        fs::read_dir(Path::new(ROOT).join("host")).unwrap().map(|entry| entry.unwrap().path().join("src"))
    {
        let mut graph = Graph::new();
        for file in files(&source).iter().filter(|file| file.extension().is_some_and(|it| it == "rs")) {
            let top = file.strip_prefix(&source).unwrap().iter().next().unwrap().to_str().unwrap();
            let (module, text) = (top.trim_end_matches(".rs"), fs::read_to_string(file).unwrap());
            let code = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<String>();
            let paths = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
                Some(list) => list.split('}').next().unwrap().split(',').collect(),
                None => vec![rest],
            });
            let names = paths
                .map(|path| path.trim().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap());
            graph
                .entry(module.to_owned())
                .or_default()
                .extend(names.filter(|name| *name != module).map(str::to_owned));
        }
        imports += graph.values().map(BTreeSet::len).sum::<usize>();
        let circle: Vec<_> =
            graph.keys().filter(|module| reachable(&graph, module).contains(module.as_str())).collect();
        assert!(circle.is_empty(), "in {}, these import each other: {circle:?}", source.display());
    }
    assert!(imports > 100);
}

#[test]
fn the_engine_needs_no_wasmtime_and_no_door_needs_the_mocks() {
    let lock: toml::Table = fs::read_to_string(Path::new(ROOT).join("Cargo.lock")).unwrap().parse().unwrap();
    let mut graph = Graph::new();
    for package in lock["package"].as_array().unwrap() {
        let dependencies = package.get("dependencies").into_iter().flat_map(|list| list.as_array().unwrap());
        let names = dependencies.map(|name| name.as_str().unwrap().split(' ').next().unwrap().to_owned());
        graph.entry(package["name"].as_str().unwrap().to_owned()).or_default().extend(names);
    }
    let (engine, server) = (reachable(&graph, "toolcell-engine"), reachable(&graph, "toolcell-server"));
    assert!(engine.contains("toolcell-store") && !engine.contains("wasmtime"));
    assert!(server.contains("wasmtime") && !server.contains("toolcell-testkit"));
}

#[test]
fn every_path_on_the_architecture_page_exists() {
    let page = fs::read_to_string(Path::new(ROOT).join("docs/architecture.md")).unwrap();
    let mut checked = 0;
    for word in page.split(|c: char| c.is_whitespace() || "`(),".contains(c)) {
        let Some((name, rest)) = word.split_once('/') else { continue };
        let source = Path::new(ROOT).join("host").join(name).join("src");
        if source.is_dir() {
            assert!(source.join(rest).exists(), "there is no {word}");
            checked += 1;
        }
    }
    assert!(checked > 20);
}
