//! Sign-ins on disk: for each proxy, a folder that only its owner can read, with the ID token and the means to renew it.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tollgate_policy::BaseUrl;

use super::{Error, post, refusal};
use crate::{Failure, ecosystems, fetch, runtime};

const TOKEN: &str = "id-token";
const RENEWAL: &str = "renewal.json";

#[derive(Serialize, Deserialize)]
pub(super) struct Saved {
    pub(super) token_endpoint: String,
    pub(super) client_id: String,
    pub(super) refresh_token: Option<String>,
    pub(super) ca_file: Option<PathBuf>,
}

impl Saved {
    pub(super) fn store(&self, url: &BaseUrl, id_token: &str) -> Result<(), Error> {
        let folder = folder(url)
            .ok_or_else(|| Failure::usage("there is nowhere to keep the sign-in. Set HOME or XDG_STATE_HOME."))?;
        let write = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
            ecosystems::store(&folder.join(RENEWAL), &serde_json::to_vec(self)?)?;
            ecosystems::store(&folder.join(TOKEN), id_token.as_bytes())
        };
        write().map_err(|cause| Error::Storage(folder.clone(), cause))
    }

    async fn renew(mut self, url: &BaseUrl, refresh_token: &str) -> Result<(), Error> {
        let http = fetch::client_trusting(self.ca_file.clone()).map_err(Failure::usage)?;
        let form = [("grant_type", "refresh_token"), ("refresh_token", refresh_token), ("client_id", &self.client_id)];
        let reply = post(&http, &self.token_endpoint, &form).await?;
        let id_token = reply["id_token"]
            .as_str()
            .ok_or_else(|| Error::Ended { url: url.to_string(), cause: refusal(&reply).to_string() })?;
        self.refresh_token = reply["refresh_token"].as_str().map(str::to_owned).or(self.refresh_token);
        self.store(url, id_token)
    }
}

/// The file that holds this person's ID token for the proxy, if they have signed in to it. The token is renewed first
/// where the issuer allows that, since each one stands for a run of its own.
pub fn token_file(url: &BaseUrl) -> Result<Option<PathBuf>, Error> {
    let Some(folder) = folder(url).filter(|folder| folder.join(RENEWAL).exists()) else { return Ok(None) };
    let storage = |cause| Error::Storage(folder.clone(), cause);
    // Many issuers end the whole sign-in when one refresh token is used twice.
    let lock = File::open(&folder).map_err(storage)?;
    lock.lock().map_err(storage)?;
    let saved = serde_json::from_slice::<Saved>(&fs::read(folder.join(RENEWAL)).map_err(storage)?);
    let saved = saved.map_err(|_| Error::Ended { url: url.to_string(), cause: "its file is damaged".into() })?;
    if let Some(refresh_token) = saved.refresh_token.clone() {
        // Tokens of the same second can be alike, and two commands would then share one run.
        let age = fs::metadata(folder.join(TOKEN)).and_then(|file| file.modified()).map_err(storage)?.elapsed();
        std::thread::sleep(Duration::from_secs(1).saturating_sub(age.unwrap_or_default()));
        // The caller may be inside a runtime, where another cannot start.
        let renewed = std::thread::scope(|scope| {
            scope.spawn(|| runtime::wait_for(saved.renew(url, &refresh_token)).map_err(Failure::internal)).join()
        });
        renewed.unwrap_or_else(|panic| std::panic::resume_unwind(panic))??;
    }
    Ok(Some(folder.join(TOKEN)))
}

/// Says whether there was a sign-in.
pub fn forget(url: &BaseUrl) -> Result<bool, Error> {
    let Some(folder) = folder(url).filter(|folder| folder.exists()) else { return Ok(false) };
    fs::remove_dir_all(&folder).map(|()| true).map_err(|cause| Error::Storage(folder, cause))
}

fn folder(url: &BaseUrl) -> Option<PathBuf> {
    let name = String::from_iter(url::form_urlencoded::byte_serialize(url.to_string().as_bytes()));
    Some(crate::state_folder()?.join("logins").join(name))
}
