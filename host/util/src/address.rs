//! Tells public IP addresses from private ones.

use std::net::{IpAddr, Ipv4Addr};

/// The part of the network that an address lies in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// This machine, or its link, where clouds keep their metadata service.
    Local,
    /// A private network, such as the office's or a carrier's.
    Private,
    /// Multicast, and other ranges that are not routed on the internet. Some VPNs and proxies
    /// answer name lookups with such addresses.
    Reserved,
    /// The internet.
    Public,
}

/// The scope of the address at which a connection to `address` ends up.
pub fn scope(address: IpAddr) -> Scope {
    match destination(address) {
        IpAddr::V4(v4) if v4.is_loopback() || v4.is_unspecified() || v4.is_link_local() => {
            Scope::Local
        }
        IpAddr::V4(v4) if v4.is_private() => Scope::Private,
        IpAddr::V4(v4) => match v4.octets() {
            [100, 64..128, ..] => Scope::Private,
            [0 | 224.., ..] | [192, 0, 0, _] | [198, 18..20, ..] => Scope::Reserved,
            _ => Scope::Public,
        },
        IpAddr::V6(v6) if v6.is_loopback() || v6.is_unspecified() || v6.is_unicast_link_local() => {
            Scope::Local
        }
        IpAddr::V6(v6) if v6.is_unique_local() => Scope::Private,
        IpAddr::V6(v6) if (0x2000..0x4000).contains(&v6.segments()[0]) => Scope::Public,
        IpAddr::V6(_) => Scope::Reserved,
    }
}

/// Unwraps an IPv6 address that stands for an IPv4 one: mapped, or by NAT64 or 6to4.
fn destination(address: IpAddr) -> IpAddr {
    let IpAddr::V6(v6) = address else {
        return address;
    };
    match v6.segments() {
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into()
        }
        _ => v6.to_canonical(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(expected: Scope, addresses: &str) {
        for address in addresses.split(' ') {
            assert_eq!(scope(address.parse().unwrap()), expected, "{address}");
        }
    }

    #[test]
    fn an_address_has_the_same_scope_in_every_form() {
        check(Scope::Local, "0.0.0.0 127.0.0.2 169.254.1.1");
        check(Scope::Local, ":: ::1 64:ff9b::7f00:1 fe80::1");
        check(Scope::Private, "10.1.2.3 100.64.0.1 172.31.0.1 192.168.1.1");
        check(Scope::Private, "::ffff:10.0.0.1 2002:c0a8:101:: fd00::1");
        check(Scope::Reserved, "224.0.0.1 255.255.255.255 198.18.0.1");
        check(Scope::Reserved, "::127.0.0.1 ff02::1");
        check(Scope::Public, "192.0.2.1 100.128.0.1 172.32.0.1");
        check(
            Scope::Public,
            "2001:db8::1 ::ffff:192.0.2.1 64:ff9b::c000:201",
        );
    }
}
