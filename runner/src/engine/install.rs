//! Installs engines from npm or PyPI into a cache, which sandboxes can only read.

use std::ffi::OsStr;
use std::fs::{self, File, TryLockError};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, io};

use tollgate_engines::package::Package;
use tollgate_engines::{Definition, Settings};

use crate::Failure;
use crate::session::Session;

/// All that npm and pip get of our environment, besides their own variables. Either case counts.
const FOR_INSTALLERS: [&str; 9] = [
    "path",
    "home",
    "tmpdir",
    "http_proxy",
    "https_proxy",
    "no_proxy",
    "node_extra_ca_certs",
    "ssl_cert_file",
    "ssl_cert_dir",
];

#[derive(Default)]
pub struct Installed {
    /// A path, or a name to find on `PATH`.
    pub(super) program: String,
    pub(super) version: Option<String>,
    /// This is the release that Tollgate's tests run, so it has every flag.
    pub(super) is_pinned: bool,
    pub(super) extensions: Vec<String>,
    /// What the sandbox must be able to read.
    pub(super) folders: Vec<PathBuf>,
}

pub(super) fn cache() -> Option<PathBuf> {
    let chosen = env::var_os("TOLLGATE_ENGINE_CACHE").and_then(|folder| std::path::absolute(folder).ok());
    chosen.or_else(|| Some(crate::ecosystems::cache_folder()?.join("engines")))
}

pub fn engine(session: &Session, definition: &Definition, settings: &Settings) -> Result<Installed, Failure> {
    let mut installed = Installed::default();
    let package = Package::of(definition, settings.version.as_deref()).map_err(Failure::usage)?;
    if let Some(package) = package.filter(|_| settings.command.is_none()) {
        check_node(session, definition)?;
        let (package, folder) = install(session, package)?;
        let mut programs = definition.programs().into_iter().map(|program| folder.join("node_modules").join(program));
        let python = package.python_extras.as_ref().map(|_| folder.join("bin/python"));
        let program = python.or_else(|| programs.find(|program| program.is_file()));
        let program = program.ok_or_else(|| Failure::usage(format!("{package} has no program for this machine")))?;
        installed.program = program.to_string_lossy().into_owned();
        (installed.is_pinned, installed.version) = (package.lock().is_some(), Some(package.version));
        installed.folders.push(folder);
    } else {
        let name = settings.command.as_ref().unwrap_or(&definition.behaviors.execution.command_name);
        let pinned = definition.pinned_version().filter(|_| settings.command.is_none());
        installed.version = settings.version.as_deref().or(pinned).map(String::from);
        installed.program.clone_from(name);
        if name.contains('/') {
            let found = fs::metadata(name).and_then(|_| std::path::absolute(name));
            let found = found.map_err(|error| Failure::usage(format!("the command {name} cannot be used: {error}")))?;
            installed.program = found.to_string_lossy().into_owned();
        }
    }
    for extension in &settings.extensions {
        let extension = Package::parse(extension.trim_start_matches("npm:")).map_err(Failure::usage)?;
        let (package, folder) = install(session, extension)?;
        installed.extensions.push(folder.join("node_modules").join(package.name).to_string_lossy().into_owned());
        installed.folders.push(folder);
    }
    Ok(installed)
}

/// Gives the folder whose `node_modules` holds `NAME@VERSION`.
pub fn package(session: &Session, named: &str) -> Result<PathBuf, Failure> {
    install(session, Package::parse(named).map_err(Failure::usage)?).map(|(_, folder)| folder)
}

fn check_node(session: &Session, definition: &Definition) -> Result<(), Failure> {
    // Without Node, a native program that is in the cache still runs, and installing says what is missing.
    let version = output_of(outside(session, "node", Path::new("/")).arg("--version"));
    version.map_or(Ok(()), |version| definition.check_node(&version).map_err(Failure::usage))
}

/// Returns the release and its folder. The folder appears whole or not at all.
fn install(session: &Session, mut package: Package) -> Result<(Package, PathBuf), Failure> {
    let cache = cache().ok_or_else(|| Failure::usage("there is no home folder; set TOLLGATE_ENGINE_CACHE"))?;
    let unwritable = |error: io::Error| {
        let folder = cache.display();
        Failure::usage(format!("cannot write {folder}: {error}. Name another folder in TOLLGATE_ENGINE_CACHE."))
    };
    let failed = |package: &Package, why: io::Error| Failure::usage(format!("{package} could not be installed: {why}"));
    if !package.is_release() && package.python_extras.is_none() {
        let asked = output_of(outside(session, "npm", Path::new("/")).args([
            "view",
            &package.to_string(),
            "version",
            "--json",
        ]));
        let listed: serde_json::Value =
            serde_json::from_str(&asked.map_err(|why| failed(&package, why))?).unwrap_or_default();
        let newest = listed.as_array().and_then(|all| all.last()).unwrap_or(&listed).as_str().unwrap_or_default();
        let release = Package { version: newest.to_owned(), ..package.clone() };
        package = Some(release)
            .filter(Package::is_release)
            .ok_or_else(|| failed(&package, io::Error::other("it has no such release")))?;
    }
    let name =
        format!("{}{}", package.to_string().replace('/', "+"), if package.needs_scripts { "+scripts" } else { "" });
    let folder = cache.join(&name);
    if folder.is_dir() {
        return Ok((package, folder));
    }
    fs::create_dir_all(&cache).map_err(unwritable)?;
    let lock = File::create(cache.join(format!(".{name}.lock"))).map_err(unwritable)?;
    if let Err(TryLockError::WouldBlock) = lock.try_lock() {
        eprintln!("tollgate: waiting for another run to install {package}");
        lock.lock().map_err(unwritable)?;
    }
    if folder.is_dir() {
        return Ok((package, folder));
    }

    eprintln!("tollgate: installing {package}, once, into {}", cache.display());
    let started = Instant::now();
    // An interrupted install leaves its draft behind.
    let prefix = format!(".{name}.draft-");
    let drafts = fs::read_dir(&cache)
        .map_err(unwritable)?
        .flatten()
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(&prefix));
    drafts.for_each(|stale| drop(fs::remove_dir_all(stale.path())));
    let draft = tempfile::Builder::new().prefix(&prefix).tempdir_in(&cache).map_err(unwritable)?;
    fs::set_permissions(draft.path(), fs::Permissions::from_mode(0o755)).map_err(unwritable)?;
    fetch(session, &package, draft.path()).map_err(|why| failed(&package, why))?;
    if package.needs_scripts && run_scripts(session, draft.path())? != 0 {
        let why = "its install scripts failed in the sandbox. If they were refused a host, run `tollgate agent \
                   --install-only` with this engine, which allows the hosts that its definition names for installing";
        return Err(failed(&package, io::Error::other(why)));
    }
    fs::rename(draft.path(), &folder).map_err(unwritable)?;
    eprintln!("tollgate: installed {package} in {:.0} s", started.elapsed().as_secs_f64());
    Ok((package, folder))
}

/// Takes only wheels, since building a package would run its code outside the sandbox.
fn fetch_python(session: &Session, package: &Package, folder: &Path) -> io::Result<()> {
    fs::write(folder.join("requirements.txt"), package.manifest())?;
    output_of(outside(session, "python3", folder).args(["-I", "-m", "venv", "."]))?;
    let mut pip = outside(session, &folder.join("bin/python").to_string_lossy(), folder);
    pip.args(["-I", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--only-binary=:all:"]);
    output_of(pip.args(package.lock().map(|_| "--no-deps")).arg("--requirement=requirements.txt")).map(drop)
}

fn fetch(session: &Session, package: &Package, folder: &Path) -> io::Result<()> {
    if package.python_extras.is_some() {
        return fetch_python(session, package, folder);
    }
    fs::write(folder.join("package.json"), package.manifest())?;
    let mut npm = outside(session, "npm", folder);
    match package.lock() {
        Some(lock) => {
            fs::write(folder.join("package-lock.json"), lock)?;
            // The lock names every peer that is needed.
            npm.arg("ci").env("npm_config_legacy_peer_deps", "true")
        }
        None => npm.arg("install"),
    };
    // A dependency that comes from git runs its scripts whatever npm is told.
    npm.args(["--ignore-scripts", "--git=false", "--include=optional", "--no-audit", "--no-fund", "--loglevel=error"]);
    npm.args(["--no-update-notifier", "--umask=022"])
        .envs(package.cooldown.then_some(("npm_config_min_release_age", "3")));
    // npm draws its own progress on a terminal.
    output_of(npm.stderr(Stdio::inherit())).map(drop)
}

/// A package's install scripts run as an agent would: confined, and with the run's host list.
fn run_scripts(session: &Session, folder: &Path) -> Result<u8, Failure> {
    let mut spec = session.spec(["npm", "rebuild", "--foreground-scripts"].map(Into::into).into())?;
    (spec.workdir, spec.write) = (folder.to_owned(), Vec::new());
    spec.stdin = File::open("/dev/null").ok().map(Into::into);
    spec.stdout = io::stderr().as_fd().try_clone_to_owned().ok();
    session.execute(spec)
}

/// Neither started nor looked for in the workspace, where an agent may have left an `.npmrc` or a program.
pub(crate) fn outside(session: &Session, program: &str, folder: &Path) -> Command {
    let is_wanted = |name: &OsStr| {
        let name = name.to_string_lossy().to_ascii_lowercase();
        FOR_INSTALLERS.contains(&name.as_str()) || name.starts_with("npm_config_") || name.starts_with("pip_")
    };
    let passed = env::vars_os().filter(|(name, value)| is_wanted(name) && !session.holds_secret(value));
    let mut command = Command::new(program);
    command.env_clear().envs(passed).current_dir(folder).stdin(Stdio::null());
    command.env("PATH", session.writable().search_path());
    command
}

pub(crate) fn output_of(command: &mut Command) -> io::Result<String> {
    let program = command.get_program().display().to_string();
    let output = command
        .output()
        .map_err(|error| io::Error::other(format!("{program} cannot be started ({error}). Is it installed?")))?;
    if output.status.success() {
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    } else {
        Err(io::Error::other(format!("{program} failed. {}", String::from_utf8_lossy(&output.stderr)).trim_end()))
    }
}
