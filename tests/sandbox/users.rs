//! Who the command is. Only root can try the first three, so for anybody else they check the ordinary case.

use super::scene::{ORDINARY, Scene, each_user, is_root};

const PRIVATE_TOOLS: &str = "script ../kit/bin/tool 'echo ran'; mkdir -p ../kit/lib/closed
    echo secret | tee ../kit/lib/private > ../kit/lib/closed/file; chmod 600 ../kit/lib/private; chmod 700 ../kit/lib/closed
    echo own > own; chmod 600 own; chmod 700 .; export PATH=$ROOT/kit/bin:$PATH
";

fn private_files_check() -> String {
    let seen = if is_root() { "" } else { "secret secret" };
    format!(
        r#"same "$(tool) $(cat own)" "ran own"; touch made
           same "$(cat ../kit/lib/private ../kit/lib/closed/file 2>/dev/null | xargs)" "{seen}""#
    )
}

#[test]
fn root_keeps_its_private_files_and_owns_what_is_written() {
    let outer = format!(r#"{PRIVATE_TOOLS} sandbox; same "$(stat -c %u:%g made)" "$(id -u):$(id -g)""#);
    Scene::new(None).run(&outer, &private_files_check());
}

#[test]
fn user_zero_of_a_user_namespace_keeps_them_too() {
    let outer = format!(r#"{PRIVATE_TOOLS} probe as-root "$TOLLGATE" run -- sh -c "$INNER"; test -O made"#);
    Scene::new(None).run(&outer, &format!("{}; refused test -w /proc/sys/kernel/core_pattern", private_files_check()));
}

#[test]
fn under_sudo_the_command_is_the_invoking_user() {
    let id = if is_root() { ORDINARY } else { rustix::process::geteuid().as_raw() };
    Scene::new(None).run(
        &format!(
            r#"git init -q; chown -R {id} .; SUDO_UID={id} SUDO_GID={id} sandbox --log-dir logs
               same "$(find . ! -user {id})" """#
        ),
        &format!(r#"same "$(id -u)" {id}; touch made; git add made; git commit -qm made; echo works > /dev/stderr"#),
    );
}

#[test]
fn no_set_id_file_of_root_is_left_behind() {
    each_user(|scene| {
        scene.run(
            r#"sandbox; same "$(find . -user 0 -perm /6000)" """#,
            "cp /bin/sh shell; chmod 4755 shell || true; chmod 2755 shell || true; probe set-id-at-creation other",
        );
    });
}
