//! What a stream delivers before it is over. `assemble` checks the form of every stream in the other tests.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::gateway::assemble::text_in;
use crate::gateway::client::events;
use crate::gateway::{Api, Client, Stage, call};
use crate::harness::wait_until;
use crate::network::origin::Origin;

#[test]
fn a_later_rounds_text_arrives_while_the_upstream_is_still_writing() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    for api in Api::ALL {
        stage.vendor.set_released(false);
        let plan = json!([{"calls": [call("echo", "x")]}, {"text": "abcdef", "hold": true}]);
        let events = events(Client::new(&server, api, true).write(plan).open().into_body());
        let mut texts = events.map(|event| text_in(&event).to_owned()).filter(|text| !text.is_empty());
        assert_eq!(texts.next().unwrap(), "ab");
        stage.vendor.set_released(true);
        assert_eq!(texts.collect::<String>(), "cdef");
    }
}

#[test]
fn keep_alives_flow_for_as_long_as_a_tool_runs_and_sigterm_waits_for_the_answer() {
    let is_released = Arc::new(AtomicBool::new(false));
    let released = Arc::clone(&is_released);
    let slow = Origin::plain(move |_, peer| {
        wait_until("the test releases the tool", || released.load(SeqCst));
        peer.reply(200, "", "")
    });
    let stage =
        Stage::bare(&format!("[plugins.net]\nsource = '${{GUESTS}}/net.wasm'\nhttp = ['{}']", slow.url));
    let mut server = stage.site.serve();
    let fetch = json!(["net_fetch", {"url": slow.url}]);
    let mut clients: Vec<_> = Api::ALL.into_iter().map(|api| Client::new(&server, api, true)).collect();
    clients.iter_mut().for_each(|client| _ = client.write(json!([{"calls": [fetch]}, {"recite": true}])));
    // This one's call runs before the upstream is asked anything.
    let mut deferring = Client::new(&server, Api::Anthropic, true);
    let asked = deferring.say(json!([{"calls": [fetch, call("ask", "a")]}, {"recite": true}]));
    clients.push(deferring.write_results(&asked).clone());

    let mut streams: Vec<_> = clients.iter().map(|client| events(client.open().into_body())).collect();
    for stream in &mut streams {
        // The upstream's own `response.in_progress` is the first.
        let is_keep_alive = |event: &Value| *event == "keep-alive" || event["type"] == "response.in_progress";
        assert!(stream.filter(is_keep_alive).nth(2).is_some());
    }
    server.terminate();
    server.wait_for_log("stopping");
    is_released.store(true, SeqCst);
    for stream in streams {
        assert!(
            stream.map(|event| text_in(&event).to_owned()).collect::<String>().contains(r#""status":200"#)
        );
    }
    assert!(server.wait_for_exit().success());
}
