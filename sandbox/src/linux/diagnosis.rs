//! Turns a failed step into its cause and fix, and tries all the steps for `tollgate doctor`.

use std::{fs, path::Path};

use super::message::{Failure, Step};
use crate::{Check, Error, Spec};

/// In the order in which they are taken.
const STEPS: [(Step, &str); 10] = [
    (Step::Namespaces, "create the namespaces"),
    (Step::Network, "set up the loopback network"),
    (Step::IdMap, "map the user and group"),
    (Step::Watch, "watch the files that it hides"),
    (Step::Mounts, "build the file system"),
    (Step::Proc, "mount a fresh /proc"),
    (Step::Limits, "limit the number of processes"),
    (Step::Privileges, "drop all privileges"),
    (Step::Seccomp, "install the seccomp filter"),
    (Step::Command, "run a command"),
];

/// The settings that decide whether a user may have namespaces.
#[derive(Default)]
struct Machine {
    apparmor_restricts: bool,
    clone_turned_off: bool,
    under_seccomp: bool,
    binary: String,
}

impl Machine {
    fn inspect() -> Self {
        let has_line = |path, line| fs::read_to_string(path).is_ok_and(|text| text.lines().any(|found| found == line));
        let binary = std::env::current_exe().unwrap_or_else(|_| "tollgate".into());
        Self {
            apparmor_restricts: has_line("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1"),
            clone_turned_off: has_line("/proc/sys/kernel/unprivileged_userns_clone", "0"),
            under_seccomp: has_line("/proc/self/status", "Seccomp:\t2"),
            binary: format!("'{}'", binary.to_string_lossy().replace('\'', r"'\''")),
        }
    }

    fn apparmor_fix(&self) -> String {
        format!(
            "Allow them for this program, which is best kept at a path that only root can write:\n    \
             {} doctor --apparmor-profile | sudo tee /etc/apparmor.d/tollgate | sudo apparmor_parser -r\n\
             Or for every program, until the next boot:\n    \
             sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0",
            self.binary
        )
    }

    fn fix(&self, failure: &Failure) -> String {
        const CONTAINER: &str = "Run Tollgate on the host, or start the container with:\n    --security-opt \
            seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined";
        let denied = matches!(failure.errno, Some(libc::EPERM | libc::EACCES));
        let creating = matches!(failure.step, Step::Namespaces | Step::Network);
        match (failure.step, failure.errno) {
            (_, Some(libc::ENOSPC | libc::EUSERS)) if creating => {
                "A limit on namespaces is zero or used up. `sysctl user` shows them all; the usual fix is:\n    \
                 sudo sysctl -w user.max_user_namespaces=15000"
                    .into()
            }
            (Step::Namespaces, _) if denied && self.clone_turned_off => {
                "User namespaces are turned off for ordinary users. Turn them on:\n    \
                 sudo sysctl -w kernel.unprivileged_userns_clone=1"
                    .into()
            }
            (Step::Namespaces, _) if denied && self.under_seccomp => {
                format!("A seccomp filter, such as Docker's default one, refuses new namespaces. {CONTAINER}")
            }
            (Step::Watch, _) => "If inotify is used up, raise \
                 its limits:\n    sudo sysctl -w fs.inotify.max_user_instances=1024 fs.inotify.max_user_watches=524288"
                .into(),
            (Step::Proc, _) if denied => format!("Parts of /proc are covered, as in a container. {CONTAINER}"),
            _ if denied && self.apparmor_restricts => {
                format!("AppArmor restricts user namespaces on this machine. {}", self.apparmor_fix())
            }
            _ if denied => format!(
                "A security policy refused it. Most often AppArmor restricts user namespaces, as on Ubuntu 24.04. {}\n\
                 In a container, its own profile may be the cause. {CONTAINER}",
                self.apparmor_fix()
            ),
            (_, Some(libc::ENOSYS)) | (Step::Namespaces | Step::Seccomp, Some(libc::EINVAL)) => {
                "The sandbox needs Linux 5.12 or later, built with user namespaces and seccomp.".into()
            }
            _ => {
                "Run `tollgate doctor` to see whether the fault lies with this machine or with this run's paths.".into()
            }
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let name = STEPS.iter().find(|(step, _)| *step == failure.step).map_or("start", |(_, name)| name);
        Self::new(format!("the sandbox could not {name}: {}", failure.detail), Machine::inspect().fix(&failure))
    }
}

/// Sets up a real sandbox and runs a command in it. Reports each step up to the first that fails.
pub fn diagnose() -> Vec<Check> {
    let outcome = tempfile::tempdir()
        .map_err(|error| Error::new(format!("no temporary folder: {error}"), "Set TMPDIR to a writable folder."))
        .and_then(|workdir| try_sandbox(workdir.path()));
    let failed_at = |error: &Error| STEPS.iter().position(|(_, name)| error.to_string().contains(name)).unwrap_or(0);
    let last = outcome.as_ref().map_or_else(failed_at, |_| STEPS.len() - 1);
    let passed = STEPS[..last].iter().map(|(_, name)| Check { name, outcome: Ok(String::new()) });
    passed.chain([Check { name: STEPS[last].1, outcome }]).collect()
}

fn try_sandbox(workdir: &Path) -> Result<String, Error> {
    let command = ["/bin/sh", "-c", ": > written"].map(Into::into).into();
    if let Some((uid, gid)) = super::invoking_user() {
        std::os::unix::fs::chown(workdir, Some(uid), Some(gid)).map_err(|error| Step::Command.failed(error))?;
    }
    let hidden = workdir.join("hidden");
    fs::write(&hidden, "").map_err(|error| Step::Command.failed(error))?;
    let mut sandbox =
        super::prepare(Spec { command, workdir: workdir.into(), masked: vec![hidden], ..Spec::default() })?;
    sandbox.binder().tcp(([127, 0, 0, 1], 443).into()).map_err(|error| Step::Network.failed(error))?;
    sandbox.start()?;
    let ending = sandbox.wait()?;
    let remarks = ending.notices.join(" ");
    match ending.status {
        0 => Ok(remarks),
        status => Err(Step::Command.failed(std::io::Error::other(format!("status {status}. {remarks}"))).into()),
    }
}

#[cfg(test)]
mod tests {
    use rustix::io::Errno;

    use super::*;

    #[test]
    fn each_late_failure_under_apparmor_gets_the_profile_and_the_sysctl() {
        let machine = Machine { apparmor_restricts: true, ..Machine::default() };
        for step in [Step::Network, Step::IdMap, Step::Mounts] {
            let fix = machine.fix(&step.failed(Errno::PERM));
            assert!(fix.starts_with("AppArmor restricts"), "{fix}");
            assert!(fix.contains("--apparmor-profile") && fix.contains("apparmor_restrict_unprivileged_userns=0"));
        }
    }

    #[test]
    fn a_refused_namespace_names_the_setting_that_refused_it() {
        let refused = Step::Namespaces.failed(Errno::PERM);
        assert!(Machine { clone_turned_off: true, ..Machine::default() }.fix(&refused).contains("userns_clone=1"));
        assert!(Machine { under_seccomp: true, ..Machine::default() }.fix(&refused).contains("seccomp=unconfined"));
    }
}
