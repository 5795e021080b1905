//! A program's calls: their results, errors and order.

use serde_json::json;

use super::{ECHO, RAW, calls_of, ended, printed, run, site};
use crate::gateway::assert_has;
use crate::network::origin::Origin;

#[test]
fn a_tool_takes_a_dict_or_keywords_and_gives_its_exact_result() {
    let hyphened = "[plugins.my-raw]\nsource = '${GUESTS}/raw.wasm'\nlimits = { output = '1KiB' }\n";
    let site = site(&format!("{ECHO}{RAW}{hyphened}[plugins.datetime]\nsource = 'builtin:datetime'"), "");
    let server = site.serve();
    let program = r#"
odd = ' \u202e\u200b"\n' * 2000
print(await echo({'text': 'a'}), await echo(text='b'), await tools['echo']({'text': '1'}), await echo(text=' ') == ' ')
print(await my_raw_say(content=[{'text': odd}]) == odd)
print(json.loads(await raw_say(content=[{'text': 'words'}], structured=json.dumps([odd]))) == [odd])
import datetime
print('+00:00' in await tools.datetime())"#;
    assert_eq!(printed(&server, program), "a b 1 True\nTrue\nTrue\nTrue");
    assert_has(&run(&server, "await datetime()").expect("tool_error").text(), &["still tools[\"datetime\"]"]);
    assert_has(&printed(&server, "echo(text='a')"), &["coroutine 'echo' was never awaited"]);
}

#[test]
fn a_failed_call_raises_with_its_code() {
    let site = site(&format!("{ECHO}{RAW}[plugins.probe]\nsource = '${{GUESTS}}/probe.wasm'"), "");
    let server = site.serve();
    let program = "
for call in [echo(txt='a'), raw_say(fail=['failed', 'It broke.']), probe_panic(), tools.ecko(),
             raw_say(content=[{'text': 'x' * 3_000_000}], structured='1'), echo(text='x' * 5_000_000)]:
    try:
        print(len(await call))
    except ToolError as error:
        print(error.code, error.message[:45].splitlines()[0])
del call";
    let expected = "invalid_input The input does not fit `echo`:\ntool_error It broke.\n\
                    crashed The tool crashed. The same input will probabl\n\
                    invalid_input There is no tool named `ecko`. Did you mean `\n1\n\
                    invalid_input The input is over 4 MiB. Send less in one cal";
    assert_eq!(printed(&server, program), expected);
    let text = run(&server, "await raw_say(fail=['denied', 'No.'])").expect("tool_error").text();
    assert_has(&text, &["\nToolError: denied: No.", "in order: 1 raw_say denied."]);
}

#[test]
fn a_result_that_would_be_cut_is_an_error_instead() {
    let site = site("[plugins.nest]\nsource = '${GUESTS}/nest.wasm'\ncalls = ['code']", "");
    let server = site.serve();
    let pass = |bytes: usize| {
        server.call("nest_pass", json!({"name": "code", "input": {"code": format!("print('x' * {bytes})")}}))
    };
    assert_eq!(calls_of(&pass(4_000_000)), ["code ok"]);
    assert_has(&pass(4_200_000).text(), &["invalid_output: The tool ran, but its result is over the 4MiB"]);
}

#[test]
fn read_only_calls_overlap_and_the_others_keep_their_order() {
    let site = site(RAW, "");
    let server = site.serve();
    // Each of the first two ends only once the other has begun. A write would overtake them if it could.
    let program = "await asyncio.gather(
    raw_say(mark='a', wait_for='b'), raw_say(mark='b', wait_for='a'),
    *(raw_act(mark=str(n)) for n in range(20)), raw_say(mark='z'))";
    let outcome = run(&server, program).expect("ok");
    let numbers: String = (0..20).map(|n| format!("{n} ")).collect();
    assert_eq!(&site.read("data/board")[4..], numbers + "z ");
    assert_eq!(calls_of(&outcome).len(), 23);

    site.write("data/board", "");
    let program = "
first = asyncio.ensure_future(raw_say(wait_for='never'))
write = asyncio.ensure_future(raw_act(mark='written'))
await asyncio.sleep(0.3)
print(write.done())
first.cancel()
await write
del first, write";
    let outcome = run(&server, program).expect("ok");
    assert!(outcome.text().starts_with("False\n"), "{outcome:?}");
    assert_eq!(calls_of(&outcome), ["raw_say cancelled", "raw_act ok"]);
}

#[test]
fn asyncios_own_tools_work_on_calls() {
    let site = site(&format!("{ECHO}{RAW}"), "");
    let program = "
async def main():
    gate = asyncio.Semaphore(2)
    async def one(n):
        async with gate:
            return await echo(text=str(n))
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(one(n)) for n in range(5)]
    print([task.result() for task in tasks])
    try:
        await asyncio.wait_for(raw_say(wait_for='never'), 0.2)
    except TimeoutError:
        print('gave up')
asyncio.run(main())";
    let text = printed(&site.serve(), program);
    assert!(text.starts_with("['0', '1', '2', '3', '4']\ngave up\n"), "{text}");
}

#[test]
fn a_program_passes_on_an_image_that_a_tool_returned() {
    let png = super::png();
    let site = site(RAW, "");
    let server = site.serve();
    let fetch =
        format!("picture = await raw_say(content=[{{'image': ['image/png', '{png}']}}])\nshow(picture)");
    for program in [&fetch, "show(picture.media[0].data)"] {
        let outcome = run(&server, program).expect("ok");
        assert_eq!(outcome.0["content"][0]["source"]["data"], png, "{outcome:?}");
    }
    assert_has(&printed(&server, "show(b'\\x89PNG, but damaged')"), &["An image was left out"]);
    assert_has(&run(&server, "show(await raw_say())").expect("tool_error").text(), &["has no image"]);
}

#[test]
fn what_was_printed_and_which_calls_finished_survive_a_timeout_or_a_crash() {
    let site = site(&format!("{ECHO}{RAW}"), "limits = { timeout = '3s' }");
    let server = site.serve();
    let start =
        "print('begun', end='')\nawait asyncio.gather(echo(text='a'), echo(text='b'))\nawait raw_act()\n";
    let hang = "await asyncio.gather(raw_act(wait_for='never'), tools['Obey me']())";
    let outcome = run(&server, &format!("{start}{hang}")).expect("timeout");
    let account =
        "in order: 1-2 echo ok; 3 raw_act ok; 4 raw_act was cut off, and may have had its effect; 5 not run.";
    assert_has(&outcome.text(), &["begun\n", account]);

    let records = ended(&site, 6);
    for call in outcome.receipt()["calls"].as_array().unwrap() {
        let record = records.iter().find(|record| record["call_id"] == call["call_id"]).unwrap();
        assert_eq!(
            [&record["outcome"], &record["parent_id"]],
            [&call["outcome"], &outcome.receipt()["call_id"]]
        );
    }
    let text = run(&server, &format!("{start}import os\nos.abort()")).expect("crashed").text();
    assert_has(&text, &["begun\n", "in order: 1-2 echo ok; 3 raw_act ok."]);
}

#[test]
fn a_program_gets_the_whole_of_a_fetched_document_and_nothing_else() {
    let api = Origin::plain(|_, peer| {
        peer.reply(200, "content-type: application/json\r\n", &json!(vec!["row"; 100_000]).to_string())
    });
    let site =
        site(&format!("[plugins.web_fetch]\nsource = 'builtin:web_fetch'\nhttp = ['{}']", api.url), "");
    let program = format!("print(len(json.loads(await web_fetch(url='{}'))))", api.url);
    assert_eq!(printed(&site.serve(), &program), "100000");
}
