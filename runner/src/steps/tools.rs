//! Starts a workflow's tools outside the agent's sandbox, and gives the agent a way to each.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fs::{self, Permissions};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rmcp::transport::async_rw::AsyncRwTransport;
use tempfile::TempDir;
use tokio::net::unix::pipe;
use tollgate_engines::{Bash, McpServer, Settings};
use tollgate_github::Pending;
use tollgate_net::wire::Check;
use tollgate_outputs::{Heads, Recorder};
use tollgate_plan::{GitHubMode, GitHubTool, Launch, Playwright};
use tollgate_sandbox::Spec;
use tollgate_workflow::github::{Filter, Reader, gh};
use tollgate_workflow::mcp::server as mcp;
use tollgate_workflow::mcp::{Client, Invocation, Limits, Relay, Scripts, ToolError};
use tollgate_workflow::scratch;

use super::actions;
use super::image::Unpacked;
use super::job::{self, Job};
use super::mcp_http::{self, MAX_MESSAGE_BYTES};
use super::sibling::Siblings;
use super::trusted::{self, TrustedCopy};
use crate::Failure;
use crate::engine::{install, quote};
use crate::session::Session;

/// Clear of the providers' ports.
const FIRST_PORT: u16 = 10200;
/// `gh` insists on port 80, so it gets an address of its own and leaves the port to the agent's servers.
const GH_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 80);
const PLAYWRIGHT_VERSION: &str = "0.1.19";
const MAX_SCRIPT_OUTPUT: usize = 1 << 20;

type Serve = Arc<dyn Fn(mcp::Listener) -> Pending<'static, io::Result<Infallible>> + Send + Sync>;

pub(super) struct Tools {
    /// The plan's engine, with the servers.
    pub(super) settings: Settings,
    /// The servers that are also programs.
    pub(super) commands: Vec<String>,
    listeners: Vec<(SocketAddr, Serve)>,
    env: Vec<(&'static str, String)>,
    path: Vec<PathBuf>,
    read: Vec<PathBuf>,
    programs: TempDir,
    siblings: Arc<Siblings>,
    images: Vec<Unpacked>,
}

impl Tools {
    pub(super) fn start(
        job: &Job,
        session: &mut Session,
        github: Option<(GitHubTool, Filter)>,
        recorder: Option<Arc<Recorder>>,
        copy: Option<&TrustedCopy>,
    ) -> Result<Self, Failure> {
        let mut pattern = session.spec(Vec::new())?;
        pattern.write = vec![scratch::FOLDER.into()];
        let mut tools = Self {
            settings: job.plan.engine.clone(),
            commands: Vec::new(),
            listeners: Vec::new(),
            env: Vec::new(),
            path: Vec::new(),
            read: Vec::new(),
            programs: job::readable_folder()?,
            images: Vec::new(),
            siblings: Siblings::new(
                pattern,
                Some(session.attacher()),
                trusted::secrets(job),
                copy.map(TrustedCopy::path),
            ),
        };
        let heads = recorder.as_ref().and_then(|recorder| recorder.heads());
        if let Some(recorder) = recorder {
            let serve: Serve = Arc::new(move |listener| Box::pin(mcp::serve(listener, recorder.clone())));
            tools.add(job, mcp::SERVER_NAME, serve)?;
        }
        github.map_or(Ok(()), |(settings, filter)| tools.add_github(job, &settings, filter, heads))?;
        tools.add_servers(job, session)?;
        tools.add_scripts(job)?;
        if let Some(playwright) = &job.plan.tools.playwright {
            tools.add_playwright(install_playwright(session, playwright)?);
        }
        let (listeners, runtime) = (tools.listeners.clone(), job.runtime.handle().clone());
        let run = session.run.clone();
        let check: Check = Arc::new(move || run.passes_check());
        session.listen_inside(Arc::new(move |sandbox| {
            listeners.iter().try_for_each(|(address, serve)| {
                let listener = mcp::Listener { socket: sandbox.binder().tcp(*address)?, check: Some(check.clone()) };
                runtime.spawn(serve(listener));
                Ok(())
            })
        }));
        Ok(tools)
    }

    fn add(&mut self, job: &Job, name: &str, serve: Serve) -> Result<(), Failure> {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, FIRST_PORT + self.listeners.len() as u16));
        let (url, definition) = (format!("http://{address}/mcp"), self.settings.definition().map_err(Failure::usage)?);
        self.listeners.push((address, serve));
        let speaks_mcp = definition.mcp != Some(false);
        if !speaks_mcp && self.settings.tools.shell() == Bash::None {
            let engine = definition.name();
            return Err(Failure::usage(format!("{engine} has no MCP, so it needs `tools.bash` to reach `{name}`")));
        }
        self.settings.mcp.extend(speaks_mcp.then(|| McpServer::http(name, &url)));
        if job.plan.tools.cli_proxy || !speaks_mcp || definition.capabilities().auto_mcp_cli {
            if !name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_')) {
                return Err(Failure::usage(format!(
                    "the MCP server {name:?} needs a name of letters, digits, `-` and `_`"
                )));
            }
            let (binary, program) =
                (std::env::current_exe().map_err(Failure::internal)?, self.programs.path().join(name));
            let script = format!("#!/bin/sh\nexec {} workflow call {url} \"$@\"\n", quote(&binary.to_string_lossy()));
            job::write(&program, script)?;
            fs::set_permissions(program, Permissions::from_mode(0o755)).map_err(Failure::internal)?;
            if self.commands.is_empty() {
                self.read.extend([binary, self.programs.path().into()]);
                self.path.push(self.programs.path().into());
            }
            self.commands.push(name.into());
            self.allow_command(name);
        }
        Ok(())
    }

    fn add_relay(&mut self, job: &Job, relay: Relay) -> Result<(), Failure> {
        let name = relay.name().to_owned();
        self.add(job, &name, Arc::new(move |listener| Box::pin(mcp::serve_handler(listener, relay.clone()))))
    }

    fn allow_command(&mut self, name: &str) {
        if let Bash::List(commands) = &mut self.settings.tools.bash {
            commands.push(name.into());
        }
    }

    fn add_github(
        &mut self,
        job: &Job,
        settings: &GitHubTool,
        filter: Filter,
        heads: Option<Arc<Heads>>,
    ) -> Result<(), Failure> {
        let reader = Reader::new(job.github.clone(), &job.context.repository, settings, filter, heads);
        if let missing @ [_, ..] = reader.missing().as_slice() {
            let missing = missing.join(", ");
            actions::warn(format!(
                "`tools.github` names what Tollgate does not offer, so the agent lacks it: {missing}"
            ));
        }
        let relay = reader.relay();
        self.add_relay(job, relay.clone())?;
        if settings.mode == GitHubMode::GhProxy {
            let serve: Serve = Arc::new(move |listener| Box::pin(gh::serve(listener, reader.clone(), relay.clone())));
            self.listeners.push(((GH_ADDRESS, 80).into(), serve));
            self.env.extend([
                ("GH_HOST", gh::HOST.into()),
                ("GH_TOKEN", "placeholder".into()),
                ("GH_REPO", job.context.repository.clone()),
            ]);
            self.allow_command("gh");
        }
        Ok(())
    }

    fn add_servers(&mut self, job: &Job, session: &Session) -> Result<(), Failure> {
        for (name, server) in &job.plan.tools.servers {
            match job.block_on(self.connect(job, session, &server.launch)) {
                Ok(client) => {
                    let limits = Limits {
                        allowed: server.allowed.clone(),
                        secrets: self.siblings.secrets.clone(),
                        ..Limits::default()
                    };
                    self.add_relay(job, Relay::new(name, Arc::new(client), limits))?;
                }
                Err(why) if server.optional => {
                    actions::warn(format_args!("the optional MCP server `{name}` did not start: {why}"))
                }
                Err(why) => {
                    let why = why.to_string();
                    return Err(Failure::usage(format!(
                        "the MCP server `{name}` did not start: {}",
                        crate::inert(&why)
                    )));
                }
            }
        }
        Ok(())
    }

    async fn connect(&mut self, job: &Job, session: &Session<'_>, launch: &Launch) -> Result<Client, ToolError> {
        let limits = &self.settings.tools;
        let [startup, per_call] =
            [limits.startup_timeout.unwrap_or(120), limits.timeout.unwrap_or(60)].map(Duration::from_secs);
        let (invocation, container) = match launch {
            Launch::Http { url, headers, oidc_audience } => {
                let transport = mcp_http::transport(&job.http, url, headers, oidc_audience.as_deref())?;
                return Client::connect(transport, startup, per_call).await;
            }
            Launch::Stdio { command, args, env } => {
                let command = [command].into_iter().chain(args).cloned().collect();
                (Invocation { command, env: env.clone(), ..Invocation::default() }, None)
            }
            Launch::Container { image, entrypoint, args, env, mounts } => {
                let image = Unpacked::fetch(session, image).map_err(ToolError::failed)?;
                let invocation = image.invocation(entrypoint.as_ref(), args, env).map_err(ToolError::failed)?;
                let container = image.with_mounts(mounts).map_err(ToolError::failed)?;
                self.images.push(image);
                (invocation, Some(container))
            }
        };
        let start = || {
            let (stdin, writer) = io::pipe()?;
            let (sibling, stdout) = self.siblings.start(&invocation, container, stdin.into())?;
            let (reader, writer) =
                (pipe::Receiver::from_owned_fd(stdout.into())?, pipe::Sender::from_owned_fd(writer.into())?);
            io::Result::Ok((sibling, AsyncRwTransport::new(reader, writer).with_max_line_length(MAX_MESSAGE_BYTES)))
        };
        let (mut sibling, pipes) = start().map_err(ToolError::failed)?;
        let connected = Client::connect(pipes, startup, per_call).await;
        connected.map_err(|why| ToolError::failed(format!("{why}. {}", sibling.stderr_tail(&self.siblings.secrets))))
    }

    fn add_scripts(&mut self, job: &Job) -> Result<(), Failure> {
        let (scripts, siblings) = (&job.plan.tools.scripts, self.siblings.clone());
        if scripts.is_empty() {
            return Ok(());
        }
        let runner = Arc::new(move |invocation: Invocation| match siblings.output(&invocation, MAX_SCRIPT_OUTPUT)? {
            printed if printed.len() > MAX_SCRIPT_OUTPUT => {
                Err(io::Error::other("the script printed more than 1 MiB; ask for less"))
            }
            printed => Ok(printed),
        });
        let secrets = self.siblings.secrets.clone();
        let toolbox = Arc::new(Scripts::new(scripts.clone(), runner));
        self.add_relay(job, Relay::new(Scripts::SERVER_NAME, toolbox, Limits { secrets, ..Limits::default() }))
    }

    /// The browser is the runner's own, or one that a step has installed.
    fn add_playwright(&mut self, folder: PathBuf) {
        const CHROME: &str = "/opt/google/chrome";
        const CHROMIUM: &str = "/usr/bin/chromium";
        let chosen = std::env::var_os("PLAYWRIGHT_BROWSERS_PATH").map(PathBuf::from);
        let downloaded = chosen.or_else(|| Some(std::env::home_dir()?.join(".cache/ms-playwright")));
        match downloaded.filter(|path| path.is_dir()) {
            _ if Path::new(CHROME).is_dir() => self.read.push(CHROME.into()),
            _ if Path::new(CHROMIUM).is_file() => self.env.push(("PLAYWRIGHT_MCP_EXECUTABLE_PATH", CHROMIUM.into())),
            Some(path) => {
                self.env.extend([
                    ("PLAYWRIGHT_BROWSERS_PATH", path.display().to_string()),
                    ("PLAYWRIGHT_MCP_BROWSER", "chromium".into()),
                ]);
                self.read.push(path);
            }
            None => {
                actions::warn("`tools.playwright` has no browser on this machine; install Chrome or Chromium in a step")
            }
        }
        // Snapshots in the workspace would end up in the agent's patch.
        self.env.push(("PLAYWRIGHT_MCP_OUTPUT_DIR", format!("{}/playwright", scratch::FOLDER)));
        self.env.push(("NO_UPDATE_NOTIFIER", "1".into()));
        self.path.push(folder.join("node_modules/.bin"));
        self.read.push(folder);
        self.allow_command("playwright-cli");
    }

    pub(super) fn add_to(&self, spec: &mut Spec) {
        let mut env: BTreeMap<_, _> = spec.env.drain(..).collect();
        env.extend(self.env.iter().map(|(name, value)| (name.into(), value.into())));
        // Last, so that a server's name hides no program.
        for folder in &self.path {
            env.entry("PATH".into()).or_default().extend([":".as_ref(), folder.as_os_str()]);
        }
        spec.env.extend(env);
        spec.read.extend(self.read.iter().cloned());
        let hosts = spec.files.iter_mut().filter(|(path, _)| path.as_os_str() == "/etc/hosts");
        hosts.for_each(|(_, text)| text.extend(format!("{GH_ADDRESS} api.{}\n", gh::HOST).bytes()));
    }
}

impl Drop for Tools {
    fn drop(&mut self) {
        self.siblings.stop();
    }
}

pub(super) fn install_playwright(session: &Session, playwright: &Playwright) -> Result<PathBuf, Failure> {
    let version = playwright.version.as_deref().unwrap_or(PLAYWRIGHT_VERSION).trim_start_matches('v');
    install::package(session, &format!("@playwright/cli@{version}"))
}
