//! Edits, patches and notes, each interrupted at seeded random moments.
//!
//! Time only chooses the moments. Whichever they turn out to be, the same must hold.

use std::io::Read;
use std::net::{Shutdown, TcpStream};
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::editors;
use super::targets::{Change, KINDS};
use crate::harness::{PATIENCE, Server, Site};

/// Makes each kind of change once, and gives how long its call took.
fn durations(site: &Site, server: &Server<'_>) -> Vec<Duration> {
    let time = |kind| {
        let change = Change::prepare(kind, "", site, server);
        let started = Instant::now();
        server.call(&change.tool, change.input.clone()).expect("ok");
        let duration = started.elapsed();
        assert!(change.was_made(site));
        duration
    };
    (0..KINDS).map(time).collect()
}

/// Sends the call, and returns at a random moment of it. Half of those for files come after the writing has begun.
fn begin(change: &Change, usual: Duration, site: &Site, server: &Server<'_>, rng: &mut Rng) -> TcpStream {
    let (client, started) = (server.begin_call(&change.tool, change.input.clone()), Instant::now());
    if change.is_of_files() && rng.bool() {
        while !change.has_begun(site) {
            assert!(started.elapsed() < PATIENCE, "{} never began to write", change.tool);
            std::thread::yield_now();
        }
        std::thread::sleep(usual.mul_f64(rng.f64().powi(4) / 4.0));
    } else {
        std::thread::sleep(usual.mul_f64(rng.f64() * 1.2));
    }
    client
}

fn assert_both_ends_were_seen(made: &[bool]) {
    let count = made.iter().filter(|was_made| **was_made).count();
    println!("{count} of {} interrupted changes were made", made.len());
    assert!(0 < count && count < made.len(), "the moments missed the calls");
}

#[test]
fn a_client_that_leaves_at_any_moment_leaves_every_change_whole() {
    let site = Site::new(&editors("", ""));
    let (server, mut rng) = (site.serve(), Rng::with_seed(1));
    let usual = durations(&site, &server);
    let trial = |kind: usize| {
        let change = Change::prepare(kind, "", &site, &server);
        let mut client = begin(&change, usual[kind], &site, &server, &mut rng);
        // The host takes this for a disconnect, and closes its end once it has dropped the call.
        _ = client.shutdown(Shutdown::Write);
        _ = client.read_to_end(&mut Vec::new());
        change.make_the_next_call(&server);
        change.was_made(&site)
    };
    assert_both_ends_were_seen(&(0..KINDS).flat_map(|kind| [kind; 20]).map(trial).collect::<Vec<_>>());
}

#[test]
fn a_timeout_at_any_moment_leaves_every_change_whole() {
    // Spread over the few milliseconds of a note and the many of a patch.
    let timeouts = [1, 2, 3, 5, 8, 13, 21, 34, 55, 89, 2000];
    let tables = |limit: &dyn Fn(u32) -> String| {
        editors("", "") + &timeouts.map(|ms| editors(&ms.to_string(), &limit(ms))).concat()
    };
    let site = Site::new(&tables(&|ms| format!("limits = {{ timeout = '{ms}ms' }}")));
    let hurried = site.serve();
    // Notes belong to a plugin's name, so a second host reaches them under the same names with time to spare.
    site.write("patient.toml", tables(&|_| String::new()));
    let mut command = site.command();
    command.args(["--config", "patient.toml"]);
    let (patient, mut rng) = (Server::start(&site, command), Rng::with_seed(2));
    let trial = |kind: usize| {
        let change = Change::prepare(kind, &rng.choice(timeouts).unwrap().to_string(), &site, &patient);
        let outcome = hurried.call(&change.tool, change.input.clone());
        change.make_the_next_call(if change.is_of_files() { &hurried } else { &patient });
        let was_made = change.was_made(&site);
        assert!(outcome.code() == "timeout" || (outcome.code() == "ok" && was_made), "{outcome:?}");
        was_made
    };
    assert_both_ends_were_seen(&(0..KINDS).cycle().take(120).map(trial).collect::<Vec<_>>());
}

#[test]
fn a_kill_at_any_moment_leaves_every_change_whole() {
    let site = Site::new(&editors("", ""));
    let (mut server, mut rng, mut made) = (site.serve(), Rng::with_seed(3), Vec::new());
    let usual = durations(&site, &server);
    // Patches have the most moments that differ.
    for kind in (0..KINDS).chain([3, 3]).cycle().take(60) {
        let change = Change::prepare(kind, "", &site, &server);
        let client = begin(&change, usual[kind], &site, &server, &mut rng);
        drop(server);
        drop(client);
        change.check_right_after_a_kill(&site);
        server = site.serve();
        let was_made = change.was_made(&site);
        change.make_the_next_call(&server);
        assert_eq!(change.was_made(&site), was_made);
        made.push(was_made);
    }
    assert_both_ends_were_seen(&made);
}

#[test]
fn a_host_that_shares_the_directory_undoes_a_killed_ones_patch_before_it_reads() {
    let site = Site::new(&editors("", ""));
    let survivor = site.serve();
    // A kill can come too late to find the patch half made.
    let was_caught_midway = (0..50).any(|_| {
        let (doomed, change) = (site.serve(), Change::prepare(3, "", &site, &survivor));
        let _client = begin(&change, Duration::ZERO, &site, &doomed, &mut Rng::with_seed(0));
        crate::harness::wait_until("the patch begins", || change.has_begun(&site));
        drop(doomed);
        let is_midway = site.path("data/.toolcell-commit").exists();
        survivor.call("files_list", serde_json::json!({"path": "/data/d"})).expect("ok");
        !change.was_made(&site) && is_midway
    });
    assert!(was_caught_midway);
}
