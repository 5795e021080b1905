//! Replicas that share PostgreSQL, a host whose database fails, and copies of a database.

mod attempts;
mod backups;
mod balancer;
#[path = "../../../host/store/tests/all/cluster.rs"]
pub(crate) mod cluster;
mod connecting;
mod importing;
mod outages;
#[path = "../../../host/store/tests/all/pooler.rs"]
mod pooler;
mod pooling;
mod sharing;

use self::cluster::Cluster;
use crate::harness::Site;

const NET: &str = "[plugins.net]\nsource = '${GUESTS}/net.wasm'\nkv = true\ntrust_output = true\n";

/// Gives the site an empty database on a server of its own.
pub(crate) fn share(site: &Site) -> Cluster {
    let cluster = Cluster::new();
    site.write(
        "toolcell.toml",
        format!("database = '{}'\n{}", cluster.database(), site.read("toolcell.toml")),
    );
    cluster
}
