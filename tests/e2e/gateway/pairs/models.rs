//! A conversation goes on after a change of model, and so of API.

use serde_json::json;

use super::{asking_to_think, name, recite};
use crate::gateway::{Api, Client, Stage, assert_has, call, runs};

#[test]
fn another_model_takes_over_between_a_call_and_its_result() {
    let stage = Stage::one_api_each("", "");
    let server = stage.site.serve();
    for (client, first) in Client::pairs(&server) {
        for second in Api::ALL.into_iter().filter(|second| *second != first) {
            let (key, mut client) =
                (format!("{}-{second:?}", name(&client)), asking_to_think(client.clone()));
            let asked = client.say(json!([
                {"think": true, "text": "So.", "calls": [call("echo", "earlier")]},
                {"think": true, "calls": [call("net_count", &key), call("ask", "a")]},
                {"recite": true},
            ]));
            let results = ["earlier", "\n1\n", "theirs"];
            client.settings["model"] = second.only_model().into();
            assert_has(&client.write_results(&asked).send().ok().text(), &results);
            let sent = stage.vendor.take_bodies().pop().unwrap().to_string();
            assert!(!sent.contains("Hmm"), "{key} got another model's reasoning: {sent}");

            client.settings["model"] = first.only_model().into();
            let last = client.say(recite());
            assert_has(&last.text(), &results);
            assert_has(last.header("toolcell-history"), &["restored=2, missing=0"]);
            assert_eq!(runs(&server, &key), 1);
        }
    }
}

#[test]
fn a_conversation_without_its_records_goes_on_with_any_model() {
    let stage = Stage::one_api_each("", "");
    let server = stage.site.serve();
    for (client, _) in Client::pairs(&server) {
        let (key, mut client) = (name(&client), asking_to_think(client));
        let asked = client.say(json!([
            {"think": true, "text": "So.", "calls": [call("echo", &key)]},
            {"think": true, "calls": [call("net_count", "lost"), call("ask", "a")]},
        ]));
        client.write_results(&asked);
        for next in Api::ALL {
            // Each user has a journal of their own.
            let stranger = client.clone().with_header("toolcell-user", next.only_model());
            let answer = stranger.with("model", next.only_model().into()).say(recite());
            assert_eq!(answer.text(), "Results: theirs", "{key} to {next:?}");
            assert_has(answer.header("toolcell-history"), &["restored=0, missing=1"]);
        }
    }
    assert_eq!(runs(&server, "lost"), 0);
}

#[test]
fn previous_response_id_holds_a_conversation_across_three_models() {
    let stage = Stage::one_api_each("", "");
    let server = stage.site.serve();
    for number in 0..27 {
        let models = [number % 3, number / 3 % 3, number / 9].map(|at| Api::ALL[at]);
        let mut client =
            asking_to_think(Client::between(&server, Api::Responses, models[0], number % 2 == 0));
        let key = format!("{models:?}");
        client.settings["instructions"] = "Only for the first request.".into();
        let asked = client.say(json!([
            {"think": true, "calls": [call("echo", "earlier")]},
            {"think": true, "calls": [call("net_count", &key), call("ask", "a")]},
            {"think": true, "text": "Noted."},
        ]));
        client.settings.as_object_mut().unwrap().shift_remove("instructions");
        let after = |id: &serde_json::Value, upstream: Api| {
            let client = Client { history: Vec::new(), ..client.clone() };
            client.with("previous_response_id", id.clone()).with("model", upstream.only_model().into())
        };
        let noted = after(&asked.body["id"], models[1]).write_results(&asked).send().ok();
        assert_eq!(
            (noted.text().as_str(), &noted.body["previous_response_id"]),
            ("Noted.", &asked.body["id"]),
            "{key}"
        );
        let last = after(&noted.body["id"], models[2]).say(recite());
        assert_has(&last.text(), &["earlier", "\n1\n", "theirs"]);
        assert_eq!(runs(&server, &key), 1);
        let sent = stage.vendor.take_bodies().pop().unwrap().to_string();
        assert!(!sent.contains("Only for the first"), "{key}: {sent}");
    }
}
