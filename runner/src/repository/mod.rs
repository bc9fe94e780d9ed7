//! A repository on disk, for the compiler.

mod github;

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tollgate_compiler::{Diagnostic, Files, Host, MAX_FILE_BYTES};
use tollgate_github::Git;
use tollgate_policy::Catalogue;

use self::github::Lookups;
use crate::Failure;
use crate::ecosystems::catalogue_for;
use crate::fetch::{client, fetch};
use crate::options::variable;

pub(crate) use self::github::as_user;

pub const WORKFLOWS: &str = ".github/workflows";

pub struct Checkout {
    pub root: PathBuf,
    ecosystems: Option<PathBuf>,
    catalogue: OnceCell<Result<Catalogue, Diagnostic>>,
    slug: OnceCell<String>,
    github: Lookups,
    files_read: RefCell<BTreeSet<PathBuf>>,
}

impl Checkout {
    pub fn at(root: PathBuf) -> Self {
        let root = root.canonicalize().unwrap_or(root);
        let ecosystems = variable("TOLLGATE_ECOSYSTEMS").map(PathBuf::from);
        let (catalogue, slug, github, files_read) = Default::default();
        Self { root, ecosystems, catalogue, slug, github, files_read }
    }

    /// The repository that `folder` is in, or else the folder itself.
    pub fn around(folder: &Path) -> Result<Self, Failure> {
        let folder = folder.canonicalize().map_err(|error| Failure::usage(format!("{}: {error}", folder.display())))?;
        let is_root = |candidate: &&Path| [".git", ".github"].iter().any(|name| candidate.join(name).exists());
        Ok(Self::at(folder.ancestors().find(is_root).unwrap_or(&folder).to_owned()))
    }

    /// The repository that `file` is in, and the file's path there.
    pub fn holding(file: &Path) -> Result<(Self, String), Failure> {
        let file = std::path::absolute(file).map_err(Failure::usage)?;
        let folder = file.parent().unwrap_or(&file);
        let checkout = Self::around(folder)?;
        let whole = folder.canonicalize().map_err(Failure::usage)?.join(file.file_name().unwrap_or_default());
        let path = whole.strip_prefix(&checkout.root).ok().and_then(Path::to_str).map(String::from);
        Ok((checkout, path.ok_or_else(|| Failure::usage(format!("{} is not a UTF-8 name", file.display())))?))
    }

    pub fn with_ecosystems(self, file: Option<&Path>) -> Self {
        Self { ecosystems: file.map(PathBuf::from).or(self.ecosystems), ..self }
    }

    pub fn go_offline(&self) {
        self.github.is_by_choice.set(true);
        self.github.offline.get_or_init(|| "--offline is set".into());
    }

    pub fn files_read(&self) -> BTreeSet<PathBuf> {
        self.files_read.borrow().clone()
    }

    /// Whether the file holds `content`, in either kind of line end.
    pub fn holds(&self, path: &str, content: &[u8]) -> bool {
        let plain = |bytes: &[u8]| Vec::from_iter(bytes.iter().copied().filter(|byte| *byte != b'\r'));
        fs::read(self.root.join(path)).is_ok_and(|found| found == content || plain(&found) == plain(content))
    }

    /// The file is replaced whole or not at all.
    pub fn write(&self, path: &str, content: &[u8]) -> Result<(), Failure> {
        let file = self.root.join(path);
        let folder = file.parent().unwrap_or(&self.root);
        let write = || {
            self.confine(folder.ancestors().find(|known| known.exists()).unwrap_or(folder))?;
            fs::create_dir_all(folder)?;
            let mut draft = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
            draft.write_all(content)?;
            draft.persist(&file).map(drop).map_err(io::Error::from)
        };
        write().map_err(|error| Failure::internal(format!("cannot write {path}: {error}")))
    }

    /// A link in a pull request must not lead to the runner's files, or to a token in `.git`.
    fn confine(&self, file: &Path) -> io::Result<PathBuf> {
        let real = file.canonicalize()?;
        let is_inside = real.strip_prefix(&self.root).is_ok_and(|inside| !inside.starts_with(".git"));
        if is_inside { Ok(real) } else { Err(io::Error::other("it is a link that leads out of the repository")) }
    }
}

impl Files for Checkout {
    fn read(&self, path: &str) -> Result<Option<Vec<u8>>, Diagnostic> {
        let read = || {
            let file = self.confine(&self.root.join(path))?;
            let about = Some(file.metadata()?).filter(Metadata::is_file).ok_or(io::Error::other("it is not a file"))?;
            self.files_read.borrow_mut().insert(self.root.join(path));
            // The compiler reports one that is too long.
            let most = MAX_FILE_BYTES as u64 + 1;
            let mut bytes = Vec::with_capacity(about.len().min(most) as usize);
            File::open(file)?.take(most).read_to_end(&mut bytes).map(|_| bytes)
        };
        match read() {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
            other => other.map(Some).map_err(|error| format!("cannot read {path}: {error}").into()),
        }
    }

    fn get(&self, https_url: &str) -> Result<Vec<u8>, Diagnostic> {
        fetch(&client().map_err(Diagnostic::new)?, https_url).map_err(Diagnostic::new)
    }
}

impl Host for Checkout {
    fn slug(&self) -> &str {
        let origin = || self.root.join(".git").exists().then(|| Git::at(&self.root).origin()).flatten();
        self.slug.get_or_init(|| origin().map(|origin| origin.repository.to_lowercase()).unwrap_or_default())
    }

    fn is_offline(&self) -> bool {
        self.github.is_by_choice.get()
    }

    fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.root.join(folder)).into_iter().flatten().flatten();
        let paths = entries.filter_map(|entry| Some(Path::new(folder).join(entry.file_name()).to_str()?.to_owned()));
        BTreeSet::from_iter(paths).into_iter().collect()
    }

    fn follow_links(&self, path: &str) -> Option<String> {
        Some(self.confine(&self.root.join(path)).ok()?.strip_prefix(&self.root).ok()?.to_str()?.into())
    }

    fn catalogue(&self, wanted: &BTreeSet<String>) -> Result<Catalogue, Diagnostic> {
        let load = || catalogue_for(wanted, self.ecosystems.as_deref(), client).map_err(Diagnostic::new);
        let is_published = wanted.iter().any(|name| tollgate_policy::ecosystem::is_published(name));
        if is_published { self.catalogue.get_or_init(load).clone() } else { load() }
    }

    fn commit(&self, repository: &str, reference: &str) -> Result<String, Diagnostic> {
        self.github.commit(repository, reference).map_err(Diagnostic::new)
    }

    fn download(&self, repository: &str, commit: &str, path: &str) -> Result<Option<Vec<u8>>, Diagnostic> {
        self.github.download(repository, commit, path).map_err(Diagnostic::new)
    }
}
