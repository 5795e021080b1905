//! Programs in the model loop.

use serde_json::{Value, json};

use super::{CODE, ECHO, RAW};
use crate::gateway::{Api, Client, Stage, assert_has, drive};
use crate::network::origin::Origin;
use crate::operating::amend;

/// A plan that runs `program`, and recites all that the model has seen.
fn running(program: &str) -> Value {
    json!([{"calls": [["code", {"code": program}]]}, {"recite": true}])
}

#[test]
fn official_sdks_fan_out_over_fifty_calls_and_the_model_gets_under_a_tenth_of_their_bytes() {
    let record =
        |n: &str| json!({"total": n.parse::<u64>().unwrap(), "history": "bulk ".repeat(800)}).to_string();
    let api = Origin::plain(move |request, peer| {
        peer.reply(200, "content-type: application/json\r\n", &record(&request.path()[1..]))
    });
    let stage = Stage::bare(&format!(
        "{CODE}[plugins.web_fetch]\nsource = 'builtin:web_fetch'\nhttp = ['{}']\n",
        api.url
    ));
    let program = format!(
        "pages = await asyncio.gather(*(web_fetch(url='{}/%d' % i) for i in range(50)))\n\
         print('sum', sum(json.loads(page)['total'] for page in pages))",
        api.url
    );
    for driven in drive(&stage.site.serve(), json!([]), running(&program)) {
        assert_has(&driven.text, &["sum 1225"]);
    }
    assert_eq!(api.requests().len(), 6 * 50);
    // Both rounds count whole, with their tool definitions.
    let (bodies, fetched) = (stage.vendor.bodies(), 50 * record("0").len());
    assert_eq!(bodies.len(), 6 * 2);
    for rounds in bodies.chunks(2) {
        let received = rounds.iter().map(Value::to_string).collect::<String>();
        assert!(
            received.len() < fetched / 10 && !received.contains("bulk"),
            "{} of {fetched}",
            received.len()
        );
    }
}

#[test]
fn variables_last_through_a_conversation_and_the_description_stays_as_it_began() {
    let stage = Stage::bare(&format!("{CODE}{ECHO}"));
    let server = stage.site.serve();
    let mut clients = Api::ALL.map(|api| Client::new(&server, api, false));
    for client in &mut clients {
        let program = format!("print(globals().get('api'))\napi = '{}'", client.name());
        assert_has(&client.say(running(&program)).ok().text(), &["None"]);
    }
    let first = stage.vendor.take_bodies();
    amend(&stage.site, &server, "[plugins.echo]", &format!("{RAW}[plugins.echo]"));
    for client in &mut clients {
        let expected = format!("{} ['echo']", client.name());
        assert_has(&client.say(running("print(api, list(tools))")).ok().text(), &[&expected]);
    }
    let tools = |bodies: Vec<Value>| Vec::from_iter(bodies.into_iter().map(|mut body| body["tools"].take()));
    assert_eq!(tools(first), tools(stage.vendor.take_bodies()));
}

#[test]
fn nested_calls_count_against_the_requests_limit() {
    let stage = Stage::bare(&format!("[gateway]\ncalls = 5\n{CODE}{ECHO}"));
    let server = stage.site.serve();
    let program = |count| json!({"calls": [["code", {"code": format!("for _ in range({count}): await echo(text='a')")}]]});
    let text = Client::new(&server, Api::Anthropic, false)
        .say(json!([program(2), program(2), {"recite": true}]))
        .ok()
        .text();
    assert_has(&text, &["rate_limited", "in order: 1 echo ok; 2 not run."]);
    assert_eq!(stage.vendor.bodies()[2]["tool_choice"]["type"], "none");
}

#[test]
fn a_program_has_only_the_tools_that_the_request_selects_with_their_parameters() {
    let page = Origin::plain(|_, peer| peer.reply(200, "content-type: text/plain\r\n", "page"));
    let web = format!(
        "[plugins.web_fetch]\nsource = 'builtin:web_fetch'\nhttp = ['{}']\nprograms_only = ['*']\n",
        page.url
    );
    let stage = Stage::bare(&format!("{CODE}{ECHO}{web}"));
    let server = stage.site.serve();
    let selectors = json!([{"type": "toolcell:code"}, {"type": "toolcell:web_fetch", "parameters": {"allowed_domains": ["example.com"]}}]);
    let program = format!(
        "calls = [tools.echo(text='a'), web_fetch(url='{}')]\n\
         print(list(tools), [it.code for it in await asyncio.gather(*calls, return_exceptions=True)])",
        page.url
    );
    let mut client = Client::new(&server, Api::Anthropic, false).with("tools", selectors);
    let answer = client.say(running(&program)).ok();
    assert_has(&answer.text(), &["['web_fetch'] ['invalid_input', 'denied']"]);
    assert_eq!(page.requests().len(), 0);
    let [code] = &stage.vendor.bodies()[0]["tools"].as_array().unwrap().clone()[..] else { panic!() };
    let description = code["description"].as_str().unwrap();
    assert!(
        description.contains("\n- web_fetch({url: str (") && !description.contains("- echo("),
        "{description}"
    );

    client
        .with("tool_choice", json!("toolcell:web_fetch"))
        .write(json!([]))
        .send()
        .fails(400, "not one of this request's tools");
}

#[test]
fn a_tool_for_programs_is_offered_to_them_and_its_direct_call_is_refused_by_the_host() {
    for settings in ["", "tool_search = true\n"] {
        let stage = Stage::bare(&format!("{CODE}{ECHO}programs_only = ['echo']"));
        stage.site.write("toolcell.toml", settings.to_owned() + &stage.site.read("toolcell.toml"));
        let server = stage.site.serve();
        let calls =
            json!([["echo", {"text": "direct"}], ["code", {"code": "print(await echo(text='nested'))"}]]);
        for mut client in Client::all(&server) {
            let text = client.say(json!([{"calls": calls}, {"recite": true}])).ok().text();
            assert!(
                text.contains("for programs") && text.contains("nested") && !text.contains("direct"),
                "{text}"
            );
        }
    }
}

#[test]
fn chats_that_go_on_from_one_opening_do_not_share_variables() {
    let stage = Stage::bare(CODE);
    let server = stage.site.serve();
    for mut first in Api::ALL.map(|api| Client::new(&server, api, false)) {
        first.say(json!([{"text": "Hello."}]));
        let mut second = Client::new(&server, first.api, false);
        second.history = first.history.clone();
        let stored = first.say(running("secret = 'of the first'"));
        let looked = second.say(running("print('found', globals().get('secret'))"));
        assert_eq!(stored.conversation(), looked.conversation());
        assert_has(&looked.text(), &["found None"]);
        first.say(json!([{"text": "Between."}]));
        assert_has(&first.say(running("print('found', secret)")).text(), &["found of the first"]);
    }
}
