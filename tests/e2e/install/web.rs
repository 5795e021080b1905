use std::io;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;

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
fn a_query_that_may_hold_a_token_is_written_only_if_it_is_declared_public() {
    const WHY: &str = "would go into the config and the lock file as it is";
    let (origin, site) = (serving(guest("echo")), Site::new("").env("TOKEN", "sesame"));
    let at = |query| origin.at(&format!("/e.wasm?{query}"));
    let mut printed = String::new();
    for query in ["token=sesame", "a=${TOKEN}&token=sesame", "sesame"] {
        printed += &refused(&site, &format!("add {} --grant none", at(query)), 2, WHY);
    }
    run(&site, &format!("add {} --grant none", at("token=${TOKEN}&raw=true")), 0);
    printed += &refused(&site, &format!("update echo --yes --source {}", at("token=sesame")), 2, WHY);
    assert!(!printed.contains("sesame"), "{printed}");
    run(&site, &format!("update echo --yes --public-query --source {}", at("ref=release")), 0);
    has(&site.read("toolcell.lock"), &["?ref=release"]);
    run(&site, "update --yes", 0);
}

#[test]
fn a_self_signed_certificate_serves_as_the_ca_file_of_the_host_that_it_names() {
    let (mut params, key) =
        (CertificateParams::new(["127.0.0.1".to_owned()]).unwrap(), KeyPair::generate().unwrap());
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let certificate = params.self_signed(&key).unwrap();
    let tls =
        rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let tls = tls
        .with_single_cert(vec![certificate.der().clone()], PrivateKeyDer::Pkcs8(key.serialize_der().into()));
    let tls = Arc::new(tls.unwrap());
    let [named, other] = ["127.0.0.1", "localhost"]
        .map(|host| Origin::tls(host, Arc::clone(&tls), |_, peer| send(peer, &guest("echo"))));
    let add = |origin: &Origin| format!("add {} --grant none", origin.at("/e.wasm"));
    let site = trusting(&Authority::new("other"));
    refused(&site, &add(&named), 1, "certificate");
    site.write("ca.pem", certificate.pem());
    refused(&site, &add(&other), 1, "not valid for name");
    run(&site, &add(&named), 0);
}
