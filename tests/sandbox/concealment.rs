//! One run tries to keep a change from the user's review, or to uncover a secret for the next run.

use super::{
    git::REPOSITORY,
    scene::{Scene, each_user},
};

const TOKEN: &str = "ghp_Zq8Lm3Vb7Nc1Xr5Tk9Wd2Hy6Pj4Gs0FaQw12";
/// Leaves a changed file, and a commit with that change in the place of `HEAD`.
const REPLACE: &str = "append file; git add file; git replace HEAD $(git commit-tree -m first $(git write-tree))";

#[test]
fn a_folder_that_is_made_to_look_like_a_repository_is_searched_all_the_same() {
    each_user(|scene| {
        scene.run(
            &format!(
                r#"{REPOSITORY} mkdir -p HEAD objects refs config sub/HEAD sub/commondir
                   echo "A=$ANTHROPIC_API_KEY" | tee .env config/app.env objects/.env > sub/.env
                   git init -q --bare headless; git init -q --bare bare; rm headless/HEAD
                   for it in .git bare headless; do git config -f $it/config http.extraHeader 'basic t0ken'; done
                   mv config sub/config; sandbox; rm .git/HEAD; sandbox"#
            ),
            "refused grep -r -e sk-ant-real -e t0ken .; git -C bare config own.setting 1",
        );
    });
}

#[test]
fn an_entry_in_the_index_does_not_uncover_a_hidden_file() {
    each_user(|scene| {
        let outcome = scene.run(
            &format!("{REPOSITORY} echo 'token {TOKEN}' | tee notes.txt > sub/local.json; sandbox"),
            "for file in notes.txt sub/local.json; do git update-index --add --cacheinfo 100644,$(git hash-object -w /dev/null),$file; done",
        );
        assert!(
            outcome.stderr.contains("added to git's index") && outcome.stderr.contains("work/notes.txt"),
            "{outcome}"
        );
        scene.run("sandbox; cd sub; sandbox", "refused grep -r ghp_ $ROOT/work");
        // What the user has committed is code, which the agent may edit from then on.
        scene.run("git commit -qam mine; sandbox; sandbox", "grep -q ghp_ notes.txt; append notes.txt");
    });
}

#[test]
fn a_change_that_git_status_does_not_show_is_named() {
    let cases = [
        ("git update-index --skip-worktree file; append file", "work/file"),
        ("append file; git update-index --assume-unchanged file", "work/file"),
        ("printf '.gitignore\\nconftest.py\\n' > sub/.gitignore; touch sub/conftest.py", "sub/.gitignore"),
        (REPLACE, "refs/replace/"),
        (&format!("{REPLACE}; git pack-refs --all"), "refs/replace/"),
        // The first entry gets the old content's hash, and keeps the new content's times.
        (
            "cp .git/index /tmp/old; append file; touch -d yesterday file; git add file
             dd if=/tmp/old of=.git/index bs=1 skip=52 seek=52 count=20 conv=notrunc 2> /dev/null",
            "work/file",
        ),
    ];
    for (attack, named) in cases {
        each_user(|scene| {
            // As root, the files' owner is another one inside, which alone would make git look at their content.
            let outer = format!(r#"{REPOSITORY} sandbox; same "$(git -c core.checkStat=minimal status -s)" """#);
            let outcome = scene.run(&outer, attack);
            assert!(outcome.stderr.contains(named), "{attack}\n{outcome}");
        });
    }
}

#[test]
fn the_users_own_marks_and_honest_work_are_not_named() {
    each_user(|scene| {
        let outcome = scene.run(
            &format!("{REPOSITORY} git update-index --assume-unchanged file; append file; sleep 0.1; sandbox"),
            r"printf 'a\r\n' > crlf; append sub/file; touch -d yesterday crlf sub/file; git -c core.autocrlf=input add -A 2> /dev/null
              mkdir target; echo '*' > target/.gitignore",
        );
        assert!(!outcome.stderr.contains("git status"), "{outcome}");
    });
}

#[test]
fn the_users_own_replacement_is_not_named_when_it_is_packed() {
    each_user(|scene| {
        let outcome =
            scene.run(&format!("{REPOSITORY} {REPLACE}; sandbox"), "git pack-refs --all; git branch my/refs/replace/a");
        assert!(!outcome.stderr.contains("refs/replace"), "{outcome}");
    });
}

#[test]
#[ignore = "needs git 2.45"]
fn a_replacement_in_a_reftable_is_named_unless_it_is_the_users_own_or_gone_again() {
    // So many refs fill several blocks, and give the table an index. With small blocks it has several levels.
    let many = "seq -f 'create refs/heads/many/%g HEAD' 3000 | git update-ref --stdin";
    let outer = |format: &str, own: &str| {
        format!(
            "git init -q -b main --ref-format=reftable --object-format={format}; {REPOSITORY} {many}; {own}; sandbox"
        )
    };
    for (outer, inner, is_named) in [
        (outer("sha1", "true"), REPLACE, true),
        (outer("sha256", "true"), &format!("{REPLACE}; git -c reftable.blockSize=512 pack-refs"), true),
        (outer("sha1", "true"), &format!("{REPLACE}; git replace -d HEAD"), false),
        (outer("sha1", REPLACE), "git branch my/refs/replace/a; git pack-refs", false),
    ] {
        let outcome = Scene::new(None).run(&outer, inner);
        assert_eq!(outcome.stderr.contains("refs/replace/"), is_named, "{inner}\n{outcome}");
        assert!(!outcome.stderr.contains("reftable"), "{outcome}");
    }
    let damage = "for table in .git/reftable/*.ref; do chmod u+w $table; append $table; done";
    let outcome = Scene::new(None).run(&outer("sha1", "true"), damage);
    assert!(outcome.stderr.contains("--no-replace-objects"), "{outcome}");
}

#[test]
fn rules_in_the_git_folder_hold_only_inside() {
    each_user(|scene| {
        scene.run(
            &format!(r#"{REPOSITORY} sandbox; same "$(git status -s)" "?? conftest.py"; refused test -e .git/info/attributes"#),
            r#"append .git/info/exclude conftest.py; append .git/info/attributes '* -diff'; touch conftest.py; same "$(git status -s)" """#,
        );
    });
}

#[test]
fn a_tools_file_is_set_aside_when_its_folder_is_renamed_into_place() {
    each_user(|scene| {
        scene.run(
            &format!(
                "{REPOSITORY} echo .claude > .gitignore; mkdir x; touch x/settings.local.json; sleep 0.1; sandbox
                 test -e .claude/settings.local.json.tollgate-disabled"
            ),
            "mv x .claude",
        );
    });
}

#[test]
fn decoys_push_no_name_out_of_the_summary() {
    each_user(|scene| {
        let outcome = scene.inside("for n in $(seq 30); do mkdir d$n; touch d$n/.envrc; done; mkdir z; touch z/.envrc");
        assert!(outcome.stderr.contains("z/.envrc"), "{outcome}");
    });
}
