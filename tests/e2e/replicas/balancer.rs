//! Real nginx with the shipped settings, in front of two replicas.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command};

use serde_json::Value;

use crate::harness::{PATIENCE, Server, Site, wait_until};

pub(super) struct Balancer {
    pub(super) address: SocketAddr,
    nginx: Child,
}

pub(super) struct Relayed {
    /// The address of the one that answered.
    pub(super) replica: String,
    pub(super) body: Value,
}

impl Balancer {
    /// It takes the replicas in turn.
    pub(super) fn start(site: &Site, replicas: [&Server; 2]) -> Self {
        let address = TcpListener::bind("127.0.0.3:0").unwrap().local_addr().unwrap();
        let shipped = include_str!("../../../deploy/nginx.conf")
            .replace("10.0.0.1:8722", &replicas[0].address.to_string())
            .replace("10.0.0.2:8722", &replicas[1].address.to_string())
            .replace("listen 8080", &format!("listen {address}"));
        assert!(!shipped.contains(":8722") && !shipped.contains("listen 8080"), "only this test's addresses");
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind};"));
        site.write(
            "nginx/nginx.conf",
            format!(
                "daemon off; master_process off; pid pid; error_log log; events {{}}\n\
                 http {{ access_log off; add_header replica $upstream_addr always; {}\n{shipped} }}",
                temporary.concat()
            ),
        );
        let mut command = Command::new("setpriv");
        command.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap()));
        command
            .args(["--pdeathsig", "KILL", "nginx", "-e", "log", "-c", "nginx.conf", "-p"])
            .arg(site.path("nginx"));
        let mut balancer = Self { address, nginx: command.spawn().unwrap() };
        wait_until("nginx listens", || {
            assert!(
                balancer.nginx.try_wait().unwrap().is_none(),
                "nginx did not start; `make deps` installs it"
            );
            TcpStream::connect(address).is_ok()
        });
        balancer
    }

    /// None unless the whole of a 200 arrives.
    pub(super) fn post(&self, path: &str, headers: &[(&str, &str)], body: &Value) -> Option<Relayed> {
        let agent: ureq::Agent =
            ureq::Agent::config_builder().proxy(None).timeout_global(Some(PATIENCE)).build().into();
        let request = agent.post(format!("http://{}{path}", self.address));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let (head, body) = request.send(body.to_string()).ok()?.into_parts();
        let replica = head.headers["replica"].to_str().unwrap().to_owned();
        Some(Relayed { replica, body: serde_json::from_reader(body.into_reader()).ok()? })
    }
}

impl Drop for Balancer {
    fn drop(&mut self) {
        _ = self.nginx.kill();
        _ = self.nginx.wait();
    }
}
