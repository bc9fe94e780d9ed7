//! What becomes of the changes that the command made to its own copy of git's settings.

use std::{collections::BTreeMap, path::Path};

use super::config::{self, Config, Setting};

/// They say what a branch follows, and can neither start a program nor name a host.
const OF_A_BRANCH: [&str; 5] =
    ["branch.remote", "branch.merge", "branch.rebase", "branch.description", "branch.vscode-merge-base"];

/// A setting that now has other values, or none.
pub(super) struct Change<'a> {
    setting: &'a Setting,
    before: Vec<&'a Setting>,
    after: Vec<&'a Setting>,
}

pub(super) fn between<'a>(before: &'a Config, after: &'a Config) -> Vec<Change<'a>> {
    let mut changes = BTreeMap::new();
    for (config, is_after) in [(before, false), (after, true)] {
        for setting in &config.settings {
            let change =
                changes.entry(setting.name()).or_insert(Change { setting, before: Vec::new(), after: Vec::new() });
            if is_after { &mut change.after } else { &mut change.before }.push(setting);
        }
    }
    changes.into_values().filter(|change| change.before != change.after).collect()
}

/// Takes out of `changes` those that may reach the `real` settings, and gives the new text of these.
pub(super) fn merge(changes: &mut Vec<Change<'_>>, inside: &Config, real: &[u8]) -> Option<Vec<u8>> {
    let users = Config::parse(real);
    let is_users_remote = |name: &[u8]| {
        name == b"." || users.settings.iter().any(|it| it.key == "remote.url" && it.subsection.as_deref() == Some(name))
    };
    let may_reach = |change: &mut Change<'_>| {
        let of_branch = |setting: &&Setting| setting.subsection == change.setting.subsection;
        let mut remotes = inside.settings.iter().filter(of_branch).filter(|setting| setting.key == "branch.remote");
        let theirs = users.settings.iter().filter(of_branch).filter(|setting| setting.key == change.setting.key);
        !users.malformed
            && OF_A_BRANCH.contains(&change.setting.key.as_str())
            && remotes.all(|remote| is_users_remote(&remote.value))
            // What the user changed meanwhile stands.
            && (theirs.clone().eq(change.before.iter().copied()) || theirs.eq(change.after.iter().copied()))
    };
    let merged: Vec<_> = changes.extract_if(.., may_reach).collect();
    let mut text = config::without(real, |setting| merged.iter().any(|change| change.setting.name() == setting.name()));
    if text.last().is_some_and(|last| *last != b'\n') {
        text.push(b'\n');
    }
    let mut added: Vec<_> = merged.iter().flat_map(|change| change.after.iter().copied()).collect();
    added.sort_by_key(|setting| (&setting.subsection, setting.key != "branch.remote"));
    text.extend(config::render(added));
    (!merged.is_empty()).then_some(text)
}

impl Change<'_> {
    /// The commands that would make this change in the settings `file`.
    pub(super) fn commands(&self, file: &Path) -> Vec<String> {
        let (file, name) = (quote(file.as_os_str().as_encoded_bytes()), quote(&self.setting.name()));
        let set = self.after.iter().enumerate().map(|(index, setting)| {
            let how = if index == 0 { "--replace-all" } else { "--add" };
            let warning =
                if setting.is_harmless() { "" } else { "  # check this one: it may make git start a program" };
            format!("git config -f {file} {how} -- {name} {}{warning}", quote(&setting.value))
        });
        set.chain(self.after.is_empty().then(|| format!("git config -f {file} --unset-all -- {name}"))).collect()
    }
}

/// One word for a shell, with nothing in it that a terminal would act on.
fn quote(word: &[u8]) -> String {
    if !word.is_empty() && word.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-./:@+".contains(byte)) {
        word.escape_ascii().to_string()
    } else if word.iter().all(|byte| (b' '..=b'~').contains(byte) && !b"'\\".contains(byte)) {
        format!("'{}'", String::from_utf8_lossy(word))
    } else {
        let escape =
            |byte: &u8| if byte.is_ascii_alphanumeric() { char::from(*byte).into() } else { format!("\\{byte:03o}") };
        format!("\"$(printf '{}')\"", word.iter().map(escape).collect::<String>())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ORIGIN: &str = "[remote \"origin\"]\n\turl = https://example.com/a\n";

    fn follows(branch: &str, remote: &str) -> String {
        format!("[branch \"{branch}\"]\n\tremote = {remote}\n\tmerge = refs/heads/{branch}\n")
    }

    fn outcome(before: &str, after: &str, real: &str) -> (Option<String>, Vec<String>) {
        let (before, after) = (Config::parse(before.as_bytes()), Config::parse(after.as_bytes()));
        let mut changes = between(&before, &after);
        let text = merge(&mut changes, &after, real.as_bytes()).map(|text| String::from_utf8(text).unwrap());
        (text, changes.iter().flat_map(|change| change.commands(Path::new("c"))).collect())
    }

    #[test]
    fn an_upstream_on_the_users_remote_is_kept_beside_the_users_own_change() {
        let (before, after) =
            (ORIGIN.to_owned() + &follows("old", "origin"), ORIGIN.to_owned() + &follows("new", "origin"));
        let wanted = format!("# mine\n{after}");
        assert_eq!(outcome(&before, &after, &format!("# mine\n{before}")), (Some(wanted), Vec::new()));
    }

    #[test]
    fn nothing_that_could_send_a_push_elsewhere_is_kept() {
        for change in [
            follows("a", "https://example.org/b"),
            follows("a", "own") + "[remote \"own\"]url=b",
            "[branch \"a\"]pushRemote=b".into(),
        ] {
            let (text, commands) = outcome(ORIGIN, &(ORIGIN.to_owned() + &change), ORIGIN);
            assert!(text.is_none() && !commands.is_empty(), "{change}");
        }
    }

    #[test]
    fn a_value_stays_one_word_of_a_command() {
        for value in ["a b", "'; echo x", "\u{1b}[2J\\", "$(a)%s", ""] {
            let word = quote(value.as_bytes());
            assert!(word.bytes().all(|byte| (b' '..=b'~').contains(&byte)));
            let printed = std::process::Command::new("sh").arg("-c").arg(format!("printf %s {word}")).output().unwrap();
            assert_eq!(printed.stdout, value.as_bytes());
        }
    }
}
