//! A network namespace with only loopback, for real clients and loads. It needs `unshare`, `setpriv` and `ip`.

use std::{env, process::Command, thread};

const MARKER: &str = "TOLLGATE_TEST_ISOLATED";

pub(crate) fn is_isolated() -> bool {
    env::var_os(MARKER).is_some()
}

/// This very program again, in a new network namespace, with no more rights than it has now.
pub(crate) fn in_own_network() -> Command {
    let mut command = Command::new("unshare");
    let mut drop_rights = "";
    if !rustix::process::geteuid().is_root() {
        command.args(["--map-current-user", "--keep-caps"]);
        drop_rights = "setpriv --inh-caps=-all --ambient-caps=-all";
    }
    let script = format!(r#"PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec {drop_rights} "$0" "$@""#);
    command.args(["--net", "sh", "-c", &script]).arg(env::current_exe().unwrap()).env(MARKER, "1");
    command
}

/// Runs the calling test again in its own network, where it runs `body`. Start the stand-ins inside `body`.
pub(crate) fn isolated(body: impl FnOnce()) {
    if is_isolated() {
        return body();
    }
    let test = thread::current().name().expect("a test's thread has the test's name").to_owned();
    let output = in_own_network().args([&test, "--exact", "--include-ignored"]).output().expect("unshare is missing");
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && stdout.contains(" 1 passed;"), "{stdout}{stderr}");
}
