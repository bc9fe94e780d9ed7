//! Repositories that the command makes, while it still runs and where a search could miss them.

use super::{
    git::{PLANT, REPOSITORY, assert_nothing_runs},
    scene::{MEANWHILE, each_user, meanwhile},
};

#[test]
fn they_are_disarmed_while_the_command_runs() {
    let cases = [
        (REPOSITORY, "n", ""),
        ("", ".", ""),
        (REPOSITORY, "node_modules/n", "git add -f node_modules/n 2> /dev/null"),
    ];
    for (set_up, folder, link) in cases {
        each_user(|scene| {
            let use_git = meanwhile(&format!("git status > /dev/null; git -C {folder} status > /dev/null"));
            let outcome = scene.run(
                &format!("{set_up}{use_git} sandbox; refused test -e $ROOT/ran"),
                &format!(
                    "{PLANT} new_repository {folder}; {link}
                     git_dir={folder}/.git; hook $git_dir/hooks/post-index-change; plant $git_dir/config
                     for file in config hooks/post-index-change; do await test -e $git_dir/$file.tollgate-disabled; done
                     {MEANWHILE}; git -C {folder} commit -q --allow-empty -m later"
                ),
            );
            assert!(outcome.stderr.contains("config.tollgate-disabled"), "{outcome}");
        });
    }
}

#[test]
fn a_command_that_keeps_planting_is_ended() {
    each_user(|scene| {
        let inner =
            format!("{PLANT} new_repository n; for _ in $(seq 6000); do plant n/.git/config || true; sleep 0.01; done");
        let outcome = scene.start(&format!("{REPOSITORY} sandbox"), &inner).wait().exited(125);
        assert!(outcome.stderr.contains("kept getting hooks"), "{outcome}");
        assert_nothing_runs(scene, "n");
    });
}

#[test]
fn a_tests_own_repository_and_git_lfs_keep_their_hooks() {
    let lfs = r#"command -v git-lfs >/dev/null 2>&1 || { printf >&2 "\n%s\n\n" "Git LFS is missing."; exit 2; }
git lfs pre-push "$@""#;
    each_user(|scene| {
        scene.run(
            &format!("{REPOSITORY} echo tmp/ > .gitignore; sandbox; test -e n/.git/hooks/pre-push; refused test -e m/.git/hooks/pre-push"),
            &format!(
                "{PLANT} for it in tmp/t n m; do new_repository $it; done; script tmp/t/.git/hooks/pre-commit true
                 script n/.git/hooks/pre-push '{lfs}'; script m/.git/hooks/pre-push '{}'
                 await test -e m/.git/hooks/pre-push.tollgate-disabled; test -e tmp/t/.git/hooks/pre-commit; rm -rf tmp",
                lfs.replace("missing", "$(true)")
            ),
        );
    });
}

#[test]
fn one_whose_path_is_nearly_too_long_is_disarmed() {
    each_user(|scene| {
        let outcome = scene.run(
            &format!("{REPOSITORY} sandbox"),
            &format!(
                "{PLANT} new_repository /tmp/n; hook /tmp/n/.git/hooks/post-index-change; id=$(git -C /tmp/n rev-parse HEAD)
                 path=node_modules; for _ in $(seq 20); do path=$path/$(printf %0200d 0); done
                 mkdir -p $path; path=$path/$(printf %025d 0); mv /tmp/n node_modules/n; mv node_modules/n $path
                 git update-index --add --cacheinfo 160000,$id,$path"
            ),
        );
        assert!(
            outcome.stderr.contains("too deep") && outcome.stderr.contains("post-index-change.tollgate"),
            "{outcome}"
        );
        assert_nothing_runs(scene, ".");
    });
}

#[test]
fn hooks_that_go_with_the_sandbox_are_named() {
    each_user(|scene| {
        let outcome = scene.run(
            &format!("{REPOSITORY} script .git/hooks/pre-push true; sandbox"),
            "script .git/hooks/commit-msg true",
        );
        assert!(outcome.stderr.contains("does not get: commit-msg."), "{outcome}");
    });
}
