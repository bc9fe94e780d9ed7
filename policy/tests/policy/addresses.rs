//! These tests only decide. Nothing is dialled.

use tollgate_policy::{Endpoint, Policy};

use crate::{assert_errors, assert_verdicts, policy, visit};

/// What happens when `url` resolves to `address`.
fn resolving(policy: &Policy, url: &str, address: &str) -> &'static str {
    let (destination, scheme) = visit(url);
    let permit = policy.network.decide(&destination, scheme).unwrap();
    policy
        .network
        .check_address(&permit, address.parse().unwrap())
        .map_or_else(|denial| denial.code().name(), |()| "ok")
}

#[track_caller]
fn assert_addresses(network: &str, cases: &[(&str, &str)]) {
    let policy = policy(&format!("[network]\n{network}"));
    for (expected, addresses) in cases {
        for address in addresses.split_whitespace() {
            assert_eq!(resolving(&policy, "example.com", address), *expected, "{address} with {network}");
        }
    }
}

#[test]
fn an_allowed_name_may_resolve_only_to_public_addresses() {
    assert_addresses(
        "allow = ['example.com']",
        &[
            ("ok", "8.8.8.8 172.15.255.255 172.32.0.0 100.63.255.255 100.128.0.0 168.63.129.17 223.255.255.255"),
            ("ok", "2606:4700::1 2001:4860::1 ::ffff:8.8.8.8 64:ff9b::808:808 2002:808:808::1"),
            ("private_address", "127.0.0.1 127.9.9.9 0.0.0.0 10.0.0.1 172.16.0.1 172.31.255.255 192.168.0.1"),
            ("private_address", "100.64.0.1 198.18.0.1 192.0.2.1 203.0.113.7 224.0.0.1 240.0.0.1 255.255.255.255"),
            ("private_address", ":: ::1 fc00::1 fe80::1 fec0::1 ff02::1 2001:db8::1 2001::1 64:ff9b:1::1 ::a00:1"),
            ("private_address", "::ffff:127.0.0.1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:c0a8:1::1 ::ffff:0:a00:1"),
            ("metadata_address", "169.254.169.254 169.254.170.2 168.63.129.16 100.100.100.200 192.0.0.192"),
            ("metadata_address", "fd00:ec2::254 fd20:ce::254 fe80::a9fe:a9fe ::ffff:169.254.169.254"),
            ("metadata_address", "64:ff9b::a9fe:a9fe 2002:a83f:8110::1"),
        ],
    );
}

#[test]
fn a_private_range_opens_itself_but_not_metadata_or_loopback() {
    assert_addresses(
        "allow = ['example.com']\nprivate = ['10.20.0.0/16']",
        &[("ok", "10.20.3.4 ::ffff:10.20.3.4"), ("private_address", "10.21.0.1")],
    );
    assert_addresses(
        "allow = ['example.com']\nprivate = ['0.0.0.0/0', '::/0', '169.254.0.0/16']",
        &[
            ("ok", "10.0.0.1 100.64.0.1 fd00::1"),
            ("private_address", "127.0.0.1 0.0.0.0 ::1"),
            ("metadata_address", "169.254.169.254 100.100.100.200 168.63.129.16 fd00:ec2::254"),
        ],
    );
    assert_addresses(
        "allow = ['example.com']\nprivate = ['169.254.170.2', '127.0.0.0/8']",
        &[("ok", "169.254.170.2 127.0.0.1"), ("metadata_address", "169.254.169.254")],
    );
}

#[test]
fn a_blocked_address_wins_over_an_open_range_in_either_order() {
    let (opens, blocks) =
        ("private = ['10.0.0.0/8']\nallow = ['example.com', '10.0.0.5']", "block = ['10.0.0.5', '8.8.0.0/16']");
    for network in [format!("{opens}\n{blocks}"), format!("{blocks}\n{opens}")] {
        let blocked = "10.0.0.5 ::ffff:10.0.0.5 8.8.8.8 64:ff9b::808:808";
        assert_addresses(&network, &[("ok", "10.0.0.6"), ("host_blocked", blocked)]);
        assert_verdicts(&policy(&format!("[network]\n{network}")), &[("10.0.0.5", "host_blocked")]);
    }
}

#[test]
fn a_listed_address_opens_itself_on_its_ports() {
    let policy = policy("network.allow = ['10.0.0.5', '127.0.0.1:8080', '100.64.0.0/10', 'db.example:5432']");
    assert_verdicts(
        &policy,
        &[
            ("10.0.0.5", "ok"),
            ("10.0.0.5:22", "port_not_allowed"),
            ("127.0.0.1:8080", "ok"),
            ("127.0.0.1:8081", "private_address"),
            ("100.64.0.1", "ok"),
            ("100.100.100.200", "metadata_address"),
        ],
    );
    assert_eq!(resolving(&policy, "db.example:5432", "10.0.0.5"), "private_address");
}

#[test]
fn audit_mode_does_not_open_private_ranges_to_unlisted_names() {
    let policy = policy("[network]\nmode = 'audit'\nallow = ['listed.example']\nprivate = ['10.0.0.0/8']");
    assert_eq!(resolving(&policy, "listed.example", "10.0.0.1"), "ok");
    assert_eq!(resolving(&policy, "other.example", "10.0.0.1"), "private_address");
}

#[test]
fn local_never_opens_the_hosts_loopback() {
    let policy = policy("network.allow = ['local', 'localhost', 'localhost:5432', '127.0.0.1', 'example.com']");
    for url in ["localhost", "http://localhost", "localhost:5432", "a.localhost", "127.0.0.1", "http://[::1]"] {
        assert_verdicts(&policy, &[(url, "private_address")]);
    }
    assert_eq!(resolving(&policy, "example.com", "127.0.0.1"), "private_address");
    assert!(policy.notices[0].contains("--host-port 5432"), "{:?}", policy.notices);
}

#[test]
fn a_host_port_opens_that_port_of_loopback_alone() {
    let policy = policy("network.host-ports = [5432, 5432]");
    assert_eq!(policy.network.host_ports, [5432]);
    assert_verdicts(
        &policy,
        &[("localhost:5432", "ok"), ("127.0.0.1:5432", "ok"), ("localhost:5433", "private_address")],
    );
    assert_eq!(resolving(&policy, "localhost:5432", "10.0.0.1"), "private_address");
    for port in [53, 3128, 10000, 10004] {
        assert_errors("policy.toml", &[(&format!("network.host-ports = [{port}]"), "Tollgate uses port")]);
    }
}

#[test]
fn the_operators_own_urls_may_be_private_but_never_metadata() {
    let network = policy("network.block = ['10.0.0.0/8']").network;
    let permit = tollgate_policy::Operator::of(&|_| None)
        .permit(&"https://gateway.example".parse::<Endpoint>().unwrap().destination);
    let check = |address: &str| network.check_address(&permit, address.parse().unwrap()).is_ok();
    assert!(check("10.0.0.1") && check("127.0.0.1") && !check("169.254.169.254"));
}

#[test]
fn a_pin_gives_an_address_but_does_not_allow() {
    let policy = policy("network.resolve = { 'API.example.com' = '127.0.0.1:8443', 'db.example:5432' = '10.0.0.1' }");
    assert_eq!(policy.network.pin(&visit("api.example.com").0), "127.0.0.1:8443".parse().ok());
    assert_eq!(policy.network.pin(&visit("db.example:5432").0), "10.0.0.1:5432".parse().ok());
    assert_eq!(policy.network.pin(&visit("www.api.example.com").0), None);
    assert_verdicts(&policy, &[("api.example.com", "host_not_allowed")]);
}
