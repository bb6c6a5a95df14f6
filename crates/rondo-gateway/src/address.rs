//! Tells the public internet from the addresses that only an operator may open to a sandbox.

use std::{net::IpAddr, sync::LazyLock};

use ipnet::IpNet;
use url::{Host, Url};

#[rustfmt::skip]
const NOT_PUBLIC: [&str; 19] = [
    "0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.0.0.0/24",
    "192.168.0.0/16", "198.18.0.0/15", "224.0.0.0/3",
    // Azure serves each machine its settings at this otherwise public address.
    "168.63.129.16/32",
    // These are all of IPv6 but global unicast, and the ranges within global unicast that wrap an IPv4 address.
    "::/3", "4000::/2", "8000::/1", "2001::/23", "2002::/16",
    // These are reserved for documentation.
    "192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24",
];

pub fn is_public(address: IpAddr) -> bool {
    static RANGES: LazyLock<[IpNet; NOT_PUBLIC.len()]> =
        LazyLock::new(|| NOT_PUBLIC.map(|range| range.parse().expect("the ranges above are well formed")));
    !RANGES.iter().any(|range| range.contains(&address.to_canonical()))
}

/// Whether a URL is on this machine or a private network, as far as that can be told without a DNS look-up.
pub(crate) fn is_local(url: &Url) -> bool {
    const PRIVATE_ENDINGS: [&str; 5] = [".localhost", ".local", ".internal", ".lan", ".home.arpa"];
    match url.host() {
        Some(Host::Ipv4(address)) => !is_public(address.into()),
        Some(Host::Ipv6(address)) => !is_public(address.into()),
        Some(Host::Domain(name)) => !name.contains('.') || PRIVATE_ENDINGS.iter().any(|ending| name.ends_with(ending)),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn private_addresses_are_known_in_every_spelling() {
        let private = "127.0.0.1 0.0.0.0 10.1.2.3 172.31.0.1 192.168.1.1 169.254.0.9 100.100.0.1 255.255.255.255 \
                       :: ::1 fe80::1 fd00::1 ::ffff:127.0.0.1 64:ff9b::a00:1 2002:a00:1::";
        for (addresses, expected) in [(private, false), ("1.2.3.4 172.32.0.1 2606:4700::1 ::ffff:1.2.3.4", true)] {
            for address in addresses.split_whitespace() {
                assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }
}
