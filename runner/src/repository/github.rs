//! What the compiler asks GitHub: the commit of a tag, and a remote import.

use std::cell::RefCell;
use std::time::Duration;

use http::header::{ACCEPT, AUTHORIZATION};
use http::{Request, Response, StatusCode};

use crate::fetch::client;
use crate::options::variable;
use crate::runtime::wait_for;

const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Default)]
pub(super) struct GitHub {
    /// Why it is out of reach. After one such failure nothing more is asked.
    offline: RefCell<Option<String>>,
}

impl GitHub {
    pub(super) fn go_offline(&self) {
        self.offline.replace(Some("--offline is set".into()));
    }

    pub(super) fn commit(&self, repository: &str, reference: &str) -> Result<String, String> {
        let body = body_of(self.ask(&format!("{repository}/commits/{reference}"), "application/vnd.github.sha")?)?;
        Ok(String::from_utf8_lossy(&body).trim().into())
    }

    pub(super) fn download(&self, repository: &str, commit: &str, path: &str) -> Result<Option<Vec<u8>>, String> {
        let path = path.replace(' ', "%20");
        let response = self.ask(&format!("{repository}/contents/{path}?ref={commit}"), "application/vnd.github.raw")?;
        (response.status() != StatusCode::NOT_FOUND).then(|| body_of(response)).transpose()
    }

    fn ask(&self, path: &str, accept: &str) -> Result<Response<Vec<u8>>, String> {
        if let Some(why) = self.offline.borrow().as_ref() {
            return Err(why.clone());
        }
        let api = variable("GITHUB_API_URL").unwrap_or("https://api.github.com".into());
        let mut request = Request::get(format!("{}/repos/{path}", api.trim_end_matches('/'))).header(ACCEPT, accept);
        if let Some(token) = variable("GH_TOKEN").or_else(|| variable("GITHUB_TOKEN")) {
            request = request.header(AUTHORIZATION, format!("Bearer {}", token.trim()));
        }
        let request = request.body(Vec::new()).map_err(|error| error.to_string())?;
        let client = client()?;
        let answer = wait_for(async { tokio::time::timeout(PATIENCE, client.send(request)).await })?;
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
