//! Configured keys in what the search before the start passes over: packages, build output, archives and large files.

use super::{
    git::REPOSITORY,
    scene::{KEY, each_user},
};

const ASK: &str = "curl -so /dev/null $ANTHROPIC_BASE_URL/health";
/// More files than a start looks at.
const MANY: &str = "many() { mkdir -p $1; (cd $1; seq 4000 | xargs touch); }\n";

#[test]
fn a_key_in_a_pack_too_large_for_the_start_ends_the_run_and_refuses_the_next() {
    each_user(|scene| {
        let commit = "echo $ANTHROPIC_API_KEY > key; git add .; git commit -qm key; git rm -q key";
        // A hole at its end makes the pack large at no cost.
        let enlarge = "git gc -q; chmod u+w .git/objects/pack/*.pack; truncate -s 300M .git/objects/pack/*.pack";
        // After the pause, only the mark's list leads the next start to the pack.
        let outer = format!("{REPOSITORY} {commit}; {enlarge}; sleep 3; sandbox");
        let ended = scene.start(&outer, "sleep 30").wait().exited(125);
        assert!(ended.stderr.contains("ANTHROPIC_API_KEY is in") && !ended.stderr.contains(KEY), "{ended}");
        assert!(scene.refusal("sandbox", 2).contains("ANTHROPIC_API_KEY is stored in"));
    });
}

#[test]
fn a_configured_key_in_a_large_file_is_hidden() {
    each_user(|scene| {
        scene.run(
            "seq 400000 | tee data.csv > debug.log; truncate -s 17M dump.json; sandbox
             echo $ANTHROPIC_API_KEY | tee -a debug.log >> dump.json; touch written; sandbox; sandbox",
            r#"append data.csv; refused grep -r sk-ant-real .
               if [ -e written ]; then same "$(tail -n1 debug.log)" $ANTHROPIC_API_KEY; refused test -s dump.json; fi"#,
        );
    });
}

#[test]
fn a_key_in_a_file_too_large_for_the_start_ends_the_run_and_is_hidden_from_then_on() {
    each_user(|scene| {
        let outer = "truncate -s 33M debug.log; echo $ANTHROPIC_API_KEY >> debug.log; sandbox";
        let ended = scene.start(outer, "sleep 30").wait().exited(125);
        assert!(ended.stderr.contains("ANTHROPIC_API_KEY is in") && ended.stderr.contains("debug.log"), "{ended}");
        scene.run("append debug.log; sandbox; sandbox", "refused test -s debug.log");
    });
}

#[test]
fn a_key_in_a_few_packages_or_in_build_output_is_hidden_from_the_start() {
    each_user(|scene| {
        let files = "node_modules/.cache/a/b.js dist/assets/app.js __pycache__/settings.pyc image.png .git/lfs/objects/a .git/lost-found/other/a";
        scene.run(
            &format!(
                r#"{REPOSITORY} for file in {files}; do mkdir -p $(dirname $file); echo "k=$ANTHROPIC_API_KEY" > $file; done
                   sandbox"#
            ),
            &format!(r#"for file in {files}; do same $(cat $file) k=$ANTHROPIC_API_KEY; done; refused grep -r sk-ant-real ."#),
        );
    });
}

#[test]
#[ignore = "needs brotli, xz, zip and zstd"]
fn an_archive_that_holds_a_key_looks_empty() {
    each_user(|scene| {
        scene.run(
            "cd ..; seq 3000 > clean; printenv ANTHROPIC_API_KEY | cat clean - clean > key
             for name in clean key; do
                 for packer in gzip xz zstd; do tar c $name | $packer > work/$name.$packer; done
                 brotli < $name > work/$name.br; zip -q work/$name.docx clean $name
             done
             cd work; gzip < ../clean | cat - key.gzip > key.joined; refused grep sk-ant-real *; sandbox",
            "same $(ls key.* | wc -l) 6; same $(cat key.* | wc -c) 0; for file in clean.*; do test -s $file; done",
        );
    });
}

#[test]
fn a_key_among_many_files_never_leaves_and_is_hidden_from_then_on_under_any_name() {
    for folder in ["node_modules/a", "target/debug", "data"] {
        each_user(|scene| {
            let outer = format!(
                "{MANY} many {folder}; mkdir {folder}/deep; printenv ANTHROPIC_API_KEY > {folder}/deep/1.js; sandbox"
            );
            let ended = scene.start(&outer, &format!("{ASK}; echo sent")).wait().exited(125);
            assert!(ended.stderr.contains("ANTHROPIC_API_KEY is in") && ended.stderr.contains("1.js"), "{ended}");
            assert!(!ended.stdout.contains("sent") && !ended.stderr.contains(KEY), "{ended}");
            for next in [2, 3] {
                scene.run(
                    &format!("mv {folder}/deep/*.js {folder}/deep/{next}.js; sandbox"),
                    &format!(
                        "same $(cat {folder}/deep/{next}.js) $ANTHROPIC_API_KEY; refused grep -r sk-ant-real .; {ASK}"
                    ),
                );
            }
        });
    }
}

#[test]
fn an_agent_starts_only_after_the_whole_search() {
    each_user(|scene| {
        scene.run(
            &format!(
                r#"{MANY} many dist; mkdir dist/deep; printenv ANTHROPIC_API_KEY > dist/deep/app.js
                   script claude "$INNER"; "$TOLLGATE" run ./claude"#
            ),
            "same $(cat dist/deep/app.js) $ANTHROPIC_API_KEY",
        );
    });
}

#[test]
fn a_key_is_found_although_its_folder_is_renamed_during_the_search() {
    each_user(|scene| {
        // The large file keeps the search on the level above for a while.
        let outer = format!(
            "{MANY} many dist; truncate -s 2G dist/large; mkdir -p dist/a/b; printenv ANTHROPIC_API_KEY > dist/a/b/key
             sandbox"
        );
        let ended = scene.start(&outer, &format!("mv dist old; rm old/large; {ASK}; echo sent")).wait().exited(125);
        assert!(ended.stderr.contains("a/b/key") && !ended.stdout.contains("sent"), "{ended}");
    });
}

#[test]
fn what_the_command_could_open_up_is_not_taken_for_clean() {
    each_user(|scene| {
        scene.run(
            "mkdir -p node_modules/a; printenv ANTHROPIC_API_KEY | tee notes > node_modules/a/key
             chmod 0 notes node_modules/a; sandbox; chmod 700 node_modules/a",
            "chmod 700 notes node_modules/a || true; refused grep -q sk-ant-real notes node_modules/a/key",
        );
    });
}

#[test]
fn a_file_that_the_command_closes_does_not_end_the_run() {
    each_user(|scene| {
        scene.run(
            &format!("{MANY} many dist; truncate -s 100M dist/large; sandbox"),
            &format!("echo fixture > dist/closed; chmod 0 dist/closed; {ASK}"),
        );
    });
}

#[test]
fn a_key_in_a_reflog_or_in_objects_that_are_closed_is_refused() {
    let stored = "printenv ANTHROPIC_API_KEY > key; git add key; git rm -qf key";
    for change in [
        "GIT_REFLOG_ACTION=\"pull $ANTHROPIC_API_KEY\" git commit -q --allow-empty -m more".to_owned(),
        format!("{stored}; chmod 0 .git/objects/??/*"),
        format!("{stored}; chmod 400 .git/objects/??; trap 'chmod 700 .git/objects/??' EXIT"),
    ] {
        each_user(|scene| assert!(scene.refusal(&format!("{REPOSITORY} {change}; sandbox"), 2).contains(".git")));
    }
}

#[test]
fn an_agent_is_refused_if_there_is_too_much_to_search() {
    each_user(|scene| {
        let message =
            scene.refusal(r#"truncate -s 500G data.csv; script claude "$INNER"; "$TOLLGATE" run ./claude"#, 2);
        assert!(message.contains("data.csv") && message.contains("--skip-search"), "{message}");
    });
}

#[test]
fn a_pack_that_was_left_out_once_is_searched_by_the_next_run() {
    each_user(|scene| {
        let outer = format!(
            "{REPOSITORY} printenv ANTHROPIC_API_KEY > key; git add .; git commit -qm key; git rm -q key; git gc -q
             chmod u+w .git/objects/pack/*.pack; truncate -s 300M .git/objects/pack/*.pack; sleep 3
             sandbox --skip-search .git; echo skipped; sandbox"
        );
        assert!(scene.start(&outer, ASK).wait().exited(125).stdout.contains("skipped"));
    });
}

#[test]
fn a_file_is_read_once_until_it_or_the_key_changes() {
    each_user(|scene| {
        // The shell's count of bytes that were read takes in its children's.
        let measured = "reads() { sh -c '\"$TOLLGATE\" run --mock-provider -- sh -c \"$INNER\"; grep rchar /proc/$$/io' | cut -d' ' -f2; }";
        scene.run(
            &format!(
                "{measured}; mkdir node_modules; truncate -s 200M node_modules/large; sleep 4
                 test $(reads) -gt 200000000; test $(reads) -lt 100000000
                 test $(export ANTHROPIC_API_KEY=${{ANTHROPIC_API_KEY}}x; reads) -gt 200000000
                 test $(reads) -lt 100000000; touch node_modules/large; test $(reads) -gt 200000000"
            ),
            ASK,
        );
    });
}

#[test]
fn the_network_waits_for_the_search_but_a_short_run_does_not() {
    each_user(|scene| {
        let outcome = scene.run("truncate -s 500G data.csv; sandbox", &format!("refused {ASK} --max-time 4"));
        assert!(outcome.stderr.contains("the network waits") && outcome.stderr.contains("data.csv"), "{outcome}");
    });
}

#[test]
fn a_folder_can_be_left_out_and_only_the_ends_of_a_film_are_read() {
    each_user(|scene| {
        let outer = "mkdir data; truncate -s 500G data/a.csv film.mp4; printenv ANTHROPIC_API_KEY > data/.env
                     sandbox --skip-search data
                     echo 'sandbox.skip-search = [\"work/data\"]' > ../policy.toml; sandbox --policy ../policy.toml";
        scene.run(outer, &format!("{ASK}; refused grep sk-ant-real data/.env"));
        let outer = "printenv ANTHROPIC_API_KEY >> film.mp4; sandbox --skip-search data";
        assert!(scene.start(outer, ASK).wait().exited(125).stderr.contains("film.mp4"));
    });
}
