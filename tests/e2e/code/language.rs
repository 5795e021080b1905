//! The Python that a program finds.

use serde_json::json;

use super::{printed, run, site};
use crate::gateway::assert_has;

#[test]
fn the_standard_library_that_models_reach_for_works() {
    let site = site("", "");
    let server = site.serve();
    for (program, expected) in [
        (
            "from datetime import datetime\nfrom zoneinfo import ZoneInfo, available_timezones\n\
             print(datetime(2024, 7, 1, tzinfo=ZoneInfo('Europe/Paris')).astimezone(ZoneInfo('Asia/Kathmandu')))\n\
             print('UTC' in available_timezones(), datetime.strptime('3 May 2021', '%d %B %Y').date())",
            "2024-07-01 03:45:00+05:45\nTrue 2021-05-03",
        ),
        (
            "import csv, io\nprint(list(csv.DictReader(io.StringIO('a,b\\r\\n1,\"x,y\"'))))",
            "[{'a': '1', 'b': 'x,y'}]",
        ),
        ("from decimal import Decimal as D\nprint(D('0.1') + D('0.2'))", "0.3"),
        (
            "import sqlite3\nprint(sqlite3.connect(':memory:').execute('select sum(value) from json_each(?)', ['[1,2]']).fetchone())",
            "(3,)",
        ),
        (
            "import statistics, fractions\nprint(statistics.median([3, 1, 2]), fractions.Fraction(1, 3) * 6)",
            "2 2",
        ),
        (
            "import hashlib, gzip\nprint(hashlib.sha256(gzip.decompress(gzip.compress(b''))).hexdigest()[:8])",
            "e3b0c442",
        ),
        (
            "import xml.dom.minidom, mimetypes\nprint(xml.dom.minidom.parseString('<a>é</a>').firstChild.tagName)",
            "a",
        ),
        (
            "import logging, sys\nlogging.warning('w')\nprint('e', file=sys.stderr)\nsys.stdout.buffer.write(b'b')",
            "WARNING:root:w\ne\nb",
        ),
        ("import sys\nif __name__ == '__main__':\n    print(1)\n    sys.exit(0)\nprint(2)", "1"),
        ("\u{feff}if 1:\r\n    print('saved on Windows')\r\n", "saved on Windows"),
        ("print('\\ud800')", "\u{fffd}"),
        (
            "async def main():\n    await asyncio.sleep(0.01)\n    print(await asyncio.to_thread(len, 'ab'))\nasyncio.run(main())",
            "2",
        ),
        ("asyncio.get_event_loop().run_until_complete(asyncio.sleep(0))\nprint('ran')", "ran"),
        (
            "import functools\n@functools.cache\ndef down(n):\n    return n and down(n - 1)\nprint(down(450))",
            "0",
        ),
        ("import argparse\nprint(argparse.ArgumentParser().parse_args())", "Namespace()"),
        (
            "import io, sys\nsys.stdout = io.TextIOWrapper(sys.stdout.buffer, encoding='utf-8')\nprint('é')",
            "é",
        ),
    ] {
        let outcome = server.call("code", json!({"code": program, "fresh": true})).expect("ok");
        assert_eq!(outcome.0["content"][0]["text"].as_str().unwrap().trim_end(), expected, "{program}");
    }
    assert!(printed(&server, "print('\\u202e')").starts_with("\\u{202E}\n"));
    let draw = || printed(&server, "import random, uuid\nprint(random.random(), uuid.uuid4())");
    let (first, second) = (draw(), draw());
    assert!(first.split(' ').zip(second.split(' ')).all(|(one, other)| one != other), "{first}");
}

#[test]
fn what_the_description_calls_missing_is_missing() {
    let site = site("", "");
    let server = site.serve();
    let description = server.get("/v1/tools")[0]["description"].as_str().unwrap().to_owned();
    for module in ["numpy", "pandas", "requests", "bz2", "lzma", "ssl", "ctypes", "doctest"] {
        assert!(description.contains(module));
        let text = run(&server, &format!("import {module}")).expect("tool_error").text();
        assert_has(&text, &["ModuleNotFoundError", "Only the standard library"]);
    }
    for program in [
        "import threading\nthreading.Thread(target=print).start()",
        "import subprocess\nsubprocess.run(['ls'])",
        "import socket\nsocket.create_connection(('127.0.0.1', 1))",
        "open('/etc/passwd')",
        "input()",
    ] {
        let outcome = run(&server, program);
        assert!(outcome.code() != "ok" && outcome.text().contains("Traceback"), "{outcome:?}");
    }
    assert!(
        description.ends_with(
            "Directories: none. Limits: 128MiB of memory, 300s, 256 calls.\n\nA program can call no tools here."
        ),
        "{description}"
    );
}

#[test]
fn an_error_shows_the_programs_own_traceback_after_what_it_printed() {
    let site = site("", "");
    let server = site.serve();
    let outcome = run(&server, "def parse(text):\n    return json.loads(text)\nprint('before')\nparse('{')");
    let text = outcome.expect("tool_error").text();
    let start = "before\n\nTraceback (most recent call last):\n  File \"<program>\", line 4, in <module>\n    parse('{')\n";
    assert!(text.starts_with(start), "{text}");
    assert_has(&text, &["line 2, in parse\n    return json.loads(text)", "JSONDecodeError: Expecting"]);
    assert_eq!(text.matches("File \"").count(), 2, "{text}");

    let text = run(&server, "parse(None)").expect("tool_error").text();
    assert_has(
        &text,
        &["<program 2>\", line 1", "<program>\", line 2, in parse\n    return json.loads(text)"],
    );
    assert_has(&run(&server, "x = (").expect("invalid_input").text(), &["SyntaxError", "x = ("]);
    assert_has(&run(&server, "raise SystemExit(3)").expect("tool_error").text(), &["exited with 3"]);
    assert_has(
        &run(&server, "await asyncio.Event().wait()").expect("tool_error").text(),
        &["nothing will ever"],
    );

    let text = run(&server, "print('x' * 300_000)\n1 / 0").expect("tool_error").text();
    assert_has(&text, &["ZeroDivisionError", "The output was cut"]);
}

#[test]
fn a_dirs_grant_lets_a_program_analyse_files_and_no_more() {
    let site = site("", "dirs = [{ host = 'data', guest = '/data', access = 'read' }]");
    site.write("data/sales.csv", "\u{feff}item,price\r\na,1.10\r\nb,2.20\r\n");
    let server = site.serve();
    let program = "import csv, decimal\nwith open('/data/sales.csv', encoding='utf-8-sig') as f:\n    \
                   print(sum(decimal.Decimal(row['price']) for row in csv.DictReader(f)))";
    let outcome = run(&server, program).expect("ok");
    assert_eq!((&*outcome.text(), &outcome.receipt()["marks"]), ("3.30\n", &json!(["untrusted", "private"])));
    run(&server, "open('/data/new', 'w')").expect("denied");
    assert!(!site.path("data/new").exists());
    assert_has(&server.get("/v1/tools")[0]["description"].to_string(), &["Directories: /data (read-only)."]);
}

#[test]
fn what_a_program_leaves_open_is_closed_and_a_read_only_database_can_be_sorted() {
    let writable = site("", "dirs = [{ host = 'data', guest = '/data', access = 'write' }]");
    let server = writable.serve();
    let program = "
import gzip, sqlite3
text, packed = open('/data/text', 'w'), gzip.open('/data/packed', 'wt')
text.write('kept'), packed.write('packed')
db = sqlite3.connect('/data/a b.db')
db.execute('create table t as with recursive n(i) as (select 1 union all select i + 1 from n limit 40000) '
           'select i, hex(randomblob(50)) as name from n')
db.commit()
rows = db.execute('select * from t')
db.execute('delete from t where i > 5')";
    printed(&server, program);
    assert_eq!(writable.read("data/text"), "kept");
    let count = "import sqlite3\nprint(len(sqlite3.connect('/data/a b.db').execute('select * from t order by name').fetchall()))";
    assert_eq!(
        printed(&server, &format!("print(gzip.open('/data/packed').read())\n{count}")),
        "b'packed'\n40000"
    );

    writable.paste("dirs = [{ host = 'data', guest = '/data', access = 'read' }]");
    assert_eq!(printed(&writable.serve(), count), "40000");
}
