//! Secrets that lie in the workspace at the start.

use super::{
    git::REPOSITORY,
    scene::{KEY, each_user},
};

/// Put together by the shell, so that this file does not look as if it held a token.
const TOKEN: &str = "TOKEN=ghp_$(echo Zq7Lm2Xc9Vb4Nn8Kj3Hg6Fd1Sa5Pw0Eo); export TOKEN\n";

#[test]
fn a_configured_key_shows_as_its_placeholder_in_any_file() {
    each_user(|scene| {
        let files = "notes.txt settings.py .claude/settings.local.json .venv/bin/activate deploy/a/b/values.yaml dist/.env sub/file";
        let outcome = scene.run(
            &format!(
                r#"{REPOSITORY} for file in {files}; do mkdir -p $(dirname $file); printf 'PORT=1\nK="%s"\n' $ANTHROPIC_API_KEY > $file; done
                   chmod +x settings.py; sandbox; same "$(grep -l sk-ant-real {files} | wc -l)" 7"#
            ),
            &format!(
                r#"for file in {files}; do . ./$file; same "$PORT $K" "1 $ANTHROPIC_API_KEY"; refused append $file; refused rm $file; done
                   test -x settings.py; refused grep -r sk-ant-real ."#
            ),
        );
        assert_eq!(
            outcome.stderr.lines().filter(|line| line.contains("secrets are hidden in")).count(),
            1,
            "{outcome}"
        );
        assert!(files.split(' ').all(|file| outcome.stderr.contains(file)), "{outcome}");
    });
}

#[test]
fn other_tokens_are_hidden_unless_git_has_them_or_they_are_revealed() {
    each_user(|scene| {
        scene.run(
            &format!(
                r#"{REPOSITORY}{TOKEN} echo "A=$TOKEN" | tee fixture.py .env.test > ../named; git add .; git commit -qm tests; touch .env.test
                   append fixture.py; printf 'A=%s\nB=%s\nDB_PASSWORD=hunter2\n' $TOKEN $ANTHROPIC_API_KEY | tee .env.local try.py > .env
                   sandbox --reveal .env.local --read ../named"#
            ),
            r#"same "$(grep -rl ghp_ . ../named | sort | xargs)" "../named ./.env.local ./.env.test ./fixture.py"
               refused grep hunter2 .env; refused grep sk-ant-real .env.local; append fixture.py"#,
        );
        assert!(scene.refusal("sandbox --reveal missing", 2).contains("--reveal \"missing\""));
    });
}

#[test]
fn a_placeholder_reaches_no_commit() {
    for version in [2, 4] {
        each_user(|scene| {
            scene.run(
                &format!(
                    r#"{REPOSITORY} echo K= > 'sub/my settings.yml'; git add .; git commit -qm settings; git update-index --index-version {version}
                       echo "K=$ANTHROPIC_API_KEY" | tee .env > 'sub/my settings.yml'; sandbox
                       same "$(git show --format= --name-only) $(git show 'HEAD:sub/my settings.yml')" "file K="
                       same "$(git status --porcelain | xargs)" "M sub/my settings.yml ?? .env"; grep -q sk-ant-real .env"#
                ),
                "append file; git add -A; git commit -qam change; refused git add -f .env; refused git clean -fx",
            );
        });
    }
    each_user(|scene| {
        scene.run(
            r#"touch file; echo "K=$ANTHROPIC_API_KEY" > .env; sandbox"#,
            r#"git init -q; git add -A; same "$(git ls-files)" file"#,
        );
    });
}

#[test]
fn a_real_key_in_the_history_is_refused() {
    let padding = "seq 1000 > settings; cp settings ../clean; git add .; git commit -qm before";
    for then in ["true", "git gc -q", "seq 2000 > settings; git commit -qam more; git gc -q --aggressive"] {
        each_user(|scene| {
            let message = scene.refusal(
                &format!(
                    r#"{REPOSITORY} {padding}; append settings "$ANTHROPIC_API_KEY"; git commit -qam key
                       cp ../clean settings; git commit -qam removed; {then}; sandbox"#
                ),
                2,
            );
            assert!(message.contains("ANTHROPIC_API_KEY is stored in") && !message.contains(KEY), "{message}");
        });
    }
}

#[test]
fn a_key_that_is_committed_after_a_search_is_found_by_the_next() {
    each_user(|scene| {
        scene.run(
            &format!(
                "{REPOSITORY} head -c 400000 /dev/urandom > large; git add .; sandbox; ls ~/.cache/tollgate/searched/*"
            ),
            "true",
        );
        scene.refusal("echo $ANTHROPIC_API_KEY > key; git add key; sandbox", 2);
    });
}

#[test]
fn a_key_at_the_start_of_a_large_object_is_refused() {
    for then in ["true", "git gc -q"] {
        each_user(|scene| {
            let commit = "echo $ANTHROPIC_API_KEY > large; truncate -s 5M large; git add .; git commit -qm large";
            let message = scene.refusal(&format!("{REPOSITORY} {commit}; git rm -q large; {then}; sandbox"), 2);
            assert!(message.contains("ANTHROPIC_API_KEY is stored in"), "{message}");
        });
    }
}

#[test]
fn a_dummy_key_is_no_secret() {
    each_user(|scene| {
        let outcome = scene.run(
            &format!("{REPOSITORY} echo OPENAI_API_KEY=lm-studio | tee .env > .env.example; git add .env.example; OPENAI_API_KEY=lm-studio sandbox"),
            "grep -q lm-studio .env; append .env.example; git commit -qam example",
        );
        assert!(!outcome.stderr.contains("hidden"), "{outcome}");
    });
}

#[test]
fn a_key_file_may_be_a_line_of_a_dotenv_file() {
    each_user(|scene| {
        scene.run(
            r#"echo 'OPENAI_API_KEY="file-key-0123456789abcdef"' > ../key; echo file-key-0123456789abcdef > notes
               echo 'providers.openai.key.file = "key"' > ../policy.toml; sandbox --policy ../policy.toml"#,
            "refused grep file-key notes",
        );
    });
}

#[test]
fn a_key_in_a_file_that_git_stores_encrypted_is_hidden() {
    each_user(|scene| {
        scene.run(
            &format!(
                r#"{REPOSITORY} git config filter.crypt.clean 'tr a-z n-za-m'; echo 'app.yml filter=crypt' > .gitattributes
                   echo "key: $ANTHROPIC_API_KEY" > app.yml; git add .; git commit -qm encrypted; sandbox"#
            ),
            "refused grep sk-ant-real app.yml",
        );
    });
}
