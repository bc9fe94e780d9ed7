//! The login of a package registry, which is lent to downloads from there and to nothing else.

use percent_encoding::percent_decode_str;
use secrecy::SecretString;

use super::Head;
use crate::host::Destination;
use crate::{Network, glob};

#[derive(Clone, Debug)]
pub struct RegistryLogin {
    pub destination: Destination,
    /// The value of `Authorization`.
    pub header: SecretString,
    /// The forms in which a reply or a file could hold it.
    pub secrets: Vec<SecretString>,
    /// `*` stands for anything.
    paths: Vec<String>,
}

impl RegistryLogin {
    /// `index` is the path that the user's settings name. The same token often opens a whole forge, so it is held to
    /// where that index keeps its packages.
    pub fn new(destination: Destination, index: &str, header: SecretString, secrets: Vec<SecretString>) -> Self {
        let index = percent_decode_str(index.trim_end_matches('/')).decode_utf8_lossy();
        let beside = ["/simple", "/+simple", "/index"].iter().find_map(|last| index.strip_suffix(last));
        let mut paths = vec![format!("{}/*", beside.unwrap_or(&index))];
        // GitLab's files lie under their projects, and Azure's under the ids of the project and the feed.
        if let Some((api, _)) = index.split_once("/api/v4/").filter(|_| index.ends_with("/packages/npm")) {
            paths.push(format!("{api}/api/v4/projects/*/packages/npm/*"));
        }
        paths.extend(index.contains("/_packaging/").then(|| "*/_packaging/*".into()));
        Self { destination, header, secrets, paths }
    }
}

impl Network {
    pub fn has_registry_login(&self, destination: &Destination) -> bool {
        self.registry_logins.iter().any(|login| login.destination == *destination)
    }

    /// For a request over TLS that is known to be a read. The login of the nearest index wins, and then the last.
    pub fn registry_login(&self, destination: &Destination, head: &Head<'_>) -> Option<&RegistryLogin> {
        let path = self.has_registry_login(destination).then(|| head.plain_path())?? + "/";
        // The other POSTs that read include a token service's, whose answer would be a login.
        let is_download = head.method != "POST" || path.contains("/-/npm/v1/security/");
        let covers = |login: &&RegistryLogin| {
            is_download && login.destination == *destination && login.paths.iter().any(|it| glob::matches(it, &path))
        };
        self.registry_logins.iter().filter(covers).max_by_key(|login| login.paths[0].len())
    }
}
