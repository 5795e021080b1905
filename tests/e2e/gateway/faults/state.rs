//! `previous_response_id` and `item_reference`, on upstreams that keep no state.

use serde_json::json;

use super::script::*;

fn from_responses(from: Api, _: Api) -> bool {
    from == Responses
}

/// Forgets the history, and names `answer` in its place.
fn continuing<'a, 'b>(session: &'a mut Session<'b>, answer: &Answer) -> &'a mut Session<'b> {
    session.client.history.clear();
    session.set(json!({"previous_response_id": answer.body["id"]}))
}

#[test]
fn a_previous_response_is_expanded_to_the_whole_history_but_for_its_instructions() {
    Host::new().pairs(from_responses, |mut session| {
        session
            .set(json!({"instructions": "Be brief."}))
            .play(turn([think("Hm.", "seal-1"), echo("hidden")]));
        let asked =
            session.play(turn([text("Asking."), ask("a"), echo("deferred")])).write("First.").send().ok();
        let answer = continuing(&mut session, &asked).set(json!({"instructions": null})).answer(&asked);
        let last = continuing(&mut session, &answer).write("Second.").send().ok();
        assert_eq!(last.body["previous_response_id"], answer.body["id"]);
        let sent = session.last_sent();
        assert_eq!((sent.body.get("previous_response_id"), sent.all("system").len()), (None, 0));
        let mut results = sent.all("result");
        results.sort();
        assert_eq!(results, ["deferred", "hidden", "theirs"]);
        assert_eq!(
            (sent.all("user"), sent.said()),
            (vec!["First.".into(), "Second.".into()], "Asking.Done.".into())
        );
        assert_eq!(sent.seals(), [""; 0], "a signature is bound to the instructions");
    });
}

#[test]
fn a_previous_responses_reasoning_goes_back_under_the_same_instructions() {
    Host::new().pairs(from_responses, |mut session| {
        session
            .set(json!({"instructions": "Be brief."}))
            .play(turn([think("One.", "seal-1"), echo("hidden")]));
        let asked = session.play(turn([think("Two.", "seal-2"), ask("a")])).ask();
        let answer = continuing(&mut session, &asked).answer(&asked);
        continuing(&mut session, &answer).ask();
        let sent = session.last_sent();
        assert_eq!(sent.all("thinking"), ["One.", "Two."]);
        assert_eq!(sent.seals(), &["seal-1", "seal-2"][..pick(session.to, [2, 0, 2])]);
    });
}

#[test]
fn two_continuations_of_one_response_do_not_see_each_other() {
    Host::new().pairs(from_responses, |mut session| {
        let first = session.write("First.").send().ok();
        let branches = ["Left.", "Right."]
            .map(|words| (words, continuing(&mut session, &first).write(words).send().ok()));
        for (words, answer) in branches {
            continuing(&mut session, &answer).write("Last.").send().ok();
            assert_eq!(session.last_sent().all("user"), ["First.", words, "Last."]);
        }
    });
}

#[test]
fn the_upstreams_own_id_is_used_only_if_it_said_that_it_stores() {
    Host::new().pairs(
        |from, to| from == Responses && to == Responses,
        |session| {
            for store in [json!(true), json!(false), json!(null)] {
                let (mut session, fields) = (session.another(), json!({"store": store}));
                let last = turn([text("Yes.")]).with(fields.clone());
                let first = session
                    .play(turn([echo("hidden")]).with(fields))
                    .play(last.clone())
                    .write("First.")
                    .send()
                    .ok();
                continuing(&mut session, &first).write("Second.").send().ok();
                let sent = session.last_sent();
                assert_eq!(
                    sent.body["previous_response_id"].as_str(),
                    (store == true).then_some(last.id.as_str())
                );
                assert_eq!(sent.all("user"), &["First.", "Second."][usize::from(store == true)..]);
            }
        },
    );
}

#[test]
fn a_previous_response_is_continued_across_changes_of_model() {
    Host::new().pairs(from_responses, |session| {
        for other in Api::ALL.into_iter().filter(|api| *api != session.to) {
            let (mut session, order) = (session.another(), [session.to, session.to, other, session.to]);
            let mut said = Vec::new();
            for (at, to) in order.into_iter().enumerate() {
                let (words, stored) = (format!("Turn {at}."), json!({"store": true}));
                session.switch_to(to).play(
                    turn([think("Hm.", pick(to, ["seal-m", "", "seal-r"])), echo(&words)])
                        .with(stored.clone()),
                );
                let answer =
                    session.play(turn([text("Yes.")]).with(stored)).write(words.as_str()).send().ok();
                said.push(words);
                let sent = session.last_sent();
                if at >= 2 {
                    assert_eq!(
                        (sent.all("user"), sent.all("result")),
                        (said.clone(), said.clone()),
                        "{order:?}"
                    );
                    assert_eq!(sent.body.get("previous_response_id"), None);
                    assert_lacks(&sent.raw, pick(to, [&["seal-r"][..], &["seal-"], &["seal-m"]]));
                }
                continuing(&mut session, &answer);
            }
        }
    });
}

#[test]
fn only_the_user_and_caller_who_got_a_response_can_continue_it() {
    let callers = "[callers.a]\nkey = 'a'\ntools = ['*']\n[callers.b]\nkey = 'b'\ntools = ['*']";
    Host::with("", callers).pairs(from_responses, |mut session| {
        let first = session.header("x-api-key", "a").header("toolcell-user", "alice").ask();
        session.sent();
        continuing(&mut session, &first).write("Next.");
        let (mut nameless, mut unknown) = (session.clone(), session.clone());
        nameless.client.headers.retain(|(name, _)| *name != "toolcell-user");
        unknown.set(json!({"previous_response_id": "resp_unknown"}));
        for other in [
            session.clone().header("toolcell-user", "bob"),
            session.clone().header("x-api-key", "b"),
            &mut nameless,
            &mut unknown,
        ] {
            other.send().fails(400, "not found");
        }
        assert_eq!(session.sent().len(), 0);
        session.send().ok();
    });
}

#[test]
fn a_response_that_the_client_asked_not_to_store_cannot_be_continued() {
    Host::new().pairs(out_of(Responses), |mut session| {
        let first = session.set(json!({"store": false})).ask();
        continuing(&mut session, &first).write("Next.").send().fails(400, "not found");
    });
}

#[test]
fn a_reference_to_an_item_is_replaced_with_the_item() {
    Host::new().pairs(from_responses, |mut session| {
        let asked = session
            .play(turn([echo("hidden")]))
            .play(turn([think("Hm.", "seal-1"), text("Asking."), ask("a")]))
            .ask();
        for item in &mut session.client.history[1..] {
            *item = json!({"type": "item_reference", "id": item["id"]});
        }
        session.answer(&asked);
        let sent = session.last_sent();
        assert_eq!(
            (sent.said(), sent.all("result")),
            ("Asking.".into(), vec!["hidden".into(), "theirs".into()])
        );
    });
}

#[test]
fn a_chain_that_has_grown_past_any_models_context_is_refused() {
    let host = Host::with("", "[gateway]\njournal_size = '256MiB'");
    let (server, question) = (host.site.serve(), "a".repeat(22 << 20));
    let mut session = host.session(&server, Responses, Responses, false);
    session.set(json!({"store": true}));
    // The upstream keeps these, so no request holds more than one question.
    for _ in 0..3 {
        let answer =
            session.play(turn([text("Go on.")]).with(json!({"store": true}))).write(&*question).send().ok();
        continuing(&mut session, &answer);
    }
    session.switch_to(Chat).write("Next.").send().fails(413, "is over 64 MiB");
}
