//! What the sandbox adds to a command: at its start and end, and while it builds.

use std::fs;

use tollgate_standin::provider::KEY;

use super::{
    compared::Rounds,
    figure::Figure,
    proxies::Proxy::{self, Run, SandboxRuntime},
    timing::{Plan, millis, run_to_end},
};
use crate::support::{Tollgate, tool};

const STARTS: usize = 41;
const BUILDS: usize = 7;

pub(super) fn startup(_: &Plan, proxies: &[Proxy]) -> Vec<Figure> {
    let time = |project: &Tollgate, rounds, proxies: &[Proxy], command: &[&str]| {
        let (mut tollgate, mut bwrap) = (project.command(), project.outside("bwrap"));
        tollgate.args(["run", "--"]).args(command);
        bwrap.args(["--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--bind"]);
        bwrap.args([project.workspace(), project.workspace()]).args(command);
        Rounds::take(rounds, proxies, |proxy| match proxy {
            Run => millis(|| run_to_end(&mut tollgate)),
            SandboxRuntime => {
                let mut srt = project.outside(tool("srt/node_modules/.bin/srt"));
                millis(|| run_to_end(srt.args(command)))
            }
            _ => millis(|| run_to_end(&mut bwrap)),
        })
    };
    let start = |project, name, target| {
        time(&project, STARTS, proxies, &["true"]).figure(name, "wall ms", target, |millis| *millis)
    };
    let build = ["sh", "-c", "ls *.c | xargs -P2 -n1 cc -pipe -O1 -c"];
    vec![
        start(empty(), "Start-up", 3.0),
        start(with_build_output(), "Start-up, 300,000 files", 10.0),
        time(&with_sources(), BUILDS, &[Run, Proxy::Bubblewrap], &build).figure(
            "A build beside a secret",
            "wall ms",
            1.05,
            |millis| *millis,
        ),
    ]
}

fn empty() -> Tollgate {
    Tollgate::new().on_path(tool("engine-node/bin")).env("ANTHROPIC_API_KEY", KEY)
}

fn repository() -> Tollgate {
    let project = empty().file(".env", format!("ANTHROPIC_API_KEY={KEY}\n")).file(".gitignore", ".env\ntarget\n");
    run_to_end(project.outside("sh").args(["-ec", "git init -q; git add ."]));
    project
}

/// In 5,000 folders, three deep.
fn with_build_output() -> Tollgate {
    let project = repository();
    for folder in 0..5000 {
        let folder = project.workspace().join(format!("target/{}/{}/{folder}", folder % 10, folder % 250));
        fs::create_dir_all(&folder).unwrap();
        (0..60).for_each(|file| fs::write(folder.join(format!("part-{file}.js")), "").unwrap());
    }
    project
}

/// They lie in the secret's own folder, where the watch hears of every file that is opened or written.
fn with_sources() -> Tollgate {
    let source = |number| {
        format!("#include <stdio.h>\n#include <math.h>\nint f{number}(double x) {{ return printf(\"%f\", sin(x)); }}\n")
    };
    (0..300).fold(repository(), |project, number| project.file(&format!("{number}.c"), source(number)))
}
