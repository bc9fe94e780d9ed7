//! `tollgate runs` on this user's own runs. Each test has its own network, and so sees no other test's runs.

use std::fs;
use std::os::unix::process::CommandExt;

use rustix::process::Signal;
use serde_json::Value;
use tollgate_standin::origin::{Origin, Response};
use tollgate_standin::provider::{Provider, Reply};

use crate::support::{Outcome, Running, Tollgate, binary, isolated, wait_until};

/// `pause N` waits for [`Steered::go_on`], and `call` prints the status of one model call.
const PRELUDE: &str = r#"
    pause() { echo "paused $1"; until [ -e "go-$1" ]; do sleep 0.01; done; }
    call() { curl -so /dev/null -w '%{http_code} ' "$ANTHROPIC_BASE_URL/v1/messages" \
        -d '{"model": "claude-sonnet-4-6", "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]}'; }
"#;

struct Steered<'a> {
    project: &'a Tollgate,
    running: Running,
    id: String,
}

impl<'a> Steered<'a> {
    /// Returns once `script` is at `pause 1`.
    fn start(project: &'a Tollgate, script: &str) -> Self {
        let mut running = project.spawn(["sh", "-c", &format!("{PRELUDE}{script}")]);
        running.wait_for_output("paused 1");
        Self { project, running, id: listed(project)[0]["id"].as_str().unwrap()[..6].to_owned() }
    }

    fn runs(&self, action: &str, more: &[&str]) -> Outcome {
        self.project.cli(["runs", action, &self.id].iter().chain(more))
    }

    fn go_on(&self, pause: u8) {
        fs::write(self.project.workspace().join(format!("go-{pause}")), "").unwrap();
    }
}

fn listed(project: &Tollgate) -> Vec<Value> {
    project.cli(["runs", "list", "--json"]).succeeded().stdout_json()["runs"].as_array().unwrap().clone()
}

#[test]
fn an_allowed_host_is_reached_by_proxy_and_by_name_and_placeholders_go_on_working() {
    isolated(|| {
        let names = ["new.example.com", "files.example.com", "api.example.com"];
        let origin =
            Origin::tls(&names, |request| Response::text(format!("{} ", request.bearer().map_or(0, str::len))));
        let origin = origin.unwrap();
        let project = Tollgate::new().origin(&origin).pin("api.example.com:8443", origin.address());
        let project = project.env("TOKEN", "a-secret-of-24-letters-x").policy(
            "network.allow = ['api.example.com']
             credentials = [{ name = 'TOKEN', value = { env = 'TOKEN' }, hosts = ['api.example.com'] }]",
        );
        let script = r#"
            try() { curl -sf "$@" || printf 'no '; }
            all() {
                try https://new.example.com; try --noproxy '*' https://new.example.com
                try https://files.example.com; try -d x https://files.example.com
                try -H "Authorization: Bearer $TOKEN" --noproxy '*' https://api.example.com
                try --noproxy '*' https://api.example.com:8443; echo
            }
            all; pause 1; all"#;
        let steered = Steered::start(&project, script);
        let table = project.cli(["runs", "list"]).succeeded().stdout;
        assert!(table.contains(&format!("{}  live   sh", steered.id)), "{table}");
        steered.runs("allow", &["new.example.com,api.example.com:8443"]).succeeded();
        steered.runs("allow", &["--download", "files.example.com"]).succeeded();
        let refusals = &steered.runs("show", &[]).succeeded().stdout_json()["refusals"];
        assert_eq!([&refusals[0]["now"], &refusals[1]["now"]], ["download_only", "open"]);
        steered.go_on(1);
        let run = steered.running.wait().succeeded();
        assert_eq!(run.stdout, "no no no no 24 no \npaused 1\n0 0 0 no 24 0 \n");
        assert_eq!((&run.summary()["events"]["hosts_allowed"], listed(&project).len()), (&2.into(), 0));
    });
}

#[test]
fn what_would_not_help_is_refused_with_the_reason() {
    isolated(|| {
        let project = Tollgate::new().flags(["--block", "bad.example.com", "--max-turns", "-1"]);
        let steered = Steered::start(&project, "pause 1");
        for (action, more, status, reason) in [
            ("allow", &["bad.example.com"][..], 1, "blocked by"),
            ("allow", &["api.anthropic.com"], 1, "model provider"),
            ("allow", &["localhost:5432"], 1, "--host-port 5432"),
            ("allow", &["github"], 1, "start again with --download"),
            ("allow", &["*"], 2, "error:"),
            ("allow", &[" "], 2, "name a host"),
            ("top-up", &["--turns", "5"], 1, "no cap on turns"),
            ("top-up", &["-1001"], 1, "so many AI credits"),
            ("top-up", &["1e30"], 1, "at most"),
        ] {
            let answer = steered.runs(action, more).exited(status);
            assert!(answer.stderr.contains(reason), "{answer}");
        }
        assert!(project.cli(["runs", "revoke", "0"]).exited(1).stderr.contains("you have no run `0`"));
        assert_eq!(listed(&project)[0]["events"], serde_json::json!({}));
    });
}

#[test]
fn a_top_up_lifts_the_limit_that_it_names_and_no_other() {
    isolated(|| {
        let provider = Provider::replying(|_| Reply::text("hi")).unwrap();
        let project = Tollgate::new().provider(&provider).flags(["--max-turns", "1", "--max-ai-credits", "0"]);
        let mut steered = Steered::start(&project, "call; pause 1; call; call; pause 2; call");
        assert!(steered.runs("top-up", &["2.5"]).succeeded().stdout.contains("has 2.5 more AI credits"));
        steered.go_on(1);
        steered.running.wait_for_output("paused 2");
        steered.runs("top-up", &["--turns", "1"]).succeeded();
        steered.go_on(2);
        let run = steered.running.wait().succeeded();
        assert_eq!(run.stdout, "402 paused 1\n200 402 paused 2\n200 ");
        let summary = run.summary();
        assert!(summary["max_ai_credits"] == 2.5 && summary["budget_exhausted"].is_null(), "{summary}");
    });
}

#[test]
fn a_revoked_run_is_cut_off_at_once_and_fails_whatever_its_command_exits_with() {
    isolated(|| {
        let provider = Provider::replying(|_| Reply::text("hi")).unwrap();
        let project = Tollgate::new().provider(&provider);
        let steered = Steered::start(&project, "trap '' TERM; pause 1; call; exit 0");
        steered.runs("revoke", &[]).succeeded();
        steered.go_on(1);
        let run = steered.running.wait().exited(143);
        assert!(provider.calls().is_empty() && run.stderr.contains("was revoked"), "{run}");
    });
}

#[test]
fn a_suspended_run_is_listed_as_such() {
    isolated(|| {
        let project = Tollgate::new();
        let steered = Steered::start(&project, "pause 1");
        steered.running.signal(Signal::STOP);
        wait_until("it is suspended", || listed(&project)[0]["state"] == "suspended");
        steered.running.signal(Signal::CONT);
        wait_until("it is live", || listed(&project)[0]["state"] == "live");
    });
}

#[test]
fn neither_an_agent_nor_another_user_can_reach_the_channel() {
    isolated(|| {
        let project = Tollgate::new();
        let steered = Steered::start(&project, "pause 1");
        let sockets = fs::read_to_string("/proc/net/unix").unwrap();
        let name = sockets.lines().find_map(|line| line.split_once(" @")).unwrap().1;
        let read_status = format!("curl -s --http0.9 --abstract-unix-socket {name} http://run/");
        let outside = |user: Option<u32>| {
            let mut shell = project.outside("sh");
            user.map(|user| shell.uid(user).current_dir("/"));
            String::from_utf8(shell.args(["-c", &read_status]).output().unwrap().stdout).unwrap()
        };
        assert!(outside(None).contains("\"live\""));
        // Only root can become somebody else.
        assert!(!rustix::process::geteuid().is_root() || outside(Some(54321)).is_empty());

        let shown = project.clone().flags(["--write", "../home", "--read", binary()]);
        let inside = shown.sh(&format!("{read_status}; echo $?; {} runs revoke {}", binary(), steered.id)).exited(1);
        assert!(inside.stdout == "7\n" && inside.stderr.contains("you have no run"), "{inside}");
    });
}

#[test]
fn a_job_in_actions_has_no_channel() {
    isolated(|| {
        let project = Tollgate::new().env("GITHUB_ACTIONS", "true");
        let mut running = project.spawn(["sh", "-c", "echo started; sleep 100"]);
        running.wait_for_output("started");
        assert!(listed(&project).is_empty());
    });
}
