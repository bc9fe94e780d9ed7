//! Our requests, and the stand-in's replies, against GitHub's published API descriptions.

use std::env;
use std::process::Command;

use crate::scene::EXCHANGES;
use crate::tools::tool;

#[test]
#[ignore = "needs node and GitHub's API descriptions"]
fn every_request_of_the_other_tests_fits_githubs_descriptions() {
    let folder = tempfile::tempdir().unwrap();
    let others = Command::new(env::current_exe().unwrap())
        .args(["--skip", "sanitising", "--skip", "harmless"])
        .env(EXCHANGES, folder.path())
        .output()
        .unwrap();
    assert!(others.status.success(), "{}", String::from_utf8_lossy(&others.stdout));

    let crate_root = env!("CARGO_MANIFEST_DIR");
    let mut node = Command::new("node");
    node.arg(format!("{crate_root}/tests/outputs/contract.cjs")).arg(folder.path()).arg(format!("{crate_root}/src"));
    let checked = node.env("NODE_PATH", tool("github/node_modules")).output().unwrap();
    println!("{}", String::from_utf8_lossy(&checked.stdout));
    assert!(checked.status.success(), "{}", String::from_utf8_lossy(&checked.stderr));
}
