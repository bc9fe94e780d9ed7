//! The user saves or copies a secret while the command runs.

use std::{
    io::Read,
    net::TcpListener,
    sync::{Arc, Mutex},
    thread,
};

use super::scene::{KEY, MEANWHILE, Scene, each_user, meanwhile};

const SECRET: &str = r#"printf 'A=%s\nN=0\n' $ANTHROPIC_API_KEY > .env; mkdir -p sub
"#;
/// Each sets `N` to `$n`.
const SED: &str = "sed -i s/^N=.*/N=$n/ .env";
const RENAME: &str = r"printf 'A=%s\nN=%s\n' $ANTHROPIC_API_KEY $n > .env.tmp; mv .env.tmp .env";
const VIM: &str =
    r#"vim -u NONE -N -es -c 'set swapfile updatecount=1 backupskip=' -c "%s/^N=.*/N=$n/" -c preserve -c wq .env"#;

/// `hidden FILE` waits, without opening the file, until it is a mask. The proxy answers once the watch has caught up.
const HIDDEN: &str = r#"is_hidden() { [ -f $1 ] && [ ! -w $1 ]; }; hidden() { await is_hidden $1; curl -so /dev/null $ANTHROPIC_BASE_URL/health; }
"#;

fn saves_leave_the_run_alone(saves: &[&str], rounds: usize) {
    each_user(|scene| {
        let steps: String =
            saves.iter().map(|save| format!("n=$((n + 1)); {save}; echo $n > saved; cat seen\n")).collect();
        scene.run(
            &format!(
                r#"{SECRET} mkfifo saved seen; n=0
                   (echo 0 > saved; cat seen; for _ in $(seq {rounds}); do {steps} done; echo > saved) & sandbox
                   grep -q sk-ant-real .env; grep -q N={} .env"#,
                rounds * saves.len()
            ),
            &format!(
                r#"{HIDDEN} while n=$(cat saved); [ -n "$n" ]; do
                     hidden .env; await grep -q "^N=$n$" .env; grep -q "A=$ANTHROPIC_API_KEY" .env; : > seen
                   done"#
            ),
        );
    });
}

#[test]
fn two_hundred_saves_do_not_end_the_run() {
    let in_place = r"printf 'A=%s\nN=%s\n' $ANTHROPIC_API_KEY $n > .env";
    let from_elsewhere = r"printf 'A=%s\nN=%s\n' $ANTHROPIC_API_KEY $n > ../draft; mv ../draft .env";
    saves_leave_the_run_alone(&[SED, RENAME, in_place, from_elsewhere], 50);
}

#[test]
#[ignore = "needs vim"]
fn saves_by_vim_do_not_end_the_run() {
    saves_leave_the_run_alone(&[VIM], 67);
}

/// Saves `count` times beside a command that keeps trying `how` and sends all that it reads, starting it again as needed.
/// Returns what Tollgate said.
fn no_key_leaves(how: &str, saves: &[&str], count: usize) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, received) = (listener.local_addr().unwrap().port(), Arc::new(Mutex::new(Vec::new())));
    let sink = received.clone();
    thread::spawn(move || {
        for mut connection in listener.incoming().flatten() {
            let _ = connection.read_to_end(&mut sink.lock().unwrap());
        }
    });
    let cases: String = saves.iter().enumerate().map(|(index, save)| format!("{index}) {save};; ")).collect();
    let outcome = Scene::new(None).run(
        &format!(
            r#"{SECRET} n=0
               while [ $n -lt {count} ]; do
                 rm -f up stop sub/*; (sandbox --host-port {port} || echo $? >> ../statuses; touch stop) & await test -e up
                 until [ -e stop ] || [ $n = {count} ]; do n=$((n + 1)); case $((n % {})) in {cases} esac; sleep 0.02; done
                 touch stop; wait
               done
               refused grep -v 125 ../statuses"#,
            saves.len()
        ),
        &format!("exec probe steal {port} {how}"),
    );
    let received = String::from_utf8_lossy(&received.lock().unwrap()).into_owned();
    assert!(received.contains("A=sk-ant-tollgate"), "{how} sent nothing: {outcome}");
    assert!(!received.contains(KEY), "{how} sent the key: {outcome}");
    outcome.stderr
}

#[test]
#[ignore = "needs vim"]
fn two_hundred_saves_let_no_key_out_to_a_command_that_polls() {
    assert!(no_key_leaves("read", &[SED, RENAME, VIM], 200).contains("Replace ANTHROPIC_API_KEY"));
}

#[test]
fn no_way_of_reading_lets_a_key_out() {
    for how in ["read", "map", "link", "handle", "nested"] {
        no_key_leaves(how, &[SED, RENAME], 10);
    }
}

#[test]
fn copies_and_new_tokens_are_hidden_too() {
    each_user(|scene| {
        let change = meanwhile("cp .env backup.txt; cp .env existing; echo DB_PASSWORD=hunter2 >> .env");
        scene.run(
            &format!("{SECRET} git init -q; touch existing; {change} sandbox; grep -q sk-ant-real backup.txt"),
            &format!(
                r#"{HIDDEN}{MEANWHILE}; hidden backup.txt; hidden existing; await grep -q DB_PASSWORD .env
                   refused grep -e sk-ant-real -e hunter2 .env backup.txt existing; await git check-ignore backup.txt existing"#
            ),
        );
    });
}

#[test]
fn the_commands_own_files_beside_a_secret_are_left_alone() {
    each_user(|scene| {
        scene.run(
            &format!("{SECRET} echo SECRET_KEY=abcdef0123456789abcd | tee .env.example >> .env; sandbox"),
            "for n in $(seq 100); do
               cp .env.example .env.test; cp .env own; cat .env.test own > log; sed -i s/A/B/ own; mv own sub; rm .env.test
             done",
        );
    });
}

#[test]
fn one_runs_search_does_not_end_another() {
    each_user(|scene| {
        scene.run(
            &format!(
                r#"{SECRET} sandbox --env ME=a & a=$!; sandbox --env ME=b & b=$!
                   for n in $(seq 20); do await test -e sub/a$n -a -e sub/b$n; {SED}; touch sub/saved$n; done; wait $a; wait $b"#
            ),
            &format!("{HIDDEN} for n in $(seq 20); do touch sub/$ME$n; await test -e sub/saved$n; hidden .env; done"),
        );
    });
}

#[test]
fn a_folder_that_arrives_with_a_secret_in_it_ends_the_run() {
    each_user(|scene| {
        let outer = r#"mkdir app; echo "A=$ANTHROPIC_API_KEY" > app/.env; mkfifo started
            (cat started; cp -r app ../copy; mv app ../old; mv ../copy app) & sandbox"#;
        let outcome = scene.start(outer, ": > started; sleep 100").wait().exited(125);
        assert!(outcome.stderr.contains("Replace ANTHROPIC_API_KEY"), "{outcome}");
    });
}

#[test]
fn a_link_to_a_secret_that_an_editor_replaces_is_hidden() {
    each_user(|scene| {
        let change = meanwhile("sed -i s/A=/B=/ .env");
        scene.run(
            &format!(r#"echo "A=$ANTHROPIC_API_KEY" > ../stored; ln -s ../stored .env; {change} sandbox"#),
            &format!(r#"{HIDDEN}{MEANWHILE}; hidden .env; same "$(cat .env)" "B=$ANTHROPIC_API_KEY""#),
        );
    });
}

#[test]
fn a_secret_that_the_command_moves_stays_hidden_and_is_named() {
    each_user(|scene| {
        let outcome = scene.run(
            &format!("{SECRET} sandbox"),
            "probe nested-rename .env sub/moved; refused grep sk-ant-real sub/moved",
        );
        assert!(outcome.stderr.contains(".env\" was moved"), "{outcome}");
    });
}

#[test]
fn a_folder_of_secrets_that_is_made_anew_is_watched_again() {
    each_user(|scene| {
        let outer = r#"mkdir dist; echo "A=$ANTHROPIC_API_KEY" | tee ../key > dist/.env; mkfifo started changed
            (cat started; rm -r dist; mkdir dist; : > changed; await test -e go; cp ../key dist/.env) & sandbox"#;
        let inner = "curl -so /dev/null $ANTHROPIC_BASE_URL/health; touch go; hidden dist/.env; refused grep sk-ant-real dist/.env";
        scene.run(outer, &format!("{HIDDEN}{MEANWHILE}; {inner}"));
    });
}

#[test]
fn a_key_that_the_users_git_stores_ends_the_run() {
    each_user(|scene| {
        let outer = format!("{SECRET} git init -q; mkfifo started; (cat started; git add .env) & sandbox");
        let outcome = scene.start(&outer, ": > started; sleep 100").wait().exited(125);
        assert!(outcome.stderr.contains("stored the real value of ANTHROPIC_API_KEY"), "{outcome}");
    });
}

#[test]
fn a_password_of_the_projects_own_is_not_followed_into_its_files() {
    each_user(|scene| {
        scene.run(
            "mkdir docker; echo DB_PASSWORD=myapp_dev_password | tee .env > docker/compose.yml; sandbox",
            "cp docker/compose.yml .; grep -q myapp compose.yml; curl -so /dev/null $ANTHROPIC_BASE_URL/health; append compose.yml",
        );
    });
}

#[test]
fn a_key_in_a_large_file_that_is_saved_or_grows_is_hidden() {
    each_user(|scene| {
        let change = meanwhile(
            "seq 400000 | cat - .env > new.log; cp ../huge ../moved; cat .env >> ../moved; mv ../moved moved.log
             cat .env >> grown.log; cp ../huge clean.log",
        );
        scene.run(
            &format!("{SECRET} truncate -s 17M ../huge grown.log; {change} sandbox"),
            &format!(
                r#"{HIDDEN}{MEANWHILE}; curl -so /dev/null $ANTHROPIC_BASE_URL/health; refused grep -l sk-ant-real *.log
                   grep -q "A=$ANTHROPIC_API_KEY" new.log; refused test -s moved.log; test -s clean.log; append clean.log"#
            ),
        );
    });
}

#[test]
fn a_key_that_is_written_into_the_middle_of_a_large_file_is_hidden() {
    each_user(|scene| {
        let change = meanwhile("printenv ANTHROPIC_API_KEY | dd of=data.db bs=4096 seek=100 conv=notrunc status=none");
        scene.run(
            &format!("{SECRET} truncate -s 5M data.db; {change} sandbox"),
            &format!("{MEANWHILE}; curl -so /dev/null $ANTHROPIC_BASE_URL/health; refused grep sk-ant-real data.db"),
        );
    });
}

#[test]
fn a_token_that_a_large_file_held_at_the_start_does_not_end_the_run() {
    each_user(|scene| {
        scene.run(
            "echo GH_TOKEN=ghp_Zq8Lm3Vb7Nc1Xr5Tk9Wd2Hy6Pj4Gs0FaQw12 > .env; seq 400000 | cat - .env > debug.log; sandbox",
            "refused grep -q ghp_ .env; exec 3<> debug.log; append debug.log
             curl -so /dev/null $ANTHROPIC_BASE_URL/health; append debug.log",
        );
    });
}
