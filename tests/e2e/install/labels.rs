//! What `add` and `update` do about the flow rules.

use serde_json::{Value, json};

use super::support::*;
use crate::doors::support::claiming;
use crate::harness::{Site, guest};

const ORIGIN: &str = "http://127.0.0.1:9";

fn line_of(site: &Site, key: &str) -> String {
    site.read("toolcell.toml").lines().rfind(|line| line.starts_with(key)).unwrap().to_owned()
}

#[test]
fn a_strangers_grants_get_no_label_and_the_operator_sees_what_can_be_held() {
    let site = site_with(&guest("net"));
    let told = ["all 12 tools, once untrusted is up", "safe_to_send = true }", "--safe-to-send ORIGIN"];
    has(&refused(&site, "add p.wasm", 2, "With --grant all:"), &told);
    // Neither a built-in's name nor its code makes a file a built-in.
    let search = toolcell_builtins::ALL.iter().find(|builtin| builtin.name == "web_search").unwrap();
    site.write("web_search.wasm", search.wasm().unwrap());
    run(&site, "add web_search.wasm --grant all --setting engines=exa", 0);
    has(&run(&site, "add p.wasm --grant all", 0), &told);
    let config = site.read("toolcell.toml");
    assert!(!["trusted", "public", "safe_to_send"].iter().any(|label| config.contains(label)), "{config}");
}

#[test]
fn flags_give_labels_and_an_update_keeps_them() {
    let site = site_with(&guest("net"));
    let flags =
        format!("--public kv --public {ORIGIN} --safe-to-send {ORIGIN} --trusted https://localhost:9");
    let flags = format!("{flags} --recipients post=body --allow-recipient *@example.com");
    let printed = run(&site, &format!("add p.wasm --grant all {flags}"), 0);
    let config = site.read("toolcell.toml");
    has(&printed, &[&config]);
    has(
        &config,
        &[
            "http = [\"http://127.0.0.1:*\", ",
            "{ origin = \"http://127.0.0.1:9\", public = true, safe_to_send = true }",
            "{ origin = \"https://localhost:9\", trusted = true }",
            "kv = { quota = \"16MiB\", public = true }",
            "recipients = { \"post\" = [\"body\"], allow = [\"*@example.com\"] }",
        ],
    );
    site.write("p.wasm", [guest("net").as_slice(), b"\0\x02\x01x"].concat());
    has(&run(&site, "update --yes", 0), &["Updated `net`"]);
    assert_eq!(site.read("toolcell.toml"), config);
    run(&site, "check", 0);
}

#[test]
fn a_label_widens_no_grant_and_a_mistake_names_its_cause() {
    let site = site_with(&guest("net"));
    for (words, why) in [
        ("p.wasm --safe-to-send https://example.com", "is not granted (granted here: http://127.0.0.1:*, "),
        ("p.wasm --trusted kv", "`kv` cannot be `trusted`"),
        ("p.wasm --safe-to-send kv", "only an origin can be `safe_to_send`"),
        ("p.wasm --public data", "`data` is not granted"),
        ("p.wasm --recipients post", "TOOL=FIELD[,FIELD]"),
        ("p.wasm --recipients pots=body", "did you mean `post`"),
        ("p.wasm --recipients post=to", "which is no field of `post`"),
        ("p.wasm --allow-recipient *", "--recipients"),
        ("builtin:files --dir data --trusted /data", "`/data` cannot be `trusted`"),
        ("builtin:web_fetch --public http://127.0.0.1:9", "is not granted (granted here: *)"),
    ] {
        refused(&site, &format!("add {words} --grant all"), 2, why);
    }
    run(&site, "add p.wasm --grant all --safe-to-send https://127.0.0.1:9", 0);
    let named = r#"{ origin = "https://127.0.0.1:9", methods = ["GET", "POST"], safe_to_send = true }"#;
    has(&line_of(&site, "http"), &[named]);
}

#[test]
fn at_a_terminal_the_operator_sees_the_holds_first_and_can_release_them() {
    let site = site_with(&guest("net"));
    // Loopback and storage; yes to labels; one origin named; not safe to send; public; recipients; consent.
    let answers = format!("y\nn\nn\n\ny\n\ny\n{ORIGIN}\nn\ny\npost=body\n*@example.com\ny\n");
    let shown = at_a_terminal(&site, "add p.wasm", &answers).expect(0).stdout;
    assert!(shown.find("once untrusted is up").unwrap() < shown.find("Release or label").unwrap());
    let http = r#"http = ["http://127.0.0.1:*", { origin = "http://127.0.0.1:9", public = true }]"#;
    assert_eq!(line_of(&site, "http"), http);
    assert_eq!(
        line_of(&site, "recipients"),
        r#"recipients = { "post" = ["body"], allow = ["*@example.com"] }"#
    );

    let line = format!("add p.wasm --name sender --http {ORIGIN}");
    at_a_terminal(&site, &line, "\n\n\ny\ny\ny\n").expect(0);
    assert_eq!(line_of(&site, "http"), r#"http = [{ origin = "http://127.0.0.1:9", safe_to_send = true }]"#);
}

#[test]
fn a_built_ins_engines_are_named_and_public_unless_one_could_fetch_private_pages() {
    let site = Site::new("").env("KEY", "engine-key");
    let (any, methods) = (r#"{ origin = "*", methods = ["GET", "POST"] }"#, r#"methods = ["GET", "POST"]"#);
    let exa = r#"origin = "https://api.exa.ai""#;
    for (index, (flags, entries)) in [
        (
            "web_search --setting engines=exa --secret https://api.exa.ai=KEY",
            format!("{{ {exa}, public = true }}"),
        ),
        (
            "web_search --setting engines=searxng --setting searxng_url=http://127.0.0.1:9/searx",
            format!("{{ origin = \"{ORIGIN}\", public = true }}"),
        ),
        ("web_fetch --setting engines=exa", format!("{any}, {{ {exa}, {methods}, public = true }}")),
        ("web_fetch --http https://wiki.example.com", "\"https://wiki.example.com\"".to_owned()),
        (
            "web_fetch --setting engines=firecrawl --setting firecrawl_url=https://crawl.example.com",
            format!("{any}, {{ origin = \"https://crawl.example.com\", {methods} }}"),
        ),
    ]
    .into_iter()
    .enumerate()
    {
        run(&site, &format!("add builtin:{flags} --grant required --name p{index}"), 0);
        assert_eq!(line_of(&site, "http"), format!("http = [{entries}]"));
    }
}

/// The host has its own list of the engines' addresses and methods. With no grant, no request leaves.
#[test]
fn the_host_expects_each_engine_where_its_built_in_goes() {
    let all = ["exa", "parallel", "firecrawl", "tinyfish"];
    for (builtin, input, engines) in [
        ("web_search", r#"{"query":"a"}"#, &all[..]),
        ("web_fetch", r#"{"url":"https://a.test/"}"#, &all[..3]),
    ] {
        for engine in engines {
            let table =
                format!("[plugins.{builtin}]\nsource = 'builtin:{builtin}'\nconfig.engines = '{engine}'\n");
            let site = Site::new(&table);
            let json =
                |arguments: &[&str]| serde_json::from_str::<Value>(&site.run(arguments).stdout).unwrap();
            let result = json(&["call", builtin, input, "--json"]);
            let target = result["receipt"]["refusals"][0]["target"].as_str().unwrap();
            site.paste("http = ['*']");
            let what = json(&["check", "--json"])["plugins"][0]["flow"]["holds"][0]["what"][0].clone();
            assert!(
                target.starts_with(&(what.as_str().unwrap().replace(" to ", " ") + "/")),
                "{target} {what}"
            );
        }
    }
}

#[test]
fn a_directory_can_be_one_for_each_user() {
    let site = Site::new("");
    run(&site, "add builtin:files --grant all --dir users/{user}", 0);
    assert_eq!(
        line_of(&site, "dirs"),
        r#"dirs = [{ host = "users/{user}", guest = "/data", access = "write" }]"#
    );
    has(
        &run(&site, "check", 0),
        &["  per user  /data is each user's own folder", "untrusted, private: /data"],
    );
    run(&site, r#"call files_create {"path":"/data/a","file_text":"mine"} --user user-1"#, 0);
    assert_eq!(site.read("users/user-1/a"), "mine");
    refused(&site, "add builtin:files --name b --grant all --dir {user}/notes", 2, "`{user}` goes once");
}

#[test]
fn an_update_that_gives_a_sender_a_new_field_asks_for_more() {
    let sender = |fields: &[&str]| {
        let properties: Value = fields.iter().map(|field| (*field, json!({"type": "string"}))).collect();
        let schema = json!({"type": "object", "properties": properties}).to_string();
        claiming(&json!([{"name": "send", "acts": true, "input": schema}]))
    };
    let site = installed(&sender(&["to"]));
    site.paste("recipients = { send = ['to'] }");
    site.write("p.wasm", sender(&["to", "bcc"]));
    has(&refused(&site, "update --yes", 1, "it asks for more access"), &["`send` has a new field `bcc`"]);
    site.paste("recipients = { send = ['to', 'bcc'] }");
    run(&site, "update --yes", 0);
}
