//! The release archive, its completions and the licence check.

use std::env::consts::ARCH;
use std::process::Command;

use super::{in_repository, words};
use crate::support::{Tollgate, binary};

#[test]
#[ignore = "needs python3, shasum and setpriv"]
fn the_archive_gives_an_ordinary_user_the_tour() {
    let project = Tollgate::new();
    let mut release = Command::new(in_repository("scripts/release.sh"));
    release.arg(project.workspace()).arg(binary());
    project.start(release).wait().succeeded();
    let name = format!("tollgate-linux-{ARCH}");
    let checked = project.finish("sha256sum", &words("--check SHA256SUMS")).succeeded();
    assert_eq!(checked.stdout, format!("{name}: OK\n{name}.tar.gz: OK\n"));

    let is_root = rustix::process::geteuid().is_root();
    let user = if is_root { "chown -R 4711 .. && setpriv --reuid=4711 --regid=4711 --clear-groups" } else { "" };
    let script = format!(
        "tar -xzf {name}.tar.gz && grep -q '^==== .*rustls' {name}/THIRD-PARTY-LICENCES \
         && test -s {name}/engines/definitions/opencode.md && {user} \
         sh -c 'cd {name} && ./tollgate run --mock-provider --max-turns 3 -- sh examples/tour.sh'"
    );
    let tour = project.finish("sh", &["-c", &script]).succeeded();
    assert!(tour.stdout.contains("out of budget"), "{tour}");
}

#[test]
#[ignore = "needs bash"]
fn bash_completes_commands_and_flags() {
    let project = Tollgate::new();
    let script = project.cli(["completions", "bash"]).succeeded().stdout;
    let project = project.file("completions", script);
    for (line, offered) in [("tollgate ser", "serve"), ("tollgate run --max-t", "--max-turns")] {
        let complete = format!(
            "source completions; COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _tollgate tollgate ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; echo ${{COMPREPLY[@]}}"
        );
        assert_eq!(project.finish("bash", &["-c", &complete]).stdout.trim(), offered);
    }
}

#[test]
#[ignore = "needs python3"]
fn a_licence_passes_only_if_some_choice_is_wholly_permissive() {
    let project = Tollgate::new().env("PYTHONPATH", in_repository("scripts"));
    let check = "import sys, licences; print(*(int(licences.is_acceptable(text)) for text in sys.argv[1:]))";
    let good = ["MIT/Apache-2.0", "MIT OR GPL-3.0", "(GPL-2.0 OR MIT) AND ISC", "Apache-2.0 WITH LLVM-exception"];
    let bad = ["", "GPL-3.0", "MIT AND GPL-3.0", "(MIT OR ISC) AND MPL-2.0"];
    let verdicts = project.finish("python3", &[&["-Bc", check], &good[..], &bad].concat()).succeeded();
    assert_eq!(verdicts.stdout, "1 1 1 1 0 0 0 0\n");
}
