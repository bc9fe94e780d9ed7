//! The addresses of a GitHub host, and of a repository on one.

/// None of them ends in a slash.
#[derive(Clone, Debug)]
pub struct Urls {
    pub server: String,
    pub api: String,
    pub graphql: String,
}

impl Urls {
    /// Reads the variables that Actions sets. `GITHUB_SERVER_URL` is enough to find the other two.
    pub fn from_env(environment: &dyn Fn(&str) -> Option<String>) -> Self {
        let url = |name| Some(environment(name)?.trim_end_matches('/').to_owned()).filter(|url| !url.is_empty());
        let server = url("GITHUB_SERVER_URL").unwrap_or_else(|| "https://github.com".into());
        let api = url("GITHUB_API_URL").unwrap_or_else(|| match server.strip_prefix("https://") {
            Some(host) if host == "github.com" || host.ends_with(".ghe.com") => format!("https://api.{host}"),
            _ => format!("{server}/api/v3"),
        });
        let graphql = url("GITHUB_GRAPHQL_URL").unwrap_or_else(|| format!("{}/graphql", api.trim_end_matches("/v3")));
        Self { server, api, graphql }
    }
}

/// What a git remote's URL names.
#[derive(Debug, PartialEq, Eq)]
pub struct RepositoryUrl {
    /// In lower case, with no port. It is empty for a path on this machine.
    pub host: String,
    /// `owner/name`
    pub repository: String,
}

impl RepositoryUrl {
    /// Reads `scheme://user@host:port/path`, `user@host:path` or a plain path.
    pub fn parse(url: &str) -> Option<Self> {
        let (authority, path) = match url.split_once("://") {
            Some((_, rest)) => rest.split_once('/')?,
            None => url.split_once(':').unwrap_or(("", url)),
        };
        let host = authority.rsplit('@').next()?.split(':').next()?.to_lowercase();
        // GitHub serves SSH on port 443 under this name.
        let host = if host == "ssh.github.com" { "github.com".into() } else { host };
        let mut parts = path.trim_end_matches('/').trim_end_matches(".git").rsplit('/');
        let (name, owner) = parts.next().zip(parts.next())?;
        Some(Self { host, repository: format!("{owner}/{name}") })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remote_names_its_repository_in_any_spelling() {
        for url in [
            "https://github.com/acme/shop",
            "https://someone:pass@github.com:443/acme/shop.git",
            "git@github.com:acme/shop.git",
            "ssh://git@GitHub.com/acme/shop.git/",
            "ssh://git@github.com:22/acme/shop",
            "ssh://git@ssh.github.com:443/acme/shop",
        ] {
            let expected = RepositoryUrl { host: "github.com".into(), repository: "acme/shop".into() };
            assert_eq!(RepositoryUrl::parse(url), Some(expected), "{url}");
        }
        assert_eq!(RepositoryUrl::parse("/srv/github.com/acme/shop").unwrap().host, "");
        assert_eq!(RepositoryUrl::parse("https://github.com/acme"), None);
    }
}
