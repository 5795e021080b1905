//! Which addresses count as public, and which grants make an exception.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use toolcell_policy::{Reach, is_public};

use crate::support::*;

/// The first and last address of each stretch that is not public, with touching ranges joined.
const STRETCHES: [(&str, &str); 21] = [
    ("0.0.0.0", "0.255.255.255"),
    ("10.0.0.0", "10.255.255.255"),
    ("100.64.0.0", "100.127.255.255"),
    ("127.0.0.0", "127.255.255.255"),
    ("168.63.129.16", "168.63.129.16"),
    ("169.254.0.0", "169.254.255.255"),
    ("172.16.0.0", "172.31.255.255"),
    ("192.0.0.0", "192.0.0.255"),
    ("192.0.2.0", "192.0.2.255"),
    ("192.88.99.0", "192.88.99.255"),
    ("192.168.0.0", "192.168.255.255"),
    ("198.18.0.0", "198.19.255.255"),
    ("198.51.100.0", "198.51.100.255"),
    ("203.0.113.0", "203.0.113.255"),
    ("224.0.0.0", "255.255.255.255"),
    ("::", "1fff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"),
    ("2001::", "2001:1ff:ffff:ffff:ffff:ffff:ffff:ffff"),
    ("2001:db8::", "2001:db8:ffff:ffff:ffff:ffff:ffff:ffff"),
    ("2002::", "2002:ffff:ffff:ffff:ffff:ffff:ffff:ffff"),
    ("3fff::", "3fff:fff:ffff:ffff:ffff:ffff:ffff:ffff"),
    ("4000::", "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"),
];

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

fn step(address: IpAddr, by: i8) -> Option<IpAddr> {
    Some(match address {
        IpAddr::V4(address) => Ipv4Addr::from(address.to_bits().checked_add_signed(by.into())?).into(),
        IpAddr::V6(address) => Ipv6Addr::from(address.to_bits().checked_add_signed(by.into())?).into(),
    })
}

#[test]
fn each_reserved_range_ends_where_it_should() {
    for (first, last) in STRETCHES {
        assert!(!is_public(ip(first)) && !is_public(ip(last)), "{first}");
        assert!(step(ip(first), -1).into_iter().chain(step(ip(last), 1)).all(is_public), "{first}");
    }
}

#[test]
fn an_ipv4_address_inside_ipv6_is_never_public() {
    for address in ["::ffff:127.0.0.1", "::ffff:11.0.0.1", "64:ff9b::10.0.0.1", "2002:a00:1::"] {
        assert!(!is_public(ip(address)), "{address}");
    }
}

#[test]
fn each_reach_allows_its_own_addresses() {
    let allowed =
        |reach: Reach| ["11.0.0.1", "127.0.0.1", "10.0.0.1"].map(|address| reach.allows(ip(address)));
    assert_eq!(allowed(Reach::Public), [true, false, false]);
    assert_eq!(allowed(Reach::Loopback), [false, true, false]);
    assert_eq!(allowed(Reach::Any), [true; 3]);
}

#[test]
fn only_a_literal_localhost_or_private_makes_an_exception() {
    for (grants, url, reach) in [
        ("'http://a.test'", "http://a.test", Some(Reach::Public)),
        ("'*'", "http://localhost", Some(Reach::Public)),
        ("'*'", "http://0x7f.1", None),
        ("'http://a.localhost'", "http://a.localhost", Some(Reach::Public)),
        ("'http://localhost:*'", "http://localhost:1", Some(Reach::Loopback)),
        ("'http://localhost'", "http://127.0.0.1", None),
        ("'*', 'http://10.0.0.1'", "http://10.0.0.1", Some(Reach::Any)),
        ("{ origin = '*', private = true }", "http://a.test", Some(Reach::Any)),
        ("'*', { origin = '*', methods = ['PUT'], private = true }", "http://a.test", Some(Reach::Public)),
    ] {
        let access = access(&format!("http = [{grants}]"), [http("*")]);
        assert_eq!(access.check_http(&get(url)).ok(), reach, "{grants} {url}");
    }
}

#[test]
fn a_name_or_wildcard_never_reaches_an_address_that_is_not_public() {
    let mut rng = fastrand::Rng::with_seed(1);
    let lines = "http = ['*', 'http://*:*', 'http://*.test', 'http://a.test']";
    for _ in 0..500 {
        let (first, last) = rng.choice(STRETCHES).unwrap();
        let (address, host): (IpAddr, _) = match (ip(first), ip(last)) {
            (IpAddr::V4(first), IpAddr::V4(last)) => {
                let bits = rng.u32(first.to_bits()..=last.to_bits());
                let address = Ipv4Addr::from(bits);
                let spellings =
                    [address.to_string(), bits.to_string(), format!("{bits:#x}"), format!("0{bits:o}.")];
                (address.into(), rng.choice(spellings).unwrap())
            }
            (IpAddr::V6(first), IpAddr::V6(last)) => {
                let address = Ipv6Addr::from(rng.u128(first.to_bits()..=last.to_bits()));
                (address.into(), format!("[{address}]"))
            }
            _ => unreachable!("a stretch is of one family"),
        };
        // A plugin's own declaration of the address is no exception.
        let access = access(lines, [http("*"), http(&format!("http://{host}"))]);
        assert_eq!(
            access.check_http(&get(&format!("http://{host}"))).unwrap_err().reason,
            "the address is not public"
        );
        assert!(!access.check_http(&get("http://a.test")).unwrap().allows(address), "{address}");
    }
}
