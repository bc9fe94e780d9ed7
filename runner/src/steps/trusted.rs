//! The secrets of a workflow's servers and scripts, and the copy of the workspace in which those start.
//!
//! `npx`, `python -m` and git all run what they find in their working folder. In the workspace itself, that may be a
//! fork's code or the agent's.

use std::path::{Path, PathBuf};
use std::process::Command;

use secrecy::{ExposeSecret, SecretString};
use tempfile::TempDir;
use tollgate_plan::Launch;
use tollgate_workflow::mcp::secrets_among;

use super::job::Job;
use crate::Failure;

/// The job's own, and the values that a name gives away. The longest come first, as one may hold another.
pub(super) fn secrets(job: &Job) -> Vec<SecretString> {
    let of_servers = job.plan.tools.servers.values().map(|server| {
        let (Launch::Stdio { env: values, .. }
        | Launch::Container { env: values, .. }
        | Launch::Http { headers: values, .. }) = &server.launch;
        values
    });
    let named = of_servers.chain(job.plan.tools.scripts.values().map(|script| &script.env)).flat_map(secrets_among);
    let mut all = Vec::from_iter(named.chain(job.context.secrets.clone()));
    all.sort_by_key(|secret| std::cmp::Reverse(secret.expose_secret().len()));
    all
}

pub(super) fn holds_any<'a>(mut texts: impl Iterator<Item = &'a String>, secrets: &[SecretString]) -> bool {
    texts.any(|text| secrets.iter().any(|secret| text.contains(secret.expose_secret())))
}

pub(super) struct TrustedCopy(TempDir);

impl TrustedCopy {
    /// Call it before a fork's code or the agent arrives. `None`: nothing that starts in the workspace has a secret.
    pub(super) fn make(job: &Job) -> Result<Option<Self>, Failure> {
        let tools = &job.plan.tools;
        let of_servers = tools.servers.values().flat_map(|server| match &server.launch {
            Launch::Stdio { command, args, env } => args.iter().chain([command]).chain(env.values()).collect(),
            Launch::Container { .. } | Launch::Http { .. } => Vec::new(),
        });
        let of_scripts = tools.scripts.values().flat_map(|script| script.env.values().chain([&script.code]));
        if !holds_any(of_servers.chain(of_scripts), &secrets(job)) {
            return Ok(None);
        }
        let failed = |why: &dyn std::fmt::Display| {
            Failure::internal(format!("the workspace cannot be copied for the tools that have secrets: {why}"))
        };
        let private =
            tempfile::Builder::new().permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700)).tempdir();
        let copy = Self(private.map_err(|error| failed(&error))?);
        std::fs::create_dir(copy.path()).map_err(|error| failed(&error))?;
        // Years of build output may lie in a person's own clone.
        let is_wanted = |path: &Path| !job.context.local || !path.join("CACHEDIR.TAG").exists();
        let entries = crate::workspace()?.read_dir().map_err(|error| failed(&error))?;
        for entry in entries.flatten().map(|entry| entry.path()).filter(|path| is_wanted(path)) {
            let copied = Command::new("cp").args(["-a", "--reflink=auto"]).args([entry, copy.path()]).output();
            let copied = copied.map_err(|error| failed(&error))?;
            if !copied.status.success() {
                return Err(failed(&crate::inert(&String::from_utf8_lossy(&copied.stderr))));
            }
        }
        Ok(Some(copy))
    }

    pub(super) fn path(&self) -> PathBuf {
        self.0.path().join("workspace")
    }
}
