//! What the compiler asks GitHub: the commit of a tag, and a remote import.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;
use std::time::Duration;

use tollgate_github::{Error, GitHub, Urls};

use crate::fetch::{Web, client};
use crate::options::variable;
use crate::runtime::wait_for;

const TIME_LIMIT: Duration = Duration::from_secs(20);

/// A client with the token of the person at the terminal, if they have set one.
pub(crate) fn as_user() -> std::io::Result<GitHub> {
    let token = variable("GH_TOKEN").or_else(|| variable("GITHUB_TOKEN")).unwrap_or_default();
    let github = GitHub::new(Arc::new(Web(client()?)), &Urls::from_env(&|name| variable(name)), &token);
    Ok(github.waiting_at_most(Duration::from_secs(1)))
}

#[derive(Default)]
pub(super) struct Lookups {
    /// Why GitHub is out of reach. After one such failure nothing more is asked.
    pub(super) offline: OnceCell<String>,
    pub(super) is_by_choice: Cell<bool>,
}

impl Lookups {
    pub(super) fn commit(&self, repository: &str, reference: &str) -> Result<String, Error> {
        let body = self.get(&format!("/repos/{repository}/commits/{reference}"), "application/vnd.github.sha")?;
        let body = body.ok_or("GitHub answered 404; check the name, and set GH_TOKEN if it is private")?;
        Ok(String::from_utf8_lossy(&body).trim().into())
    }

    pub(super) fn download(&self, repository: &str, commit: &str, path: &str) -> Result<Option<Vec<u8>>, Error> {
        let path = format!("/repos/{repository}/contents/{}?ref={commit}", path.replace(' ', "%20"));
        self.get(&path, "application/vnd.github.raw")
    }

    fn get(&self, path: &str, media_type: &str) -> Result<Option<Vec<u8>>, Error> {
        self.offline.get().map_or(Ok(()), |why| Err(why.as_str()))?;
        let unreachable = |error: std::io::Error| Error::Unreachable(error.to_string());
        let github = as_user().map_err(unreachable)?.with_header(http::header::ACCEPT, media_type);
        let answer =
            wait_for(async { tokio::time::timeout(TIME_LIMIT, github.download(path)).await }).map_err(unreachable)?;
        match answer.unwrap_or_else(|_| Err(Error::Unreachable("it did not answer".into()))) {
            Err(Error::Status { status: 404, .. }) => Ok(None),
            Err(error @ Error::Unreachable(_)) => Err(self.offline.get_or_init(|| error.to_string()).as_str().into()),
            answer => answer.map(Some),
        }
    }
}
