//! Shows the programs on `PATH` and what they need to run, but not the home folder around them.

use std::{
    collections::{BTreeMap, HashSet},
    env,
    ffi::OsString,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::{
    files::{self, Trail},
    view::{KERNEL_FOLDERS, PRIVATE_FOLDERS, View},
};

/// Folders that hold nothing but installed tools, and the variable by which a manager finds its own.
const MANAGERS: &[(&str, Option<&str>)] = &[
    (".pyenv", Some("PYENV_ROOT")),
    (".rbenv", Some("RBENV_ROOT")),
    (".nodenv", Some("NODENV_ROOT")),
    (".goenv", Some("GOENV_ROOT")),
    (".asdf", Some("ASDF_DATA_DIR")),
    (".volta", Some("VOLTA_HOME")),
    (".local/share/mise", Some("MISE_DATA_DIR")),
    (".nvm/versions", None),
    (".sdkman/candidates", None),
    (".rustup/toolchains", None),
    (".linuxbrew", None),
    (".local/share/uv/python", None),
    (".local/share/pnpm", None),
    ("hostedtoolcache", None),
];
/// What a program in `PREFIX/bin` expects to find in `PREFIX`.
const BESIDE_BIN: [&str; 5] = ["lib", "lib64", "libexec", "include", "pyvenv.cfg"];
/// With one of these the whole prefix is an installation: conda, Go, a JDK, Maven, Rust.
const INSTALLATION_MARKS: [&str; 5] = ["conda-meta", "go.env", "lib/modules", "bin/m2.conf", "lib/rustlib"];
/// Where package managers keep tokens inside a prefix.
const CREDENTIAL_FILES: [&str; 6] = ["credentials.toml", "credentials", "etc/npmrc", ".npmrc", ".condarc", "pip.conf"];
const CREDENTIAL_MARKS: [&str; 5] = ["auth", "token", "password", "@", "/t/"];
/// Folders of a home that are never a toolchain, whatever `PATH` says.
const PERSONAL: [&str; 10] =
    [".local", ".local/share", ".local/state", ".config", ".cache", ".cargo", ".ssh", ".gnupg", ".aws", ".docker"];

/// Whether showing `folder` would show a whole home, or a folder that all programs share.
pub(super) fn is_too_wide(folder: &Path, homes: &[PathBuf]) -> bool {
    let shared = PRIVATE_FOLDERS.iter().map(|(shared, _)| *shared).chain(["/root", "/opt", "/var/lib", "/mnt", "/srv"]);
    let is_home =
        |folder: &Path| folder.parent() == Some(Path::new("/home")) || homes.iter().any(|home| home == folder);
    let is_personal = |name: &&str| {
        folder.ends_with(name) && folder.ancestors().nth(Path::new(name).iter().count()).is_some_and(is_home)
    };
    is_home(folder)
        || shared.map(Path::new).chain(homes.iter().map(PathBuf::as_path)).any(|wide| wide.starts_with(folder))
        || PERSONAL.iter().any(is_personal)
        || folder.parent() == Some(Path::new("/run/user"))
        || (KERNEL_FOLDERS.iter().any(|kernel| folder.starts_with(kernel)) && !folder.starts_with("/dev/shm"))
}

/// `workspace` begins with the working directory. Returns the files in the toolchains that hold a token.
pub(super) fn show(
    view: &mut View,
    env: &mut BTreeMap<OsString, OsString>,
    homes: &[PathBuf],
    workspace: &[PathBuf],
    programs: &[PathBuf],
) -> Vec<PathBuf> {
    let workdir = &workspace[0];
    let path = env.get(&OsString::from("PATH")).cloned().unwrap_or_default();
    let mut finder = Finder { view, env, homes, workdir, workspace, seen: HashSet::new(), with_tokens: Vec::new() };
    let folders: Vec<_> = env::split_paths(&path).filter(|folder| folder.is_absolute()).collect();
    for folder in &folders {
        finder.path_entry(folder);
    }
    if let Some(active) = finder.env.get(&OsString::from("VIRTUAL_ENV")).map(PathBuf::from) {
        finder.program(&active.join("bin/python"));
    }
    for variable in ["JAVA_HOME", "GOROOT", "DOTNET_ROOT"] {
        if let Some(root) =
            finder.env.get(&OsString::from(variable)).map(PathBuf::from).filter(|root| root.is_absolute())
        {
            finder.add(&root);
        }
    }
    for program in programs {
        if program.components().count() > 1 {
            finder.program(&workdir.join(program));
        } else if let Some(found) = folders.iter().map(|folder| folder.join(program)).find(|found| found.is_file()) {
            finder.program(&found);
        }
    }
    finder.with_tokens
}

struct Finder<'a> {
    view: &'a mut View,
    env: &'a mut BTreeMap<OsString, OsString>,
    homes: &'a [PathBuf],
    workdir: &'a Path,
    workspace: &'a [PathBuf],
    seen: HashSet<PathBuf>,
    with_tokens: Vec<PathBuf>,
}

impl Finder<'_> {
    /// Whether an agent may have chosen where `trail` leads.
    fn is_steerable(&self, trail: &Trail) -> bool {
        let is_agents =
            |link: &Path| self.workspace.iter().any(|it| link.starts_with(it)) || self.view.is_writable(link);
        trail.links.iter().any(|(link, _)| is_agents(link))
    }

    fn path_entry(&mut self, folder: &Path) {
        let Ok(trail) = Trail::existing(folder) else { return };
        let folder = &trail.end;
        if self.is_steerable(&trail) || is_too_wide(folder, self.homes) || !folder.is_dir() {
            return;
        }
        self.view.show_links(&trail);
        // The distribution's own folders are large, and their links stay within the system.
        let is_distributions = folder.parent() == Some(Path::new("/usr")) || folder.parent() == Some(Path::new("/"));
        if (is_distributions && self.view.is_visible(folder))
            || !self.seen.insert(folder.clone())
            || self.manager(folder)
        {
            return;
        }
        self.bin_folder(folder);
        self.rustup(folder);
        for link in files::entries(folder).filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())) {
            // Most links name a neighbour, or a place that is shown already.
            if std::fs::read_link(link.path()).is_ok_and(|text| text.components().count() > 1) {
                self.program(&link.path());
            }
        }
    }

    fn program(&mut self, path: &Path) {
        // A virtual environment's interpreter is a link, and finds its packages beside that link.
        if let Some(bin) =
            path.parent().filter(|bin| !self.view.is_visible(bin) && bin.with_file_name("pyvenv.cfg").exists())
        {
            self.path_entry(bin);
        }
        let Ok(trail) = Trail::existing(path) else { return };
        let (program, Some(folder)) = (&trail.end, trail.end.parent()) else { return };
        if self.view.is_visible(program) && trail.links.iter().all(|(link, _)| self.view.is_visible(link)) {
            return;
        }
        if !program.metadata().is_ok_and(|found| found.is_file() && found.mode() & 0o111 != 0) {
            return;
        }
        // A virtual environment in the workspace may lead to a manager's or conda's interpreter, but nowhere else.
        let conda = folder.parent().filter(|prefix| folder.ends_with("bin") && prefix.join("conda-meta").is_dir());
        if self.manager(folder) {
            return self.view.show_links(&trail);
        } else if conda.is_some() && path.ends_with("bin/python") {
            self.bin_folder(folder);
            return self.view.show_links(&trail);
        } else if self.is_steerable(&trail) {
            return;
        }
        let package = folder.ancestors().filter(|above| above.ends_with("node_modules")).last();
        let in_app_data = folder.ancestors().skip(2).any(|above| above.ends_with(".local/share"));
        if let Some(packages) = package {
            self.add(packages);
        } else if folder.ends_with("bin") || folder.starts_with("/opt") || in_app_data {
            self.bin_folder(folder);
        }
        self.view.show(&trail, false);
    }

    /// Shows the version manager that `folder` belongs to, if any.
    fn manager(&mut self, folder: &Path) -> bool {
        let is_root = |above: &Path, name, variable: Option<&str>| {
            above.ends_with(name) || variable.and_then(env::var_os).is_some_and(|root| above == root)
        };
        let found = MANAGERS.iter().find_map(|&(name, variable)| {
            Some((folder.ancestors().find(|above| is_root(above, name, variable))?, variable))
        });
        let Some((root, variable)) = found else { return false };
        if self.add(root)
            && let Some(variable) = variable
        {
            self.env.entry(variable.into()).or_insert_with(|| root.into());
        }
        self.view.is_visible(folder)
    }

    fn bin_folder(&mut self, folder: &Path) {
        // Vendors install a product in one folder of /opt. One that holds the workspace is a CI runner.
        let product = folder.ancestors().find(|above| above.parent() == Some(Path::new("/opt")));
        if let Some(product) = product.filter(|product| !self.workdir.starts_with(product)) {
            self.add(product);
        }
        self.add(folder);
        if folder.ends_with("node_modules/.bin") {
            self.add(&folder.join(".."));
        }
        let is_bin = ["bin", "sbin", "condabin"].iter().any(|name| folder.ends_with(name));
        let Some(prefix) = folder.parent().filter(|_| is_bin) else { return };
        if !self.seen.insert(prefix.join("bin/..")) {
            return;
        }
        if prefix.ends_with(".local") {
            // Where `pip install --user` and `npm --prefix ~/.local` put libraries.
            let has_python = files::entries(&prefix.join("lib"))
                .any(|entry| entry.file_name().as_encoded_bytes().starts_with(b"python"));
            if self.add(&prefix.join("lib")) && has_python {
                self.env.entry("PYTHONUSERBASE".into()).or_insert_with(|| prefix.into());
            }
        } else if !is_too_wide(prefix, self.homes) {
            self.prefix(prefix);
        }
    }

    fn prefix(&mut self, prefix: &Path) {
        if !self.view.is_visible(prefix) {
            if INSTALLATION_MARKS.iter().any(|mark| prefix.join(mark).exists()) {
                self.add(prefix);
            }
            for name in BESIDE_BIN {
                self.add(&prefix.join(name));
            }
        }
        if prefix.join("pyvenv.cfg").exists() {
            self.program(&prefix.join("bin/python"));
        }
        if self.view.is_visible(prefix) && !prefix.starts_with(self.workdir) {
            let present = CREDENTIAL_FILES.iter().filter_map(|name| prefix.join(name).canonicalize().ok());
            for path in present.filter(|path| path.is_file()) {
                self.view.mask(&path);
                // Most hold plain settings, and need no further guard.
                let text = files::read_small(&path).unwrap_or_default().to_ascii_lowercase();
                if CREDENTIAL_MARKS.iter().any(|mark| memchr::memmem::find(&text, mark.as_bytes()).is_some()) {
                    self.with_tokens.push(path);
                }
            }
        }
    }

    /// `cargo` and `rustc` are only launchers, which look for their toolchains under `HOME`.
    fn rustup(&mut self, folder: &Path) {
        let beside = folder.ancestors().nth(2).filter(|_| folder.ends_with(".cargo/bin"));
        let default = beside.or(self.homes.first().map(PathBuf::as_path)).map(|home| home.join(".rustup"));
        if folder.join("rustup").exists()
            && let Some(root) = env::var_os("RUSTUP_HOME").map(PathBuf::from).or(default)
            && self.add(&root)
        {
            self.env.entry("RUSTUP_HOME".into()).or_insert_with(|| root.into());
        }
    }

    fn add(&mut self, path: &Path) -> bool {
        let trail = Trail::existing(path).ok();
        let trail = trail.filter(|trail| !self.is_steerable(trail) && !is_too_wide(&trail.end, self.homes));
        trail.inspect(|trail| self.view.show(trail, false)).is_some()
    }
}
