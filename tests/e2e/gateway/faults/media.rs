//! Images and documents, in a user's message and in results.

use serde_json::{Value, json};

use super::script::*;
use crate::doors::support::RAW;

const PDF: &str = "JVBERi0xLjQKJSVFT0YK";

#[test]
fn an_inline_image_is_converted_and_a_link_is_passed_on_unfetched() {
    let host = Host::new();
    let link = host.origin().at("/cat.png");
    host.pairs(translated, |mut session| {
        let from = session.from;
        session
            .write(json!([image_part(from, &png_url()), text_part(from, "Which?"), image_part(from, &link)]))
            .send()
            .ok();
        let sent = session.last_sent();
        let expected =
            [image_part(sent.api, &png_url()), text_part(sent.api, "Which?"), image_part(sent.api, &link)];
        assert_eq!(without(&sent.history()[0]["content"], &["cache_control", "detail"]), json!(expected));
    });
    assert_lacks(&host.origin().lines().concat(), &["cat.png"]);
}

#[test]
fn an_inline_pdf_is_converted_and_a_text_document_becomes_text() {
    let url = format!("data:application/pdf;base64,{PDF}");
    let pdf = |api| match api {
        Messages => {
            json!({"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": PDF}})
        }
        Chat => json!({"type": "file", "file": {"filename": "a.pdf", "file_data": url}}),
        Responses => json!({"type": "input_file", "filename": "a.pdf", "file_data": url}),
    };
    Host::new().pairs(translated, |mut session| {
        session.write(json!([pdf(session.from)])).send().ok();
        let (sent, names) = (session.last_sent(), ["cache_control", "filename", "title"]);
        assert_eq!(without(&sent.history()[0]["content"][0], &names), without(&pdf(sent.api), &names));
        assert_eq!(sent.raw.contains("\"filename\""), sent.api != Messages, "OpenAI needs a name");
        if session.from == Messages {
            let source = json!({"type": "text", "media_type": "text/plain", "data": "The minutes."});
            session.write(json!([{"type": "document", "source": source}])).send().ok();
            assert_has(session.last_sent().all("user").last().unwrap(), &["The minutes."]);
        }
    });
}

/// Has the model call `ask` three times, and answers the first and the last call with an image.
fn return_images(session: &mut Session) -> Sent {
    let (from, ids) = (session.from, session.play(turn([ask("a"), ask("b"), ask("c")])).ask().call_ids());
    let picture = json!([text_part(from, "A picture."), image_part(from, &png_url())]);
    let entries = ids
        .iter()
        .zip([picture.clone(), "Words.".into(), picture])
        .map(|(id, content)| result_entry(from, id, content));
    if from == Messages {
        session.write(Value::from_iter(entries.map(|mut entry| entry["content"][0].take())));
    } else {
        session.client.history.extend(entries);
    }
    session.send().ok();
    session.last_sent()
}

/// The first and the last of the three calls in `sent` had an image in their results.
#[track_caller]
fn assert_images_arrive(sent: &Sent, kinds_inside: &[&str]) {
    let (outline, ids) = (sent.outline(), sent.call_ids());
    assert_eq!(sent.all("image"), [png_url(), png_url()]);
    assert_eq!(sent.raw.matches(&png()).count(), 2, "an image was also sent as text");
    let kinds: Vec<_> = outline[4..].iter().map(|line| line.split(':').next().unwrap()).collect();
    if sent.api != Chat {
        return assert_eq!(kinds, kinds_inside);
    }
    assert_eq!(
        Vec::from_iter(sent.history()[2..].iter().map(|entry| &entry["role"])),
        ["tool", "tool", "tool", "user"]
    );
    let last = sent.history().last().unwrap().to_string();
    assert_has(&last, &[&ids[0], &ids[2], &png()]);
    assert_lacks(&last, &[&ids[1]]);
}

#[test]
fn an_image_in_the_clients_result_reaches_the_model_as_an_image() {
    Host::new().pairs(
        |from, to| from != Chat && from != to,
        |mut session| {
            assert_images_arrive(
                &return_images(&mut session),
                &["result", "image", "result", "result", "image"],
            );
        },
    );
}

fn drawing() -> Part {
    call("raw_say", json!({"content": [{"image": ["image/png", png()]}]}))
}

#[test]
fn an_image_in_the_hosts_result_reaches_the_model_as_an_image() {
    Host::with("", RAW).pairs(translated, |mut session| {
        session.play(turn([drawing(), echo("Words."), drawing()])).ask();
        let mut sent = session.last_sent();
        // The calls' own arguments hold the image too.
        sent.raw = sent.raw.replacen(&png(), "", 2);
        assert_images_arrive(&sent, &["result", "image", "result", "result", "image"]);
    });
}

#[test]
fn a_model_without_eyes_gets_a_note_for_a_results_image_and_the_user_gets_a_refusal() {
    Host::with("images = false", RAW).pairs(translated, |mut session| {
        session.play(turn([drawing()])).ask();
        let mut requests = vec![session.last_sent()];
        if session.from != Chat {
            requests.push(return_images(&mut session));
        }
        for sent in requests {
            assert_eq!(sent.all("image"), [""; 0]);
            let Some(Item::Result { text, .. }) = sent.items().pop() else { panic!("{}", sent.raw) };
            assert!(text.contains("image") && !text.contains(&png()), "{text}");
        }
        session.write(json!([image_part(session.from, &png_url())])).send().fails(400, "image");
        assert_eq!(session.sent().len(), 0);
    });
}

#[test]
fn a_result_with_what_the_upstream_cannot_read_does_not_stop_the_conversation() {
    Host::new().pairs(
        |from, to| from != Chat && from != to,
        |mut session| {
            let (from, id) = (session.from, session.play(turn([ask("a")])).ask().call_ids().remove(0));
            let stored = match from {
                Messages => json!({"type": "image", "source": {"type": "file", "file_id": "file_1"}}),
                _ => json!({"type": "input_image", "file_id": "file_1"}),
            };
            session.push(result_entry(from, &id, json!([text_part(from, "Words."), stored]))).send().ok();
            let sent = session.last_sent();
            assert_eq!(sent.all("image"), [""; 0]);
            assert_has(&sent.all("result")[0], &["Words.", "image"]);
        },
    );
}

#[test]
fn a_search_result_of_the_clients_becomes_text_with_its_source() {
    Host::new().pairs(out_of(Messages), |mut session| {
        let id = session.play(turn([ask("a")])).ask().call_ids().remove(0);
        let found = json!({"type": "search_result", "source": "https://a.test/", "title": "Page A", "content": [text_part(Messages, "Words.")]});
        session.push(result_entry(Messages, &id, json!([found]))).send().ok();
        assert_has(&session.last_sent().all("result")[0], &["https://a.test/", "Page A", "Words."]);
    });
}
