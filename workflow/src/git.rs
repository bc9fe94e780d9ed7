//! Git outside the sandbox: before the agent starts, or in a repository of our own. It runs no hooks.

use std::ffi::OsString;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use secrecy::{ExposeSecret, SecretString};

/// A GitHub host, and the token for it, which may be empty.
#[derive(Clone)]
pub struct Remote {
    pub server_url: String,
    pub token: SecretString,
}

impl Remote {
    pub(crate) fn url(&self, repository: &str) -> String {
        format!("{}/{repository}.git", self.server_url)
    }
}

#[derive(Clone)]
pub(crate) struct Git {
    folder: PathBuf,
    env: Vec<(&'static str, OsString)>,
}

impl Git {
    pub(crate) fn at(folder: &Path) -> Self {
        Self { folder: folder.into(), env: vec![("GIT_TERMINAL_PROMPT", "0".into())] }
    }

    pub(crate) fn with(&self, name: &'static str, value: impl Into<OsString>) -> Self {
        let mut git = self.clone();
        git.env.push((name, value.into()));
        git
    }

    /// The token travels in a variable, so it is in neither a command line nor a file.
    pub(crate) fn signed_in(&self, remote: &Remote) -> Self {
        let token = remote.token.expose_secret();
        if token.is_empty() {
            return self.clone();
        }
        let key = format!("http.{}/.extraheader", remote.server_url);
        let header = format!("Authorization: Basic {}", BASE64_STANDARD.encode(format!("x-access-token:{token}")));
        // The empty value drops a header that a checkout left in the configuration.
        let cleared = self.with("GIT_CONFIG_COUNT", "2").with("GIT_CONFIG_KEY_0", &key).with("GIT_CONFIG_VALUE_0", "");
        cleared.with("GIT_CONFIG_KEY_1", key).with("GIT_CONFIG_VALUE_1", header)
    }

    /// Gives what it printed, trimmed.
    pub(crate) fn run(&self, arguments: &[&str]) -> Result<String, String> {
        self.feed(arguments, &[]).map(|printed| String::from_utf8_lossy(&printed).trim().to_owned())
    }

    pub(crate) fn feed(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>, String> {
        let run = || {
            let mut file = tempfile::tempfile()?;
            file.write_all(input).and_then(|()| file.rewind())?;
            let mut git = Command::new("git");
            git.args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"]).args(arguments);
            git.current_dir(&self.folder).envs(self.env.iter().cloned()).stdin(file).output()
        };
        let output = run().map_err(|error| format!("git cannot be run in {}: {error}", self.folder.display()))?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        Err(format!(
            "git {} failed: {}",
            arguments.first().unwrap_or(&""),
            String::from_utf8_lossy(&output.stderr).trim()
        ))
    }
}

#[cfg(test)]
pub(crate) fn commit(folder: &Path, files: &[(&str, &str)]) -> String {
    let git = Git::at(folder);
    git.run(&["init", "-q", "-b", "main"]).unwrap();
    for (name, text) in files {
        match *text {
            "" => std::fs::remove_file(folder.join(name)).unwrap(),
            _ => crate::files::write(&folder.join(name), text.as_bytes()).unwrap(),
        }
    }
    git.run(&["add", "-A"]).unwrap();
    git.run(&["-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-qm", "change"]).unwrap();
    git.run(&["rev-parse", "HEAD"]).unwrap()
}
