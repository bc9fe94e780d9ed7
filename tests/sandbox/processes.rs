use std::fs::File;

use rustix::process::Signal;

use super::scene::{Scene, each_user};
use crate::support::wait_until;

/// Tollgate takes the place of the outer shell, so that a test can signal it.
pub(crate) const EXEC: &str = r#"exec "$TOLLGATE" run --env ROOT -- sh -c "$INNER""#;

#[test]
fn the_command_has_no_privileges_descriptors_or_network() {
    each_user(|scene| {
        scene.run(
            r#"readlink /proc/self/ns/* > outside; sandbox 7< outside"#,
            r#"same "$(grep -c '^Cap.*0000000000000000$' /proc/self/status)" 5
               grep -q '^NoNewPrivs:.1' /proc/self/status
               same "$(ls /proc/self/fd | xargs)" "0 1 2 3"
               same $$ 2
               for kind in user mnt pid ipc uts net; do refused grep -F "$(readlink /proc/self/ns/$kind)" outside; done
               same "$(grep -c . /proc/net/route)" 1; grep -q lo: /proc/net/dev; refused grep eth /proc/net/dev
               probe bind 80"#,
        );
    });
}

#[test]
fn side_doors_are_closed() {
    each_user(|scene| {
        scene.inside(
            r#"for call in vsock vsock-high-bits; do probe $call | grep -q 'not supported'; done
               for call in io-uring keyctl x32; do same "$(probe $call)" "Function not implemented"; done
               for call in tiocsti tioclinux; do same "$(probe $call)" "Operation not permitted"; done
               if [ "$(uname -m)" = x86_64 ]; then refused probe i386; fi"#,
        );
    });
}

#[test]
fn streams_and_statuses_pass_through() {
    each_user(|scene| {
        let outcome = scene
            .start("echo in | sandbox | cat; INNER='exit 7' sandbox", "cat /dev/stdin > /dev/stdout; echo err >&2");
        let outcome = outcome.wait().exited(7);
        assert!(outcome.stdout == "in\n" && outcome.stderr.starts_with("err\n"), "{outcome}");
        scene.run("sandbox > ../log 2>&1; grep -q two ../log", "echo one; echo two > /dev/stderr");
        scene.start("sandbox", "kill -USR1 $$").wait().exited(138);
        assert!(scene.refusal(r#""$TOLLGATE" run -- no-such-program"#, 127).contains("command not found"));
        scene.refusal(r#"touch plain; "$TOLLGATE" run -- ./plain"#, 126);
    });
}

#[test]
fn a_signal_reaches_the_command() {
    each_user(|scene| {
        let mut running = scene.start(EXEC, "trap 'exit 5' TERM; echo ready; sleep 100 & wait");
        running.wait_for_output("ready");
        running.signal(Signal::TERM);
        running.wait().exited(5);
    });
}

#[test]
fn signals_do_not_leave_the_sandbox() {
    each_user(|scene| {
        scene.run("trap 'exit 1' USR1; sandbox", "trap '' USR1; kill -USR1 0; kill -KILL 1; kill -USR1 -1 || true");
    });
}

#[test]
fn orphans_are_reaped() {
    each_user(|scene| {
        scene.inside("orphan=$(sh -c 'true & echo $!'); while [ -e /proc/$orphan ]; do sleep 0.01; done");
    });
}

const HOLD_LOCK: &str = "exec 9> lock; flock 9; setsid sleep 100 > /dev/null 2>&1 & echo ready";

fn lock_is_free(scene: &Scene) -> bool {
    File::open(scene.path("work/lock")).unwrap().try_lock().is_ok()
}

#[test]
fn no_child_outlives_the_command() {
    each_user(|scene| {
        scene.inside(HOLD_LOCK);
        assert!(lock_is_free(scene));
    });
}

#[test]
fn no_child_outlives_a_killed_tollgate() {
    each_user(|scene| {
        let mut running = scene.start(EXEC, &format!("{HOLD_LOCK}; wait"));
        running.wait_for_output("ready");
        assert!(!lock_is_free(scene));
        running.signal(Signal::KILL);
        wait_until("the sandbox is gone", || lock_is_free(scene));
    });
}
