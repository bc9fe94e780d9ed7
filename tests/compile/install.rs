//! The script that a lock installs Tollgate with.

#![cfg(target_os = "linux")]

use std::fs;
use std::path::Path;

use super::{LOCK, compile, project, read, yaml};
use crate::support::{Outcome, Tollgate};

const PROGRAM: &str = "#!/bin/sh\necho installed\n";

fn shell(project: &Tollgate, script: &str) -> String {
    let mut command = project.outside("sh");
    command.args(["-ec", script]);
    project.start(command).wait().succeeded().stdout.trim().into()
}

/// Runs the first command of the lock that `setup` gives. An unset variable is empty, as in Actions.
fn install(project: Tollgate, setup: &str) -> (Outcome, Option<String>) {
    let project = project.file(".github/tollgate.toml", format!("[install]\n{setup}"));
    compile(&project, "").succeeded();
    let lock = yaml(&read(&project, LOCK));
    let text = |name: &str| lock["env"][name].as_str().unwrap_or_default().replace("${{ vars.TOLLGATE_SOURCE }}", "");
    let mut step = project.outside("bash");
    let mut steps = lock["jobs"]["agent"]["steps"].as_array().unwrap().iter();
    step.args(["-ec", steps.find_map(|step| step["run"].as_str()).unwrap()]);
    step.envs(["TOLLGATE_INSTALL", "TOLLGATE_SOURCE", "TOLLGATE_SOURCE_ARM64"].map(|name| (name, text(name))));
    step.env("RUNNER_TEMP", project.root()).env("GITHUB_PATH", project.root().join("path"));
    let outcome = project.start(step).wait();
    let folder = fs::read_to_string(project.root().join("path")).ok();
    (outcome, folder.map(|folder| shell(&project, &format!("{}/tollgate", folder.trim()))))
}

#[test]
fn a_release_is_installed_only_if_its_checksum_matches() {
    for (file, is_right) in [("tollgate", true), ("flat.tar.gz", true), ("release.tar.gz", true), ("tollgate", false)] {
        let project = project("").file("tollgate", PROGRAM).file("tollgate-linux/completions/_tollgate", "");
        let pack = "chmod +x tollgate; tar -czf flat.tar.gz tollgate
                    cp tollgate tollgate-linux; tar -czf release.tar.gz tollgate-linux";
        let digest = shell(&project, &format!("{pack}; sha256sum {file} | cut -c-64"));
        let digest = if is_right { digest } else { "0".repeat(64) };
        let setup = format!("url = 'file://{}'\nsha256 = '{digest}'", project.workspace().join(file).display());
        let (outcome, installed) = install(project, &setup);
        assert_eq!(
            (outcome.status == 0, installed.as_deref()),
            (is_right, is_right.then_some("installed")),
            "{outcome}"
        );
    }
}

#[test]
fn a_commit_is_built() {
    let project = project("")
        .file("source/Cargo.toml", "[package]\nname = 'tollgate'\nversion = '0.1.0'\nedition = '2024'")
        .file("source/src/main.rs", "fn main() { println!(\"installed\") }")
        .on_path(Path::new(env!("CARGO")).parent().unwrap().into());
    let commit = "cd source; cargo generate-lockfile -q; git init -q; git add .; git -c user.name=a -c user.email=a@example.com commit -qm a";
    let commit = shell(&project, &format!("{commit}; git rev-parse HEAD"));
    let setup = format!("git = 'file://{}'\ncommit = '{commit}'", project.workspace().join("source").display());
    let (outcome, installed) = install(project, &setup);
    assert_eq!(installed.as_deref(), Some("installed"), "{outcome}");
}

#[test]
fn with_no_source_the_step_says_what_to_set() {
    let (outcome, installed) = install(project(""), "");
    assert!(outcome.exited(1).stdout.contains("Set [install] in .github/tollgate.toml") && installed.is_none());
}

#[test]
fn each_kind_of_runner_gets_its_own_binary() {
    for (architecture, expected) in [("X64", "x86"), ("ARM64", "arm")] {
        let project = project("runs-on: [self-hosted, linux]").env("RUNNER_ARCH", architecture);
        let project = project.file("x86", "#!/bin/sh\necho x86\n").file("arm", "#!/bin/sh\necho arm\n");
        let [x86, arm] = ["x86", "arm"].map(|file| {
            let digest = shell(&project, &format!("sha256sum {file} | cut -c-64"));
            format!("url = 'file://{}'\nsha256 = '{digest}'", project.workspace().join(file).display())
        });
        let (outcome, installed) = install(project, &format!("{x86}\n[install.arm64]\n{arm}"));
        assert_eq!(installed.as_deref(), Some(expected), "{outcome}");
    }
}
