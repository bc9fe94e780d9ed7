//! Nothing leaves unlisted, through the real binary. A test that resolves a name runs in a network of its own.

mod company;
mod credentials;
mod downloads;
mod hosts;
mod interception;
mod programs;
mod pushes;
mod raw;
mod registries;
mod ssh_remotes;
mod transfers;
mod uploads;

use crate::support::{Outcome, Tollgate};
use tollgate_standin::origin::{Origin, Response};

/// The two ways to reach the proxy, as flags of curl: by its variables, and by capture.
const BOTH_WAYS: [&str; 2] = ["", "--noproxy '*'"];
const TOKEN: &str = "ghp_theRealToken0123456789abcdefABCDEF01";

fn greeter(names: &[&str]) -> Origin {
    Origin::tls(names, |request| Response::text(format!("hello from {}\n", request.host))).unwrap()
}

/// Binds [`TOKEN`] to `host`, as `GH_TOKEN`.
fn with_token(tollgate: Tollgate, hosts: &[&str]) -> Tollgate {
    let credential = format!(
        "[[credentials]]\nname = 'GH_TOKEN'\nvalue.env = 'GH_TOKEN'\nhosts = {hosts:?}\nheader = 'authorization'"
    );
    tollgate.env("GH_TOKEN", TOKEN).policy(&format!("network.allow = {hosts:?}\n{credential}"))
}

/// Has `host` intercepted, with every request let through.
fn intercepting(tollgate: Tollgate, host: &str) -> Tollgate {
    tollgate.policy(&format!("network.allow = ['{host}']\n[[network.rules]]\nhost = '{host}'\npaths = ['/*']"))
}

/// The codes in the audit log, in order.
fn codes(run: &Outcome) -> Vec<String> {
    run.audit().iter().filter_map(|record| record["code"].as_str().map(String::from)).collect()
}
