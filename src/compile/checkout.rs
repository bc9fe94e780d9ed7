//! A repository on disk, and GitHub, for the compiler.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use http::header::{ACCEPT, AUTHORIZATION};
use http::{Request, Response, StatusCode};
use tollgate_compiler::{Files, Host, MAX_FILE_BYTES};
use tollgate_policy::Catalogue;

use crate::ecosystems::catalogue_for;
use crate::failure::Failure;
use crate::fetch::{client, fetch};
use crate::policy_args::variable;

const PATIENCE: Duration = Duration::from_secs(20);

pub(crate) struct Checkout {
    root: PathBuf,
    ecosystems: Option<PathBuf>,
    catalogue: OnceCell<Result<Catalogue, String>>,
    /// Why GitHub is out of reach. After one such failure nothing more is asked.
    offline: RefCell<Option<String>>,
}

impl Checkout {
    pub(crate) fn at(root: PathBuf) -> Self {
        let root = root.canonicalize().unwrap_or(root);
        let ecosystems = variable("TOLLGATE_ECOSYSTEMS").map(PathBuf::from);
        Self { root, ecosystems, catalogue: OnceCell::new(), offline: RefCell::default() }
    }

    /// The repository that `folder` is in, or else the folder itself.
    pub(crate) fn around(folder: &Path) -> Result<Self, Failure> {
        let folder = folder.canonicalize().map_err(|error| Failure::usage(format!("{}: {error}", folder.display())))?;
        let is_root = |candidate: &&Path| [".git", ".github"].iter().any(|name| candidate.join(name).exists());
        Ok(Self::at(folder.ancestors().find(is_root).unwrap_or(&folder).to_owned()))
    }

    /// The repository that `file` is in, and the file's path there.
    pub(crate) fn holding(file: &Path) -> Result<(Self, String), Failure> {
        let file = std::path::absolute(file).map_err(Failure::usage)?;
        let folder = file.parent().unwrap_or(&file);
        let checkout = Self::around(folder)?;
        let whole = folder.canonicalize().map_err(Failure::usage)?.join(file.file_name().unwrap_or_default());
        let path = whole.strip_prefix(&checkout.root).ok().and_then(Path::to_str).map(String::from);
        Ok((checkout, path.ok_or_else(|| Failure::usage(format!("{} is not a UTF-8 name", file.display())))?))
    }

    pub(crate) fn with_ecosystems(self, file: Option<&Path>) -> Self {
        Self { ecosystems: file.map(PathBuf::from).or(self.ecosystems), ..self }
    }

    pub(super) fn go_offline(&self) {
        self.offline.replace(Some("--offline is set".into()));
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    /// `owner/name` of the remote `origin`. Empty if there is none.
    pub(super) fn slug(&self) -> String {
        let config = self.root.join(".git").exists().then(|| {
            Command::new("git").arg("-C").arg(&self.root).args(["config", "--get", "remote.origin.url"]).output().ok()
        });
        let url =
            config.flatten().map(|output| String::from_utf8_lossy(&output.stdout).to_lowercase()).unwrap_or_default();
        let mut parts = url.trim().trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':']);
        parts.next().zip(parts.next()).map(|(name, owner)| format!("{owner}/{name}")).unwrap_or_default()
    }

    /// Whether the file holds `content`, in either kind of line end.
    pub(super) fn holds(&self, path: &str, content: &[u8]) -> bool {
        let plain = |bytes: &[u8]| Vec::from_iter(bytes.iter().copied().filter(|byte| *byte != b'\r'));
        fs::read(self.root.join(path)).is_ok_and(|found| plain(&found) == plain(content))
    }

    /// The file is replaced whole or not at all.
    pub(crate) fn write(&self, path: &str, content: &[u8]) -> Result<(), Failure> {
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

    fn ask_github(&self, path: &str, accept: &str) -> Result<Response<Vec<u8>>, String> {
        if let Some(why) = self.offline.borrow().as_ref() {
            return Err(why.clone());
        }
        let api = variable("GITHUB_API_URL").unwrap_or("https://api.github.com".into());
        let mut request = Request::get(format!("{}/repos/{path}", api.trim_end_matches('/'))).header(ACCEPT, accept);
        if let Some(token) = variable("GH_TOKEN").or_else(|| variable("GITHUB_TOKEN")) {
            request = request.header(AUTHORIZATION, format!("Bearer {}", token.trim()));
        }
        let request = request.body(Vec::new()).map_err(|error| error.to_string())?;
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(|error| error.to_string())?;
        let client = client()?;
        let answer = runtime.block_on(async { tokio::time::timeout(PATIENCE, client.send(request)).await });
        runtime.shutdown_background();
        answer
            .unwrap_or_else(|_| Err(format!("{api} did not answer")))
            .inspect_err(|why| drop(self.offline.replace(Some(why.clone()))))
    }
}

fn body_of(response: Response<Vec<u8>>) -> Result<Vec<u8>, String> {
    match response.status() {
        StatusCode::OK => Ok(response.into_body()),
        StatusCode::MOVED_PERMANENTLY => Err("the repository has moved; use its new name".into()),
        status => Err(format!("GitHub answered {status}; check the name, and set GH_TOKEN if it is private")),
    }
}

impl Files for Checkout {
    fn read(&self, path: &str) -> Result<Option<Vec<u8>>, String> {
        let read = || {
            let (file, mut bytes) = (self.confine(&self.root.join(path))?, Vec::new());
            if !file.is_file() {
                return Err(io::Error::other("it is not a file"));
            }
            // The compiler reports one that is too long.
            File::open(file)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
        };
        match read() {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
            other => other.map(Some).map_err(|error| format!("cannot read {path}: {error}")),
        }
    }

    fn get(&self, https_url: &str) -> Result<Vec<u8>, String> {
        fetch(https_url)
    }
}

impl Host for Checkout {
    fn catalogue(&self, wanted: &BTreeSet<String>) -> Result<Catalogue, String> {
        let load = || catalogue_for(wanted, self.ecosystems.as_deref()).map_err(|failure| failure.to_string());
        let is_published = wanted.iter().any(|name| tollgate_policy::ecosystem::is_published(name));
        if is_published { self.catalogue.get_or_init(load).clone() } else { load() }
    }

    fn commit(&self, repository: &str, reference: &str) -> Result<String, String> {
        let body =
            body_of(self.ask_github(&format!("{repository}/commits/{reference}"), "application/vnd.github.sha")?)?;
        Ok(String::from_utf8_lossy(&body).trim().into())
    }

    fn download(&self, repository: &str, commit: &str, path: &str) -> Result<Option<Vec<u8>>, String> {
        let path = path.replace(' ', "%20");
        let response =
            self.ask_github(&format!("{repository}/contents/{path}?ref={commit}"), "application/vnd.github.raw")?;
        (response.status() != StatusCode::NOT_FOUND).then(|| body_of(response)).transpose()
    }
}
