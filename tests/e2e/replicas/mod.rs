//! Replicas that share PostgreSQL, and a host whose database fails.

mod attempts;
mod balancer;
#[path = "../../../host/store/tests/all/cluster.rs"]
mod cluster;
mod connecting;
mod outages;
mod sharing;

use self::cluster::Cluster;
use crate::harness::Site;

/// Gives the site an empty database on a server of its own.
fn share(site: &Site) -> Cluster {
    let cluster = Cluster::new();
    site.write(
        "toolcell.toml",
        format!("database = '{}'\n{}", cluster.database(), site.read("toolcell.toml")),
    );
    cluster
}
