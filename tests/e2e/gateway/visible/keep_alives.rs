//! A waiting stream has the keep-alives that each API's clients count.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::doors::support::{RAW, mark};
use crate::gateway::assemble;
use crate::gateway::faults::script::*;

/// Reads two keep-alives, calls `release`, and checks the whole stream.
fn assert_kept_alive(session: &mut Session, release: impl FnOnce()) {
    let from = session.from;
    let is_keep_alive = |event: &Value| {
        pick(from, [event["type"] == "ping", *event == ":", event["type"] == "response.in_progress"])
    };
    let (mut stream, mut events) = (session.watch(), Vec::new());
    while events.iter().filter(|event| is_keep_alive(event)).count() < 2 {
        let event = stream.next().expect("the stream ended while the host waited");
        assert!(from == Chat || event != ":", "this API's clients do not count comments");
        events.push(event);
    }
    release();
    events.extend(stream);
    events.retain(|event| *event != ":");
    // The assembler insists on one `response.created` first, one id, and numbers without gaps.
    let reply = assemble::reply(from, &events);
    assert_has(&reply.to_string(), &["Done."]);
    if from == Responses {
        session.client.history.clear();
        session.set(json!({"previous_response_id": reply["id"]})).ask();
        assert_eq!(session.last_sent().said(), "Done.");
    }
}

#[test]
fn a_stream_is_kept_alive_while_a_tool_a_deferred_call_or_a_later_round_is_awaited() {
    Host::with("", RAW).streamed_pairs(any_pair, |session| {
        let case = |awaited| (format!("{:?} on {:?}, {awaited}", session.from, session.to), awaited);
        each_case(["tool", "deferred call", "later round"].map(case), |awaited| {
            let mut session = session.another();
            let (word, site) = (format!("go{}", session.number), &session.host.site);
            let (slow, is_released) =
                (call("raw_say", json!({"wait_for": word})), Arc::<AtomicBool>::default());
            session.write_question();
            match awaited {
                "tool" => _ = session.play(turn([slow])),
                // This call runs before the upstream is asked, so the host must open the stream by itself.
                "deferred call" => {
                    let asked = session.play(turn([slow, ask("a")])).send().ok();
                    session.client.write_results(&asked);
                }
                _ => {
                    _ = session
                        .play(turn([echo("one")]))
                        .play(Reply::Held(Arc::clone(&is_released), turn([text("Done.")])))
                }
            }
            assert_kept_alive(&mut session, || {
                is_released.store(true, SeqCst);
                mark(site, &word);
            });
        });
    });
}
