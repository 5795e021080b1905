//! What lasts from one program to the next, and for whom.

use serde_json::json;

use super::{RAW, printed, run, site};
use crate::doors::support::{mark, wait_for_mark};
use crate::gateway::assert_has;
use crate::harness::{Outcome, Server, Site};
use crate::hostile::watched::finish;

const DEFINITIONS: &str = "
import collections, dataclasses, enum, functools, xml.dom.minidom
from decimal import Decimal
rows = [{'n': 1}]
first, rate, double = rows[0], Decimal('1.5'), lambda n: 2 * n
@dataclasses.dataclass
class Point:
    x: int
Colour = enum.Enum('Colour', 'RED')
point, colour, counts = Point(1), Colour.RED, collections.defaultdict(lambda: 7)
@functools.cache
def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)
async def scaled():
    return rate * len(await raw_say())";

fn variables_and_definitions_last(site: &Site) {
    assert_eq!(printed(&site.serve(), DEFINITIONS), "");
    let server = site.serve();
    assert_eq!(printed(&server, "first['n'] += 1\nrate *= 2\ndel double"), "");
    let program = "print(rows, await scaled(), fib(80), point == Point(1), colour is Colour.RED, counts[0])\n\
                   print('double' in globals(), xml.dom.minidom.parseString('<a/>').firstChild.tagName)";
    assert_eq!(printed(&server, program), "[{'n': 2}] 6.0 23416728348467685 True True 7\nFalse a");

    run(&server, "rate = 5\n1 / 0").expect("tool_error");
    run(&server, "rate = 6\nimport os\nos.abort()").expect("crashed");
    assert_eq!(printed(&server, "print(rate)"), "5");
    server.call("code", json!({"code": "", "fresh": true})).expect("ok");
    assert_has(&run(&server, "rate").expect("tool_error").text(), &["NameError"]);
}

#[test]
fn variables_and_definitions_last_on_sqlite() {
    variables_and_definitions_last(&site(RAW, ""));
}

#[test]
fn variables_and_definitions_last_on_postgresql() {
    let site = site(RAW, "");
    let _database = crate::replicas::share(&site);
    variables_and_definitions_last(&site);
}

#[test]
fn what_cannot_be_kept_is_named_and_the_rest_stays() {
    let site = site("", "");
    let server = site.serve();
    let program = "import sqlite3\ndb, big, small = sqlite3.connect(':memory:'), 'x' * 5_000_000, 1\n\
                   def query():\n    return db";
    assert_eq!(printed(&server, program), "Not kept for later programs: db (Connection), big (too large).");
    assert_eq!(printed(&server, "db = small\nprint(query(), 'big' in globals())"), "1 False");

    let program = "class Bomb:\n    def __reduce__(self):\n        return divmod, (1, 0)\nbomb = Bomb()\n\
                   rows = ['%0100d' % n for n in range(15_000)]\na, b, c = rows[:], rows[:], rows[:]";
    assert_eq!(printed(&server, program), "Not kept for later programs: bomb (Bomb).");
    assert_eq!(printed(&server, "print(small, c[0] is rows[0])"), "1 True");
}

#[test]
fn a_kept_value_behaves_as_it_did() {
    let site = site(RAW, "");
    let server = site.serve();
    for (before, after, expected) in [
        ("sum = 3", "print(sum)", "3"),
        (
            "import collections\nd, o = {'a': [1]}, collections.OrderedDict(a=1)\n\
             views = [d.keys(), d.values(), d.items(), o.keys(), o.values(), o.items()]",
            "d['b'] = o['b'] = 2\nprint([len(view) for view in views])",
            "[2, 2, 2, 2, 2, 2]",
        ),
        (
            "from dataclasses import dataclass\n@dataclass(slots=True)\nclass S:\n    x: int = 0\n\
             @dataclass(slots=True, frozen=True)\nclass F:\n    y: int\ns, f = S(1), F(2)",
            "print(s, f, S(), hasattr(s, '__dict__'), hasattr(f, '__dict__'))",
            "S(x=1) F(y=2) S(x=0) False False",
        ),
        (
            "from decimal import *\nawait raw_say()\ngetcontext().rounding = ROUND_HALF_UP",
            "print(Decimal('2.665').quantize(Decimal('0.01')))",
            "2.67",
        ),
        (
            "def make():\n    n = 0\n    def add():\n        nonlocal n\n        n += 1\n    return add, lambda: n\nadd, get = make()",
            "add()\nprint(get())",
            "1",
        ),
        (
            "from dataclasses import *\n@dataclass\nclass P:\n    x: int\n    t: list = field(default_factory=list)",
            "@dataclass\nclass Q(P):\n    z: int = 0\nprint(Q(1))",
            "Q(x=1, t=[], z=0)",
        ),
        (
            "import random\nfrom random import randint",
            "random.seed(1)\nprint(randint(1, 10**9))",
            "144272510",
        ),
        (
            "class E(Exception):\n    def __init__(self, status, body):\n        super().__init__(f'got {status}')\n        self.body = body\ne = E(404, 'x')",
            "print(e, e.body)",
            "got 404 x",
        ),
        (
            "class W:\n    def __init__(self, d):\n        self.d = d\n    def __getattr__(self, k):\n        return getattr(self.d, k)\nw = W({1: 2})",
            "print(w.get(1))",
            "2",
        ),
        (
            "import enum\nclass Planet(enum.Enum):\n    EARTH = 5, 6\n    def __init__(self, mass, radius):\n        self.mass = mass",
            "print(Planet.EARTH.mass, Planet((5, 6)).name)",
            "5 EARTH",
        ),
        (
            "import typing\nclass N(typing.NamedTuple):\n    x: int\nn = N(1)\ndef g(x: Unknown):\n    return x",
            "print(N.__annotations__, g(n))",
            "{'x': <class 'int'>} N(x=1)",
        ),
        (
            "class Node:\n    def __init__(self, next):\n        super().__init__()\n        self.next = next\nhead = None\nfor _ in range(2000):\n    head = Node(head)",
            "n, at = 0, Node(head)\nwhile at:\n    n, at = n + 1, at.next\nprint(n)",
            "2001",
        ),
        (
            "gate = asyncio.Semaphore(1)\nasync def get():\n    async with gate:\n        return await raw_say()\n_ = await asyncio.gather(get(), get())",
            "print(len(await asyncio.gather(get(), get())))",
            "2",
        ),
    ] {
        assert_eq!(
            server.call("code", json!({"code": before, "fresh": true})).expect("ok").text(),
            "",
            "{before}"
        );
        assert_eq!(printed(&server, after), expected, "{before}");
    }
}

#[test]
fn without_the_grant_nothing_is_kept_and_the_model_is_told() {
    let site = site("", "conversation_state = false");
    let server = site.serve();
    assert_has(&printed(&server, "x = 1"), &["No variable was kept", "conversation_state"]);
    run(&server, "x").expect("tool_error");
}

#[test]
fn variables_reach_no_other_conversation_user_caller_or_plugin_and_are_forgotten_with_their_user() {
    let callers = "[callers.a]\nkey = 'key-of-caller-a-0123456789'\ntools = ['*']\n[callers.b]\nkey = 'key-of-caller-b-0123456789'\ntools = ['*']\n";
    let site = site(&format!("{callers}[plugins.other]\nsource = 'builtin:code'"), "");
    let server = site.serve();
    let run = |server: &Server, [caller, user, conversation, tool]: [&str; 4], program: &str| {
        let key = format!("key-of-caller-{caller}-0123456789");
        let headers =
            [("x-api-key", &*key), ("toolcell-conversation", conversation), ("toolcell-user", user)];
        let (headers, body) =
            (&headers[..2 + usize::from(!user.is_empty())], json!({"code": program}).to_string());
        Outcome(server.request("POST", &format!("/v1/tools/{tool}"), headers, body.as_bytes()).ok())
            .expect("ok")
            .text()
    };
    let (own, look) = (["a", "u1", "c1", "code"], "print(globals().get('secret'))");
    run(&server, own, "secret = 42");
    for other in [
        ["b", "u1", "c1", "code"],
        ["a", "u2", "c1", "code"],
        ["a", "", "c1", "code"],
        ["a", "u1", "c2", "code"],
        ["a", "u1", "c1", "other_code"],
    ] {
        assert_eq!(run(&server, other, look), "None\n", "{other:?}");
    }
    assert_eq!(run(&server, own, look), "42\n");
    site.run(&["forget", "--caller", "a", "--user", "u1"]).expect(0);
    assert_eq!(run(&server, own, look), "None\n");
}

#[test]
fn two_programs_that_run_at_once_both_keep_their_changes() {
    let site = site(RAW, "");
    let server = site.serve();
    printed(&server, "read, changed, gone, dropped = [1], [1], 1, 1");
    let slow = "await raw_say(mark='begun', wait_for='go')\nchanged.append(len(read))\nmine = 1\ndel dropped";
    let slow = server.begin_call("code", json!({"code": slow}));
    wait_for_mark(&site, "begun");
    printed(&server, "read.append(2)\ntheirs = 1\ndel gone");
    mark(&site, "go");
    finish(slow).expect("ok");
    let program = "print(read, changed, mine, theirs, {'gone', 'dropped'} & set(globals()))";
    assert_eq!(printed(&server, program), "[1, 2] [1, 1] 1 1 set()");
}
