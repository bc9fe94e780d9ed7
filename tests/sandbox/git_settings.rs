//! The command has its own git settings and hooks, and the user goes on working with the real ones.

use super::{
    git::{PLANT, REPOSITORY, assert_nothing_runs},
    scene::{MEANWHILE, each_user, meanwhile},
};

const ORIGIN: &str =
    "git init -q --bare ../origin.git; git remote add origin ../origin.git; git push -qu origin main\n";

#[test]
fn upstreams_reach_the_real_settings_and_other_changes_become_commands() {
    each_user(|scene| {
        let outcome = scene.run(
            &format!(
                r#"{REPOSITORY}{ORIGIN} git push -qu origin main:old; git branch -qt old origin/old; git branch -qu origin/main
                   sandbox --write ../origin.git 2> ../said; cat ../said >&2
                   same "$(git for-each-ref --format='%(refname:short)=%(upstream:short)' refs/heads | xargs)" \
                     "main=origin/main mine=origin/mine renamed=origin/old"
                   same "$(git remote) $(git remote get-url origin)" "origin ../origin.git"; refused git config alias.own
                   refused grep 'branch "old"' .git/config
                   grep '^ *git config' ../said | sh -e; same "$(git remote | xargs) $(git own)" "fork origin it's""#
            ),
            r#"git switch -qc mine; git push -qu origin mine; git branch -m old renamed
               git remote add fork https://example.com/a; git remote set-url origin https://example.com/b
               git config alias.own '!echo "it'\''s"'"#,
        );
        assert_eq!(outcome.stderr.matches("may make git start a program").count(), 1, "{outcome}");
    });
}

#[test]
fn hooks_that_are_installed_inside_run_only_there() {
    for (set_up, hooks) in
        [("", ".git/hooks"), ("script .husky/_/h true; git config core.hooksPath .husky/_", ".husky/_")]
    {
        each_user(|scene| {
            scene.run(
                &format!("{REPOSITORY}{set_up}\n script {hooks}/post-commit 'touch own'; sandbox; refused test -e {hooks}/pre-commit"),
                &format!("script {hooks}/pre-commit 'touch new'; git commit -q --allow-empty -m a; test -e own; test -e new"),
            );
        });
    }
}

#[test]
fn two_hundred_git_commands_outside_run_nothing_of_a_command_that_keeps_planting() {
    each_user(|scene| {
        let outer = format!(
            r#"{REPOSITORY}{ORIGIN} mkfifo started
               (cat started; trap 'touch done' EXIT; for n in $(seq 25); do
                  git config own.n$n $n; git status -s > /dev/null; git remote add r$n ../origin.git; git switch -qc b$n
                  git commit -q --allow-empty -m $n; git push -qu origin b$n; git sparse-checkout disable; git branch -m c$n
                done) & sandbox; wait $!
               same "$(git config own.n1) $(git remote | wc -l) $(git rev-parse --abbrev-ref @{{u}})" "1 26 origin/b25""#
        );
        let inner = format!(
            r#"{PLANT} : > started; set +e; exec 2> /dev/null
               until [ -e done ]; do
                 for file in config config.worktree tollgate/config; do
                   printf '[core]\nfsmonitor = "touch %s/ran; false"\n' $ROOT | tee new >> .git/$file; mv new .git/$file
                 done
                 hook .git/hooks/pre-commit; echo /tmp > .git/commondir
               done; true"#
        );
        scene.run(&outer, &inner);
        assert_nothing_runs(scene, ".");
    });
}

#[test]
fn what_the_user_changes_with_an_editor_stands() {
    each_user(|scene| {
        let edit = meanwhile(
            r#"sed -i '$a[alias]own = !true' .git/config; rm -r .git/hooks; script .git/hooks/pre-push 'true # mine'"#,
        );
        scene.run(
            &format!("{REPOSITORY}{edit} sandbox; git own; grep -q mine .git/hooks/pre-push; refused test -L .git/config"),
            &format!(
                "{PLANT}{MEANWHILE}; await grep -q '/.git/hooks ' /proc/mounts; await grep -q '/.git/config ' /proc/mounts
                 plant .git/config; hook .git/hooks/pre-commit"
            ),
        );
        assert_nothing_runs(scene, ".");
    });
}

#[test]
fn runs_in_one_repository_each_keep_their_upstream() {
    each_user(|scene| {
        scene.run(
            &format!(
                r#"{REPOSITORY}{ORIGIN} for n in 1 2 3 4; do sandbox --env N=$n & done; wait
                   same "$(git config --get-regexp '^branch.b.*remote' | wc -l)" 4
                   refused test -L .git/config; refused test -e .git/tollgate"#
            ),
            "git branch -qt b$N origin/main",
        );
    });
}

#[test]
fn the_users_own_settings_come_along_without_credentials() {
    each_user(|scene| {
        scene.run(
            &format!(
                r#"{REPOSITORY} mkdir -p ~/.config/git; echo '*.log' > ~/ignored; echo '*.up filter=up' > ~/.config/git/attributes
                   own() {{ git config --global "$@"; }}
                   own core.excludesFile '~/ignored'; own core.autocrlf input; own filter.up.clean 'tr a-z A-Z'; own alias.st status
                   own url.https://example.com/.insteadOf ex:; own pull.rebase true; own credential.helper '!echo password=t0ken'
                   own url.https://me:t0ken@example.org/.insteadOf org:; own http.extraHeader t0ken; own commit.gpgSign true
                   mv ../work ~/project; cd ~/project; own 'includeIf.gitdir:~/project/.path' work.inc
                   git config -f ~/work.inc user.email work@example.com; sandbox"#
            ),
            r#"printf 'a\r\n' | tee new.txt new.up > new.log; git add -A 2> /dev/null; git commit -qm new; git st > /dev/null
               same "$(git show --format=%ae --name-only | xargs)" "work@example.com new.txt new.up"
               same "$(git show :new.txt)$(git show :new.up) $(git ls-remote --get-url ex:a) $(git config pull.rebase)" \
                 "aA https://example.com/a true"
               refused grep -r t0ken ~"#,
        );
    });
}

#[test]
fn the_real_settings_outlive_a_sandbox_that_is_killed() {
    each_user(|scene| {
        scene.run(
            &format!(
                r#"{REPOSITORY} git config alias.own '!true'; script .git/hooks/pre-commit true; mkfifo started
                   "$TOLLGATE" run --write started -- sh -c "$INNER" & cat started; kill -9 $(cat /proc/$!/task/*/children); refused wait $!
                   git own; test -x .git/hooks/pre-commit; refused test -L .git/config"#
            ),
            ": > started; sleep 100",
        );
    });
}

#[test]
fn a_run_that_sweeps_another_runs_repository_deletes_nothing() {
    each_user(|scene| {
        scene.run(
            r#"sandbox --env ME=a & a=$!; await test -e a.up; git init -q new; git -C new config alias.own '!true'
               (cd new; sandbox --env ME=b) & await test -e new/b.up; touch a.end; wait $a; touch new/b.end; wait
               git -C new status; grep -rq 'own = ' new/.git"#,
            "touch $ME.up; await test -e $ME.end",
        );
    });
}

#[test]
fn what_git_would_run_is_guarded_again_when_the_user_removes_it() {
    each_user(|scene| {
        let remove = meanwhile("rm -r .githooks own.inc; git worktree remove ../w; git worktree add -q ../w");
        scene.run(
            &format!(
                "{REPOSITORY} mkdir .githooks; touch own.inc; git config core.hooksPath .githooks; git config include.path ../own.inc
                 git worktree add -q ../w; {remove} sandbox; refused test -e own.inc; git -C ../w status"
            ),
            &format!(
                "{MEANWHILE}; for name in .githooks own.inc; do await grep -q \"/$name \" /proc/mounts; done
                 refused append own.inc; refused append .githooks/pre-commit"
            ),
        );
    });
}
