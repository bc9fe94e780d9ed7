//! Machines that refuse a step, imitated with a seccomp filter or a limit in a namespace of the test's own.

use super::scene::{Scene, each_user};

const RUN: &str = r#""$TOLLGATE" run -- sh -c "$INNER""#;

#[test]
fn a_late_refusal_names_apparmor_and_its_fix() {
    each_user(|scene| {
        for (injection, step) in [("refuse-loopback", "loopback"), ("refuse-mount", "file system")] {
            let message = scene.refusal(&format!("probe {injection} {RUN}"), 125);
            assert!(message.lines().next().unwrap().contains(step), "{message}");
            for part in ["AppArmor", "doctor --apparmor-profile", "apparmor_restrict_unprivileged_userns=0"] {
                assert!(message.contains(part), "{message}");
            }
        }
    });
}

#[test]
fn a_container_filter_is_named() {
    each_user(|scene| assert!(scene.refusal(&format!("probe refuse-clone {RUN}"), 125).contains("seccomp=unconfined")));
}

#[test]
fn a_namespace_limit_is_named() {
    each_user(|scene| {
        let outer = format!("probe as-root sh -c 'echo 0 > /proc/sys/user/max_user_namespaces; {RUN}'");
        assert!(scene.refusal(&outer, 125).contains("sysctl -w user.max_user_namespaces="));
    });
}

#[test]
fn a_failed_start_leaves_the_workspace_as_it_was() {
    let outer = format!("git init -q; find . > ../before; refused probe refuse-mount {RUN}; find . | cmp - ../before");
    Scene::new(None).outside(&outer);
}

#[test]
fn doctor_runs_the_steps_and_stops_at_the_first_that_fails() {
    each_user(|scene| {
        let healthy = scene.outside(r#""$TOLLGATE" doctor"#);
        assert!(healthy.stdout.contains("ok      run a command"), "{healthy}");
        let broken = scene.start(r#"probe refuse-mount "$TOLLGATE" doctor"#, "").wait().exited(1);
        assert!(
            broken.stdout.contains("ok      watch the files that it hides\nFAILED  build the file system"),
            "{broken}"
        );
        assert!(broken.stdout.contains("apparmor_parser"), "{broken}");
    });
}

#[test]
fn the_apparmor_profile_is_for_this_binary() {
    let profile = Scene::new(None).outside(r#""$TOLLGATE" doctor --apparmor-profile"#).stdout;
    let binary = std::fs::canonicalize(crate::support::binary()).unwrap();
    assert!(profile.contains(&format!("{binary:?} flags=(unconfined)")) && profile.contains("userns,"), "{profile}");
}
