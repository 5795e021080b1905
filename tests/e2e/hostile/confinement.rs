//! A guest stays inside its directories, and changes only the writable ones.

use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{CWD, FileType, Mode, mknodat};
use serde_json::json;

use super::watched::{Watched, probe, refusal, site};

const WRITABLE: &str = "dirs = [{ host = 'data', guest = '/data', access = 'write' }]";

/// Each path under `path`, with its length and the time of its last change.
fn snapshot(path: &Path) -> Vec<(PathBuf, u64, SystemTime)> {
    let metadata = path.symlink_metadata().unwrap();
    let mut found = vec![(path.to_owned(), metadata.len(), metadata.modified().unwrap())];
    if metadata.is_dir() {
        found.extend(fs::read_dir(path).unwrap().flat_map(|entry| snapshot(&entry.unwrap().path())));
    }
    found.sort();
    found
}

#[test]
fn nothing_changes_a_read_only_directory() {
    let dirs =
        "dirs = [{ host = 'data', guest = '/data' }, { host = 'out', guest = '/out', access = 'write' }]";
    let site = site(&probe("probe", dirs));
    site.write("data/file", "kept");
    fs::create_dir(site.path("data/empty")).unwrap();
    fs::create_dir(site.path("out")).unwrap();
    let (before, host) = (snapshot(&site.path("data")), Watched::start(&site));
    assert_eq!(host.file("probe", "read", "file", 0, "ok").text(), "kept");
    let changes =
        ["truncate", "write", "write_unopened", "stream", "append", "resize", "touch", "touch_open"];
    let others = [
        ("remove", "file"),
        ("rename", "file"),
        ("remove_dir", "empty"),
        ("create", "new"),
        ("make_dir", "new"),
    ];
    for (op, path) in changes.map(|op| (op, "file")).into_iter().chain(others) {
        assert!(refusal(&host.file("probe", op, path, 1, "denied")).contains("reading only"));
    }
    host.file("probe", "hard_link", "file", 0, "denied");
    host.file("probe", "soft_link", "new", 0, "denied");
    assert_eq!(snapshot(&site.path("data")), before);
    assert!(!site.path("out/to").exists());
}

#[test]
fn a_writable_directory_takes_each_kind_of_change() {
    let site = site(&probe("probe", WRITABLE));
    let host = Watched::start(&site);
    for (op, size, length) in [
        ("write", 3, 3),
        ("append", 10_000, 10_003),
        ("resize", 5, 5),
        ("truncate", 0, 0),
        ("stream", 9000, 9000),
    ] {
        host.file("probe", op, "file", size, "ok");
        assert_eq!(site.read("data/file").len(), length);
    }
    for (op, path) in
        [("touch", "file"), ("rename", "file"), ("remove", "to"), ("make_dir", "d"), ("remove_dir", "d")]
    {
        host.file("probe", op, path, 0, "ok");
    }
    assert_eq!(fs::read_dir(site.path("data")).unwrap().count(), 0);
}

#[test]
fn no_path_or_link_leads_out_of_a_directory() {
    let site = site(&probe("probe", WRITABLE));
    site.write("outside/file", "private");
    site.write("data/sub/file", "public");
    symlink("../outside", site.path("data/relative")).unwrap();
    symlink(site.path("outside"), site.path("data/absolute")).unwrap();
    symlink("../outside/file", site.path("data/direct")).unwrap();
    symlink("../outside/new", site.path("data/dangling")).unwrap();
    symlink("relative/", site.path("data/chained")).unwrap();
    symlink("sub/file", site.path("data/inward")).unwrap();
    let (before, host) = (snapshot(&site.path("outside")), Watched::start(&site));
    let escape = |op: &str, path: &str| {
        assert!(refusal(&host.file("probe", op, path, 1, "denied")).contains("leads outside"));
    };
    assert_eq!(host.file("probe", "read", "inward", 0, "ok").text(), "public");
    let absolute = site.path("outside").display().to_string();
    for dir in ["../outside", "sub/../../outside", &absolute, "relative", "absolute", "chained"] {
        escape("list", dir);
        escape("list", &format!("{dir}/"));
        escape("make_dir", &format!("{dir}/new"));
        for op in ["read", "stat", "write", "touch", "remove", "rename"] {
            escape(op, &format!("{dir}/file"));
        }
    }
    for (op, path) in
        [("list", ".."), ("list", "../"), ("read", "direct"), ("truncate", "direct"), ("write", "dangling")]
    {
        escape(op, path);
    }
    host.case("probe_file", json!({"op": "rename", "path": "sub/file", "to": "../outside/file"}), "denied");
    assert_eq!(snapshot(&site.path("outside")), before);
}

#[test]
fn a_guest_cannot_create_links() {
    let site = site(&probe("probe", WRITABLE));
    site.write("data/file", "");
    let host = Watched::start(&site);
    for input in [
        json!({"op": "soft_link", "path": "link", "to": "../toolcell.toml"}),
        json!({"op": "hard_link", "path": "file", "to": "link"}),
    ] {
        assert!(refusal(&host.case("probe_file", input, "denied")).contains("may not create links"));
    }
    assert!(site.path("data/link").symlink_metadata().is_err());
}

#[test]
fn a_file_with_another_name_elsewhere_cannot_be_changed_through_a_hard_link() {
    let site = site(&probe("probe", WRITABLE));
    site.write("outside/file", "kept");
    fs::hard_link(site.path("outside/file"), site.path("data/link")).unwrap();
    let (before, host) = (snapshot(&site.path("outside")), Watched::start(&site));
    for op in ["write", "truncate", "create", "append", "resize", "touch", "touch_open"] {
        assert!(refusal(&host.file("probe", op, "link", 1, "denied")).contains("hard link"));
    }
    assert_eq!(host.file("probe", "read", "link", 0, "ok").text(), "kept");
    host.file("probe", "remove", "link", 0, "ok");
    assert_eq!(snapshot(&site.path("outside")), before);
}

#[test]
fn fifos_and_sockets_are_refused_and_pin_no_thread() {
    let site = site(&probe("probe", WRITABLE));
    mknodat(CWD, site.path("data/fifo"), FileType::Fifo, Mode::RWXU, 0).unwrap();
    // Through the directory's descriptor, because a socket's path must be short.
    let data = fs::File::open(site.path("data")).unwrap();
    let _socket =
        UnixListener::bind(format!("/proc/self/fd/{}/socket", std::os::fd::AsRawFd::as_raw_fd(&data)))
            .unwrap();
    symlink("fifo", site.path("data/link")).unwrap();
    let host = Watched::start(&site);
    for path in ["fifo", "link", "socket"] {
        for op in ["read", "list", "write", "truncate", "touch"] {
            assert!(refusal(&host.file("probe", op, path, 1, "denied")).contains("FIFO"));
        }
    }
}

#[test]
fn odd_paths_are_errors_for_the_guest() {
    let site = site(&probe("probe", WRITABLE));
    symlink("loop", site.path("data/loop")).unwrap();
    let host = Watched::start(&site);
    for path in ["", "a\0b", "loop", &"a".repeat(300), &"é/".repeat(5000)] {
        host.file("probe", "write", path, 1, "tool_error");
    }
}
