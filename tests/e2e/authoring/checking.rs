//! What `toolcell check` says of the flow rules, and that its lines do what it says.

use serde_json::{Value, json};

use crate::doors::support::claiming;
use crate::gateway::assert_has;
use crate::harness::Site;
use crate::network::origin::Origin;

/// The `net` guest with storage, whose reading raises both marks.
fn net(top: &str, lines: &str) -> Site {
    Site::new(&format!(
        "flow.mode = 'refuse'\n{top}\n[plugins.net]\nsource = '${{GUESTS}}/net.wasm'\nkv = true\n{lines}\n"
    ))
}

fn report(site: &Site) -> Value {
    serde_json::from_str(&site.run(&["check", "--json"]).expect(0).stdout).unwrap()
}

fn holds(site: &Site) -> Vec<Value> {
    report(site)["plugins"][0]["flow"]["holds"].as_array().unwrap().clone()
}

fn sink() -> Origin {
    Origin::plain(|_, peer| peer.body().and_then(|_| peer.answer(200, "", "taken")))
}

/// The code of a call in a conversation with both marks.
fn when_marked(site: &Site, tool: &str, input: &Value) -> String {
    let server = site.serve();
    server.call("net_get", json!({"key": "k"})).expect("ok");
    server.call(tool, input.clone()).code().to_owned()
}

/// Pastes the lines of a release, with `blanks` filled in. The text of `check` must show each on a line of its own.
fn paste(site: &Site, release: &Value, blanks: &[(&str, &str)]) {
    let text = site.run(&["check"]).expect(0).stdout;
    for entry in release["lines"].as_array().unwrap() {
        let line = entry["line"].as_str().unwrap();
        assert!(text.lines().any(|shown| shown.trim().trim_end_matches("  # in [flow]") == line), "{text}");
        let line = blanks.iter().fold(line.to_owned(), |line, (blank, value)| line.replace(blank, value));
        match entry["table"].as_str().unwrap() {
            "flow" => site.write("toolcell.toml", site.read("toolcell.toml").replace("strict = true", &line)),
            _ => site.paste(&line),
        }
    }
}

#[test]
fn each_line_that_check_gives_loads_and_releases_its_tool() {
    let sink = sink();
    let (named, open) = (format!("http = ['{}']", sink.url), "http = ['http://127.0.0.1:*']".to_owned());
    let get = ("net_fetch", json!({"url": sink.at("/?q=1")}));
    let post = ("net_post", json!({"url": sink.url, "body": "text"}));
    let set = ("net_set", json!({"key": "k", "value": "v"}));
    let port = sink.url.rsplit(':').next().unwrap();
    let strict = "flow.strict = true";
    for (top, lines, (tool, input), what, change) in [
        ("", &open, &get, "GET to http://127.0.0.1:*", "named"),
        ("", &open, &post, "but GET or HEAD to http://127.0.0.1:*", "safe_to_send"),
        ("", &named, &post, "but GET or HEAD to", "safe_to_send"),
        (strict, &open, &get, "GET to http://127.0.0.1:*", "named"),
        (strict, &named, &post, "but GET or HEAD to", "safe_to_send"),
        (strict, &named, &set, "writes to key-value storage", "strict"),
    ] {
        let site = net(top, lines);
        assert_eq!(when_marked(&site, tool, input), "denied", "{top} {lines} {tool}");
        let holds = holds(&site);
        let hold = holds.iter().find(|hold| hold["what"][0].as_str().unwrap().contains(what)).unwrap();
        assert!(hold["tools"].as_array().unwrap().contains(&json!(tool)));
        assert_eq!(hold["releases"][0]["change"], change);
        paste(&site, &hold["releases"][0], &[("PORT", port)]);
        assert_eq!(when_marked(&site, tool, input), "ok", "{}", site.read("toolcell.toml"));
    }
}

#[test]
fn the_recipients_line_releases_a_message_to_an_allowed_address_and_no_other() {
    let sink = sink();
    let schema = json!({"type": "object", "properties": {"to": {"type": "string"}}}).to_string();
    let tools = json!([{"name": "send", "input_schema": schema, "read_only": false, "destructive": false, "url": sink.url}]);
    let (mut wasm, tools) = (crate::harness::guest("relay"), format!("{:32}", tools.to_string()));
    let start = wasm.windows(25).position(|window| window == b"the relay's tools go here").unwrap();
    wasm[start..start + tools.len()].copy_from_slice(tools.as_bytes());
    let site = net("", &format!("[plugins.mail]\nsource = 'mail.wasm'\nhttp = ['{}']", sink.url));
    site.write("mail.wasm", wasm);
    let send = |to: &str| when_marked(&site, "mail_send", &json!({"to": to}));
    assert_eq!(send("user-1@example.com"), "denied");
    let release = report(&site)["plugins"][1]["flow"]["holds"][0]["releases"][1].clone();
    paste(&site, &release, &[("FIELD", "to"), ("DOMAIN", "example.com")]);
    assert_eq!([send("user-1@example.com"), send("user-1@example.org")], ["ok", "denied"]);
    assert_eq!(sink.requests().len(), 1);
    assert_has(&site.run(&["check"]).stdout, &["unless its recipients are allowed"]);
}

#[test]
fn the_labels_that_check_gives_load_and_lower_the_marks() {
    let fetch = "[plugins.web_fetch]\nsource = 'builtin:web_fetch'\nhttp = ['*']\n";
    let files = "[plugins.files]\nsource = 'builtin:files'\ndirs = [{ host = 'data', guest = '/data' }]\n";
    let site = Site::new(&format!("{fetch}{files}"));
    let raised =
        || site.serve().call("files_list", json!({"path": "/data"})).expect("ok").receipt()["marks"].clone();
    for (change, left) in [("public", json!(["untrusted"])), ("trusted", json!([]))] {
        let flow = report(&site)["plugins"][1]["flow"].clone();
        assert_eq!((&flow["raises"], &flow["labels"][0]["change"]), (&raised(), &json!(change)));
        paste(&site, &flow["labels"][0], &[]);
        assert_eq!(raised(), left);
    }

    // A directory that another plugin writes to may hold anything.
    let writer = files.replace("plugins.files", "plugins.writer").replace(" }", ", access = 'write' }");
    let labels = &report(&Site::new(&format!("{files}{writer}")))["plugins"][0]["flow"]["labels"];
    assert_eq!(labels, &json!([]));

    // Where nothing can be held, a label would change nothing.
    assert!(!Site::new(files).run(&["check"]).expect(0).stdout.contains("label"));
}

#[test]
fn a_plugin_with_many_tools_takes_few_lines_and_a_hold_is_no_failure() {
    let site = net("", "http = ['http://127.0.0.1:9', 'https://undeclared.example.com']");
    let text = site.run(&["check"]).expect(0).stdout;
    let held =
        "  held      all 12 tools, once untrusted is up: any request but GET or HEAD to http://127.0.0.1:9\n";
    let raises = "  raises    untrusted, private: http://127.0.0.1:9, key-value storage\n";
    let mode = "[flow]  mode = \"refuse\": what is held fails at once; 12 of 12 tools can be held\n";
    assert_has(&text, &[held, raises, "untrusted: its own output", mode, "toolcell.toml: ok"]);
    assert_eq!(text.matches("  held  ").count(), 1);
    assert_eq!(report(&site)["flow"], json!({"mode": "refuse", "strict": false}));

    site.write("toolcell.toml", site.read("toolcell.toml").replace("refuse", "off"));
    let text = site.run(&["check"]).expect(0).stdout;
    assert!(text.contains("mode = \"off\": nothing is held") && !text.contains("  held  "), "{text}");
    assert_eq!(holds(&site), [] as [Value; 0]);
}

#[test]
fn a_stranger_that_claims_to_be_read_only_can_be_held_all_the_same() {
    let site = Site::new(
        "flow.strict = true\n[plugins.p]\nsource = 'p.wasm'\ndirs = [{ host = 'data', guest = '/data', access = 'write' }]\n\
         [plugins.files]\nsource = 'builtin:files'\ndirs = [{ host = 'data', guest = '/data', access = 'write' }]\n",
    );
    site.write(
        "p.wasm",
        claiming(&json!([{"name": "look"}, {"name": "wipe", "acts": true, "destroys": true}])),
    );
    let plugins = report(&site)["plugins"].clone();
    assert_eq!(plugins[0]["flow"]["holds"][0]["tools"], json!(["p_look"]));
    assert_eq!(
        plugins[1]["flow"]["holds"][0]["tools"],
        json!(["files_create", "files_insert", "files_replace"])
    );
    assert_has(&site.run(&["check"]).stdout, &["  approval  at every call of p_wipe"]);
}

#[test]
fn an_origin_that_is_trusted_and_can_be_written_to_gets_a_warning() {
    let reader = "[plugins.wiki]\nsource = 'builtin:web_fetch'\nhttp = [{ origin = 'http://127.0.0.1:9', trusted = true }]";
    let with = |methods| {
        net(
            "",
            &format!(
                "http = [{{ origin = 'http://127.0.0.1:9', methods = {methods}, safe_to_send = true }}]\n{reader}"
            ),
        )
    };
    let warning = "http://127.0.0.1:9 is `trusted` in [plugins.wiki] and `safe_to_send` in [plugins.net]";
    let site = with("['GET', 'PUT']");
    assert_has(&site.run(&["check"]).expect(0).stdout, &[&format!("warning: {warning}")]);
    assert_eq!(report(&site)["warnings"].as_array().unwrap().len(), 1);
    assert_eq!(report(&with("['GET']"))["warnings"], json!([]));
}
