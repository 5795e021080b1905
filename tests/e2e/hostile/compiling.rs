//! Compiling is limited, and only the host's own machine code is run.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use rustix::process::{Signal, kill_process};
use serde_json::json;

use super::fixture::Fixture;
use super::watched::{Watched, finish, site};
use crate::harness::{Server, Site, children, compiler_of};

const COMPILING: &str = "compiling; later starts reuse";

/// Takes the compiler many seconds and hundreds of MiB.
fn heavy() -> Vec<u8> {
    let step = "(if (i32.load (local.get $n)) (then (local.set $n (call $new_thing (local.get $n)))))";
    Fixture::new("").with(&format!("(func (param $n i32) {})", step.repeat(30_000))).build()
}

#[test]
fn a_compilation_over_its_limits_is_stopped_and_other_plugins_serve() {
    let heavy = heavy();
    for (limit, words) in [
        ("timeout = '20ms'", "compiling it took over 20ms"),
        ("memory = '16MiB'", "at its memory limit of 16MiB"),
    ] {
        let site = site(&format!("[compile]\n{limit}\n[plugins.heavy]\nsource = 'heavy.wasm'"));
        site.write("heavy.wasm", &heavy);
        let host = Watched::start(&site);
        assert!(host.server.log().contains(words), "{}", host.server.log());
        assert_eq!(files(&site, "draft"), Vec::<PathBuf>::new());
        assert_eq!(children(host.server.pid()), Vec::<i32>::new());
    }
}

#[test]
fn the_compilers_memory_limit_counts_only_what_it_takes() {
    let site = site("[compile]\nmemory = '512MiB'\n[plugins.light]\nsource = 'light.wasm'");
    site.write("light.wasm", Fixture::new("(drop (i32.const 512512))").build());
    let server = site.serve();
    server.call("light_run", json!({})).expect("ok");
    assert!(server.log().contains(COMPILING), "{}", server.log());
}

#[test]
fn other_plugins_serve_while_one_compiles() {
    let site = Site::new(
        "[plugins.heavy]\nsource = 'heavy.wasm'\n[plugins.datetime]\nsource = 'builtin:datetime'\n\
         [plugins.heavy_clock]\nsource = 'builtin:datetime'",
    );
    site.write("heavy.wasm", heavy());
    let server = Server::start_loading(&site, site.command());
    // Stopped, the compiler cannot finish, however fast the machine is.
    let compiler = compiler_of(server.pid());
    kill_process(compiler, Signal::STOP).unwrap();

    // `heavy` could yet have a tool of this name, so the call waits for it while later calls are answered.
    let contested = server.begin_call("heavy_clock_datetime", json!({}));
    for _ in 0..10 {
        server.call("datetime", json!({})).expect("ok");
    }
    assert_eq!(server.request("GET", "/readyz", &[], &[]).status, 503);
    contested.set_nonblocking(true).unwrap();
    assert!(contested.peek(&mut [0]).is_err(), "the call did not wait");
    contested.set_nonblocking(false).unwrap();

    kill_process(compiler, Signal::KILL).unwrap();
    server.wait_for_log(" ready tools=2");
    server.get("/readyz");
    finish(contested).expect("ok");
}

#[test]
fn a_file_over_the_size_limit_is_not_compiled() {
    let site = site("[plugins.large]\nsource = 'large.wasm'");
    site.write("large.wasm", Fixture::new("").build());
    fs::File::options().write(true).open(site.path("large.wasm")).unwrap().set_len(1 << 36).unwrap();
    let log = Watched::start(&site).server.log();
    assert!(log.contains("it is larger than 64MiB") && !log.contains(COMPILING), "{log}");
}

#[test]
fn cached_code_is_used_only_if_it_is_whole_and_private() {
    let site = Site::cold("[plugins.fixture]\nsource = 'fixture.wasm'");
    site.write("fixture.wasm", Fixture::new("").build());
    let compiles = || site.run(&["call", "fixture_run"]).expect(0).stderr.contains(COMPILING);
    assert_eq!([compiles(), compiles()], [true, false]);

    let code = &files(&site, "cwasm")[0];
    let mut bytes = fs::read(code).unwrap();
    bytes[4096] ^= 1;
    fs::write(code, bytes).unwrap();
    assert_eq!([compiles(), compiles()], [true, false]);

    fs::set_permissions(site.path(".toolcell/compiled"), Permissions::from_mode(0o755)).unwrap();
    assert_eq!([compiles(), compiles()], [true, false]);

    fs::rename(site.path(".toolcell/compiled"), site.path("elsewhere")).unwrap();
    symlink("../elsewhere", site.path(".toolcell/compiled")).unwrap();
    assert!(site.run(&["call", "fixture_run"]).expect(2).stderr.contains("it is a symbolic link"));
}

fn files(site: &Site, extension: &str) -> Vec<PathBuf> {
    let all = fs::read_dir(site.path(".toolcell/compiled")).unwrap().map(|entry| entry.unwrap().path());
    all.filter(|path| path.extension().unwrap() == extension).collect()
}
