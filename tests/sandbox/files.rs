use super::scene::{KEY, MEANWHILE, each_user, meanwhile};

#[test]
fn only_listed_paths_are_visible() {
    each_user(|scene| {
        scene.run(
            "mkdir ../ro ../rw ../hidden; echo 1 > ../ro/file; touch ../hidden/file ~/file
             sandbox --read ../ro --write ../rw
             test -f made; test -f ../rw/made",
            r#"same "$(ls $ROOT | xargs)" "ro rw tools work"
               same "$(cat ../ro/file)" 1
               refused touch ../ro/made /usr/made; refused touch /etc/made; refused touch /made; refused touch /dev/made
               touch made ../rw/made"#,
        );
    });
}

#[test]
fn temporary_folders_and_home_are_empty_and_private() {
    each_user(|scene| {
        scene.run(
            "sandbox; sandbox",
            r#"for folder in /var/tmp /dev/shm ~; do same "$(ls $folder)" ""; done
               for folder in /tmp /var/tmp /dev/shm /run ~; do refused test -e $folder/made; touch $folder/made; done
               same "$(grep "^$USER:" /etc/passwd | cut -d: -f6)" "$HOME"
               same "$(ls /dev | xargs)" "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero""#,
        );
    });
}

#[test]
fn a_workspace_inside_the_home_shows_nothing_else_of_it() {
    each_user(|scene| {
        scene.run(
            "mkdir ~/project ~/.ssh; cd ~/project; sandbox; test -f made",
            r#"same "$(ls -A ..)" project; touch made"#,
        );
    });
}

#[test]
fn the_root_and_the_home_cannot_be_the_workspace() {
    each_user(|scene| {
        for folder in ["/", "~", "$ROOT", "/etc"] {
            let message = scene.refusal(&format!("cd {folder}; sandbox"), 2);
            assert!(message.contains("working directory"), "{message}");
        }
        assert!(scene.refusal("sandbox --read missing", 2).contains("\"missing\""));
    });
}

#[test]
fn mounts_below_a_read_only_path_are_read_only() {
    super::scene::Scene::new(None).run(
        r#"mkdir -p ../ro/sub
           probe as-root unshare -m sh -ec 'mount -t tmpfs none ../ro/sub; touch ../ro/sub/file
             "$TOLLGATE" run --read ../ro -- sh -c "$INNER"'"#,
        "test -f ../ro/sub/file; refused touch ../ro/sub/made",
    );
}

#[test]
fn a_link_from_an_earlier_run_cannot_steer_a_mount() {
    each_user(|scene| {
        scene.outside("mkdir ~/.ssh; touch ~/.ssh/key");
        scene.inside("ln -s $ROOT/home/.ssh cache; ln -s $ROOT/home/.ssh bin");
        assert!(scene.refusal("sandbox --write cache", 2).contains("name it directly"));
        scene.run("PATH=$PWD/bin:$PATH sandbox", "refused test -e bin/key");
    });
}

#[test]
fn host_sockets_are_unreachable_and_new_ones_work() {
    each_user(|scene| {
        scene.run(
            r#"mkdir -p ../ro ../hidden node_modules/deep
               probe listen $ROOT/hidden/s probe listen $ROOT/ro/s probe listen relative probe listen $PWD/node_modules/deep/s \
                 sh -ec 'probe connect relative; "$TOLLGATE" run --read ../ro -- sh -c "$INNER"'"#,
            "for socket in ../hidden/s ../ro/s relative node_modules/deep/s; do refused probe connect $socket; done
             probe listen own probe connect own; probe listen /tmp/own probe connect /tmp/own",
        );
    });
}

const WITH_KEY_FILE: &str = r#"mkdir -p conf/deep app; echo file-key-0123456789abcdef > conf/key
    printf '[providers.anthropic]\nkey = { env = "ANTHROPIC_API_KEY" }\n[providers.openai]\nkey = { file = "../key" }\n' \
      > conf/deep/policy.toml
"#;

#[test]
fn a_key_is_in_no_file_variable_or_proc_entry() {
    each_user(|scene| {
        let outcome = scene.run(
            &format!(
                r#"{WITH_KEY_FILE}
                echo "A=$ANTHROPIC_API_KEY" | tee .env app/.env.local app/.envrc > linked; ln -s ../linked conf/.env
                echo harmless > .env.example
                sandbox --policy conf/deep/policy.toml; grep -q sk-ant .env"#
            ),
            r#"same "$(cat .env app/.env.local app/.envrc conf/.env conf/key | uniq)" "A=$ANTHROPIC_API_KEY"; same "$(cat .env.example)" harmless
               refused ln .env copy; refused mv app elsewhere; refused cat /proc/1/environ; refused ls /proc/1/root/
               env; grep -ra -e sk-ant -e file-key /proc/[0-9]*/cmdline /proc/self/environ /.tollgate"#,
        );
        assert!(!outcome.stdout.contains(KEY) && !outcome.stdout.contains("file-key-0"), "{outcome}");
    });
}

#[test]
fn a_key_file_stays_hidden_when_it_rotates() {
    // The second key, a private folder, and a key that is shown by name each take another way through the mounts.
    for (folder, flags) in
        [("conf", ""), ("../conf", "--read ../conf"), ("../conf", "--read ../conf/a --read ../conf/b")]
    {
        each_user(|scene| {
            let rotate = meanwhile(&format!(
                "for key in a b; do echo new-key-0123456789 | tee {folder}/draft > {folder}/new; mv -b {folder}/new {folder}/$key; done"
            ));
            scene.run(
                &format!(
                    r#"mkdir -m 700 {folder}; echo old-key-0123456789 | tee {folder}/a > {folder}/b
                       printf '[providers]\nopenai.key.file = "a"\nanthropic.key.file = "b"\n' > {folder}/policy.toml
                       {rotate} sandbox --policy {folder}/policy.toml {flags}; grep -q new-key {folder}/a"#
                ),
                &format!(r#"{MEANWHILE}; same "$(cat {folder}/a {folder}/b 2>&1)" ""; refused grep -r key-0 {folder}"#),
            );
        });
    }
}

#[test]
fn the_neighbours_of_a_key_file_keep_their_access() {
    each_user(|scene| {
        scene.run(
            &format!(
                "{WITH_KEY_FILE} echo 1 > conf/own; chmod 600 conf/own; ln -s own conf/link
                 sandbox --policy conf/deep/policy.toml; grep -q more conf/own; test -f conf/deep/made"
            ),
            "append conf/link; touch conf/deep/made; refused touch conf/made",
        );
    });
}

#[test]
fn env_files_are_found_however_large_the_workspace_is() {
    each_user(|scene| {
        scene.run(
            r#"seq 300 | xargs mkdir; mkdir -p 300/a/target closed
               echo "A=$ANTHROPIC_API_KEY" | tee 300/a/target/.env .env~ .env-prod > closed/.env; chmod 100 closed
               sandbox; chmod 700 closed"#,
            "test -f 300/a/target/.env; refused grep -q sk-ant-real 300/a/target/.env .env~ .env-prod closed/.env",
        );
    });
}

#[test]
fn protected_paths_cannot_be_changed_or_moved() {
    each_user(|scene| {
        scene.run(
            &format!(
                "{WITH_KEY_FILE} ln -s conf link; touch ../runner-path
                 GITHUB_ENV=$PWD/app/env GITHUB_PATH=$ROOT/runner-path sandbox --policy link/deep/policy.toml --log-dir out/logs
                 test -f out/logs/summary.json; test -f conf/deep/neighbour; refused test -e app/env"
            ),
            "for file in conf/deep/policy.toml out/logs/audit.jsonl out/logs/new app/env; do refused append $file; done
             for path in conf/deep/policy.toml conf/deep conf link out/logs out app; do refused mv $path moved; done
             refused rm link; refused test -e ../runner-path; touch new conf/deep/neighbour; ln new app/neighbour",
        );
    });
}

#[test]
fn a_nested_namespace_uncovers_nothing() {
    each_user(|scene| {
        let outcome = scene.run(
            &format!(r#"{WITH_KEY_FILE} echo "A=$ANTHROPIC_API_KEY" > .env; sandbox --policy conf/deep/policy.toml"#),
            r#"probe as-root true
               refused probe nested-unmount .env; refused probe nested-bind .; refused probe nested-remount /usr
               for anchor in /.tollgate/*/; do refused probe nested-unmount $anchor; same "$(ls -A $anchor)" ""; done
               echo evil > conf/deep/other; probe nested-rename conf/deep/other conf/deep/policy.toml"#,
        );
        assert!(outcome.stderr.contains("policy.toml\" was replaced"), "{outcome}");
    });
}

#[test]
#[ignore = "needs bwrap"]
fn bubblewrap_works_inside() {
    each_user(|scene| {
        scene.inside(
            "bwrap --unshare-all --ro-bind / / --bind $PWD $PWD --proc /proc --dev /dev touch made; test -f made",
        );
    });
}

#[test]
fn a_host_socket_that_restarts_stays_closed() {
    each_user(|scene| {
        scene.run(
            r#"mkfifo started; probe listen dev.sock true
               (cat started; rm dev.sock; probe listen dev.sock sh -c 'touch again; until [ -e tried ]; do sleep 0.01; done') & sandbox; wait"#,
            ": > started; await test -e again; await test -f dev.sock; refused probe connect dev.sock; touch tried",
        );
    });
}

#[test]
fn the_users_edit_of_the_policy_stands_and_is_guarded_again() {
    each_user(|scene| {
        let edit = meanwhile("sed -i s/old/new/ policy.toml");
        let outcome = scene.run(
            &format!(
                "echo '# old' > policy.toml; {edit} sandbox --policy policy.toml; same \"$(cat policy.toml)\" '# new'"
            ),
            &format!("{MEANWHILE}; await test ! -w policy.toml; refused append policy.toml; refused rm policy.toml"),
        );
        assert!(outcome.stderr.contains("was left as it is"), "{outcome}");
    });
}
