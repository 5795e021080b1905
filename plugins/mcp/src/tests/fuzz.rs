use fastrand::Rng;

use super::*;

/// A result that would do for every method, so that a damaged one still gets far.
const RESULT: &str = r#"{"supportedVersions":["2026-07-28"],"protocolVersion":"2025-11-25","serverInfo":{"name":"é a"},
    "tools":[{"name":"a","inputSchema":{"properties":{"a":{"type":"string","x-mcp-header":"A"}}}}],
    "content":[{"type":"text","text":"\ud83d\ude00"},{"type":"resource","resource":{"uri":"a:b","blob":"YWI="}}],
    "structuredContent":{"a":1}}"#;
const PIECES: [&str; 9] = ["\"", "\\", "\\ud8", "é", "null", "[", "}", "\n\n", "1e999"];

fn damaged(rng: &mut Rng, text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    for _ in 0..rng.usize(..3) {
        let at = rng.usize(..bytes.len());
        let end = (at + rng.usize(..4)).min(bytes.len());
        bytes.splice(at..end, PIECES[rng.usize(..PIECES.len())].bytes());
    }
    bytes
}

#[test]
fn no_server_causes_a_panic_or_gets_a_call_again_that_it_may_have_run() {
    let (mut successes, mut retries) = (0, 0);
    for seed in 0..2000 {
        let mut rng = Rng::with_seed(seed);
        let statuses = Rc::new(RefCell::new(Vec::new()));
        let of_calls = Rc::clone(&statuses);
        serve(move |seen| {
            let status = [200, 200, 200, 200, 202, 400, 404, 500][rng.usize(..8)];
            of_calls.borrow_mut().extend((seen.method() == "tools/call").then_some(status));
            let answer = seen.answer(RESULT.replace('\n', ""));
            let response = HttpResponse::new(status).header("mcp-session-id", "s");
            match rng.bool() {
                true => response.body(damaged(&mut rng, &answer)),
                false => response
                    .header("content-type", "text/event-stream")
                    .body(damaged(&mut rng, &format!("data: {answer}\n\n"))),
            }
        });
        successes += usize::from(discover().is_ok());
        successes += usize::from(call([STATELESS, SESSIONS][seed as usize % 2]).is_ok());
        match statuses.borrow()[..] {
            [] | [_] => {}
            [400 | 404, _] => retries += 1,
            ref others => panic!("seed {seed}: {others:?}"),
        }
    }
    assert!(successes > 300 && retries > 10, "{successes} {retries}");
}
