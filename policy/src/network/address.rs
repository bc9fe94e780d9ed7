//! Which addresses are on the public internet.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// Why an address is not public.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressKind {
    /// Also the unspecified addresses, which reach this machine when dialled.
    Loopback,
    Private,
    /// A cloud's metadata or platform service. These hand out the machine's own credentials.
    Platform,
    /// Multicast, documentation, benchmarking and unassigned ranges.
    Reserved,
}

impl AddressKind {
    /// `None` for a public address.
    pub fn of(address: IpAddr) -> Option<Self> {
        match effective(address) {
            IpAddr::V4(address) => Self::of_v4(address),
            IpAddr::V6(address) => Self::of_v6(address),
        }
    }

    fn of_v4(address: Ipv4Addr) -> Option<Self> {
        match address.octets() {
            // Clouds scatter their services over the whole link-local range. Then Azure, Alibaba and Oracle.
            [169, 254, ..] | [168, 63, 129, 16] | [100, 100, 100, 200] | [192, 0, 0, 192] => Some(Self::Platform),
            [0 | 127, ..] => Some(Self::Loopback),
            [10, ..] | [172, 16..=31, ..] | [192, 168, ..] | [100, 64..=127, ..] => Some(Self::Private),
            [192, 0, 0 | 2, _] | [192, 88, 99, _] | [198, 51, 100, _] | [203, 0, 113, _] => Some(Self::Reserved),
            [198, 18 | 19, ..] | [224..=255, ..] => Some(Self::Reserved),
            _ => None,
        }
    }

    fn of_v6(address: Ipv6Addr) -> Option<Self> {
        match address.segments() {
            [0, 0, 0, 0, 0, 0, 0, 0 | 1] => Some(Self::Loopback),
            // AWS, Google, Scaleway, and 169.254.169.254 as the last bits of a local address.
            [0xfd00, 0xec2, ..] | [0xfd20, 0xce, .., 0x254] | [0xfd00, 0x42, .., 0x42] => Some(Self::Platform),
            [0xfc00..=0xfeff | 0x64, .., 0xa9fe, 0xa9fe] => Some(Self::Platform),
            [0xfc00..=0xfeff, ..] => Some(Self::Private),
            // Protocol assignments (Teredo among them) and documentation.
            [0x2001, 0..=0x1ff | 0xdb8, ..] | [0x3fff, 0..=0xfff, ..] => Some(Self::Reserved),
            [0x2000..=0x3fff, ..] => None,
            _ => Some(Self::Reserved),
        }
    }
}

impl fmt::Display for AddressKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Loopback => "loopback",
            Self::Private => "private",
            Self::Platform => "link-local or cloud metadata",
            Self::Reserved => "reserved",
        })
    }
}

/// Where a packet ends up: the IPv4 address inside a mapped, NAT64 or 6to4 address, or else the address itself.
pub(super) fn effective(address: IpAddr) -> IpAddr {
    let IpAddr::V6(v6) = address else { return address };
    match v6.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into()
        }
        _ => address,
    }
}
