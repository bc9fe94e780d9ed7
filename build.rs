//! Remembers the repository and the commit that this binary is built from, for `tollgate init`.

#[path = "src/init/address.rs"]
mod address;

use std::process::Command;

fn git(arguments: &[&str]) -> Option<String> {
    let output = Command::new("git").args(arguments).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8(output.stdout).ok()?.trim().to_owned()).filter(|text| !text.is_empty())
}

fn source() -> Option<String> {
    // A copy of the sources may lie inside some other repository.
    std::path::Path::new(".git").exists().then_some(())?;
    let origin = git(&["remote", "get-url", "origin"])?;
    // `cargo install --git` builds in a clone of a clone, which recorded the address as it fetched.
    let fetched = std::fs::read_to_string(format!("{}/FETCH_HEAD", origin.trim_start_matches("file://")));
    let address =
        address::public(fetched.as_deref().ok().and_then(|text| text.split_whitespace().last()).unwrap_or(&origin))?;
    println!("cargo::rerun-if-changed={}", git(&["rev-parse", "--git-path", "logs/HEAD"])?);
    // A runner cannot fetch a commit that was never pushed.
    if fetched.is_err() {
        git(&["branch", "--remotes", "--contains", "HEAD"])?;
    }
    Some(format!("{address}#{}", git(&["rev-parse", "HEAD"])?))
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-env=TOLLGATE_BUILT_FROM={}", source().unwrap_or_default());
}
