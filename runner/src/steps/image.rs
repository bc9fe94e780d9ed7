//! Unpacks a container's image, so that a sandbox can run it. Docker fetches and copies, and runs nothing of it.

use std::collections::BTreeMap;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::process::Stdio;
use std::{env, fs, io};

use serde::Deserialize;
use tempfile::TempDir;
use tollgate_sandbox::Image;
use tollgate_workflow::mcp::Invocation;
use tollgate_workflow::scratch;

use crate::engine::install::{output_of, outside};
use crate::session::Session;

pub(super) struct Container {
    pub(super) image: Image,
    /// The runner's paths that its mounts name.
    pub(super) read: Vec<PathBuf>,
}

pub(super) struct Unpacked {
    root: TempDir,
    config: Config,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Config {
    entrypoint: Option<Vec<String>>,
    cmd: Option<Vec<String>>,
    env: Option<Vec<String>>,
    working_dir: Option<String>,
}

impl Unpacked {
    pub(super) fn fetch(session: &Session, name: &str) -> io::Result<Self> {
        let docker = |arguments: &[&str]| {
            let mut command = outside(session, "docker", Path::new("/"));
            command
                .envs(env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("DOCKER_")))
                .args(arguments);
            command
        };
        let root = tempfile::Builder::new().prefix("tollgate-image-").tempdir()?;
        fs::set_permissions(&root, fs::Permissions::from_mode(0o755))?;
        // An image with no command of its own needs one here, though it is never started.
        let container = output_of(&mut docker(&["create", "--", name, "true"]))?.trim().to_owned();
        let copied = docker(&["export", &container]).stdout(Stdio::piped()).spawn().and_then(|mut export| {
            let mut tar = outside(session, "tar", root.path());
            tar.args(["-x", "--no-same-owner", "--no-same-permissions", "--delay-directory-restore", "--anchored"]);
            tar.args(["--exclude=dev", "--exclude=./dev"])
                .stdin(export.stdout.take().map_or(Stdio::null(), Stdio::from));
            let unpacked = output_of(&mut tar);
            // The command holds the pipe open, on which docker would wait if tar stopped early.
            drop(tar);
            if export.wait()?.success() {
                unpacked
            } else {
                unpacked.and(Err(io::Error::other("docker export failed")))
            }
        });
        let removed = output_of(&mut docker(&["rm", "--volumes", &container]));
        // The sandbox's user is not the image's, and the copy must be removable.
        let opened = output_of(outside(session, "chmod", root.path()).args(["-R", "u+rwX,go+rX", "."]));
        copied.and(removed).and(opened)?;
        let config = output_of(&mut docker(&["image", "inspect", "--format", "{{json .Config}}", "--", name]))?;
        Ok(Self { root, config: serde_json::from_str(&config)? })
    }

    /// The command and the variables that `docker run` would give it.
    pub(super) fn invocation(
        &self,
        entrypoint: Option<&String>,
        args: &[String],
        env: &BTreeMap<String, String>,
    ) -> io::Result<Invocation> {
        let config = &self.config;
        let mut command =
            entrypoint.map(|program| vec![program.clone()]).or(config.entrypoint.clone()).unwrap_or_default();
        command.extend(
            config.cmd.iter().flatten().filter(|_| args.is_empty() && entrypoint.is_none()).chain(args).cloned(),
        );
        if command.is_empty() {
            return Err(io::Error::other("its image has no command; set `entrypoint`"));
        }
        let own = config.env.iter().flatten().filter_map(|entry| entry.split_once('='));
        let usual = [("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")];
        let env = usual.into_iter().chain(own).map(|(name, value)| (name.into(), value.into())).chain(env.clone());
        Ok(Invocation { command, env: env.collect(), ..Invocation::default() })
    }

    /// A sandbox shows each of the runner's paths where the runner has it, so a mount becomes a link to that place.
    pub(super) fn with_mounts(&self, mounts: &BTreeMap<String, String>) -> io::Result<Container> {
        let root = self.root.path().canonicalize()?;
        for (target, source) in mounts.iter().filter(|(target, source)| target != source) {
            let misplaced = || io::Error::other(format!("nothing can be mounted at {target}"));
            let mut link = root.clone();
            for part in Path::new(target).strip_prefix("/").map_err(|_| misplaced())?.components() {
                // A link in the image could lead anywhere on the runner.
                if link.is_symlink() || !matches!(part, Component::Normal(_)) {
                    return Err(misplaced());
                }
                fs::create_dir_all(&link)?;
                link.push(part);
            }
            if link == root || ["/tmp", "/run", "/var/tmp"].iter().any(|private| Path::new(target).starts_with(private))
            {
                return Err(misplaced());
            }
            drop(fs::remove_dir_all(&link).or_else(|_| fs::remove_file(&link)));
            symlink(source, &link)?;
        }
        let workdir = self.config.working_dir.as_deref().filter(|folder| !folder.is_empty()).unwrap_or("/");
        // The scratch folder is shown already, and must stay writable.
        let read = mounts.values().map(PathBuf::from).filter(|path| !path.starts_with(scratch::FOLDER)).collect();
        Ok(Container { image: Image { root, workdir: workdir.into() }, read })
    }
}
