//! Programs that misbehave, and crowds of programs.

use serde_json::json;

use super::{ECHO, RAW, calls_of, run, site};
use crate::gateway::assert_has;
use crate::harness::begin_call_with;
use crate::hostile::watched::{Watched, finish};

const HEALTHY: &str = "[plugins.healthy]\nsource = '${GUESTS}/probe.wasm'\ntools = ['sleep']\n";

#[test]
fn each_hostile_program_ends_in_its_error_and_leaves_the_host_as_it_was() {
    let site = site(&format!("concurrency = 1\n{HEALTHY}{ECHO}"), "limits = { fuel = 3_000_000_000 }");
    let server = site.serve();
    server.call("code", json!({"code": "print(await echo(text='warm'))"})).expect("ok");
    let host = Watched::of(server);
    let swallowing =
        "while True:\n    try:\n        await echo(text='a')\n    except BaseException:\n        pass";
    for (program, code, words) in [
        ("while True: pass", "out_of_fuel", "computing budget"),
        ("hoard = []\nwhile True: hoard.append(bytearray(1 << 20))", "out_of_memory", "MemoryError"),
        ("def down(): down()\ndown()", "tool_error", "RecursionError"),
        (
            "def down(): return sum(down() for _ in [1])\nimport sys\nsys.setrecursionlimit(10**6)\ndown()",
            "crashed",
            "recursed too deeply",
        ),
        ("await echo(text=[[]] * 200_000)", "tool_error", "invalid_input: The input cannot be read"),
        ("await tools.code(code='')", "tool_error", "cannot call its own tools"),
        ("while True: print('flood' * 100)", "invalid_output", "kept writing"),
        ("while True: print('flood' * 1_000_000)", "invalid_output", "kept writing"),
        ("while True: await echo(text='a')", "rate_limited", "The limit of 256 calls"),
        ("await asyncio.gather(*(echo(text='a') for _ in range(2000)))", "rate_limited", "more calls"),
        (swallowing, "rate_limited", "1-256 echo ok"),
    ] {
        let outcome =
            host.case("code", json!({"code": format!("print('begun')\n{program}"), "fresh": true}), code);
        assert_has(&outcome.text(), &["begun\n", words]);
        assert!(outcome.text().len() < 300_000 && calls_of(&outcome).len() <= 256);
    }
    host.case("code", json!({"code": "print(1)"}), "ok");
}

#[test]
fn the_inputs_that_wait_for_their_turn_are_bounded() {
    let site = site(RAW, "");
    let program =
        "await asyncio.gather(raw_act(wait_for='never'), *(raw_act(pad='x' * 4_000_000) for _ in range(9)))";
    let outcome = run(&site.serve(), program).expect("tool_error");
    // The program cancels its calls one by one, so the second may get its turn and be listed apart.
    assert_has(&outcome.text(), &["overloaded: The unfinished calls have 32 MiB", "-9 not run."]);
}

/// The second host has room for few programs, and no slot for their calls.
#[test]
fn two_hundred_programs_at_once_all_finish() {
    for settings in ["", "concurrency = 4\nmemory = '1GiB'"] {
        let site = site(&format!("{settings}\n{HEALTHY}{ECHO}"), "");
        let server = site.serve();
        let begin = |n: usize| {
            let program =
                format!("n = {n}\nprint(*await asyncio.gather(healthy_sleep(ms=200), echo(text=str(n))))");
            let conversation = format!("Toolcell-Conversation: c{n}\r\n");
            begin_call_with(server.address, &conversation, "code", &json!({"code": program})).unwrap()
        };
        for (n, call) in Vec::from_iter((0..200).map(begin)).into_iter().enumerate() {
            assert_eq!(finish(call).expect("ok").text(), format!("awake {n}\n"));
        }
    }
}
