//! One workflow run against the GitHub stand-in.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use std::{env, fs, io};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;
use tollgate_github::{self as github, Pending, Transport, TransportError};
use tollgate_outputs::{
    Clients, Config, Context, DEFAULT_TOKEN, Heads, Outputs, Recorder, Report, Status, Trigger, Workspace,
};
use tollgate_proxy::HttpClient;
use tollgate_standin::github::{GitHub, Item, Kind, REPOSITORY, TOKEN};

/// Names a folder in which each scene leaves what it asked GitHub.
pub(crate) const EXCHANGES: &str = "TOLLGATE_TEST_EXCHANGES";
pub(crate) const LONG: &str = "A body that is long enough for any type.";

pub(crate) fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

/// Through its serialised form, as a lock file carries it.
pub(crate) fn config(text: &str) -> Config {
    let (config, findings) = Config::from_frontmatter(&yaml(text));
    assert_eq!(findings, []);
    serde_json::from_value(json!(config)).unwrap()
}

/// A run in Actions that author started by opening issue 1.
pub(crate) fn context(more: &[(&str, String)]) -> Context {
    let usual = [
        ("GITHUB_REPOSITORY", REPOSITORY),
        ("GITHUB_RUN_ID", "900"),
        ("GITHUB_REF", "refs/heads/main"),
        ("GITHUB_WORKFLOW", "Triage"),
    ];
    let variables: BTreeMap<&str, String> =
        usual.into_iter().map(|(name, value)| (name, value.into())).chain(more.iter().cloned()).collect();
    Context::new("triage", json!({"issue": {"number": 1, "user": {"login": "author"}}}), &|name| {
        variables.get(name).cloned()
    })
}

pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

/// The real HTTP client, with pauses noted instead of taken.
struct Wire(HttpClient, Arc<Mutex<Vec<Duration>>>);

impl Transport for Wire {
    fn send(&self, request: http::Request<Vec<u8>>) -> Pending<'_, Result<http::Response<Vec<u8>>, TransportError>> {
        Box::pin(async { Ok(self.0.send(request).await?) })
    }

    fn pause(&self, period: Duration) -> Pending<'_, ()> {
        self.1.lock().push(period);
        Box::pin(async {})
    }
}

pub(crate) struct Unconfined(pub(crate) PathBuf);

impl Workspace for Unconfined {
    fn run(&self, command: &[&str], _: usize) -> io::Result<Vec<u8>> {
        let mut process = Command::new(command[0]);
        process.args(&command[1..]).current_dir(&self.0).env_clear().env("PATH", env::var_os("PATH").unwrap());
        let ended = process.env("GIT_CONFIG_NOSYSTEM", "1").output()?;
        if ended.status.success() {
            Ok(ended.stdout)
        } else {
            Err(io::Error::other(String::from_utf8_lossy(&ended.stderr)))
        }
    }
}

/// The agent's side alone.
pub(crate) struct Agent {
    pub(crate) recorder: Arc<Recorder>,
    _folder: Option<TempDir>,
}

impl Agent {
    pub(crate) fn new(settings: &str, context: &Context) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let recorder = Self::open(&config(settings), context, folder.path(), folder.path(), None).recorder;
        Self { recorder, _folder: Some(folder) }
    }

    fn open(config: &Config, context: &Context, folder: &Path, workspace: &Path, heads: Option<Arc<Heads>>) -> Self {
        Self {
            recorder: Arc::new(
                Recorder::open(config, context, folder, Arc::new(Unconfined(workspace.into())), heads).unwrap(),
            ),
            _folder: None,
        }
    }

    pub(crate) fn call(&self, tool: &str, arguments: Value) -> Result<String, String> {
        self.recorder.call(tool, arguments.as_object().unwrap().clone()).map_err(|refusal| refusal.to_string())
    }

    #[track_caller]
    pub(crate) fn refused(&self, tool: &str, arguments: Value, reason: &str) {
        let refusal = self.call(tool, arguments).unwrap_err();
        assert!(refusal.contains(reason), "{refusal}");
    }

    pub(crate) fn finish(&self) -> Outputs {
        self.recorder.collect(b"").unwrap()
    }
}

pub(crate) struct Scene {
    pub(crate) github: GitHub,
    pub(crate) config: Config,
    pub(crate) context: Context,
    pub(crate) tokens: BTreeMap<String, String>,
    pub(crate) pauses: Arc<Mutex<Vec<Duration>>>,
    root: TempDir,
}

impl Scene {
    /// The repository is private, and the job's token has only the permissions that the configuration asks for.
    pub(crate) fn new(settings: &str) -> Self {
        let (github, config) = (GitHub::start().unwrap(), config(settings));
        github.repository().add_issue("author", "It crashes", "On start.");
        github.repository().is_private = true;
        github.state().add_job_token(TOKEN, config.permissions().into_iter().map(|(scope, it)| (scope, it.as_str())));
        let mut context = context(&github.environment());
        context.sha = github.repository().tip("main").unwrap();
        let tokens = [(DEFAULT_TOKEN.into(), TOKEN.into())].into();
        Self { github, config, context, tokens, pauses: Arc::default(), root: tempfile::tempdir().unwrap() }
    }

    pub(crate) fn trigger(&mut self, event: Value) {
        self.context.trigger = Trigger::of(&event);
        self.context.event = event;
    }

    /// Pull request 2, from the branch `topic`, starts the run.
    pub(crate) fn on_pull_request(settings: &str) -> Self {
        let mut scene = Self::new(settings);
        scene.github.repository().commit("topic", &[("src/app.txt", "one\n2\nthree\n")]).unwrap();
        let number = scene.github.repository().add_pull_request("author", "Use digits", "topic");
        let pull = scene.github.repository().pull_request(number);
        scene.trigger(json!({"pull_request": pull}));
        scene
    }

    pub(crate) fn add_discussion(&self, author: &str, body: &str) -> u64 {
        self.github.repository().add(Kind::Discussion { category: "General".into() }, author, "A thought", body)
    }

    pub(crate) fn next_run(&mut self) {
        self.context.run_id += "1";
    }

    pub(crate) fn folder(&self) -> PathBuf {
        self.root.path().join("outputs")
    }

    pub(crate) fn workspace(&self) -> PathBuf {
        self.root.path().join("work")
    }

    /// A shallow checkout, as Actions makes, and an agent that starts on it.
    pub(crate) fn check_out(&self, branch: &str) -> Agent {
        let _ = fs::remove_dir_all(self.workspace());
        fs::create_dir(self.workspace()).unwrap();
        let url = format!("file://{}", self.github.repository().git_dir.display());
        self.shell(&format!("git clone -q --depth=1 -b {branch} {url} . && git config user.name A && git config user.email a@example.com"));
        self.agent()
    }

    #[track_caller]
    pub(crate) fn shell(&self, script: &str) -> Vec<u8> {
        Unconfined(self.workspace()).run(&["sh", "-ec", script], 0).unwrap()
    }

    pub(crate) fn agent(&self) -> Agent {
        static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
        let heads = Heads::open(&self.config, &self.context, &self.client(), RUNTIME.handle());
        Agent::open(&self.config, &self.context, &self.folder(), &self.workspace(), heads)
    }

    /// The agent makes these calls, each an object with a `type`, and they are applied.
    #[track_caller]
    pub(crate) fn run(&self, calls: Value) -> Report {
        let agent = self.agent();
        for mut call in calls.as_array().unwrap().clone() {
            let tool = call.as_object_mut().unwrap().remove("type").unwrap();
            agent.call(tool.as_str().unwrap(), call).unwrap();
        }
        agent.finish();
        self.apply()
    }

    /// Applies items that went round the checks of the agent's job.
    pub(crate) fn forge(&self, items: Value) -> Report {
        serde_json::from_value::<Outputs>(json!({"items": items})).unwrap().write(&self.folder()).unwrap();
        self.apply()
    }

    pub(crate) fn apply(&self) -> Report {
        fn is_send<T: Send>(future: T) -> T {
            future
        }
        let (folder, clients, log) = (self.folder(), self.clients(), Mutex::new(String::new()));
        let write = |line: &str| log.lock().extend([line, "\n"]);
        let report =
            block_on(is_send(tollgate_outputs::apply(&self.config, &self.context, &folder, &clients, &write))).unwrap();
        report.entries.iter().for_each(|entry| write(&entry.detail));
        let log = log.into_inner();
        let (jobs, run) = (&mut self.github.repository().jobs, self.context.run_id.parse::<u64>().ok());
        jobs.push(json!({
            "id": jobs.len(), "run_id": run, "run_attempt": self.context.run_attempt, "name": "safe_outputs", "log": log,
        }));
        report
    }

    /// Runs the applying job again, and checks that it adds nothing.
    #[track_caller]
    pub(crate) fn assert_rerun_changes_nothing(&mut self) {
        let snapshot = |scene: &Self| {
            let repository = scene.github.repository();
            format!(
                "{:?} {:?} {:?} {:?} {:?}",
                repository.check_runs,
                repository.items,
                repository.releases,
                repository.dispatches,
                repository.git(&["show-ref"])
            )
        };
        let before = snapshot(self);
        self.context.run_attempt += 1;
        let report = self.apply();
        assert!(!report.failed(), "{}", report.markdown());
        assert_eq!(snapshot(self), before);
    }

    pub(crate) fn clients(&self) -> Clients {
        Clients::new(&self.config, &self.context, self.transport(), &|name| self.tokens.get(name).cloned())
    }

    pub(crate) fn client(&self) -> github::GitHub {
        github::GitHub::new(self.transport(), &self.context.urls, TOKEN)
    }

    fn transport(&self) -> Arc<dyn Transport> {
        Arc::new(Wire(HttpClient::new(Default::default(), &|_| None).unwrap(), self.pauses.clone()))
    }

    #[track_caller]
    pub(crate) fn item(&self, number: u64) -> Item {
        self.github.repository().items[&number].clone()
    }

    pub(crate) fn comments(&self, number: u64) -> Vec<String> {
        self.item(number).comments.iter().map(|comment| comment["body"].as_str().unwrap().into()).collect()
    }

    pub(crate) fn open_numbers(&self) -> Vec<u64> {
        self.github.repository().items.iter().filter(|(_, item)| item.is_open()).map(|(number, _)| *number).collect()
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        if let Some(folder) = env::var_os(EXCHANGES) {
            let path = Path::new(&folder).join(self.root.path().file_name().unwrap());
            fs::write(path, json!(self.github.state().exchanges).to_string()).unwrap();
        }
    }
}

#[track_caller]
pub(crate) fn assert_statuses(report: &Report, expected: &[Status]) {
    assert_eq!(report.entries.iter().map(|entry| entry.status).collect::<Vec<_>>(), expected, "{}", report.markdown());
}

#[track_caller]
pub(crate) fn assert_says(report: &Report, words: &str) {
    assert!(report.markdown().contains(words), "{}", report.markdown());
}
