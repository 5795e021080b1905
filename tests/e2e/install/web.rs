use std::io;

use super::support::*;
use crate::harness::{Site, guest};
use crate::network::authority::Authority;
use crate::network::origin::{Origin, Peer};

fn send(peer: &mut Peer, wasm: &[u8]) -> io::Result<()> {
    peer.send(
        [format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", wasm.len()).as_bytes(), wasm].concat(),
    )
}

pub(super) fn serving(wasm: Vec<u8>) -> Origin {
    Origin::plain(move |_, peer| send(peer, &wasm))
}

fn trusting(authority: &Authority) -> Site {
    let site = Site::new("ca_file = 'ca.pem'\n");
    site.write("ca.pem", authority.pem());
    site
}

#[test]
fn https_needs_a_trusted_certificate_and_its_token_is_never_shown_or_written() {
    let authority = Authority::new("ours");
    let origin =
        Origin::tls("localhost", authority.issue("localhost"), |request, peer| match request.target() {
            "/echo.wasm?token=sesame" => send(peer, &guest("echo")),
            target => peer.reply(404, "", target),
        });
    let add = |path| format!("add {} --grant none", origin.at(path));
    let mut printed =
        refused(&trusting(&Authority::new("other")), &add("/echo.wasm?token=sesame"), 1, "certificate");
    let site = trusting(&authority).env("TOKEN", "sesame");
    printed += &refused(&site, &add("/gone.wasm?token=sesame"), 1, "404");
    printed +=
        &refused(&site, &add("/echo.wasm").replace("://", "://ada:sesame@"), 2, "no user name or password");
    printed += &run(&site, &add("/echo.wasm?token=${TOKEN}"), 0);
    empty_the_cache(&site);
    printed += &(run(&site, "check", 0) + &site.read("toolcell.toml") + &site.read("toolcell.lock"));
    assert!(!printed.contains("sesame"), "{printed}");
}

#[test]
fn no_redirect_or_token_service_leads_out_of_tls() {
    let (authority, plain) = (Authority::new("ours"), serving(guest("echo")));
    let url = plain.at("/echo.wasm");
    let origin =
        Origin::tls("127.0.0.1", authority.issue("127.0.0.1"), move |request, peer| match request.path() {
            "/v2/" => peer.reply(401, &format!("www-authenticate: Bearer realm=\"{url}\"\r\n"), ""),
            "/circle" => peer.reply(302, "location: /circle\r\n", ""),
            _ => peer.reply(302, &format!("location: {url}\r\n"), ""),
        });
    for source in
        [origin.at("/echo.wasm"), origin.at("/circle"), format!("oci://{}/echo", origin.authority())]
    {
        refused(&trusting(&authority), &format!("add {source} --grant none"), 1, "leads on to plain http");
    }
    assert_eq!(plain.connections(), 0);
}

#[test]
fn an_endless_download_stops_at_the_size_limit() {
    let origin = Origin::plain(|_, peer| {
        peer.start_chunks()?;
        loop {
            peer.chunk(&[0; 4096])?;
        }
    });
    let site = Site::new("compile = { size = '1MiB' }\n");
    refused(&site, &format!("add {} --grant none", origin.at("/p.wasm")), 1, "larger than 1MiB");
}

#[test]
fn a_query_that_would_be_written_as_it_is_is_warned_of_before_consent() {
    const WARNING: &str = "goes into the config and the lock file as it is";
    let (origin, site) = (serving(guest("echo")), Site::new("").env("TOKEN", "sesame"));
    let (literal, variable) = (origin.at("/e.wasm?token=sesame"), origin.at("/e.wasm?token=${TOKEN}"));
    let mut printed = refused(&site, &format!("add {literal}"), 2, WARNING);
    assert!(!run(&site, &format!("add {variable} --grant none"), 0).contains(WARNING));
    printed += &refused(&site, &format!("update echo --source {literal}"), 1, WARNING);
    assert!(!printed.contains("sesame"), "{printed}");
}
