//! Limits on memory and processes.

use super::scene::{ORDINARY, Scene, each_user, is_root};

#[test]
fn the_folders_in_memory_share_one_cap() {
    each_user(|scene| {
        scene.inside(
            r#"column() { df -k --output=$1 /tmp /var/tmp /run /dev/shm ~ | tail -n +2 | sort -u; }
               test $(($(column size) * 5)) -lt $(sed -n 's/MemTotal: *//p' /proc/meminfo | tr -d kB)
               head -c 4M /dev/zero > /run/file; test $(column used) -ge 4096"#,
        );
    });
}

#[test]
fn processes_are_limited() {
    each_user(|scene| {
        scene.inside("grep -q 'processes  *4096  *4096' /proc/self/limits");
        scene.run("sandbox --processes 10", "refused sh -c 'for n in 1 2 3 4 5 6 7 8 9 10 11 12; do sleep 100 & done'");
    });
}

#[test]
fn a_limit_on_memory_is_enforced_or_refused() {
    each_user(|scene| {
        let outer = r#"echo 'sandbox.memory = "64M"' > ../policy.toml; sandbox --policy ../policy.toml"#;
        let outcome = scene.start(outer, "echo started; head -c 300M /dev/zero | tail -c 290M > /dev/null").wait();
        let said =
            if outcome.stdout.contains("started") { "reached its limit on memory" } else { "cannot be enforced" };
        assert!(outcome.stderr.contains(said), "{outcome}");
    });
    if is_root() {
        assert!(Scene::new(Some(ORDINARY)).refusal("sandbox --memory 1G", 2).contains("cannot be enforced"));
    }
}
