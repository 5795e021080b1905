//! What a valid file means.

use std::time::Duration;

use toolcell_policy::{
    Capability, CompileLimits, Config, Limits, Rate, Source, format_duration, format_size,
};

use crate::support::*;

const EXAMPLE: &str = r#"
listen = "127.0.0.1:8722"
state = ".toolcell"               # SQLite and compiled code

[plugins.notes]
source = "notes.wasm"
limits = { fuel = 50_000_000_000, memory = "128MiB", timeout = "30s", output = "256KiB" }  # the defaults
dirs = [{ host = "data", guest = "/data", access = "read" }]
http = ["https://api.example.com", "http://127.0.0.1:9000"]
secrets = [{ origin = "https://api.example.com", header = "authorization", value = "Bearer ${NOTES_TOKEN}" }]
env = { UNITS = "metric" }
kv = true
trust_output = true
tools = ["search"]

[callers.support]
key = "${SUPPORT_KEY}"
tools = ["notes_*", "datetime"]
"#;

#[test]
fn a_full_example_is_read_whole() {
    let site = Site::with_dirs(&["data"]);
    let config = site.parse(EXAMPLE).unwrap();
    assert_eq!(config.state, site.root.join(".toolcell"));
    assert_eq!(config.callers[0].name(), "support");
    let notes = &config.plugins[0];
    assert_eq!((notes.name.as_str(), notes.trust_output), ("notes", true));
    assert_eq!(notes.source, Source::File(site.root.join("notes.wasm")));
    assert_eq!(notes.limits, Limits::default());
    assert_eq!(notes.tools, Some(vec!["search".to_owned()]));

    let declared = [directory(None, false), http("*"), Capability::Env("UNITS".into()), Capability::KeyValue];
    let access = toolcell_policy::Access::new(notes.grants.clone(), needs(declared));
    assert_eq!(access.dirs()[0].host, site.root.join("data"));
    assert_eq!(access.env().collect::<Vec<_>>(), [("UNITS", "metric")]);
    assert_eq!(access.storage().map(|grant| grant.quota), Ok(16 << 20));
    assert_eq!(access.secrets().len(), 1);
    assert!(access.check_http(&get("http://127.0.0.1:9000/")).is_ok());
}

#[test]
fn an_empty_file_has_the_defaults_and_no_plugins() {
    let config = parse("").unwrap();
    assert_eq!(config.listen.to_string(), "127.0.0.1:8722");
    assert_eq!(config.state, std::env::current_dir().unwrap().join(".toolcell"));
    assert_eq!((config.concurrency, config.queue, config.memory, config.ca_file), (2048, 2048, None, None));
    let compile = CompileLimits { size: 64 << 20, memory: 4 << 30, timeout: Duration::from_secs(120) };
    assert_eq!(config.compile, compile);
    assert!(config.plugins.is_empty() && config.callers.is_empty());
}

#[test]
fn a_bare_plugin_has_the_default_limits() {
    let bare = plugin("");
    let limits = Limits {
        fuel: 50_000_000_000,
        memory: 128 << 20,
        timeout: Duration::from_secs(30),
        output: 256 << 10,
        media: 8 << 20,
        http_requests: 100,
        http_bytes: 32 << 20,
        calls: 256,
        concurrency: None,
        rate: None,
    };
    assert_eq!((bare.limits, bare.trust_output, bare.tools), (limits, false, None));
}

#[test]
fn every_setting_reaches_its_field() {
    let text = "listen = 'localhost:${PORT}'\nstate = '/srv/s'\nconcurrency = 0x10\nqueue = 0\nca_file = '/srv/ca.pem'
        compile = { size = 1, memory = '2kB', timeout = '1m 30s' }";
    let config = parse(text).unwrap();
    assert_eq!(config.listen.to_string(), "127.0.0.1:9000");
    assert_eq!((config.state, config.ca_file), ("/srv/s".into(), Some("/srv/ca.pem".into())));
    assert_eq!((config.concurrency, config.queue), (16, 0));
    assert_eq!(config.compile, CompileLimits { size: 1, memory: 2000, timeout: Duration::from_secs(90) });

    let read = plugin(
        "[plugins.p.limits]\nfuel = 1\nmemory = '1.5 mib'\ntimeout = '250ms'\noutput = 2\nmedia = 0
        http_requests = 3\nhttp_bytes = '4KiB'\ncalls = 7\nconcurrency = 5\nrate = '6/min'",
    );
    let limits = Limits {
        fuel: 1,
        memory: 3 << 19,
        timeout: Duration::from_millis(250),
        output: 2,
        media: 0,
        http_requests: 3,
        http_bytes: 4096,
        calls: 7,
        concurrency: Some(5),
        rate: Some(Rate { calls: 6, period: Duration::from_secs(60) }),
    };
    assert_eq!(read.limits, limits);
}

#[test]
fn plugins_keep_the_order_of_the_file() {
    let config = parse("plugins.z.source = 'builtin:a'\nplugins.a.source = 'builtin:z'").unwrap();
    assert_eq!(config.plugins.iter().map(|plugin| &plugin.name).collect::<Vec<_>>(), ["z", "a"]);
}

#[test]
fn without_a_file_the_named_builtins_are_served_with_no_grants() {
    let config = Config::without_file(&["datetime"]);
    assert_eq!(config.plugins.len(), 1);
    assert_eq!(config.plugins[0].source, Source::Builtin("datetime".into()));
    assert!(config.file.is_none() && toolcell_policy::Grants::default().covers(&config.plugins[0].grants));
    assert!(config.state.is_absolute() && config.state.ends_with("toolcell"));
}

#[test]
fn variables_are_replaced_once_and_can_be_escaped() {
    let cases = [
        ("a${PORT}b${PORT}", "a9000b9000"),
        ("$${PORT}", "${PORT}"),
        ("$${ ${PORT}", "${ 9000"),
        ("$PORT $$ {}", "$PORT $$ {}"),
        ("${NESTED}", "${TOKEN}"),
        ("${EMPTY}", ""),
    ];
    for (written, meant) in cases {
        assert_eq!(plugin(&format!("tools = ['{written}']")).tools.unwrap(), [meant]);
    }
}

#[test]
fn load_takes_paths_relative_to_the_file() {
    let site = Site::with_dirs(&["etc"]);
    let file = site.root.join("etc/other.toml");
    std::fs::write(&file, "state = 'var'").unwrap();
    let config = Config::load(&file).unwrap();
    assert_eq!((config.file, config.state), (Some(file), site.root.join("etc/var")));
}

#[test]
fn sizes_and_durations_are_shown_exactly() {
    assert_eq!(
        [0, 1025, 1024, 3 << 19, 1 << 40].map(format_size),
        ["0B", "1025B", "1KiB", "1536KiB", "1024GiB"]
    );
    let durations = [1500, 90_000, 7_200_000].map(Duration::from_millis);
    assert_eq!(durations.map(format_duration), ["1500ms", "90s", "2h"]);
}
