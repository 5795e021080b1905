//! Usage gives both the size of the context and the cost of all rounds, and the rounds' texts stay apart.

use serde_json::json;

use crate::gateway::faults::script::*;

/// Four hidden rounds and an answer, in a conversation of about 60,000 tokens.
fn five_rounds(session: &mut Session) -> Answer {
    for round in 0..5 {
        let tokens = Tokens {
            fresh: 100 + round,
            read: 60_000 + round,
            written: 10,
            output: 20 + round,
            reasoning: 5,
        };
        session.play(turn([if round < 4 { echo("one") } else { text("Yes.") }]).counting(tokens));
    }
    session.ask()
}

#[test]
fn messages_gets_the_sums_and_an_iteration_for_each_round() {
    Host::new().pairs(|from, _| from == Messages, |mut session| {
        let counts = |fresh, read, written, output| {
            json!({"input_tokens": fresh, "cache_read_input_tokens": read, "cache_creation_input_tokens": written, "output_tokens": output})
        };
        let rounds = (0..5).map(|round| with(counts(100 + round, 60_000 + round, 10, 20 + round), &json!({"type": "message"})));
        let expected = with(counts(510, 300_010, 50, 110), &json!({"iterations": Vec::from_iter(rounds)}));
        assert_eq!(without(&five_rounds(&mut session).body["usage"], &["server_tool_use", "output_tokens_details"]), expected);
    });
}

#[test]
fn openai_gets_the_last_rounds_input_and_the_sums_apart() {
    Host::new().pairs(|from, _| from != Messages, |mut session| {
        let reasoning = if session.to == Messages { 0 } else { 25 };
        let from = session.from;
        let counts = |fresh, read, written| {
            turn([]).counting(Tokens { fresh, read, written, output: 110, reasoning }).whole(from)["usage"].take()
        };
        let expected = with(counts(104, 60_004, 10), &json!({"all_rounds": counts(510, 300_010, 50)}));
        assert_eq!(without(&five_rounds(&mut session).body["usage"], &["server_tool_use"]), expected);
    });
}

#[test]
fn a_later_rounds_text_starts_a_new_paragraph_only_if_text_was_shown_before() {
    Host::new().pairs(any_pair, |mut session| {
        for parts in [
            vec![echo("a")],
            vec![text("One."), echo("b")],
            vec![echo("c")],
            vec![text("Two"), text("."), echo("d")],
            vec![text("Three.")],
        ] {
            session.play(turn(parts));
        }
        assert_eq!(session.ask().said(), "One.\n\nTwo.\n\nThree.");
        assert_has(session.ask().header("toolcell-history"), &["restored=1, missing=0"]);
        assert_eq!(session.last_sent().said(), "One.Two.Three.", "the model gets its own words back");
    });
}
