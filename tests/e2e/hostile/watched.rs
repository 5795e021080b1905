//! A host that is checked after each misbehaving call.

use std::fs;
use std::io::Read;
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::harness::{Outcome, Server, Site, wait_until};

/// The pool keeps a few MiB of each used slot resident, and the allocator keeps some of what is freed.
const MEMORY_SLACK: u64 = 24 << 20;

/// A thread that did file work stays for two seconds, in case there is more.
const IDLE_THREADS: u64 = 4;

/// A table that serves the probe guest as `name`.
pub(super) fn probe(name: &str, settings: &str) -> String {
    format!("[plugins.{name}]\nsource = '${{GUESTS}}/probe.wasm'\n{settings}\n")
}

/// A site with a single slot, so that a slot that is not given back fails the next call.
pub(super) fn site(tables: &str) -> Site {
    site_with_slots(1, tables)
}

pub(super) fn site_with_slots(slots: usize, rest: &str) -> Site {
    let (keys, tables) = rest.split_at(rest.find('[').unwrap());
    Site::new(&format!("concurrency = {slots}\n{keys}{}{tables}", probe("healthy", "tools = ['sleep']")))
}

/// Waits for the reply to [`Server::begin_call`].
pub(crate) fn finish(mut call: TcpStream) -> Outcome {
    let mut reply = String::new();
    call.read_to_string(&mut reply).unwrap();
    Outcome(serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1).unwrap())
}

/// The reason of the call's only refusal.
#[track_caller]
pub(super) fn refusal(outcome: &Outcome) -> &str {
    let refusals = outcome.receipt()["refusals"].as_array().unwrap();
    assert_eq!(refusals.len(), 1, "{refusals:?}");
    refusals[0]["reason"].as_str().unwrap()
}

pub(crate) struct Watched<'a> {
    pub(crate) server: Server<'a>,
    pub(super) baseline: Vitals,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Vitals {
    pub(super) memory: u64,
    pub(super) peak_memory: u64,
    pub(super) threads: u64,
    pub(super) descriptors: usize,
}

impl<'a> Watched<'a> {
    pub(super) fn start(site: &'a Site) -> Self {
        Self::of(site.serve())
    }

    pub(crate) fn of(server: Server<'a>) -> Self {
        let mut host = Self { server, baseline: Vitals::default() };
        host.expect_healthy();
        host.baseline = host.vitals();
        host
    }

    pub(super) fn vitals(&self) -> Vitals {
        let process = format!("/proc/{}", self.server.pid());
        let status = fs::read_to_string(format!("{process}/status")).unwrap();
        let number = |key: &str| -> u64 {
            status.split_once(key).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
        };
        Vitals {
            memory: number("RssAnon:") << 10,
            peak_memory: number("VmHWM:") << 10,
            threads: number("Threads:"),
            descriptors: fs::read_dir(format!("{process}/fd")).unwrap().count(),
        }
    }

    /// One case: the call ends in `code`, and leaves the host as it was.
    #[track_caller]
    pub(crate) fn case(&self, tool: &str, input: Value, code: &str) -> Outcome {
        eprintln!("case: {tool} {input}");
        let outcome = self.server.call(tool, input).expect(code);
        self.expect_recovery();
        outcome
    }

    #[track_caller]
    pub(super) fn demand(&self, plugin: &str, what: &str, n: u64, code: &str) -> Outcome {
        self.case(&format!("{plugin}_demand"), json!({"what": what, "n": n}), code)
    }

    #[track_caller]
    pub(super) fn file(&self, plugin: &str, op: &str, path: &str, size: u64, code: &str) -> Outcome {
        self.case(&format!("{plugin}_file"), json!({"op": op, "path": path, "to": "to", "size": size}), code)
    }

    #[track_caller]
    pub(super) fn expect_healthy(&self) {
        assert_eq!(self.server.call("healthy_sleep", json!({"ms": 0})).expect("ok").text(), "awake");
    }

    #[track_caller]
    pub(super) fn expect_recovery(&self) {
        self.expect_healthy();
        wait_until("threads are at their baseline", || {
            self.vitals().threads <= self.baseline.threads + IDLE_THREADS
        });
        wait_until("descriptors are at their baseline", || {
            self.vitals().descriptors <= self.baseline.descriptors
        });
        wait_until("memory is at its baseline", || {
            self.vitals().memory <= self.baseline.memory + MEMORY_SLACK
        });
    }
}
