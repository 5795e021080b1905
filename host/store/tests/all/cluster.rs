//! A real PostgreSQL server on loopback. The end-to-end tests use this file too.

use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub(crate) const PASSWORD: &str = "not-for-any-log";
const NOBODY: u32 = 65534;

/// Ends the server when its input closes, which happens however the test process ends.
const KEEPER: &str = r#"read -r _; "$0" stop --mode immediate --pgdata data; rm -rf "$PWD""#;

pub(crate) struct Cluster {
    pub(crate) address: SocketAddr,
    dir: PathBuf,
    /// Set if the tests run as root, which PostgreSQL refuses to be.
    user: Option<u32>,
    keeper: Child,
    databases: AtomicUsize,
}

impl Cluster {
    pub(crate) fn new() -> Self {
        Self::with_files(&[])
    }

    /// Starts a server with these files in its data directory. A `server.key` turns TLS on.
    pub(crate) fn with_files(files: &[(&str, &str)]) -> Self {
        let dir = tempfile::Builder::new().prefix("toolcell-postgres-").tempdir().unwrap().keep();
        let user = (dir.metadata().unwrap().uid() == 0).then_some(NOBODY);
        chown(&dir, user, user).unwrap();
        let mut keeper = command(Path::new("/bin/sh"), &dir, user);
        keeper.args(["-c", KEEPER]).arg(program("pg_ctl")).process_group(0);
        let keeper =
            keeper.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        // No other test binds this address, so the port stays free while the server is stopped.
        let address = TcpListener::bind("127.0.0.2:0").unwrap().local_addr().unwrap();
        let cluster = Self { address, dir, user, keeper, databases: AtomicUsize::new(0) };

        cluster.write("password", PASSWORD);
        let options = "--username toolcell --pwfile password --auth scram-sha-256 --encoding UTF8 --no-locale --no-sync data";
        cluster.run("initdb", &options.split(' ').collect::<Vec<_>>());
        files.iter().for_each(|(name, text)| cluster.write(&format!("data/{name}"), text));
        let settings = format!(
            "listen_addresses = '{}'\nport = {}\nunix_socket_directories = ''\nmax_connections = 400\nfsync = off\n\
             shared_buffers = 32MB\nssl = {}\n",
            address.ip(),
            address.port(),
            files.iter().any(|(name, _)| *name == "server.key"),
        );
        cluster.write("data/postgresql.auto.conf", &settings);
        cluster.start();
        cluster
    }

    pub(crate) fn start(&self) {
        self.run("pg_ctl", &["start", "--wait", "--pgdata", "data", "--log", "log"]);
    }

    /// Stops the server at once, as a crash would.
    pub(crate) fn stop(&self) {
        self.run("pg_ctl", &["stop", "--mode", "immediate", "--pgdata", "data"]);
    }

    /// Makes an empty database, and gives its URL.
    pub(crate) fn database(&self) -> String {
        let url = |name: &str| format!("postgres://toolcell:{PASSWORD}@{}/{name}", self.address);
        let name = format!("test{}", self.databases.fetch_add(1, Relaxed));
        self.sql(&url("postgres"), &format!("CREATE DATABASE {name}"));
        url(&name)
    }

    pub(crate) fn sql(&self, url: &str, sql: &str) -> String {
        self.run("psql", &["--no-psqlrc", "--tuples-only", "--no-align", "--command", sql, url])
    }

    /// A command that runs in the server's directory, as the server's user.
    pub(crate) fn command(&self, program: &Path) -> Command {
        command(program, &self.dir, self.user)
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        let path = self.dir.join(name);
        std::fs::write(&path, text).unwrap();
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).unwrap();
        chown(path, self.user, self.user).unwrap();
    }

    fn run(&self, name: &str, arguments: &[&str]) -> String {
        let output = self.command(&program(name)).args(arguments).output().unwrap();
        let log = || std::fs::read_to_string(self.dir.join("log")).unwrap_or_default();
        assert!(output.status.success(), "{name}: {}\n{}", String::from_utf8_lossy(&output.stderr), log());
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // `wait` first closes the keeper's input, which ends the server.
        _ = self.keeper.wait();
    }
}

fn command(program: &Path, dir: &Path, user: Option<u32>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(dir).env_clear().env("PATH", "/usr/bin:/bin");
    if let Some(user) = user {
        command.uid(user).gid(user);
    }
    command
}

/// One of PostgreSQL's programs, from the directory that has the server.
fn program(name: &str) -> PathBuf {
    find("initdb", "postgresql").with_file_name(name)
}

/// Finds a program in Debian's places or on PATH. If it is missing, the test fails and names its `package`.
pub(crate) fn find(name: &str, package: &str) -> PathBuf {
    let debian = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let path = std::env::var_os("PATH").unwrap_or_default();
    let places = debian.map(|version| version.path().join("bin")).chain(std::env::split_paths(&path));
    let found = places.chain(["/usr/sbin".into()]).map(|place| place.join(name)).find(|file| file.is_file());
    found.unwrap_or_else(|| panic!("this test needs the package {package}, which `make deps` installs"))
}
