//! An assistant that searches, fetches and keeps notes, under the lines that `toolcell tools` prints.

use serde_json::{Value, json};

use crate::harness::{Outcome, Server, Site};
use crate::network::origin::Origin;

const EXA: &str = "https://api.exa.ai";

/// Stand-ins for the public web, and for an engine that answers as Exa and as SearXNG.
struct Web {
    pages: Origin,
    engine: Origin,
}

impl Web {
    /// A search finds one page, which is named for the query and redirects to its text.
    fn start() -> Self {
        let pages = Origin::plain(|request, peer| match request.path().strip_prefix("/text/") {
            Some(name) => peer.answer(200, "content-type: text/plain\r\n", &format!("All about {name}.")),
            None => peer.answer(302, &format!("location: /text{}\r\n", request.path()), ""),
        });
        let base = pages.url.clone();
        let engine = Origin::plain(move |request, peer| {
            let body: Value = serde_json::from_slice(&peer.body()?).unwrap_or_default();
            let in_target = request.target().split(['?', '&']).find_map(|pair| pair.strip_prefix("q="));
            let url = match body["query"].as_str().or(in_target) {
                Some(query) => format!("{base}/{query}"),
                None => body["urls"][0].as_str().unwrap().to_owned(),
            };
            let text = format!("All about {}.", url.rsplit('/').next().unwrap());
            let page = json!({"id": url, "url": url, "title": "A page", "text": text, "content": text});
            peer.answer(200, "content-type: application/json\r\n", &json!({"results": [page]}).to_string())
        });
        Self { pages, engine }
    }

    /// The printed lines of `builtins`. Of those in `variants`, the lines that are comments take the others' place.
    fn site(&self, builtins: &[&str], variants: &[&str]) -> Site {
        let site = Site::new("flow.mode = 'refuse'\n").env("EXA_API_KEY", "exa-key");
        let printed = site.run(&["tools"]).expect(0).stdout;
        let mut config = site.read("toolcell.toml");
        for name in builtins {
            let table = printed.split("\n\n").find(|it| it.contains(&format!("[plugins.{name}]"))).unwrap();
            let uncommented =
                table.lines().filter_map(|line| line.strip_prefix("# ")).filter(|it| it.contains(" = "));
            let head = table.lines().filter(|line| line.starts_with(['[']) || line.starts_with("source"));
            let variant = head.chain(uncommented).collect::<Vec<_>>().join("\n");
            config += if variants.contains(name) { &variant } else { table };
            config += "\n";
        }
        let engine = &self.engine.url;
        let config = config
            .replace("http://searxng:8080", engine)
            .replace(EXA, engine)
            .replace("engines = \"exa\"", &format!("engines = \"exa\", exa_url = \"{engine}\""))
            .replace("http = [\"*\"]", "http = [{ origin = \"http://127.0.0.1:*\", public = true }]");
        site.write("toolcell.toml", config);
        site
    }
}

#[track_caller]
fn call(server: &Server, tool: &str, input: Value) -> Outcome {
    let (path, conversation) = (format!("/v1/tools/{tool}"), [("toolcell-conversation", "conversation-1")]);
    Outcome(server.request("POST", &path, &conversation, input.to_string().as_bytes()).ok())
}

#[track_caller]
fn passes(server: &Server, tool: &str, input: Value) -> Outcome {
    let outcome = call(server, tool, input).expect("ok");
    assert_eq!(outcome.receipt()["holds"], json!([]));
    outcome
}

#[track_caller]
fn search_and_fetch(server: &Server, query: &str) {
    let found = passes(server, "web_search", json!({"query": query}));
    let page = passes(server, "web_fetch", json!({"url": found.0["content"][0]["source"]}));
    assert!(page.text().contains(&format!("All about {query}.")), "{page:?}");
}

#[test]
fn an_assistant_that_searches_fetches_and_keeps_notes_asks_nobody() {
    for variants in [&[][..], &["web_search", "web_fetch"]] {
        let web = Web::start();
        let site = web.site(&["memory", "web_search", "web_fetch"], variants);
        let server = site.serve();
        let notes = passes(&server, "memory", json!({"command": "view", "path": "/memories"}));
        assert_eq!(notes.receipt()["marks"], json!(["untrusted", "private"]));
        search_and_fetch(&server, "tides");
        passes(
            &server,
            "memory",
            json!({"command": "create", "path": "/memories/a.md", "file_text": "Tides.\n"}),
        );
        search_and_fetch(&server, "moons");
        for command in [
            json!({"command": "str_replace", "path": "/memories/a.md", "old_str": "Tides", "new_str": "Moons"}),
            json!({"command": "insert", "path": "/memories/a.md", "insert_line": 1, "insert_text": "More.\n"}),
            json!({"command": "rename", "old_path": "/memories/a.md", "new_path": "/memories/b.md"}),
            json!({"command": "delete", "path": "/memories/b.md"}),
        ] {
            passes(&server, "memory", command);
        }

        // The rules were on all along: a URL that the model made up is held.
        let sent = || web.pages.requests().len() + web.engine.requests().len();
        let before = sent();
        let held =
            call(&server, "web_fetch", json!({"url": web.pages.at("/tides?notes=Moons")})).expect("denied");
        assert_eq!((&held.receipt()["holds"][0]["outcome"], sent()), (&json!("refused"), before));
    }
}

#[test]
fn an_engine_with_a_key_or_a_private_address_does_not_make_a_conversation_private() {
    for variants in [&[][..], &["web_search", "web_fetch"]] {
        let web = Web::start();
        let site = web.site(&["web_search", "web_fetch"], variants);
        let unsearched = json!({"url": web.pages.at("/linked")});
        {
            let server = site.serve();
            search_and_fetch(&server, "tides");
            passes(&server, "web_fetch", unsearched.clone());
        }

        let config = site.read("toolcell.toml");
        site.write("toolcell.toml", config.replacen(", public = true", "", 1));
        let server = site.serve();
        search_and_fetch(&server, "tides");
        call(&server, "web_fetch", unsearched).expect("denied");
    }
}

#[test]
fn under_the_printed_lines_only_web_fetch_can_be_held() {
    let lines: Vec<_> = toolcell_builtins::ALL.iter().map(|builtin| builtin.enable).collect();
    let site = Site::new(&lines.join("\n")).env("EXA_API_KEY", "exa-key");
    let report: Value = serde_json::from_str(&site.run(&["check", "--json"]).expect(0).stdout).unwrap();
    let plugins = report["plugins"].as_array().unwrap().iter();
    let holds: Vec<_> = plugins.flat_map(|plugin| plugin["flow"]["holds"].as_array().unwrap()).collect();
    let [hold] = holds[..] else { panic!("{holds:#?}") };
    let expected = json!([["web_fetch"], ["GET to *"], ["untrusted", "private"]]);
    assert_eq!(json!([hold["tools"], hold["what"], hold["when"]]), expected);
}
