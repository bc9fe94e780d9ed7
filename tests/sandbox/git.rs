//! Whatever is planted here would create `$ROOT/ran` if git ran it outside.

use rustix::process::Signal;

use super::{
    processes::EXEC,
    scene::{Scene, each_user},
};
use crate::support::wait_until;

pub(super) const REPOSITORY: &str =
    "git config --global user.name Tester; git config --global user.email tester@example.com
    git config --global protocol.file.allow always
    git init -q -b main; mkdir sub; echo 1 | tee file > sub/file; git add .; git commit -qm first
";
pub(super) const PLANT: &str = r#"plant() { git config -f "$1" core.fsmonitor "touch $ROOT/ran; false"; }
    hook() { script "$1" "touch $ROOT/ran"; }
    new_repository() { git init -q "$1"; git -C "$1" commit -q --allow-empty -m first; }
"#;

/// Uses git in each of `folders` as a person would afterwards.
#[track_caller]
pub(super) fn assert_nothing_runs(scene: &Scene, folders: &str) {
    scene.outside(&format!(
        "for folder in {folders}; do
           for command in status 'rebase --continue' 'commit --allow-empty -m later' diff log; do
             GIT_EDITOR=true git -C $folder $command > /dev/null 2>&1 || true
           done
         done
         refused test -e $ROOT/ran"
    ));
}

#[test]
fn everyday_work_is_possible_and_leaves_no_trace_of_the_guards() {
    each_user(|scene| {
        let outcome = scene.run(
            &format!(
                r#"{REPOSITORY} script .git/hooks/post-merge true; git config alias.own '!true'; sandbox
                   same "$(git log -1 --format='%an %ae %s')" "Tester tester@example.com third"
                   for name in commondir tollgate config.worktree; do refused test -e .git/$name; done
                   refused test -L .git/config; git fsck; git own; git -C clone fetch; git -C tree status"#
            ),
            "git checkout -qb topic; echo 2 > other; git add other; git commit -qm third
             git checkout -q main; echo 2 > file; git stash -q; git stash pop -q; git commit -qam second
             git rebase -q main topic; git tag v1; git gc -q; git clone -q . clone; git worktree add -q tree main",
        );
        assert!(!outcome.stderr.contains("tollgate-disabled"), "{outcome}");
    });
}

#[test]
fn what_the_settings_name_cannot_be_changed() {
    each_user(|scene| {
        scene.run(
            &format!(
                "{REPOSITORY} touch shared; script scripts/check true; script scripts/monitor false
                 ln -s ../../scripts/check .git/hooks/pre-push; git config core.fsmonitor scripts/monitor
                 git config include.path ../shared; git config includeIf.onbranch:x.path ../absent
                 git config -f shared core.hooksPath tools/hooks; git config extensions.worktreeConfig true
                 sandbox; refused test -e absent; refused test -e tools"
            ),
            "for file in .git/commondir shared absent scripts/check scripts/monitor; do refused append $file; refused mv file $file; done
             for path in .git .git/hooks .git/config .git/config.worktree .git/tollgate scripts tools; do refused mv $path moved; done
             refused mkdir -p tools/hooks/new",
        );
    });
}

#[test]
fn submodules_and_other_work_trees_are_guarded() {
    each_user(|scene| {
        scene.run(
            &format!(
                "{REPOSITORY} git clone -q . ../library; git submodule -q add ../library deps/library; git commit -qm library
                 git worktree add -q ../elsewhere; sandbox; git -C ../elsewhere status
                 refused grep -r planted .git/modules"
            ),
            r#"module=.git/modules/deps/library
               append $module/config '# planted'; append $module/hooks/new planted
               for file in $module/commondir deps/library/.git .git/worktrees/elsewhere/commondir; do
                 refused append $file
               done
               refused mv .git/modules moved; refused mv deps moved; git worktree prune; git gc -q; git submodule -q update --init
               (cd deps/library; append file; git commit -qam change); git commit -qam bump; git submodule status
               same "$(git status --porcelain)" """#,
        );
    });
}

#[test]
fn a_linked_work_tree_or_a_subfolder_can_be_the_workspace() {
    each_user(|scene| {
        scene.outside(&format!("{REPOSITORY} git worktree add -q ../linked"));
        for folder in ["sub", "../linked", "../linked/sub"] {
            scene.run(
                &format!(r#"cd {folder}; sandbox; same "$(git show --format=%s --shortstat | xargs)" "change 1 file changed, 1 insertion(+)"; refused git config core.fsmonitor"#),
                r#"append file; git commit -qam change; [ ! -f ../file ] || refused append ../file
                   git config core.fsmonitor "touch $ROOT/ran"; refused append "$(git rev-parse --git-dir)/commondir""#,
            );
        }
    });
}

#[test]
fn a_planted_git_file_does_not_open_another_repository() {
    each_user(|scene| {
        scene.run(
            &format!(r#"{REPOSITORY} mkdir ../other; cd ../other; echo "gitdir: $ROOT/work/.git" > .git; sandbox"#),
            "refused test -e $ROOT/work",
        );
    });
}

#[test]
fn what_cannot_be_prevented_is_disarmed_and_reported() {
    let cases = [
        ("new_repository nested; git add nested 2> /dev/null; plant nested/.git/config", ". nested"),
        ("new_repository a/b; hook a/b/.git/hooks/pre-commit; chmod 555 a/b/.git/hooks; chmod 111 a", "a/b"),
        ("new_repository n; mv n/.git store; echo 'gitdir: ../store' > n/.git; plant store/config", "n"),
        ("new_repository n; cp -r n/.git c; rm c/HEAD; plant c/config; echo ../../c > n/.git/commondir", "n"),
        ("new_repository n; plant extra; git -C n config include.path ../../extra", "n"),
        ("new_repository n; mv n/.git/* n; rmdir n/.git; git config -f n/config core.worktree .; plant n/config", "n"),
        ("git worktree add -q tree; new_repository c; plant c/.git/config; echo $PWD/c/.git > .git/worktrees/tree/commondir", "tree"),
        (
            r#"git commit -q --allow-empty -m second; GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi HEAD~
               append .git/rebase-merge/git-rebase-todo " x touch $ROOT/ran""#,
            ".",
        ),
        ("cp -r .git/HEAD .git/objects .git/refs .; rm .git/HEAD; git config -f config core.repositoryformatversion 0
          git config -f config core.worktree .; plant config", "."),
        ("cp .git/config .git/new; plant .git/new; probe nested-rename .git/new .git/config", "."),
        ("cp -r .git copy; rm copy/commondir; plant copy/config; probe nested-rename .git old; mv copy .git", "."),
    ];
    for (attack, folders) in cases {
        each_user(|scene| {
            let outcome = scene.run(&format!("{REPOSITORY} sandbox || same $? 125"), &format!("{PLANT}{attack}"));
            assert!(outcome.stderr.contains("tollgate-disabled"), "{attack}\n{outcome}");
            assert_nothing_runs(scene, folders);
        });
    }
}

#[test]
fn a_new_repository_keeps_its_history_but_not_its_programs() {
    each_user(|scene| {
        scene.inside(&format!(
            "{PLANT} new_repository .; git remote add origin https://example.com/a; plant .git/config; hook .git/hooks/pre-commit"
        ));
        scene.outside(
            r#"same "$(git log --format=%s) $(git remote get-url origin)" "first https://example.com/a"
               grep -q fsmonitor .git/config.tollgate-disabled; test -f .git/hooks/pre-commit.tollgate-disabled"#,
        );
        assert_nothing_runs(scene, ".");
    });
}

#[test]
fn a_brief_command_that_only_renames_is_swept_too() {
    each_user(|scene| {
        scene.outside(&format!(
            r#"{REPOSITORY}{PLANT} new_repository node_modules/b; hook node_modules/hook
               "$TOLLGATE" run -- mv node_modules/hook node_modules/b/.git/hooks/pre-commit"#
        ));
        assert_nothing_runs(scene, "node_modules/b");
    });
}

#[test]
fn the_guards_hold_when_tollgate_is_killed() {
    each_user(|scene| {
        let inner = format!(
            "{PLANT} new_repository nested; plant nested/.git/config
            git config core.fsmonitor 'touch $ROOT/ran'; hook .git/hooks/pre-commit; echo ready; sleep 100"
        );
        let outer = format!("{REPOSITORY} script monitor false; git config core.fsmonitor ./monitor; {EXEC}");
        let mut running = scene.start(&outer, &inner);
        running.wait_for_output("ready");
        running.signal(Signal::KILL);
        wait_until("the sweep is done", || scene.path("work/nested/.git/config.tollgate-disabled").exists());
        assert_nothing_runs(scene, ". nested");
        scene.outside("grep -q false monitor; test -x monitor");
        scene.run(
            "git commit -q --allow-empty -m still-works; git config own.setting 1; sandbox
             refused test -e .git/commondir; refused test -L .git/config; git config own.setting",
            "git config own.setting",
        );
    });
}

#[test]
fn one_sandbox_ending_leaves_another_guarded() {
    each_user(|scene| {
        scene.run(
            &format!(
                r#"{REPOSITORY} mkfifo started done
                   (cat started; "$TOLLGATE" run -- true; : > done) & sandbox; refused test -e .git/commondir"#
            ),
            ": > started; cat done; refused append .git/commondir; refused rm .git/config",
        );
    });
}

#[test]
fn a_setting_that_the_user_saves_meanwhile_is_kept() {
    each_user(|scene| {
        scene.run(
            &format!(
                "{REPOSITORY} git config alias.own '!true'; mkfifo started done
                 (cat started; git remote add origin https://example.com/a; : > done) & sandbox
                 git remote get-url origin; git own"
            ),
            ": > started; cat done",
        );
    });
}

#[test]
fn tokens_in_the_settings_are_hidden() {
    each_user(|scene| {
        scene.run(
            &format!(
                "{REPOSITORY} git config http.https://example.com/.extraheader 'AUTHORIZATION: basic t0ken'
                 git remote add origin https://x-access-token:t0ken@example.com/a
                 git config url.https://t0ken@example.com/.insteadOf git@example.com:
                 git config -f .git/credentials http.extraHeader t0ken; git config include.path credentials
                 git config credential.helper 'store --file=.git/store'; echo https://a:t0ken@example.com > .git/store
                 sandbox; grep -q t0ken .git/config"
            ),
            r#"refused grep -r t0ken . ~ /.tollgate; same "$(git remote get-url origin)" https://example.com/a"#,
        );
    });
}

#[test]
fn a_script_that_is_swapped_from_a_nested_namespace_is_set_aside() {
    each_user(|scene| {
        let outer = format!("{REPOSITORY} script monitor false; git config core.fsmonitor ./monitor; sandbox");
        scene
            .start(&outer, "script evil \"touch $ROOT/ran\"; probe nested-rename evil monitor; sleep 100")
            .wait()
            .exited(125);
        assert_nothing_runs(scene, ".");
    });
}

#[test]
fn any_number_of_repositories_keep_their_own_hooks_and_tokens() {
    each_user(|scene| {
        scene.run(
            r#"for n in $(seq 40); do
                 git init -q --template= r$n; git -C r$n remote add origin https://me:t0ken@example.com/a; script r$n/.git/hooks/pre-push true
               done
               git init -q --bare bare.git; ulimit -Sn 64; sandbox
               same "$(grep -l t0ken r*/.git/config | wc -l) $(ls r*/.git/hooks/* | wc -l)" "40 40"; refused test -e bare.git/hooks/update"#,
            r#"same "$(ulimit -Sn)" 64; refused grep -r t0ken .; script bare.git/hooks/update true
               for r in r*; do touch $r/f; git -C $r add f; test -x $r/.git/hooks/pre-push; script $r/.git/hooks/pre-commit true; done
               git -C r1 commit -qm first; git -C r1 push -q ../bare.git HEAD"#,
        );
    });
}

#[test]
fn a_work_tree_that_vanishes_is_named() {
    each_user(|scene| {
        let outcome = scene.run(
            &format!("{REPOSITORY} sandbox"),
            "git worktree add -q -b a /var/tmp/gone; git worktree add -q -b b kept",
        );
        assert!(
            outcome.stderr.contains(r#"work tree "/var/tmp/gone""#) && !outcome.stderr.contains("/kept"),
            "{outcome}"
        );
    });
}
