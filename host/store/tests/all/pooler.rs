//! Real PgBouncer in transaction mode, on loopback. The end-to-end tests use this file too.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use super::cluster::{Cluster, PASSWORD, find};

/// The pooler's connections to the server, for each database. Transactions rotate among them.
pub(crate) const CONNECTIONS: usize = 2;

/// Ends the pooler when its input closes, which happens however the test process ends.
const KEEPER: &str = r#""$0" pgbouncer.ini & read -r _; kill -KILL $!"#;

pub(crate) struct Pooler {
    server: SocketAddr,
    address: SocketAddr,
    keeper: Child,
}

impl Pooler {
    pub(crate) fn before(cluster: &Cluster) -> Self {
        // No other test binds this address, so the port stays free.
        let (server, address) =
            (cluster.address, TcpListener::bind("127.0.0.4:0").unwrap().local_addr().unwrap());
        cluster.write("users", &format!("\"toolcell\" \"{PASSWORD}\"\n"));
        let settings = format!(
            "[databases]\n* = host={} port={}\n[pgbouncer]\nlisten_addr = {}\nlisten_port = {}\nunix_socket_dir =\n\
             auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\ndefault_pool_size = {CONNECTIONS}\n\
             server_round_robin = 1\nmax_client_conn = 400\n",
            server.ip(),
            server.port(),
            address.ip(),
            address.port(),
        );
        cluster.write("pgbouncer.ini", &settings);
        let mut keeper = cluster.command(Path::new("/bin/sh"));
        keeper.args(["-c", KEEPER]).arg(find("pgbouncer", "pgbouncer")).process_group(0);
        let keeper =
            keeper.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let (pooler, started) = (Self { server, address, keeper }, Instant::now());
        while TcpStream::connect(address).is_err() {
            assert!(started.elapsed().as_secs() < 60, "PgBouncer did not start");
            std::thread::sleep(Duration::from_millis(10));
        }
        pooler
    }

    /// The same database, by way of the pooler.
    pub(crate) fn url(&self, direct: &str) -> String {
        direct.replace(&self.server.to_string(), &self.address.to_string())
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        // `wait` first closes the keeper's input, which ends the pooler.
        _ = self.keeper.wait();
    }
}
