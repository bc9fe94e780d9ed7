//! What the user brings along: a home that lasts, a policy of their own, and their company's root.

use super::{git::REPOSITORY, scene::each_user};

#[test]
fn a_projects_home_keeps_caches_and_conversations_but_no_settings() {
    each_user(|scene| {
        scene.run(
            "sandbox --home project",
            r#"cd; mkdir -p .cache .claude/projects .config/fish; ln -s $ROOT/home .npm
               for file in notes .cache/a .claude/projects/b .claude/settings.json .config/fish/config.fish .bashrc .gitconfig; do
                 append $file planted
               done"#,
        );
        scene.run(
            "sandbox --home project",
            r#"cd; same "$(grep -Rl planted . | sort | xargs)" "./.cache/a ./.claude/projects/b ./notes""#,
        );
        scene.run("sandbox; mkdir other; cd other; sandbox --home project", "refused test -e ~/notes");
        assert!(scene.refusal("sandbox --env HOME=/tmp", 2).contains("--home project"));
    });
}

#[test]
fn what_does_not_last_in_the_home_is_kept_beside_it() {
    each_user(|scene| {
        scene.run(
            "sandbox --home project",
            "cd; mkdir -p .claude .x/y; append .claude/CLAUDE.md mine; append .x/y/z; chmod 555 .x/y .x",
        );
        let outcome = scene.run(
            "sandbox --home project; sandbox --home project; cd ~/.local/state/tollgate/homes/*/*/previous
             grep -q mine .claude%CLAUDE.md; test -e .x/y/z; chmod -R u+w .",
            "refused test -s ~/.claude/CLAUDE.md; refused test -e ~/.x",
        );
        assert!(outcome.stderr.contains("CLAUDE.md was written inside"), "{outcome}");
    });
}

#[test]
fn a_link_into_the_home_leads_nowhere_after_the_run() {
    each_user(|scene| {
        let link =
            r#"ln -s $ROOT/home/.local/$(grep -o 'state/tollgate/homes/[^ ]*/home' /proc/self/mountinfo)/tree link"#;
        let outcome = scene.run(
            &format!(
                "{REPOSITORY} (await test -e link; touch seen) & sandbox --home project
                 refused test -e link; test -e ~/.local/state/tollgate/homes/*/*/home/tree/file"
            ),
            &format!("git worktree add -q ~/tree; {link}; await test -e seen"),
        );
        assert!(outcome.stderr.contains("is in the project's home") && !outcome.stderr.contains("gone"), "{outcome}");
    });
}

#[test]
fn the_users_own_policy_lies_under_the_flags_and_out_of_reach() {
    each_user(|scene| {
        scene.outside(
            r#"mkdir -p ~/.config/tollgate ~/notes; touch ~/notes/a
               printf '[sandbox]\nread = ["~/notes"]\nenv = ["A=1", "B=1"]\n' > ~/.config/tollgate/policy.toml"#,
        );
        scene.run(
            "sandbox --env B=2 --write ~/.config",
            r#"same "$A $B" "1 2"; test -e $ROOT/home/notes/a; refused append $ROOT/home/.config/tollgate/policy.toml"#,
        );
        scene.run("sandbox --no-config; GITHUB_ACTIONS=true sandbox", r#"same "${A:-}" """#);
    });
}

#[test]
fn the_command_needs_no_dashes_before_it() {
    each_user(|scene| drop(scene.outside(r#"same "$("$TOLLGATE" run --env A=1 printenv -0 A | tr -d '\0')" 1"#)));
}

#[test]
fn a_root_that_a_variable_names_outside_is_trusted_inside() {
    let root = rcgen::generate_simple_self_signed(["company.test".into()]).unwrap().cert.pem();
    each_user(|scene| {
        std::fs::write(scene.path("root.pem"), &root).unwrap();
        for name in ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"] {
            scene.run(
                &format!("{name}=$ROOT/root.pem sandbox"),
                &format!("grep -qF {} ${name}", root.lines().nth(2).unwrap()),
            );
        }
    });
}
