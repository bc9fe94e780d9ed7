//! Turns a [`Spec`] into mounts and an environment.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    io,
    os::{
        fd::OwnedFd,
        unix::fs::{FileTypeExt, MetadataExt},
    },
    path::{Component, Path, PathBuf},
};

use super::{
    backlog::Backlog,
    brought,
    files::{self, Trail},
    git,
    guards::Guards,
    host,
    id_map::IdMapper,
    identity::{Identity, Mode},
    message::{Mount, Source},
    secrets::Secrets,
    survey::Survey,
    sweep::Sweep,
    toolchains,
    view::{KERNEL_FOLDERS, SYSTEM_FOLDERS, View},
    workspace,
};
use crate::{Error, HOME, Spec};

/// Root may write these without holding any capability.
const KERNEL_CONTROLS: [&str; 8] = ["sys", "sysrq-trigger", "irq", "bus", "fs", "acpi", "scsi", "driver"];

pub(super) struct Layout {
    pub workdir: PathBuf,
    pub env: Vec<(OsString, OsString)>,
    pub mounts: Vec<Mount>,
    pub attached: Vec<OwnedFd>,
    pub guards: Guards,
    pub sweep: Sweep,
    pub backlog: Backlog,
    pub notices: Vec<String>,
    /// Names the files in which secrets were found and hidden.
    pub hidden: Option<String>,
}

impl Layout {
    pub(super) fn plan(spec: &mut Spec, identity: &mut Identity, terminal: Option<PathBuf>) -> Result<Self, Error> {
        let system: &[&str] = if spec.image.is_some() { &[] } else { &SYSTEM_FOLDERS };
        let mut view = View::base(terminal, &identity.homes, system);
        let mut notices = Vec::new();
        let Named { workdir, read, write } = show_named_paths(&mut view, spec, &identity.homes)?;
        let repository = git::Repository::around(&workdir, &identity.homes);
        let mut workspace = vec![workdir.clone()];
        if let Some(repository) = &repository {
            workspace.extend(repository.show(&mut view, !spec.workdir_read_only));
        }
        let mut env: BTreeMap<_, _> = std::mem::take(&mut spec.env).into_iter().collect();
        let writable = view.shown().filter(|(_, writable)| *writable).map(|(path, _)| path.to_owned());
        let mut survey = Survey::of(writable.chain(workspace.clone()).chain(read.clone()).collect(), &spec.masked);
        // A pipe that the user named by itself is meant to be used.
        survey.sockets.retain(|pipe| !read.contains(pipe) && !write.contains(pipe));
        spec.programs.extend(survey.virtual_environments.iter().map(|folder| folder.join("bin/python")));
        spec.programs.push(spec.command[0].clone().into());
        let with_tokens = match spec.image {
            Some(_) => Default::default(),
            None => toolchains::show(&mut view, &mut env, &identity.homes, &workspace, &spec.programs),
        };

        // As root: what is the user's to work on, and what they named although it is private.
        let is_private = |path: &Path| path.metadata().is_ok_and(|found| found.mode() & 0o004 == 0);
        let mut own: BTreeMap<PathBuf, bool> = view
            .shown()
            .filter(|&(path, writable)| {
                writable
                    || workspace.iter().any(|own| own == path)
                    || (read.iter().any(|own| own == path) && is_private(path))
            })
            .map(|(path, writable)| (path.into(), writable))
            .collect();
        if let Some(home) = &spec.home {
            let home = locate("the home folder", home)?.end;
            view.set(HOME, Source::Moved(home.clone().into()));
            own.insert(home, true);
        }
        let mut id_mapped = adapt_to_root(&mut view, identity, &own, &mut notices);

        let mut guards = Guards { view, secrets: Secrets::new(std::mem::take(&mut spec.secrets)), ..Guards::default() };
        with_tokens.iter().for_each(|file| guards.blank(file, false));
        let (mut sweep, backlog, hidden) =
            workspace::guard(&mut guards, spec, &workdir, &read, &mut survey, &identity.homes)?;
        sweep.home_lasts = spec.home.is_some();
        notices.extend(brought::copy(&mut guards, &spec.brought, &identity.homes));
        add_files(&mut guards.view, spec, identity)?;
        spec.image.iter().for_each(|image| guards.view.fill_from(&image.root, Path::new("/")));
        let workdir = spec.image.take().map_or(workdir, |image| image.workdir);

        for (name, value) in [("HOME", HOME), ("USER", &identity.name), ("LOGNAME", &identity.name), ("TMPDIR", "/tmp")]
        {
            env.insert(name.into(), value.into());
        }
        env.insert("PWD".into(), workdir.clone().into());
        let (mut mounts, mut attached) = (guards.view.mounts(), Vec::new());
        for mount in &mut mounts {
            let on_host = match &mount.source {
                Source::Host { .. } => &mount.path,
                Source::Moved(folder) => folder,
                _ => continue,
            };
            if let Some(tree) = id_mapped.remove(Path::new(on_host)) {
                mount.source = Source::Attached;
                attached.push(tree);
            }
        }
        Ok(Self { workdir, env: env.into_iter().collect(), mounts, attached, guards, sweep, backlog, notices, hidden })
    }
}

fn locate(role: &str, path: &Path) -> Result<Trail, Error> {
    let refuse = |why: &str, fix| Err(Error::usage(format!("{role} {path:?} {why}"), fix));
    let trail = match Trail::existing(path) {
        Ok(trail) => trail,
        Err(error) => return refuse(&format!("cannot be used: {error}"), "Name a path that exists."),
    };
    let in_kernel = KERNEL_FOLDERS.iter().any(|folder| trail.end.starts_with(folder));
    if trail.end.parent().is_none() || (in_kernel && !trail.end.starts_with("/dev/shm")) {
        return refuse("would open the host to the sandbox", "Name the project's own folder, or a narrower path.");
    }
    if trail.end.metadata().is_ok_and(|found| found.file_type().is_socket()) {
        return refuse("is a socket, which would lead past the proxy", "Reach the service over TCP with --host-port.");
    }
    Ok(trail)
}

/// The paths that the user named, with their links followed.
struct Named {
    workdir: PathBuf,
    read: Vec<PathBuf>,
    write: Vec<PathBuf>,
}

fn show_named_paths(view: &mut View, spec: &Spec, homes: &[PathBuf]) -> Result<Named, Error> {
    let workdir = locate("the working directory", &spec.workdir)?;
    let off_limits =
        homes.iter().map(PathBuf::as_path).chain([HOME, "/run"].iter().chain(&SYSTEM_FOLDERS).map(Path::new));
    if let Some(folder) = off_limits.into_iter().find(|folder| folder.starts_with(&workdir.end)) {
        let cause = format!("the working directory {:?} would give the command all of {folder:?}", workdir.end);
        return Err(Error::usage(
            cause,
            "Change to a project folder: a home or system folder cannot be the workspace.",
        ));
    }
    if !workdir.end.is_dir() {
        return Err(Error::usage(format!("{:?} is not a folder", spec.workdir), "Name a folder to work in."));
    }
    let locate_all =
        |role, paths: &[PathBuf]| paths.iter().map(|path| locate(role, path)).collect::<Result<Vec<_>, _>>();
    let (write, read) = (locate_all("--write", &spec.write)?, locate_all("--read", &spec.read)?);

    // A link where an agent can write may be an earlier agent's, so it must not widen what this one gets.
    let agents_own = |path: &Path| write.iter().chain([&workdir]).any(|area| path.starts_with(&area.end));
    for trail in write.iter().chain(&read) {
        let planted = trail.links.iter().find(|(link, _)| agents_own(link));
        if let Some((link, _)) = planted.filter(|_| !trail.end.starts_with(&workdir.end)) {
            let cause = format!("{link:?} is a link that the command can change, and it leads to {:?}", trail.end);
            return Err(Error::usage(cause, "If that is the path you mean, name it directly."));
        }
    }
    view.show(&workdir, !spec.workdir_read_only);
    write.iter().for_each(|trail| view.show(trail, true));
    read.iter().for_each(|trail| view.show(trail, false));
    let read = read.into_iter().map(|trail| trail.end).filter(|path| *path != workdir.end).collect();
    Ok(Named { workdir: workdir.end, read, write: write.into_iter().map(|trail| trail.end).collect() })
}

/// Keeps root's private files from the command, and returns the id-mapped mounts of the paths that are its `own`.
fn adapt_to_root(
    view: &mut View,
    identity: &mut Identity,
    own: &BTreeMap<PathBuf, bool>,
    notices: &mut Vec<String>,
) -> BTreeMap<PathBuf, OwnedFd> {
    let mut search_all = false;
    if identity.mode == Mode::StandIn {
        let mut mapper = IdMapper::default();
        let mounts = own.iter().map(|(path, &writable)| Ok((path.clone(), mapper.mount(path, writable)?)));
        match mounts.collect::<io::Result<_>>() {
            Ok(mounts) => return mounts,
            Err(error) => notices.push(format!(
                "The workspace cannot be mounted for another user ({error}), so root's private files were searched \
                 for and hidden. Tollgate starts faster as an ordinary user."
            )),
        }
        identity.stay_root();
        search_all = true;
    }
    if identity.owns_system() {
        if !search_all {
            notices.push(
                "Root has no other user to become in this user namespace. Its private files were hidden in /etc, \
                 but only near the top of the other system folders."
                    .into(),
            );
        }
        let shown =
            view.shown().map(|(path, _)| path).filter(|path| !own.contains_key(*path) && !path.starts_with("/sys"));
        for path in host::private_files(shown.chain(["/usr/local", "/usr/local/etc"].map(Path::new)), own, search_all) {
            view.mask(&path);
        }
        let controls = KERNEL_CONTROLS.iter().map(|name| Path::new("/proc").join(name));
        controls.filter(|path| path.exists()).for_each(|path| view.cover(path, Source::Frozen));
    }
    BTreeMap::new()
}

fn add_files(view: &mut View, spec: &mut Spec, identity: &Identity) -> Result<(), Error> {
    view.add_file(Path::new("/etc/passwd"), identity.passwd());
    if let Some(groups) = identity.group_file() {
        view.add_file(Path::new("/etc/group"), groups);
    }
    // Root's files look like nobody's from inside, and ssh refuses to include such a file. A copy is the user's own.
    for file in
        files::entries(Path::new("/etc/ssh/ssh_config.d")).filter(|_| identity.mode == Mode::Same && identity.uid != 0)
    {
        if let Ok(text) = files::read_small(&file.path()) {
            view.add_file(&file.path(), text);
        }
    }
    let is_plain =
        |path: &Path| path.file_name().is_some() && path.components().all(|part| part != Component::ParentDir);
    let misplaced =
        |path| Error::usage(format!("a file cannot be placed at {path:?}"), "Give a plain path without `..`.");
    for (path, content) in std::mem::take(&mut spec.files) {
        if !path.is_absolute() || !is_plain(&path) {
            return Err(misplaced(path));
        }
        view.add_file(&path, content);
    }
    for (path, content) in std::mem::take(&mut spec.home_files) {
        if path.is_absolute() || !is_plain(&path) {
            return Err(misplaced(path));
        }
        view.cover(Path::new(HOME).join(path), Source::WritableFile { content, mode: 0o600 });
    }
    Ok(())
}
