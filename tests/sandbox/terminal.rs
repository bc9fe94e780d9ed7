//! An interactive shell on a pseudo-terminal, typed at as a user would.

use std::{
    fs::File,
    io::{Read, Write},
    process::Child,
};

use rustix::{
    fs::{OFlags, fcntl_setfl},
    pty::{self, OpenptFlags},
    termios::{Winsize, tcsetwinsize},
};

use super::{
    git::{PLANT, REPOSITORY},
    scene::{Scene, each_user},
};
use crate::support::{PATIENCE, wait_until};

const PROMPT: &str = "outer> ";

struct Console {
    master: File,
    shell: Child,
    unread: String,
}

impl Console {
    fn open(scene: &Scene) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = pty::openpt(flags).unwrap();
        pty::unlockpt(&master).unwrap();
        let device = File::from(pty::ioctl_tiocgptpeer(&master, flags).unwrap());
        fcntl_setfl(&master, OFlags::NONBLOCK).unwrap();
        let mut shell = scene.command("probe");
        shell.args(["with-terminal", "sh", "-i"]).env("PS1", PROMPT);
        shell.stdin(device.try_clone().unwrap()).stdout(device.try_clone().unwrap()).stderr(device);
        let mut console = Self { master: master.into(), shell: shell.spawn().unwrap(), unread: String::new() };
        console.expect(PROMPT);
        console.step("stty -echo\n", PROMPT);
        console
    }

    #[track_caller]
    fn step(&mut self, keys: &str, answer: &str) {
        self.master.write_all(keys.as_bytes()).unwrap();
        self.expect(answer);
    }

    #[track_caller]
    fn expect(&mut self, text: &str) {
        let started = std::time::Instant::now();
        while !self.unread.contains(text) {
            assert!(started.elapsed() < PATIENCE / 4, "no {text:?} in {:?}", self.unread);
            let _ = self.master.read_to_string(&mut self.unread);
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        self.unread = self.unread.split_once(text).unwrap().1.to_owned();
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        let _ = self.shell.kill();
        let _ = self.shell.wait();
    }
}

#[test]
fn control_c_arrives_once() {
    each_user(|scene| {
        let mut console = Console::open(scene);
        for redirection in ["", "< /dev/null", "< /dev/null > /dev/stdout 2>&1 | (trap '' INT; cat)"] {
            console.step(&format!("$TOLLGATE run -- probe count-interrupts {redirection}\n"), "counting");
            console.step("\x03", "interrupts=1\r");
            console.expect(PROMPT);
        }
    });
}

#[test]
fn closing_the_terminal_ends_a_command_that_ignores_that_and_all_that_it_started() {
    each_user(|scene| {
        let mut console = Console::open(scene);
        let script = "trap \"\" HUP TERM; setsid sleep 200 & echo ready; sleep 200";
        console.step(&format!("$TOLLGATE run --log-dir logs -- sh -c '{script}'\n"), "ready");
        drop(console);
        scene.outside("await grep '\"exit_code\": 129' logs/summary.json");
    });
}

#[test]
fn control_z_suspends_and_fg_resumes() {
    each_user(|scene| {
        let mut console = Console::open(scene);
        console
            .step("$TOLLGATE run -- sh -c 'echo ready; read a; echo got-$a; read a; echo got-$a; exit 3'\n", "ready");
        for word in ["one", "two"] {
            console.step("\x1a", PROMPT);
            console.step("fg\n", "run --");
            console.step(&format!("{word}\n"), &format!("got-{word}"));
        }
        console.expect(PROMPT);
        console.step("echo status=$?\n", "status=3");
    });
}

#[test]
fn a_command_in_a_pipeline_gets_the_terminal_when_it_reads() {
    each_user(|scene| {
        let mut console = Console::open(scene);
        console.step("$TOLLGATE run -- sh -c 'echo ready; read a; echo got-$a' | cat\n", "ready");
        console.step("word\n", "got-word");
    });
}

#[test]
fn the_window_size_and_its_changes_arrive() {
    each_user(|scene| {
        let mut console = Console::open(scene);
        let script = r#"trap "stty size; exit" WINCH; tty; while :; do sleep 0.01; done"#;
        console.step(&format!("$TOLLGATE run -- sh -c '{script}'\n"), "/dev/console");
        tcsetwinsize(&console.master, Winsize { ws_row: 31, ws_col: 97, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
        console.expect("31 97");
    });
}

#[test]
fn a_shell_inside_has_job_control_and_the_terminal_comes_back() {
    each_user(|scene| {
        let mut console = Console::open(scene);
        console.step("sh -c '$TOLLGATE run --env PS1=inner: -- sh -i; echo back; read a; echo got-$a'\n", "inner:");
        console.step("sh -c 'echo ready; exec sleep 100'\n", "ready");
        console.step("\x1a", "inner:");
        console.step("kill -KILL %1; wait; kill -KILL $$\n", "back");
        console.step("word\n", "got-word");
    });
}

#[test]
fn nothing_runs_and_nothing_is_armed_while_the_job_is_suspended() {
    each_user(|scene| {
        scene.outside(REPOSITORY);
        let script = format!(
            r#"{PLANT} exec 3<&0; setsid sh -c ': > reading; head -1 <&3 > typed' & until [ -e reading ]; do sleep 0.01; done
               new_repository n; git add n 2> /dev/null; plant n/.git/config; kill -STOP $$; echo resumed; wait"#
        );
        std::fs::write(scene.path("work/agent"), script).unwrap();
        let mut console = Console::open(scene);
        console.step("$TOLLGATE run --env ROOT -- sh agent\n", PROMPT);
        console.step("git status > /dev/null; sleep 0.2; echo done-$((1 + 1))\n", "done-2");
        console.step("fg\n", "resumed");
        console.step("for the agent\n", "config.tollgate-disabled");
        console.expect(PROMPT);
        scene.outside(r#"same "$(cat typed)" "for the agent"; refused test -e $ROOT/ran"#);
    });
}

#[test]
fn a_process_that_wakes_itself_while_the_job_is_suspended_ends_the_run() {
    each_user(|scene| {
        let mut console = Console::open(scene);
        console.step("$TOLLGATE run -- sh -c 'flock alive probe keep-waking & until [ -e waking ]; do sleep 0.01; done; kill -STOP $$'\n", PROMPT);
        wait_until("the sandbox is gone", || std::fs::File::open(scene.path("work/alive")).unwrap().try_lock().is_ok());
        console.step("fg; echo status=$?\n", "although the job was suspended");
        console.expect("status=125");
    });
}
