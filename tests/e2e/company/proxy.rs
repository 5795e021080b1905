//! Connections through a real proxy.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use serde_json::json;

use super::support::*;
use crate::gateway::{self, Client, assert_has};
use crate::harness::{Site, wait_until};
use crate::replicas::cluster::find;

/// Tinyproxy, which wants a password. It is killed when dropped.
pub(super) struct Proxy {
    /// With the password.
    pub(super) url: String,
    folder: Site,
    child: Child,
}

impl Proxy {
    pub(super) fn start() -> Self {
        // Only proxies bind this address, and they start one at a time, so the port stays free.
        static STARTING: Mutex<()> = Mutex::new(());
        let _starting = STARTING.lock();
        let (address, folder) =
            (TcpListener::bind("127.0.0.5:0").unwrap().local_addr().unwrap(), Site::cold(""));
        let (ip, port, log) = (address.ip(), address.port(), folder.path("log"));
        folder.write(
            "settings",
            format!(
                "Listen {ip}\nPort {port}\nBasicAuth host zebra-password\nLogLevel Connect\nLogFile {log:?}\n"
            ),
        );
        let mut command = Command::new(find("tinyproxy", "tinyproxy-bin"));
        let child = command.arg("-dc").arg(folder.path("settings")).stdout(Stdio::null()).spawn().unwrap();
        wait_until("the proxy listens", || TcpStream::connect(address).is_ok());
        Self { url: format!("http://host:zebra%2Dpassword@{address}"), folder, child }
    }

    /// What it has been asked to connect to.
    pub(super) fn tunnels(&self) -> Vec<String> {
        let log = self.folder.read("log");
        log.split("): CONNECT ").skip(1).map(|rest| rest.split(' ').next().unwrap().to_owned()).collect()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

const FIXED: &str = "header = 'authorization', value = 'Bearer the-secret'";

fn call(site: &Site, url: &str) -> crate::harness::Finished {
    site.run(&["call", "net_fetch", &json!({"url": url}).to_string()])
}

#[test]
fn plugins_and_upstreams_go_through_the_proxy_that_the_variable_names() {
    let proxy = Proxy::start();
    let api = Api::new(|_, peer| {
        let choice = json!({"message": {"role": "assistant", "content": "Hello."}, "finish_reason": "stop"});
        peer.reply(200, "content-type: application/json\r\n", &json!({"choices": [choice]}).to_string())
    });
    let upstream = format!("[upstreams.own]\napis = ['openai-chat']\nbase_url = '{}'", api.origin.url);
    let site = api.site(&upstream, FIXED).env("HTTPS_PROXY", &proxy.url);
    let server = site.serve();
    api.get(&server, &[]);
    assert_eq!(Client::new(&server, gateway::Api::Chat, false).say(json!([])).text(), "Hello.");
    assert_eq!(proxy.tunnels(), [api.origin.authority(); 2]);
    assert!(api.origin.requests().iter().all(|request| request.header("proxy-authorization").is_empty()));
    assert_holds_none(&server.log(), "the proxy is http://127.0.0.5:", &["zebra"]);
    // It is no component, but it was asked for.
    site.run(&["add", &api.origin.at("/a.wasm"), "--grant", "none"]).expect(1);
    assert_eq!((proxy.tunnels().len(), api.origin.last().path()), (3, "/a.wasm"));
}

#[test]
fn the_key_and_no_proxy_decide_which_connections_are_direct() {
    let (proxy, api) = (Proxy::start(), Api::echoing());
    let (url, mut expected) = (&proxy.url, 0);
    for (top, variables, is_proxied) in [
        (format!("proxy = '{url}'"), vec![("HTTPS_PROXY", "socks5://unused")], true),
        (format!("proxy = '{url}'"), vec![("no_proxy", "example.com,127.0.0.0/8")], false),
        (format!("proxy = {{ url = '{url}', bypass = [] }}"), vec![("NO_PROXY", "*")], true),
        ("proxy.bypass = ['127.0.0.1']".to_owned(), vec![("https_proxy", url)], false),
        ("proxy = false".to_owned(), vec![("HTTPS_PROXY", url)], false),
    ] {
        let site = variables.iter().fold(api.site(&top, FIXED), |site, (name, value)| site.env(name, value));
        call(&site, &api.origin.url).expect(0);
        expected += usize::from(is_proxied);
        assert_eq!(proxy.tunnels().len(), expected, "{top} with {variables:?}");
    }
}

#[test]
fn grants_and_the_rule_on_private_addresses_hold_behind_a_proxy() {
    let (proxy, api) = (Proxy::start(), Api::named("localhost", |_, peer| peer.reply(200, "", "hello")));
    let site = |more: &str, grant: &str| {
        let site = Site::new(&format!(
            "ca_file = 'ca.pem'\nproxy = {{ url = '{}'{more} }}\n[plugins.net]\nsource = '${{GUESTS}}/net.wasm'\nhttp = ['{grant}']",
            proxy.url
        ));
        site.write("ca.pem", &api.ca);
        site
    };
    let (url, port) = (&api.origin.url, api.origin.authority().split_once(':').unwrap().1);
    for more in ["", ", resolves_names = true"] {
        assert_has(&call(&site(more, "*"), url).expect(1).stderr, &["the address is not public"]);
        assert_has(
            &call(&site(more, "*"), &format!("https://127.0.0.1:{port}")).expect(1).stderr,
            &["not public"],
        );
        assert_has(
            &call(&site(more, "https://localhost:1"), url).expect(1).stderr,
            &["the origin is not granted"],
        );
    }
    assert_eq!((proxy.tunnels().len(), api.origin.connections()), (0, 0));
    // The proxy is given the address that was checked, and the certificate must still have the name.
    call(&site("", url), url).expect(0);
    assert!(proxy.tunnels().iter().all(|tunnel| tunnel.parse::<std::net::SocketAddr>().is_ok()));
    assert!(!proxy.tunnels().is_empty());
}

#[test]
fn a_proxy_that_refuses_is_named_as_the_cause_and_is_not_gone_around() {
    let (proxy, api) = (Proxy::start(), Api::echoing());
    let site = api.site("", FIXED).env("HTTPS_PROXY", &proxy.url.replace("password", "wrong"));
    let said = call(&site, &api.origin.url).expect(1).stderr;
    assert_holds_none(&said, "the proxy did not open a tunnel", &["zebra"]);
    assert_eq!(api.origin.connections(), 0);
}
