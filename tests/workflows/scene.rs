//! A repository on the stand-in for GitHub, a scripted model, and a runner.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tollgate_standin::github::{GitHub, REPOSITORY, TOKEN};
use tollgate_standin::origin::{Origin, Response};
use tollgate_standin::provider::{Config, Provider, Reply, Seen};

use crate::support::{Outcome, Tollgate, assert_github_parses, binary, tool};

pub(crate) const ROOT: &str = env!("CARGO_MANIFEST_DIR");
pub(crate) const MAINTAINER: &str = "maintainer";
const LOCK: &str = ".github/workflows/task.lock.yml";
pub(crate) const WORKFLOW: &str = ".github/workflows/task.md";

pub(crate) enum Action {
    Shell(String),
    Mcp(&'static str, &'static str, Value),
}

pub(crate) fn shell(command: &str) -> Action {
    Action::Shell(command.into())
}

pub(crate) fn output(tool: &'static str, arguments: Value) -> Action {
    Action::Mcp("safeoutputs", tool, arguments)
}

pub(crate) fn verdict(secret_leak: bool) -> Value {
    json!({"prompt_injection": false, "secret_leak": secret_leak, "malicious_patch": false, "reasons": []})
}

pub(crate) fn is_detection(seen: &Seen) -> bool {
    seen.text().contains("You are a security reviewer")
}

/// As the agent it takes `actions` in turn. As the reviewer it finds nothing.
pub(crate) fn model(actions: Vec<Action>) -> Provider {
    judged_model(actions, Some(verdict(false)))
}

pub(crate) fn judged_model(actions: Vec<Action>, verdict: Option<Value>) -> Provider {
    let reply = move |seen: &Seen| {
        let (step, tools) = (seen.tool_results().len(), seen.tools());
        match (&verdict, actions.get(step)) {
            (None, _) if is_detection(seen) => Reply::error(400, "The stand-in gives no verdict."),
            (Some(verdict), _) if is_detection(seen) => match step == 0 && tools.contains(&"StructuredOutput") {
                true => Reply::tool_call("StructuredOutput", verdict.clone()),
                false => Reply::text(verdict.to_string()),
            },
            (_, Some(Action::Shell(command))) if !tools.is_empty() => Reply::tool_call(
                if tools.contains(&"Bash") { "Bash" } else { "bash" },
                json!({"command": command, "description": "a command"}),
            ),
            (_, Some(Action::Mcp(server, tool, arguments))) => Reply::mcp_call(seen, server, tool, arguments.clone())
                .unwrap_or_else(|| Reply::text(format!("{tool} is not offered."))),
            _ => Reply::text("All done."),
        }
    };
    let mut config = Config::default().replying(reply);
    // To Tollgate, the stand-in for GitHub is an Enterprise host.
    config.names.push("api.enterprise.githubcopilot.com".into());
    Provider::start(config).unwrap()
}

pub(crate) fn read(path: &str) -> String {
    fs::read_to_string(Path::new(ROOT).join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

pub(crate) struct Scene {
    pub(crate) github: GitHub,
    pub(crate) provider: Provider,
    pub(crate) project: Tollgate,
    /// Serves the "release" that a lock installs: a script that starts the binary under test.
    _release: Origin,
    /// The repository variable `TOLLGATE_SOURCE`.
    pub(crate) source: String,
}

impl Scene {
    pub(crate) fn new(workflow: &str, provider: Provider) -> Self {
        let github = GitHub::start().unwrap();
        github.repository().collaborators.insert(MAINTAINER.into(), "write".into());
        let script = format!("#!/bin/sh\nexec {} \"$@\"\n{}\n", binary(), "#".repeat(1024));
        let project = Tollgate::new()
            .origin(provider.origin())
            .on_path(tool("engine-node/bin"))
            .env("TOLLGATE_ENGINE_CACHE", tool("engines"));
        let project = github.environment().into_iter().fold(project, |project, (name, value)| project.env(name, value));
        let file = project.root().join("release");
        fs::write(&file, &script).unwrap();
        let digest = String::from_utf8(Command::new("sha256sum").arg(file).output().unwrap().stdout).unwrap();
        let release = Origin::plain(move |_| Response::text(script.clone())).unwrap();
        let source = format!("http://{}/tollgate#{}", release.address(), &digest[..64]);

        let scene = Self { github, provider, project, _release: release, source };
        scene.git(&format!("clone -q {} .", scene.github.repository().git_dir.display()));
        scene.git(&format!("remote set-url origin {}/{REPOSITORY}.git", scene.github.server_url()));
        scene.file(WORKFLOW, workflow)
    }

    pub(crate) fn with(self, change: impl FnOnce(Tollgate) -> Tollgate) -> Self {
        Self { project: change(self.project), ..self }
    }

    pub(crate) fn file(self, path: &str, text: &str) -> Self {
        self.with(|project| project.file(path, text))
    }

    #[track_caller]
    pub(crate) fn git(&self, words: &str) {
        let mut git = self.project.outside("git");
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]).args(words.split(' '));
        self.project.start(git).wait().succeeded();
    }

    /// Compiles the workflows, and pushes everything to `main`.
    #[track_caller]
    pub(crate) fn publish(self) -> Self {
        self.project.cli(["compile", "--approve"]).succeeded();
        self.git("add -A");
        self.git("commit -qm workflow");
        let git_dir = self.github.repository().git_dir.clone();
        self.git(&format!("push -q {} HEAD:main", git_dir.display()));
        self
    }

    pub(crate) fn lock(&self) -> String {
        fs::read_to_string(self.project.workspace().join(LOCK)).unwrap()
    }

    /// An `issues` event for a new issue.
    pub(crate) fn issue(&self, author: &str, title: &str, body: &str) -> Value {
        let number = self.github.repository().add_issue(author, title, body);
        json!({"action": "opened", "issue": self.github.repository().items[&number].data, "sender": {"login": author}})
    }

    /// An `issue_comment` event for a new comment.
    pub(crate) fn comment(&self, number: u64, author: &str, body: &str) -> Value {
        let comment = self.github.repository().add_comment(number, author, body);
        json!({"action": "created", "issue": self.github.repository().items[&number].data, "comment": comment, "sender": {"login": author}})
    }

    pub(crate) fn event_file(&self, mut event: Value) -> PathBuf {
        event["repository"] = json!({"full_name": REPOSITORY, "default_branch": "main", "private": false});
        let file = self.project.root().join("event.json");
        fs::write(&file, event.to_string()).unwrap();
        file
    }

    /// What is `/tmp/gh-aw` to the last run.
    pub(crate) fn scratch(&self) -> PathBuf {
        self.project.root().join("scratch")
    }

    /// A program that has a new `/tmp/gh-aw` to itself.
    fn apart(&self, program: impl AsRef<Path>) -> Command {
        drop(fs::remove_dir_all(self.scratch()));
        fs::create_dir(self.scratch()).unwrap();
        fs::set_permissions(self.scratch(), fs::Permissions::from_mode(0o755)).unwrap();
        let (mut command, mut drop_rights) = (self.project.outside("unshare"), "");
        if !rustix::process::geteuid().is_root() {
            command.args(["--map-current-user", "--keep-caps"]);
            drop_rights = "setpriv --inh-caps=-all --ambient-caps=-all";
        }
        let script = format!(r#"mkdir -p /tmp/gh-aw && mount --bind "$0" /tmp/gh-aw && exec {drop_rights} "$@""#);
        command.args(["--mount", "sh", "-c", &script]).arg(self.scratch()).arg(program.as_ref());
        command
    }

    /// `tollgate agent WORKFLOW FLAGS`, with the provider's key.
    pub(crate) fn run_locally(&self, flags: &[&str]) -> Outcome {
        self.run_by_name(WORKFLOW, flags)
    }

    pub(crate) fn run_by_name(&self, name: &str, flags: &[&str]) -> Outcome {
        self.start_by_name(name, flags).wait()
    }

    pub(crate) fn start_by_name(&self, name: &str, flags: &[&str]) -> crate::support::Running {
        let mut tollgate = self.apart(binary());
        tollgate.args(["agent", name, "--policy"]).arg(self.project.policy_file()).args(flags);
        tollgate.env("ANTHROPIC_API_KEY", self.provider.key());
        self.project.start(tollgate)
    }

    /// `act` gives every job the same token. So each job's is written into its text, with only its own permissions.
    /// `act` also refuses a permission and a key that it does not know.
    fn for_act(&self, lock: &str, own_token: &str) -> String {
        let (head, jobs) = lock.split_once("\njobs:\n").unwrap();
        let (parsed, mut token) = (serde_saphyr::from_str::<Value>(lock).unwrap(), String::new());
        let lines = jobs.lines().filter(|line| !line.starts_with("    cache-mode:")).map(|line| {
            if let Some(job) = line.strip_prefix("  ").and_then(|it| parsed["jobs"].get(it.strip_suffix(':')?)) {
                // A test starts the sidecar with the token of the agent's job.
                token = format!("{own_token}_{}", line.trim_matches([' ', ':'])).replace("_agent", "");
                let scopes = job["permissions"].as_object().into_iter().flatten();
                self.github.state().add_job_token(&token, scopes.map(|(scope, it)| (&**scope, it.as_str().unwrap())));
            }
            // Copilot's key is the provider's business.
            let own = if line.contains("COPILOT") { "github.token".into() } else { format!("'{token}'") };
            line.replace("github.token", &own).replace("secrets.GITHUB_TOKEN", &own) + "\n"
        });
        format!("{head}\njobs:\n{}", String::from_iter(lines)).replace("copilot-requests: write", "models: read")
    }

    /// Runs the lock. The event's sender is the actor.
    pub(crate) fn act(&self, event_name: &str, event: Value) -> Outcome {
        let store = self.project.root().join("store");
        drop(fs::remove_dir_all(store.join("artifacts")));
        fs::create_dir_all(store.join("artifacts")).unwrap();
        assert_github_parses(&self.project, &[LOCK.into()]);
        let worker = self.project.workspace().join(".github/workflows/worker.lock.yml");
        if let Ok(lock) = fs::read_to_string(&worker) {
            assert_github_parses(&self.project, std::slice::from_ref(&worker));
            fs::write(worker, self.for_act(&lock, &format!("{TOKEN}_worker"))).unwrap();
        }
        let (lock, copy) = (self.lock(), self.project.root().join("task.lock.yml"));
        fs::write(&copy, self.for_act(&lock, TOKEN)).unwrap();
        let mut act = self.apart(tool("act/bin/act"));
        act.args([
            event_name,
            "-W",
            copy.to_str().unwrap(),
            "-P",
            "ubuntu-latest=-self-hosted",
            "-P",
            "ubuntu-slim=-self-hosted",
        ]);
        act.args([
            "--no-skip-checkout",
            "--no-cache-server",
            "--container-daemon-socket",
            "-",
            "--concurrent-jobs",
            "1",
        ]);
        act.args(["--actor", event["sender"]["login"].as_str().unwrap_or(MAINTAINER)])
            .arg("--eventpath")
            .arg(self.event_file(event));
        act.args(["--var", &format!("TOLLGATE_SOURCE={}", self.source), "-s", &format!("GITHUB_TOKEN={TOKEN}")]);
        for secret in ["ANTHROPIC_API_KEY", "COPILOT_GITHUB_TOKEN"] {
            act.args(["-s", &format!("{secret}={}", self.provider.key())]);
        }
        // One value would make a second run look like a repeat of the first.
        let run_id = ("GITHUB_RUN_ID", fastrand::u32(1000..).to_string());
        for (name, value) in self.github.environment().into_iter().chain([run_id]) {
            act.args(["--env", &format!("{name}={value}")]);
        }
        let jobs = serde_saphyr::from_str::<Value>(&lock).unwrap()["jobs"].take();
        let modes =
            Value::from_iter(jobs.as_object().unwrap().iter().map(|(name, job)| (name, job["cache-mode"].clone())));
        act.env("STANDIN_STORE", store)
            .env("STANDIN_ACTIONS", format!("{ROOT}/tests/workflows/actions"))
            .env("STANDIN_LIBRARIES", tool("actions"))
            .env("STANDIN_CACHE_MODES", modes.to_string())
            .env("TOLLGATE_RUNNER_POLICY", self.project.policy_file())
            .env("ACT_DISABLE_VERSION_CHECK", "1");
        for (action, pin) in
            lock.split("uses: actions/").skip(1).filter_map(|rest| rest.split_whitespace().next()?.split_once('@'))
        {
            let repository = action.split('/').next().unwrap();
            act.args([
                "--local-repository",
                &format!("actions/{repository}@{pin}={ROOT}/tests/workflows/actions/{repository}"),
            ]);
        }
        self.project.start(act).wait()
    }

    /// A JSON file in the last run's artifacts.
    pub(crate) fn artifact(&self, path: &str) -> Value {
        serde_json::from_slice(&fs::read(self.project.root().join("store/artifacts").join(path)).unwrap()).unwrap()
    }

    /// What the agent's tools gave it, in its last conversation.
    pub(crate) fn results(&self) -> Vec<String> {
        let calls = self.provider.calls();
        calls
            .iter()
            .filter(|seen| !is_detection(seen))
            .map(Seen::tool_results)
            .rfind(|results| !results.is_empty())
            .unwrap_or_default()
    }

    pub(crate) fn comments(&self, number: u64) -> Vec<String> {
        self.github.repository().items[&number]
            .comments
            .iter()
            .map(|comment| comment["body"].as_str().unwrap().to_owned())
            .collect()
    }
}

#[track_caller]
pub(crate) fn assert_holds(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{parts:?} in:\n{text}");
}
