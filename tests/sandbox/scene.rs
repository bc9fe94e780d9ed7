//! A scratch home and workspace, with shell scripts run outside and inside the sandbox as a chosen user.

use std::{
    fs::{self, File},
    os::{
        fd::AsRawFd,
        unix::{
            fs::{PermissionsExt, chown},
            process::CommandExt,
        },
    },
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use rustix::io::{FdFlags, fcntl_setfd};

use crate::support::{Outcome, Running, Tollgate, binary};

/// Who the tests become when they are started by root.
pub(crate) const ORDINARY: u32 = 54321;
pub(crate) const KEY: &str = "sk-ant-real-0123456789abcdefghij";

/// Left open in every child: another user may have no way to the build folder, and the sandbox must close it.
static BINARY: LazyLock<File> = LazyLock::new(|| {
    let binary = File::open(binary()).unwrap();
    fcntl_setfd(&binary, FdFlags::empty()).unwrap();
    binary
});

/// Built with the C compiler that Rust links with.
static PROBE: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let draft = folder.join(format!("probe-{}", std::process::id()));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sandbox/probe.c");
    assert!(Command::new("cc").arg(source).arg("-o").arg(&draft).status().unwrap().success());
    fs::rename(draft, folder.join("probe")).unwrap();
    folder.join("probe")
});

/// `refused COMMAND…` fails the script if the command works, and `same A B` if the two differ. `await COMMAND…` tries
/// until it works.
const PRELUDE: &str = r#"set -eu
refused() { if "$@" >/dev/null 2>&1; then echo "not refused: $*" >&2; exit 99; fi; }
same() { [ "$1" = "$2" ] || { echo "got '$1', wanted '$2'" >&2; exit 98; }; }
await() { for _ in $(seq 6000); do "$@" >/dev/null 2>&1 && return; sleep 0.01; done; echo "never: $*" >&2; exit 97; }
append() { (echo "${2:-more}" >> "$1"); }
script() { mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\n%s\n' "$2" > "$1"; chmod +x "$1"; }
"#;

/// Runs `change` outside once the command is running, which then goes on past [`MEANWHILE`].
pub(crate) fn meanwhile(change: &str) -> String {
    format!("mkfifo started changed; (cat started; {change}; : > changed) &")
}
pub(crate) const MEANWHILE: &str = ": > started; cat changed";

pub(crate) fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Runs `test` as the current user and, when that is root, as an ordinary one too.
pub(crate) fn each_user(test: impl Fn(&Scene)) {
    test(&Scene::new(None));
    if is_root() {
        test(&Scene::new(Some(ORDINARY)));
    }
}

/// Scripts find the scene's folder in `$ROOT`, the binary in `$TOLLGATE`, and `probe` on `PATH`.
pub(crate) struct Scene {
    files: Tollgate,
    user: Option<u32>,
}

impl Scene {
    pub(crate) fn new(user: Option<u32>) -> Self {
        let files = Tollgate::new();
        let root = files.root().to_owned();
        fs::set_permissions(&root, fs::Permissions::from_mode(0o755)).unwrap();
        for folder in ["", "work", "home"] {
            chown(root.join(folder), user, user).unwrap();
        }
        fs::create_dir(root.join("tools")).unwrap();
        // Copied by another process: a file that one of our threads holds open for writing cannot be executed.
        assert!(Command::new("cp").arg(&*PROBE).arg(root.join("tools")).status().unwrap().success());
        let files = files.on_path(root.join("tools")).env("ROOT", &root).env("ANTHROPIC_API_KEY", KEY);
        Self { files: files.env("TOLLGATE", format!("/proc/self/fd/{}", BINARY.as_raw_fd())), user }
    }

    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.files.root().join(relative)
    }

    pub(crate) fn command(&self, program: &str) -> Command {
        let mut command = self.files.outside(program);
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    /// Starts `outer` on the host. In it, `sandbox FLAGS…` runs `inner` inside, and `$INNER` is that script's text.
    /// It opens the named pipes at the top of the workspace.
    pub(crate) fn start(&self, outer: &str, inner: &str) -> Running {
        let sandbox = r#"pipes() { for it in *; do [ ! -p "$it" ] || echo --write "$it"; done; }
            sandbox() { "$TOLLGATE" run --env ROOT $(pipes) "$@" -- sh -c "$INNER"; }"#;
        let mut command = self.command("sh");
        command.arg("-c").arg(format!("{PRELUDE}{sandbox}\n{outer}")).env("INNER", format!("{PRELUDE}{inner}"));
        self.files.start(command)
    }

    #[track_caller]
    pub(crate) fn run(&self, outer: &str, inner: &str) -> Outcome {
        self.start(outer, inner).wait().succeeded()
    }

    #[track_caller]
    pub(crate) fn outside(&self, script: &str) -> Outcome {
        self.run(script, "")
    }

    #[track_caller]
    pub(crate) fn inside(&self, script: &str) -> Outcome {
        self.run("sandbox", script)
    }

    /// Runs `outer`, in which Tollgate must give up with `status` before the command starts, and returns its message.
    #[track_caller]
    pub(crate) fn refusal(&self, outer: &str, status: i32) -> String {
        let outcome = self.start(outer, "echo started").wait().exited(status);
        assert!(!outcome.stdout.contains("started"), "{outcome}");
        outcome.stderr
    }
}
