//! Files that the user's own editors and agents take commands from.

use super::{
    git::REPOSITORY,
    scene::{MEANWHILE, each_user, meanwhile},
};

const IGNORED: &str = r"mkdir .vscode .claude; echo '{}' | tee .vscode/tasks.json > .claude/settings.local.json
    printf '.envrc\n*.local.json\n' > .gitignore; git add .; git commit -qm tools
";

#[test]
fn changes_are_named_and_what_git_ignores_is_guarded_or_set_aside() {
    each_user(|scene| {
        let outcome = scene.run(
            &format!(
                r#"{REPOSITORY}{IGNORED} sandbox; grep -q more .vscode/tasks.json; test -f .mcp.json
                   refused test -e sub/.envrc; same "$(cat sub/.envrc.tollgate-disabled)" more; test -f node_modules/a/.envrc"#
            ),
            "refused append .claude/settings.local.json; refused mv .claude old; mkdir -p node_modules/a
             for file in .vscode/tasks.json .mcp.json sub/.envrc node_modules/a/.envrc; do append $file; done",
        );
        let named = outcome.stderr.lines().find(|line| line.contains("changed during the run")).unwrap_or_default();
        assert!(named.contains(".mcp.json") && named.contains("tasks.json") && !named.contains("local"), "{outcome}");
        assert!(outcome.stderr.contains(".envrc.tollgate-disabled"), "{outcome}");
    });
}

#[test]
fn the_users_own_edit_is_only_named() {
    each_user(|scene| {
        let edit = meanwhile("sed -i s/{}/mine/ .claude/settings.local.json");
        let outcome = scene.run(
            &format!("{REPOSITORY}{IGNORED}{edit} sandbox; grep -q mine .claude/settings.local.json"),
            &format!("{MEANWHILE}; await test ! -w .claude/settings.local.json"),
        );
        assert!(outcome.stderr.contains("settings.local.json") && !outcome.stderr.contains("disabled"), "{outcome}");
    });
}
