//! Only what the end user wrote lets a marked conversation fetch a link.

use serde_json::{Value, json};

use crate::gateway::{Api, Client, Stage, call};
use crate::network::origin::Origin;

fn stage_and_site() -> (Stage, Origin) {
    let stage = Stage::bare(
        "[flow]\nmode = 'refuse'\n[plugins.web_fetch]\nsource = 'builtin:web_fetch'\n\
         http = [{ origin = 'http://127.0.0.1:*', public = true }]",
    );
    (stage, Origin::plain(|_, peer| peer.reply(200, "content-type: text/plain\r\n", "A page.")))
}

/// Has the model fetch each path, and gives those that arrived. The plan is escaped, so that it holds no link itself.
fn fetched(client: &mut Client, site: &Origin, paths: &[&str]) -> Vec<String> {
    let calls: Vec<_> = paths.iter().map(|path| json!(["web_fetch", {"url": site.at(path)}])).collect();
    let plan = json!([{"calls": calls}]).to_string().replace("http://127", r"\u0068ttp:\/\/\u003127");
    client.history.push(json!({"role": "user", "content": plan}));
    let earlier = site.requests().len();
    client.send().ok();
    let mut arrived: Vec<_> = site.requests()[earlier..].iter().map(|it| it.path().to_owned()).collect();
    arrived.sort();
    arrived
}

fn says(role: &str, content: impl Into<Value>) -> Value {
    json!({"role": role, "content": content.into()})
}

#[test]
fn a_link_counts_only_in_the_users_own_text() {
    let (stage, site) = stage_and_site();
    let server = stage.site.serve();
    for mut client in Client::all(&server) {
        super::set_system(&mut client, &site.at("/system"));
        let kind = if client.api == Api::Responses { "input_text" } else { "text" };
        let text = |text: String| json!({"type": kind, "text": text});
        let blocks = json!([
            text(format!("See {} too.", site.at("/block"))),
            text(format!("<system-reminder> {} </system-reminder>", site.at("/reminder"))),
            {"type": "document", "source": {"type": "text", "data": site.at("/document")}},
            {"type": "search_result", "source": site.at("/search"), "content": [text(site.at("/search"))]},
        ]);
        client.history.extend([
            says("user", format!("{} <system-reminder> {}", site.at("/string"), site.at("/reminder"))),
            says("assistant", site.at("/reply")),
            says("user", blocks),
        ]);
        let asked = client.say(json!([{"calls": [call("ask", "a")]}]));
        let result = client.write_results(&asked).history.pop().unwrap();
        client
            .history
            .push(serde_json::from_str(&result.to_string().replace("theirs", &site.at("/result"))).unwrap());
        let paths =
            ["/system", "/string", "/reply", "/block", "/reminder", "/document", "/search", "/result"];
        assert_eq!(fetched(&mut client, &site, &paths), ["/block", "/string"]);
    }
}

#[test]
fn the_newest_words_behind_a_previous_response_count_too() {
    let (stage, site) = stage_and_site();
    let server = stage.site.serve();
    let mut client = Client::new(&server, Api::Responses, false);
    let turns = [
        vec![
            says("user", site.at("/old")),
            says("assistant", "Made up."),
            says("user", "word ".repeat(4000)),
        ],
        vec![says("user", site.at("/new"))],
        vec![says("user", "Go on.")],
    ];
    for history in turns {
        let answer = Client { history, ..client.clone() }.send().ok();
        client = client.with("previous_response_id", answer.body["id"].clone());
    }
    assert_eq!(fetched(&mut client, &site, &["/old", "/new", "/never"]), ["/new"]);
}
