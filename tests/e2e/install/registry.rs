//! The reference OCI registry, on loopback.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::wait_until;

pub(super) const PASSWORD: &str = "open-sesame-42";
const HTPASSWD: &str = "ada:$2b$04$cFHj083LhDId8mNkC.wZY./6ogIVjd0b3TY5K0dal/Z4279.ZjbTS\n";

/// It is killed when dropped.
pub(super) struct Registry {
    pub(super) address: String,
    child: Child,
    dir: TempDir,
}

impl Registry {
    pub(super) fn open() -> Self {
        Self::start(false)
    }

    /// For the user `ada` only.
    pub(super) fn with_password() -> Self {
        Self::start(true)
    }

    fn start(has_password: bool) -> Self {
        let dir = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let path = |name| dir.path().join(name);
        let mut config = json!({
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": path("store")}},
            "http": {"addr": "127.0.0.1:0"},
        });
        if has_password {
            fs::write(path("htpasswd"), HTPASSWD).unwrap();
            config["auth"] = json!({"htpasswd": {"realm": "tests", "path": path("htpasswd")}});
        }
        fs::write(path("config.yml"), config.to_string()).unwrap();
        let (log_path, mut command) = (path("log"), Command::new("docker-registry"));
        let log = File::create(&log_path).unwrap();
        command.arg("serve").arg(path("config.yml")).env("OTEL_TRACES_EXPORTER", "none");
        let child = command.stdout(log.try_clone().unwrap()).stderr(log).spawn();
        let child = child.expect("this test needs the package docker-registry, which `make deps` installs");
        let mut registry = Self { address: String::new(), child, dir };
        wait_until("the registry listens", || {
            let log = fs::read_to_string(&log_path).unwrap();
            assert!(registry.child.try_wait().unwrap().is_none(), "{log}");
            let address = log.split_once("listening on ").and_then(|(_, rest)| rest.split_once('"'));
            address.map(|(address, _)| registry.address = address.to_owned()).is_some()
        });
        registry
    }

    pub(super) fn at(&self, name: &str) -> String {
        format!("oci://{}/{name}", self.address)
    }

    /// Where it stores the bytes of `digest`.
    pub(super) fn blob(&self, digest: &str) -> PathBuf {
        let hex = digest.strip_prefix("sha256:").unwrap();
        self.dir.path().join(format!("store/docker/registry/v2/blobs/sha256/{}/{hex}/data", &hex[..2]))
    }

    pub(super) fn json(&self, digest: &str) -> Value {
        serde_json::from_slice(&fs::read(self.blob(digest)).unwrap()).unwrap()
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
