//! Pooling, TLS, and what is left of a connection when its call ends.

use std::cell::Cell;

use serde_json::json;

use super::authority::Authority;
use super::origin::Origin;
use super::support::*;
use crate::harness::Site;

fn trusting(pem: &str, lines: &str) -> Site {
    let site = site_of(&format!("ca_file = 'ca.pem'\n{}", plugin("net", lines)));
    site.write("ca.pem", pem);
    site
}

#[test]
fn calls_of_one_plugin_share_connections_and_other_plugins_do_not() {
    let origin = Origin::plain(hello);
    let site = site_of(&["net", "twin"].map(|name| plugin(name, &granting(&[&origin]))).concat());
    let server = site.serve();
    for upload in [0, 5].repeat(10) {
        server.call("net_fetch", json!({"url": origin.url, "method": "POST", "upload": upload})).expect("ok");
    }
    // A request may start just before the last one's connection is back in the pool.
    let pooled = origin.connections();
    assert!(pooled < 10, "{pooled} connections for 20 calls");
    server.call("twin_fetch", json!({"url": origin.url})).expect("ok");
    assert!(origin.connections() > pooled);
}

#[test]
fn a_pooled_connection_that_the_origin_closed_is_replaced() {
    let origin = Origin::plain(|request, peer| hello(request, peer).and_then(|()| peer.hang_up()));
    let site = site(&granting(&[&origin]));
    let server = site.serve();
    for _ in 0..3 {
        assert_eq!(fetch(&server, origin.at("/")).seen().body, "hello");
        origin.wait_until_all_are_closed();
    }
    assert_eq!(origin.connections(), 3);
}

#[test]
fn only_a_read_is_repeated_when_a_connection_closes_as_it_is_reused() {
    // Each connection has its own thread.
    thread_local!(static HAS_ANSWERED: Cell<bool> = const { Cell::new(false) });
    let origin = Origin::plain(|request, peer| {
        if HAS_ANSWERED.replace(true) || request.path() == "/never" {
            peer.hang_up()
        } else {
            hello(request, peer)
        }
    });
    let site = site(&granting(&[&origin]));
    let server = site.serve();
    fetch(&server, origin.at("/never")).expect("tool_error");
    assert_eq!(origin.lines(), ["GET /never"]);

    for _ in 0..5 {
        fetch(&server, origin.at("/")).expect("ok");
    }
    let post = || server.call("net_fetch", json!({"url": origin.url, "method": "POST"}));
    let calls = (1..20).find(|_| post().code() == "tool_error").unwrap();
    assert_eq!(origin.lines().iter().filter(|line| *line == "POST /").count(), calls);
}

#[test]
fn idle_connections_are_kept_to_only_so_many_origins() {
    let origins: Vec<_> = (0..17).map(|_| Origin::plain(hello)).collect();
    let site = site(&granting(&origins.iter().collect::<Vec<_>>()));
    let server = site.serve();
    for origin in origins.iter().chain(&origins[..1]) {
        fetch(&server, origin.at("/")).expect("ok");
    }
    assert_eq!(origins[0].connections(), 2);
}

#[test]
fn tls_accepts_only_a_current_certificate_for_the_host_from_a_trusted_authority() {
    let (ours, spare, theirs) = (Authority::new("ours"), Authority::new("spare"), Authority::new("theirs"));
    let good = ["127.0.0.1", "localhost"].map(|host| Origin::tls(host, ours.issue(host), hello));
    let bad = [theirs.issue("127.0.0.1"), ours.issue("other.test"), ours.issue_until("127.0.0.1", 2001)]
        .map(|identity| Origin::tls("127.0.0.1", identity, hello));
    let grants = granting(&good.iter().chain(&bad).collect::<Vec<_>>());
    let trusting = trusting(&(spare.pem() + &ours.pem()), &grants);
    let server = trusting.serve();

    for origin in &good {
        assert_eq!(fetch(&server, origin.at("/")).seen().body, "hello");
    }
    for origin in &bad {
        fetch(&server, origin.at("/")).fails("tool_error", "certificate is not trusted");
        assert_eq!(origin.lines(), [""; 0]);
    }
    // Only the operator can tell these apart and mend them.
    for words in ["UnknownIssuer", "ca_file", "not valid for name", "expired"] {
        server.wait_for_log(words);
    }
    fetch(&site(&grants).serve(), good[0].at("/")).fails("tool_error", "certificate is not trusted");
}

#[test]
fn the_systems_roots_are_trusted_beside_the_ca_file() {
    let system = Authority::new("system");
    let origin = Origin::tls("127.0.0.1", system.issue("127.0.0.1"), hello);
    let site =
        trusting(&Authority::new("ours").pem(), &granting(&[&origin])).env("SSL_CERT_FILE", "roots.pem");
    site.write("roots.pem", system.pem());
    assert_eq!(fetch(&site.serve(), origin.at("/")).seen().body, "hello");
}

#[test]
fn a_ca_file_is_read_as_editors_save_it() {
    let authority = Authority::new("ours");
    let origin = Origin::tls("127.0.0.1", authority.issue("127.0.0.1"), hello);
    let (site, pem) = (trusting("", &granting(&[&origin])), authority.pem());
    let indented: String = pem.lines().map(|line| format!("  {line} \n")).collect();
    for saved in [
        format!("\u{feff}{}", pem.replace('\n', "\r\n")).into_bytes(),
        [b"# Soci\xe9t\xe9\n", pem.trim_end().as_bytes()].concat(),
        // One that is skipped in silence would only show later, as an untrusted server.
        format!("{}\u{feff}{pem}", Authority::new("spare").pem()).into_bytes(),
        (Authority::new("spare").pem() + &indented).into_bytes(),
    ] {
        site.write("ca.pem", saved);
        site.run(&["call", "net_fetch", &json!({"url": origin.url}).to_string()]).expect(0);
    }
}

#[test]
fn an_unusable_ca_file_stops_the_host_and_is_named() {
    let pem = Authority::new("ours").pem();
    for content in ["", "not a certificate", &pem[..pem.len() / 2], &pem.replace("MII", "AAA")] {
        let error = trusting(content, "").run(&["check"]).expect(2).stderr;
        assert!(error.contains("ca.pem") && error.contains("PEM certificates"), "{error}");
    }
}

#[test]
fn an_upload_that_its_call_did_not_finish_does_not_look_whole() {
    let origin = Origin::plain(|_, peer| {
        peer.send("HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")?;
        peer.read_body()?;
        peer.hang_up()
    });
    let site = site(&granting(&[&origin]));
    let server = site.serve();
    server.call("net_raw", raw(&origin, json!({"method": "PUT", "upload": "crash"}))).expect("crashed");
    origin.wait_until_all_are_closed();
    let body = String::from_utf8(origin.last().body).unwrap();
    assert!(!body.ends_with("0\r\n\r\n"), "{body:?}");
}

#[cfg(target_os = "linux")]
#[test]
fn an_origin_that_stops_reading_cannot_keep_a_connection_past_the_call() {
    let authority = Authority::new("ours");
    let answers = Origin::plain(|_, peer| {
        peer.send("HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")?;
        peer.stop_reading()
    });
    let mute = Origin::tls("127.0.0.1", authority.issue("127.0.0.1"), |_, peer| peer.stop_reading());
    let limits = "limits = { timeout = '1s', http_bytes = '1GiB' }";
    let site = trusting(&authority.pem(), &(granting(&[&answers, &mute]) + limits));
    let server = site.serve();
    for origin in [&answers, &mute] {
        server.call("net_raw", raw(origin, json!({"method": "POST", "upload": "endless"}))).expect("timeout");
    }
    for origin in [&answers, &mute] {
        crate::harness::wait_until("the host has no socket to the origin", || {
            sockets_to(&server, origin) == 0
        });
    }
}

#[cfg(target_os = "linux")]
fn sockets_to(server: &crate::harness::Server, origin: &Origin) -> usize {
    let port: u16 = origin.url.rsplit(':').next().unwrap().parse().unwrap();
    let table = std::fs::read_to_string(format!("/proc/{}/net/tcp", server.pid())).unwrap();
    let rows = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
    // A socket that no process holds any more has inode 0.
    rows.filter(|row| row[2].ends_with(&format!(":{port:04X}")) && row[9] != "0").count()
}

#[cfg(target_os = "linux")]
#[test]
fn a_slow_reader_still_gets_a_whole_upload() {
    use std::sync::{Arc, OnceLock};

    use crate::harness::wait_until;

    let may_read = Arc::new(OnceLock::new());
    let permission = Arc::clone(&may_read);
    let origin = Origin::plain(move |request, peer| {
        if request.method() == "PUT" {
            wait_until("the origin may read", || permission.get().is_some());
        }
        hello(request, peer)
    });
    let mute = Origin::plain(|_, peer| peer.stop_reading());
    let brief = plugin("brief", &(granting(&[&mute]) + "limits = { timeout = '1s', http_bytes = '1GiB' }"));
    let site = site(&(granting(&[&origin]) + &brief));
    let server = site.serve();
    // The upload reuses the connection of this call, which has ended by then.
    fetch(&server, origin.at("/")).expect("ok");
    std::thread::scope(|threads| {
        let upload = json!({"url": origin.url, "method": "PUT", "upload": 16 << 20});
        threads.spawn(|| server.call("net_fetch", upload).expect("ok"));
        wait_until("the upload starts", || origin.requests().len() == 2);
        // Once the host has dropped a connection that stalled later, it has checked the upload's too.
        server
            .call("brief_raw", raw(&mute, json!({"method": "POST", "upload": "endless"})))
            .expect("timeout");
        wait_until("the host drops the abandoned connection", || sockets_to(&server, &mute) == 0);
        may_read.set(()).unwrap();
    });
    assert_eq!((origin.last().body.len(), origin.connections()), (16 << 20, 1));
}
