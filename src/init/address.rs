//! The build script uses this to record where the sources came from.

/// A git remote's HTTPS address, less any login. Only for github.com is one known to match an SSH address.
pub(crate) fn public(remote: &str) -> Option<String> {
    let over_ssh = ["git@github.com:", "ssh://git@github.com/"].iter().find_map(|start| remote.strip_prefix(start));
    let (host, path) = match over_ssh {
        Some(path) => ("github.com", path),
        None => remote.strip_prefix("https://")?.split_once('/')?,
    };
    let address = format!("{}/{path}", host.rsplit('@').next()?);
    address.chars().all(|c| c.is_ascii_alphanumeric() || "-_.~:/".contains(c)).then(|| format!("https://{address}"))
}

#[test]
fn an_address_keeps_no_login_and_none_is_invented() {
    let cases = [
        ("https://me:token@git.example.com/a/b.git", Some("https://git.example.com/a/b.git")),
        ("git@github.com:a/b.git", Some("https://github.com/a/b.git")),
        ("https://example.com/a/b?token=1", None),
        ("git@example.com:a/b.git", None),
        ("http://example.com/a/b", None),
        ("/srv/tollgate", None),
    ];
    for (remote, wanted) in cases {
        assert_eq!(public(remote).as_deref(), wanted);
    }
}
