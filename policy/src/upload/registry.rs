//! The login of a package registry, which is lent to downloads from there and to nothing else.

use percent_encoding::percent_decode_str;
use secrecy::SecretString;

use super::Head;
use crate::host::Destination;
use crate::{Network, glob};

/// Artifactory's ready-made `.npmrc`, npm's list of tokens, and a container registry's token service.
const GIVE_LOGINS: [&str; 4] = ["*/api/npm/auth/*", "*/api/npm/*/auth/*/", "*/-/npm/v1/tokens/*", "*/v2/token/"];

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
        let is_whole_forge = index.is_empty() && destination.host.to_string().contains("gitlab");
        let index = if is_whole_forge { "/api/v4/*packages/npm" } else { &index };
        let mut paths = vec![format!("{}/*", beside.unwrap_or(index))];
        // GitLab's files lie under their projects, and Azure's under the ids of the project and the feed.
        if let Some((api, _)) = index.split_once("/api/v4/").filter(|_| index.ends_with("packages/npm")) {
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
        // A package may be called `auth`. The slashes around its `-` must be real ones, or it could be a scope's name.
        let is_tarball =
            path.split_once("/auth/").is_some_and(|(_, rest)| rest.starts_with("-/") && rest.ends_with(".tgz/"))
                && head.target.split('?').next().and_then(|raw| raw.rsplit('/').nth(1)) == Some("-");
        let gives_login = GIVE_LOGINS.iter().any(|it| glob::matches(it, &path)) && !is_tarball;
        // The other POSTs that read include a token service's.
        let is_download = !gives_login && (head.method != "POST" || path.contains("/-/npm/v1/security/"));
        let covers = |login: &&RegistryLogin| {
            is_download && login.destination == *destination && login.paths.iter().any(|it| glob::matches(it, &path))
        };
        self.registry_logins.iter().filter(covers).max_by_key(|login| login.paths[0].len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The paths among `asked` to which the login of `index` is lent.
    fn lent<'a>(host: &str, index: &str, asked: &'a str) -> Vec<&'a str> {
        let (destination, mut network) = (Destination::parse(host, Some(443)).unwrap(), Network::default());
        network.registry_logins.push(RegistryLogin::new(destination.clone(), index, "".into(), Vec::new()));
        let is_lent = |target: &&str| {
            network.registry_login(&destination, &Head { method: "GET", target, ..Head::default() }).is_some()
        };
        asked.split_whitespace().filter(is_lent).collect()
    }

    #[test]
    fn a_login_reaches_its_registrys_packages_and_no_other_part_of_the_host() {
        let packages = "/api/v4/packages/npm/@a%2fb /api/v4/projects/7/packages/npm/@a/b/-/b.tgz";
        for index in ["/api/v4/packages/npm/", "/"] {
            let asked = format!("{packages} /api/v4/projects/7/variables /a/b.git/info/refs");
            assert_eq!(lent("gitlab.example.com", index, &asked).join(" "), packages);
        }
        let packages = "/x/api/npm/all/auth /x/api/npm/all/@a%2fauth /x/api/npm/all/auth/-/auth-1.tgz";
        let asked = format!("{packages} /x/api/npm/all/auth/@a /x/api/npm/auth /x/api/npm/all/-/npm/v1/tokens");
        let asked = asked + " /x/api/npm/all/auth/a.tgz /x/api/npm/all/auth/-%2fa.tgz /x/api/npm/all/auth/a.tgz?/-/";
        assert_eq!(lent("example.com", "/x", &asked).join(" "), packages);
        assert_eq!(
            lent("example.com", "/My%20Team/simple/", "/My%20Team/files/a.whl /My/a"),
            ["/My%20Team/files/a.whl"]
        );
    }
}
