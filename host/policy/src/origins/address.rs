//! Which IP addresses belong to the public internet.

use std::net::IpAddr;
use std::sync::LazyLock;

use ipnet::IpNet;

const RESERVED: [&str; 19] = [
    "0.0.0.0/8",
    "10.0.0.0/8",
    "100.64.0.0/10",
    "127.0.0.0/8",
    // Azure's host agent, which lies in public space.
    "168.63.129.16/32",
    "169.254.0.0/16",
    "172.16.0.0/12",
    "192.0.0.0/24",
    "192.0.2.0/24",
    "192.88.99.0/24",
    "192.168.0.0/16",
    "198.18.0.0/15",
    "198.51.100.0/24",
    "203.0.113.0/24",
    "224.0.0.0/3",
    "2001::/23",
    "2001:db8::/32",
    "2002::/16",
    "3fff::/20",
];

static NETS: LazyLock<Vec<IpNet>> =
    LazyLock::new(|| RESERVED.iter().map(|net| net.parse().expect("the table holds networks")).collect());

/// The addresses that one request may connect to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reach {
    /// The public internet only.
    Public,
    /// This machine only, which is where `localhost` must lead.
    Loopback,
    /// Any address, because the operator made an exception.
    Any,
}

impl Reach {
    /// Whether a connection to `address` is allowed.
    pub fn allows(self, address: IpAddr) -> bool {
        match self {
            Self::Public => is_public(address),
            Self::Loopback => address.is_loopback(),
            Self::Any => true,
        }
    }
}

/// Whether a name or a wildcard may reach `address` without the operator's explicit exception.
pub fn is_public(address: IpAddr) -> bool {
    // Outside 2000::/3 lie the mapped, translated, local and multicast ranges.
    let is_unicast_space = match address {
        IpAddr::V4(_) => true,
        IpAddr::V6(address) => address.segments()[0] >> 13 == 1,
    };
    is_unicast_space && !NETS.iter().any(|net| net.contains(&address))
}
