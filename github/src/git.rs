//! Git outside the sandbox. It runs no hooks, inherits none of the job's tokens, and is stopped if it takes too long.

use std::ffi::OsString;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use secrecy::{ExposeSecret, SecretString};
use tokio::process::Command;

use crate::{Places, RepositoryUrl};

/// The author that GitHub shows for what a job's own token writes.
pub const BOT_NAME: &str = "github-actions[bot]";
pub const BOT_EMAIL: &str = "41898282+github-actions[bot]@users.noreply.github.com";

const TIME_LIMIT: Duration = Duration::from_secs(15 * 60);
/// The variables that git needs to leave this machine as other programs do.
const INHERITED: &str = "HTTPS_PROXY https_proxy http_proxy ALL_PROXY all_proxy NO_PROXY no_proxy \
    SSL_CERT_FILE SSL_CERT_DIR GIT_SSL_CAINFO GIT_SSL_CAPATH";

#[derive(Debug, thiserror::Error)]
pub enum GitError {
    #[error("cannot run git: {0}")]
    Start(#[from] io::Error),
    #[error("git {command} was stopped after {} s", limit.as_secs())]
    TimedOut { command: String, limit: Duration },
    #[error("git {command} failed: {stderr}")]
    Failed { command: String, stderr: String },
}

/// A GitHub host, and the token for it, which may be empty.
#[derive(Clone)]
pub struct Remote {
    pub server_url: String,
    pub token: SecretString,
}

impl Remote {
    pub fn url(&self, repository: &str) -> String {
        format!("{}/{repository}.git", self.server_url)
    }
}

#[derive(Clone)]
pub struct Git {
    folder: PathBuf,
    env: Vec<(&'static str, OsString)>,
    /// These travel in variables, so that a token is in neither a command line nor a file.
    settings: Vec<(String, SecretString)>,
    limit: Duration,
}

impl Git {
    /// For a checkout of the user's, where their own git settings apply.
    pub fn at(folder: &Path) -> Self {
        let homes = ["HOME", "XDG_CONFIG_HOME"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
        let git = Self { folder: folder.into(), env: homes.collect(), settings: Vec::new(), limit: TIME_LIMIT };
        git.set("core.hooksPath", "/dev/null").set("core.fsmonitor", "false")
    }

    /// For a bare repository of our own. No setting of the machine's applies, and commits are the bot's.
    pub fn bare(folder: &Path) -> Self {
        let git = Self { env: Vec::new(), ..Self::at(folder) }.with("GIT_DIR", folder);
        let git = git.with("GIT_CONFIG_NOSYSTEM", "1").with("GIT_ATTR_NOSYSTEM", "1").set("maintenance.auto", "false");
        git.set("http.followRedirects", "false").set("user.name", BOT_NAME).set("user.email", BOT_EMAIL)
    }

    /// A copy with one more environment variable.
    pub fn with(&self, name: &'static str, value: impl Into<OsString>) -> Self {
        Self { env: [&self.env[..], &[(name, value.into())]].concat(), ..self.clone() }
    }

    /// Adds a configuration setting.
    pub fn set(mut self, key: &str, value: &str) -> Self {
        self.settings.push((key.into(), value.into()));
        self
    }

    pub fn signed_in(self, Remote { server_url, token }: &Remote) -> Self {
        let login = BASE64_STANDARD.encode(format!("x-access-token:{}", token.expose_secret()));
        let (key, header) = (format!("http.{server_url}/.extraheader"), format!("Authorization: Basic {login}"));
        // The empty value drops a header that a checkout left in the configuration.
        if token.expose_secret().is_empty() { self } else { self.set(&key, "").set(&key, &header) }
    }

    /// What the remote `origin` names, if there is one. It blocks.
    pub fn origin(&self) -> Option<RepositoryUrl> {
        RepositoryUrl::parse(&self.run(&["remote", "get-url", "origin"]).ok()?)
    }

    /// [`text`](Self::text) for code that is outside any async runtime.
    pub fn run(&self, arguments: &[&str]) -> Result<String, GitError> {
        block_on(self.text(arguments, b""))
    }

    /// [`output`](Self::output) for code that is outside any async runtime.
    pub fn feed(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>, GitError> {
        block_on(self.output(arguments, input))
    }

    /// Runs git with `input` on its standard input, and gives what it printed, trimmed.
    pub async fn text(&self, arguments: &[&str], input: &[u8]) -> Result<String, GitError> {
        Ok(String::from_utf8_lossy(&self.output(arguments, input).await?).trim().into())
    }

    pub async fn output(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>, GitError> {
        let mut stdin = tempfile::tempfile()?;
        stdin.write_all(input).and_then(|()| stdin.rewind())?;
        let mut git = Command::new("git");
        git.args(arguments).current_dir(&self.folder).stdin(stdin).kill_on_drop(true).env_clear();
        git.envs(INHERITED.split(' ').filter_map(|name| Some((name, std::env::var_os(name)?))));
        git.env("PATH", Places::here([]).search_path());
        git.envs([("GIT_TERMINAL_PROMPT", "0"), ("LC_ALL", "C")]).envs(self.env.iter().cloned());
        git.env("GIT_CONFIG_COUNT", self.settings.len().to_string());
        for (n, (key, value)) in self.settings.iter().enumerate() {
            git.env(format!("GIT_CONFIG_KEY_{n}"), key).env(format!("GIT_CONFIG_VALUE_{n}"), value.expose_secret());
        }
        let (command, limit) = (arguments.first().copied().unwrap_or_default().into(), self.limit);
        match tokio::time::timeout(limit, git.output()).await.ok().transpose()? {
            Some(ended) if ended.status.success() => Ok(ended.stdout),
            Some(ended) => Err(GitError::Failed { command, stderr: crate::error::excerpt(&ended.stderr, 2000) }),
            None => Err(GitError::TimedOut { command, limit }),
        }
    }
}

fn block_on<T>(work: impl Future<Output = Result<T, GitError>>) -> Result<T, GitError> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The runtime has one thread, so the limit could not end a fetch that blocked it.
    #[tokio::test]
    async fn a_fetch_from_a_silent_server_is_stopped() {
        let (folder, server) = (tempfile::tempdir().unwrap(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
        let git = Git { limit: Duration::from_millis(200), ..Git::bare(folder.path()) };
        let url = format!("git://{}/acme/shop", server.local_addr().unwrap());
        assert!(matches!(git.text(&["ls-remote", &url], b"").await, Err(GitError::TimedOut { .. })));
    }

    #[test]
    fn git_inherits_only_the_listed_variables() {
        let folder = tempfile::tempdir().unwrap();
        let inherited = Git::at(folder.path()).set("alias.variables", "!env").run(&["variables"]).unwrap();
        assert!(std::env::var_os("CARGO_MANIFEST_DIR").is_some());
        assert!(inherited.contains("PATH=") && !inherited.contains("CARGO_MANIFEST_DIR"));
    }
}
