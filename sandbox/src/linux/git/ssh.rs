//! Remotes that are written for SSH. The user's keys and SSH agent stay outside, so these go over HTTPS where they can.

use std::{collections::BTreeSet, path::Path};

use super::{
    config::{self, Config, Setting},
    repository::Repository,
};
use crate::linux::{files, inside::Inside};

/// Git's `ssh` writes here whom it could not reach.
const FAILED: &str = "/tmp/.tollgate-ssh";
const ADVICE: &str = "SSH keys stay outside the sandbox. To have such a remote work over HTTPS, allow its host and bind a \
    token to it under [[credentials]].";

/// The hosts that have a credential, with the names by which the user's SSH knows them.
pub(super) struct OverHttps {
    names: Vec<(String, String)>,
}

impl OverHttps {
    pub(super) fn new(hosts: &[String], home: Option<&Path>) -> Self {
        // GitHub and GitLab also take SSH on port 443, under these names.
        let own = |host: &String| ["", "ssh.", "altssh."].map(|start| (format!("{start}{host}"), host.clone()));
        let mut names = Vec::from_iter(hosts.iter().flat_map(own));
        let text =
            home.filter(|_| !hosts.is_empty()).and_then(|home| files::read_small(&home.join(".ssh/config")).ok());
        let (text, mut aliases) = (String::from_utf8_lossy(&text.unwrap_or_default()).into_owned(), Vec::new());
        for line in text.lines() {
            let mut words = line.split([' ', '\t', '=', '"']).filter(|word| !word.is_empty());
            match words.next().unwrap_or_default().to_ascii_lowercase().as_str() {
                "host" | "match" => aliases = words.collect(),
                "hostname" => {
                    let name = words.next().unwrap_or_default();
                    let host = names.iter().find(|(known, _)| known == name).map(|(_, host)| host.clone());
                    names.extend(aliases.iter().filter_map(|alias| Some((alias.to_string(), host.clone()?))));
                }
                _ => {}
            }
        }
        Self { names }
    }

    /// The start of an SSH address, and what takes its place.
    fn replacement(&self, url: &[u8]) -> Option<(String, String)> {
        let url = str::from_utf8(url).ok()?;
        let (authority, path) = match url.split_once("://") {
            Some(("ssh" | "git+ssh", rest)) => rest.split_once('/').unwrap_or((rest, "")),
            Some(_) => return None,
            None => url.split_once(':').map(|(authority, path)| (authority, path.trim_start_matches('/')))?,
        };
        let name = authority.rsplit('@').next()?.split(':').next()?;
        let (_, host) = self.names.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))?;
        Some((url[..url.len() - path.len()].to_owned(), format!("https://{host}/")))
    }

    /// Git rewrites an address only once, so a rule of the user's that leads to SSH must lead to HTTPS at once.
    pub(super) fn redirect(&self, setting: &mut Setting) {
        if let Some(base) = setting.subsection.as_mut().filter(|_| setting.key.starts_with("url."))
            && let Some((start, https)) = self.replacement(base)
        {
            // A rule such as `https://host` for `ssh://git@host` leaves the slash to the address.
            let has_slash = !start.contains("://") || start.ends_with('/');
            base.splice(..start.len(), if has_slash { &https } else { https.trim_end_matches('/') }.bytes());
        }
    }

    /// The rules for the usual forms, and for those of the remotes in `work_trees`.
    pub(super) fn settings<'a>(&self, work_trees: impl Iterator<Item = &'a Path>) -> Vec<u8> {
        let usual = self.names.iter().filter(|(name, host)| name == host);
        let usual = usual.flat_map(|(host, _)| [format!("git@{host}:"), format!("ssh://git@{host}/")]);
        let repositories = work_trees.filter(|_| !self.names.is_empty()).filter_map(Repository::at);
        let settings = repositories.flat_map(|it| Config::read(&it.common_dir().join("config")).settings);
        let remotes = settings.filter(|setting| setting.key.ends_with("url")).map(|setting| setting.value);
        let rules = usual.map(String::into_bytes).chain(remotes).filter_map(|url| self.replacement(&url));
        let rule = |(start, https): (String, String)| Setting {
            key: "url.insteadof".into(),
            subsection: Some(https.into()),
            value: start.into(),
        };
        let setting = |key: &str, value: &str| Setting { key: key.into(), subsection: None, value: value.into() };
        // Status 255 is ssh's own failure, and 127 says that there is no ssh. The host comes before the command.
        let command = format!(
            r#"f() {{ ssh "$@"; s=$?; case $s in 127|255) shift $(($# - 2)); echo "$1" >>{FAILED}; echo "tollgate: {ADVICE}" >&2; esac; return $s; }}; f"#
        );
        let reporting = [setting("core.sshcommand", &command), setting("ssh.variant", "ssh")];
        config::render(&Vec::from_iter(BTreeSet::from_iter(rules).into_iter().map(rule).chain(reporting)))
    }
}

/// What to tell the user, if git tried SSH in vain.
pub(in crate::linux) fn ssh_hint(inside: &Inside) -> Option<String> {
    let text = files::read_small(&files::handle_of(&inside.open(Path::new(FAILED)).ok()?)).ok()?;
    let is_name =
        |host: &&str| host.len() < 254 && host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c));
    let hosts = str::from_utf8(&text).ok()?.lines().filter_map(|line| line.rsplit('@').next()).filter(is_name);
    let hosts = Vec::from_iter(BTreeSet::from_iter(hosts).into_iter().take(4)).join(", ");
    Some(format!("Git could not reach {hosts} by SSH. {ADVICE}"))
}
