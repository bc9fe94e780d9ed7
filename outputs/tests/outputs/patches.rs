//! Patches that went round the checks of the agent's job.

use serde_json::json;
use tollgate_outputs::Report;
use tollgate_outputs::Status::{Applied, Failed};

use crate::scene::{Scene, assert_says, assert_statuses};

fn forge(scene: &Scene, patch: &str, base: &str) -> Report {
    let hash: String = ring::digest::digest(&ring::digest::SHA256, patch.as_bytes())
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    std::fs::create_dir_all(scene.folder()).unwrap();
    std::fs::write(scene.folder().join(format!("{hash}.patch")), patch).unwrap();
    let item = json!({"type": "create_pull_request", "title": "T", "body": "B", "patch": format!("{hash}.patch"), "base_commit": base, "files": ["a"]});
    scene.forge(json!([item]))
}

fn new_file(path: &str, mode: &str, line: &str) -> String {
    format!(
        "diff --git \"a/{path}\" \"b/{path}\"\nnew file mode {mode}\n--- /dev/null\n+++ \"b/{path}\"\n@@ -0,0 +1 @@\n+{line}\n"
    )
}

fn rename(from: &str, to: &str) -> String {
    format!("diff --git a/{from} b/{to}\nsimilarity index 100%\nrename from {from}\nrename to {to}\n")
}

#[test]
fn a_protected_or_odd_path_is_refused_however_it_is_spelled() {
    let scene = Scene::new("create-pull-request:");
    let base = scene
        .github
        .repository()
        .commit("main", &[("CLAUDE.md", "-> docs/rules.md"), (".claude", "-> kit"), ("docs/rules.md", "x\n")])
        .unwrap();
    let plain = |path| new_file(path, "100644", "x");
    for (patch, reason) in [
        (plain(".github/workflows/ci.yml"), "protected"),
        (plain("\\056github/ci.yml"), "protected"),
        (plain("web/PACKAGE.json"), "protected"),
        (plain("package.json. "), "protected"),
        (plain("ＣODEOWNERS"), "protected"),
        (plain("kit/settings.json"), "protected"),
        (rename("docs/rules.md", "docs/gone.md"), "protected"),
        (rename("README.md", "old.md"), "protected"),
        (rename("src/app.txt", ".github/ci.yml"), "protected"),
        ("diff --git a/README.md b/README.md\nold mode 100644\nnew mode 100755\n".into(), "protected"),
        ("--- a/README.md\n+++ b/README.md\n@@ -1 +1 @@\n-# Widgets\n+# Mine\n".into(), "protected"),
        (new_file("link", "120000", "../../etc"), "protected"),
        (new_file("vendor", "160000", &format!("Subproject commit {base}")), "protected"),
        (plain("GITHUB~1/ci.yml"), "not a plain path"),
        (plain("a\\nb"), "not a plain path"),
        (plain("a\\\\..\\\\b"), "not a plain path"),
        (plain("a\u{202e}b"), "not a plain path"),
        (plain("a\\377"), "not UTF-8"),
        (plain(".git/hooks/pre-push"), "git apply failed"),
        (plain("../outside"), "git apply failed"),
        ("diff --git a/a b/a\nGIT binary patch\nliteral 9000000000\n".into(), "more than 100 MB"),
        ("not a patch".into(), "git apply failed"),
    ] {
        let report = forge(&scene, &patch, &base);
        assert!(report.failed() && report.markdown().contains(reason), "{patch}\n{}", report.markdown());
    }
    assert!(scene.github.writes().is_empty());
}

#[test]
fn allowed_files_cover_both_ends_of_a_rename_and_excluded_ones_are_dropped() {
    let scene = Scene::new("create-pull-request: {allowed-files: ['docs/**'], excluded-files: ['*.lock']}");
    assert_says(
        &forge(&scene, &rename("src/app.txt", "docs/app.txt"), ""),
        "only docs/** may change, not 'src/app.txt'",
    );
    let patch = new_file("docs/a.md", "100644", "x") + &new_file("yarn.lock", "100644", "x");
    assert_statuses(&forge(&scene, &patch, ""), &[Applied]);
    let repository = scene.github.repository();
    assert_eq!(repository.git(&["diff", "--name-only", "main", &repository.branches()[0]]).unwrap(), "docs/a.md");
}

#[test]
fn a_base_commit_from_another_branch_brings_nothing_with_it() {
    let scene = Scene::new("create-pull-request:");
    let planted = scene.github.repository().commit("planted", &[(".github/ci.yml", "theirs")]).unwrap();
    assert_statuses(&forge(&scene, &new_file("a.txt", "100644", "x"), &planted), &[Applied]);
    let repository = scene.github.repository();
    assert_eq!(repository.git(&["diff", "--name-only", "main", &repository.branches()[0]]).unwrap(), "a.txt");
}

#[test]
fn a_patch_is_the_one_that_detection_read_and_within_its_size() {
    let scene = Scene::new("create-pull-request: {max-patch-size: 1}");
    assert_says(&forge(&scene, &new_file("a.txt", "100644", &"x".repeat(2000)), ""), "larger than the limit");
    let [path] = &tollgate_outputs::Outputs::read(&scene.folder()).unwrap().patches(&scene.folder())[..] else {
        panic!("expected one")
    };
    std::fs::write(path, new_file("b.txt", "100644", "x")).unwrap();
    let report = scene.apply();
    assert_statuses(&report, &[Failed]);
    assert_says(&report, "has changed since it was recorded");
}

#[test]
fn the_repositorys_attributes_do_not_alter_what_is_committed() {
    let scene = Scene::new("create-pull-request: {signed-commits: false}");
    let base =
        scene.github.repository().commit("main", &[(".gitattributes", "* text eol=lf ident filter=lfs\n")]).unwrap();
    assert_statuses(&forge(&scene, &new_file("a.txt", "100644", "$Id: x $ \r"), &base), &[Applied]);
    let repository = scene.github.repository();
    assert_eq!(repository.file(&repository.branches()[0], "a.txt").unwrap(), "$Id: x $ \r");
}

#[test]
fn a_nul_or_an_encoding_hides_nothing_in_a_patch() {
    const SECRET: &str = "made-up-secret-5c1d9e7a";
    let mut scene = Scene::new("create-pull-request:");
    scene.context.secrets.push(SECRET.into());
    let old = format!("\0{}", String::from_iter((0..2000).map(|number| format!("{number} "))));
    scene.github.repository().commit("main", &[("old.bin", &old)]).unwrap();
    let request = || json!({"title": "Add it", "body": crate::scene::LONG});
    for script in [
        "printf '%s\\0' SECRET >new",
        "printf '%0120d%s' 0 SECRET >>old.bin",
        "printf '%050d%s' 0 SECRET | base64 >new",
        "printf SECRET | od -An -tx1 | tr -d ' ' >new",
    ] {
        let agent = scene.check_out("main");
        scene.shell(&script.replace("SECRET", SECRET));
        agent.refused("create_pull_request", request(), "secret");
    }
    let agent = scene.check_out("main");
    scene.shell("printf '/* \\0 */ first()' >new.js; printf 'second()' >>old.bin");
    agent.call("create_pull_request", request()).unwrap();
    let patch = std::fs::read(&agent.finish().patches(&scene.folder())[0]).unwrap();
    let readable = tollgate_outputs::readable_patch(&patch).unwrap();
    assert!(String::from_utf8_lossy(&patch).contains("\ndelta "));
    assert!(readable.contains("+/*  */ first()") && readable.contains("second()"), "{readable}");
    assert!(tollgate_outputs::readable_patch(b"GIT binary patch\nliteral 4\nD00000\n\n").is_err());
}

const TOKEN: &str = concat!("ghp", "_R7kQ2mZx9LpW4vTn8YcB3hJd6FsG1aUe5NoX");

/// Keys of one kind start with the same line.
fn private_key(seed: &str) -> String {
    let (kind, line) = ("OPENSSH PRIVATE KEY", "Qm7Zk2Lp9Xw4Rt8Vn3Hc6Jd1Fs5Ga0Ue".repeat(2));
    format!("-----BEGIN {kind}-----\n{line}\n{seed}{line}\n-----END {kind}-----\n")
}

#[test]
fn a_patch_may_repeat_the_base_s_tokens_and_add_no_other() {
    let scene = Scene::new("create-pull-request:");
    let example = TOKEN.replace("R7k", "E3x");
    let files = [("example.txt", example.as_str()), ("example.pem", &private_key("old"))];
    scene.github.repository().commit("main", &files).unwrap();
    let propose = |script: &str| {
        let agent = scene.check_out("main");
        scene.shell(script);
        agent.call("create_pull_request", json!({"title": "Add it", "body": crate::scene::LONG}))
    };
    for script in [
        format!("echo 'key = \"{TOKEN}\"' >new"),
        format!("printf 'a\\0%s\\0' {TOKEN} >new"),
        format!("cp example.txt copy; echo {TOKEN} >new; git add -A; git commit -qm Add"),
        format!("printf %s '{}' >new.pem", private_key("new")),
        "sed -i s/^old/new/ example.pem".into(),
    ] {
        let refusal = propose(&script).unwrap_err();
        assert!(refusal.contains("Take it out") && !refusal.contains(&TOKEN[..10]), "{script}: {refusal}");
    }
    for script in [
        "cp example.txt copy.txt; cp example.pem copy.pem".into(),
        "git mv example.pem moved.pem; echo ' # why' >>example.txt".into(),
        "rm example.txt; echo ghp_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx >new".into(),
        // These are binary data that spell a token only by chance: between other bytes, and within base64.
        format!("printf '\\0%s\\377%s' {} {} >new", &TOKEN[..10], &TOKEN[10..]),
        format!("echo {0}/AKIA{0}+ >new", &TOKEN[4..]),
    ] {
        assert_eq!(propose(&script).map(drop), Ok(()), "{script}");
    }
}

#[test]
fn an_upload_with_a_token_is_refused() {
    let scene = Scene::new("{upload-asset: {}, upload-artifact: {}}");
    let agent = scene.check_out("main");
    scene.shell(&format!("printf '\\211PNG\\0%s' {TOKEN} >a.png; printf %s '{}' >key", private_key("new")));
    agent.refused("upload_asset", json!({"path": "a.png"}), "take that out");
    agent.refused("upload_artifact", json!({"path": "key"}), "take that out");
}
