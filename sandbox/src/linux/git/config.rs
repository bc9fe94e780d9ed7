//! Git's configuration format, read as git reads it.

use std::{ffi::OsStr, ops::Range, os::unix::ffi::OsStrExt, path::Path};

use secrecy::SecretSlice;

use crate::linux::files;

/// Settings that `git init`, `clone` and everyday work write, none of which names a program or another file.
const HARMLESS: &[&str] = &[
    "core.repositoryformatversion",
    "core.filemode",
    "core.bare",
    "core.logallrefupdates",
    "core.ignorecase",
    "core.symlinks",
    "core.precomposeunicode",
    "core.autocrlf",
    "core.eol",
    "core.sparsecheckout",
    "core.sparsecheckoutcone",
    "extensions.objectformat",
    "extensions.refstorage",
    "extensions.worktreeconfig",
    "extensions.relativeworktrees",
    "user.name",
    "user.email",
    "init.defaultbranch",
    "pull.rebase",
    "pull.ff",
    "push.default",
    "push.autosetupremote",
    "gc.auto",
    "index.sparse",
    "remote.fetch",
    "remote.push",
    "remote.tagopt",
    "remote.mirror",
    "remote.promisor",
    "remote.partialclonefilter",
    "branch.merge",
    "branch.rebase",
    "branch.description",
    "branch.vscode-merge-base",
    "submodule.active",
    "lfs.repositoryformatversion",
];
const URLS: [&str; 4] = ["remote.url", "remote.pushurl", "submodule.url", "branch.remote"];

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Setting {
    /// Section and name in lower case, without the subsection: `remote.url`.
    pub key: String,
    pub subsection: Option<Vec<u8>>,
    pub value: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Config {
    pub settings: Vec<Setting>,
    /// There is more after the last setting, which we could not read.
    pub malformed: bool,
    /// For each setting, where its section's heading is in the text, and where it is itself.
    spans: Vec<[Range<usize>; 2]>,
}

impl Config {
    pub(super) fn read(path: &Path) -> Self {
        files::read_small(path).map_or(Self { malformed: true, ..Self::default() }, |text| Self::parse(&text))
    }

    pub(super) fn parse(text: &[u8]) -> Self {
        let mut config = Self::default();
        let mut parser = Parser { text, at: if text.starts_with(b"\xef\xbb\xbf") { 3 } else { 0 } };
        config.malformed = parser.settings(&mut config).is_none() || text.contains(&0);
        config
    }

    pub(super) fn last(&self, key: &str) -> Option<&Setting> {
        self.settings.iter().rfind(|setting| setting.key == key)
    }
}

/// Whether `text` is what git writes into a repository's `config`.
pub(in crate::linux) fn is_repositorys_settings(text: &[u8]) -> bool {
    Config::parse(text).last("core.repositoryformatversion").is_some()
}

/// `text` without the settings that are `unwanted`, or the headings that this leaves empty. Comments and layout stay.
pub(super) fn without(text: &[u8], unwanted: impl Fn(&Setting) -> bool) -> Vec<u8> {
    let config = Config::parse(text);
    let (gone, kept): (Vec<_>, Vec<_>) = config.settings.iter().zip(&config.spans).partition(|(it, _)| unwanted(it));
    let mut is_kept = vec![true; text.len()];
    for (_, [heading, own]) in gone {
        let indent = text[..own.start].iter().rev().take_while(|byte| b" \t".contains(byte)).count();
        is_kept[own.start - indent..own.end].fill(false);
        if !kept.iter().any(|(_, [other, _])| other == heading) {
            is_kept[heading.start..heading.end + usize::from(text.get(heading.end) == Some(&b'\n'))].fill(false);
        }
    }
    text.iter().zip(is_kept).filter_map(|(byte, is_kept)| is_kept.then_some(*byte)).collect()
}

/// The settings in `text` without their credentials, and the values that held a token. `None` if it has none.
pub(in crate::linux) fn without_credentials(text: &[u8]) -> Option<(Vec<u8>, Vec<SecretSlice<u8>>)> {
    let settings = Config::parse(text).settings;
    let clean: Vec<_> = settings.iter().filter_map(Setting::without_credentials).collect();
    let tokens = settings.iter().filter(|setting| setting.holds_token()).map(|setting| setting.value.clone().into());
    (clean != settings).then(|| (render(&clean), tokens.collect()))
}

pub(super) fn render<'a>(settings: impl IntoIterator<Item = &'a Setting>) -> Vec<u8> {
    let quoted = |text: &[u8]| {
        let escaped = text.iter().flat_map(|&byte| match byte {
            b'"' | b'\\' => vec![b'\\', byte],
            b'\n' => b"\\n".to_vec(),
            _ => vec![byte],
        });
        [b'"'].into_iter().chain(escaped).chain([b'"']).collect::<Vec<_>>()
    };
    let (mut text, mut last_heading) = (Vec::new(), Vec::new());
    for setting in settings {
        let (section, name) = setting.key.split_once('.').unwrap_or_default();
        let subsection = setting.subsection.as_ref().map(|name| [b" ", &quoted(name)[..]].concat()).unwrap_or_default();
        let heading = [b"[", section.as_bytes(), &subsection, b"]\n"].concat();
        if heading != last_heading {
            text.extend(&heading);
            last_heading = heading;
        }
        let is_plain = setting.value.iter().all(|byte| byte.is_ascii_graphic() && !b"\"\\#;".contains(byte));
        let value = if is_plain { setting.value.clone() } else { quoted(&setting.value) };
        text.extend([b"\t", name.as_bytes(), b" = ", &value, b"\n"].concat());
    }
    text
}

impl Setting {
    pub(super) fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.value))
    }

    /// As `git config` takes it: `remote.origin.url`.
    pub(super) fn name(&self) -> Vec<u8> {
        let (section, name) = self.key.split_once('.').unwrap_or_default();
        [Some(section.as_bytes()), self.subsection.as_deref(), Some(name.as_bytes())]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(&b'.')
    }

    pub(super) fn is_include(&self) -> bool {
        matches!(self.key.as_str(), "include.path" | "includeif.path")
    }

    pub(super) fn is_harmless(&self) -> bool {
        // `name::address` and unknown schemes start a helper program.
        let is_plain_url = || {
            let url = String::from_utf8_lossy(&self.value);
            let known = url
                .split_once("://")
                .is_none_or(|(scheme, _)| ["https", "http", "ssh", "git", "file"].contains(&scheme));
            known && !url.contains("::") && !url.starts_with('-')
        };
        let is_listed = HARMLESS.contains(&self.key.as_str()) || (URLS.contains(&self.key.as_str()) && is_plain_url());
        is_listed && !self.is_cut_short()
    }

    /// Git ends a name or a value at a NUL, so it reads `[core "editor\0"] bare` as `core.editor`.
    pub(super) fn is_cut_short(&self) -> bool {
        self.name().contains(&0) || self.value.contains(&0)
    }

    /// Whether what [`without_credentials`](Self::without_credentials) takes out is more than a helper's or a user's name.
    fn holds_token(&self) -> bool {
        const LONGEST_NAME: usize = 20;
        let Some(clean) = self.without_credentials() else {
            return self.key != "credential.helper" || self.value.starts_with(b"!");
        };
        let text = |setting: &Self| [setting.subsection.as_deref().unwrap_or_default(), &setting.value].concat();
        let colons = |text: &[u8]| memchr::memchr_iter(b':', text).count();
        let (before, after) = (text(self), text(&clean));
        colons(&before) > colons(&after) || before.len() - after.len() > LONGEST_NAME
    }

    /// This setting with any token taken out, or `None` if nothing would be left.
    pub(super) fn without_credentials(&self) -> Option<Self> {
        let (section, name) = self.key.split_once('.')?;
        // A helper may be a shell snippet with the token in it.
        let is_secret = matches!(name, "extraheader" | "oauthtoken" | "token" | "password" | "smtppass" | "pass");
        if is_secret || (section == "credential" && name == "helper") {
            return None;
        }
        let subsection = self.subsection.as_deref().map(without_user_info);
        Some(Self { key: self.key.clone(), subsection, value: without_user_info(&self.value) })
    }
}

/// Takes `user:token@` out of each URL in `text`. An ssh user alone is no secret, and is needed.
fn without_user_info(text: &[u8]) -> Vec<u8> {
    let (mut clean, mut rest) = (Vec::new(), text);
    while let Some(at) = memchr::memmem::find(rest, b"://") {
        let (before, after) = rest.split_at(at + 3);
        let authority = after.split(|&byte| byte == b'/' || byte.is_ascii_whitespace()).next().unwrap_or_default();
        let is_ssh_user = before.ends_with(b"ssh://")
            && !authority.split(|&byte| byte == b'@').next().is_some_and(|user| user.contains(&b':'));
        clean.extend(before);
        rest = memchr::memrchr(b'@', authority).filter(|_| !is_ssh_user).map_or(after, |at| &after[at + 1..]);
    }
    [&clean, rest].concat()
}

struct Parser<'a> {
    text: &'a [u8],
    at: usize,
}

impl Parser<'_> {
    /// Takes the next byte if it is `wanted`. A Windows line end counts as one.
    fn next_if(&mut self, wanted: impl Fn(&u8) -> bool) -> Option<u8> {
        let at = self.at + usize::from(self.text[self.at..].starts_with(b"\r\n"));
        let byte = self.text.get(at).copied().filter(wanted)?;
        self.at = at + 1;
        Some(byte)
    }

    fn next(&mut self) -> Option<u8> {
        self.next_if(|_| true)
    }

    fn settings(&mut self, config: &mut Config) -> Option<()> {
        let mut section = None;
        while let Some(&byte) = self.text.get(self.at) {
            let start = self.at;
            match byte {
                b'#' | b';' => self.skip_line(),
                b'[' => section = Some((self.section()?, start..self.at)),
                b' ' | b'\t' | b'\r' | b'\n' => drop(self.next()),
                b'a'..=b'z' | b'A'..=b'Z' => {
                    let ((section, subsection), heading) = section.clone()?;
                    let key = format!("{section}.{}", self.name(b"-"));
                    self.skip_blanks();
                    let value = match self.next() {
                        None | Some(b'\n') => b"true".to_vec(),
                        Some(b'=') => self.value()?,
                        Some(_) => return None,
                    };
                    config.settings.push(Setting { key, subsection, value });
                    config.spans.push([heading, start..self.at]);
                }
                _ => return None,
            }
        }
        Some(())
    }

    fn skip_line(&mut self) {
        while self.next().is_some_and(|byte| byte != b'\n') {}
    }

    fn skip_blanks(&mut self) {
        while self.next_if(|byte| b" \t".contains(byte)).is_some() {}
    }

    fn name(&mut self, also: &[u8]) -> String {
        let bytes = std::iter::from_fn(|| self.next_if(|byte| byte.is_ascii_alphanumeric() || also.contains(byte)));
        bytes.map(|byte| char::from(byte.to_ascii_lowercase())).collect()
    }

    fn section(&mut self) -> Option<(String, Option<Vec<u8>>)> {
        self.next();
        let name = self.name(b"-.");
        if self.next_if(|byte| *byte == b']').is_some() {
            return Some(match name.split_once('.') {
                Some((section, subsection)) => (section.into(), Some(subsection.into())),
                None => (name, None),
            });
        }
        self.skip_blanks();
        self.next_if(|byte| *byte == b'"').filter(|_| !name.contains('.'))?;
        let mut subsection = Vec::new();
        loop {
            match self.next().filter(|&byte| byte != b'\n')? {
                b'"' => return self.next_if(|byte| *byte == b']').map(|_| (name, Some(subsection))),
                b'\\' => subsection.push(self.next().filter(|&byte| byte != b'\n')?),
                byte => subsection.push(byte),
            }
        }
    }

    fn value(&mut self) -> Option<Vec<u8>> {
        let (mut value, mut kept, mut quoted) = (Vec::new(), 0, false);
        loop {
            match self.next().unwrap_or(b'\n') {
                b'\n' if quoted => return None,
                b'\n' => break,
                b'#' | b';' if !quoted => break self.skip_line(),
                blank @ (b' ' | b'\t' | b'\r') if !quoted => {
                    value.extend((!value.is_empty()).then_some(blank));
                    continue;
                }
                b'"' => quoted = !quoted,
                b'\\' => match self.next().unwrap_or(b'\n') {
                    b'\n' => {}
                    b'n' => value.push(b'\n'),
                    b't' => value.push(b'\t'),
                    b'b' => value.push(8),
                    byte @ (b'"' | b'\\') => value.push(byte),
                    _ => return None,
                },
                byte => value.push(byte),
            }
            kept = value.len();
        }
        value.truncate(kept);
        Some(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs(text: &str) -> Vec<(String, String)> {
        let config = Config::parse(text.as_bytes());
        assert!(!config.malformed, "{text}");
        assert_eq!(Config::parse(&render(&config.settings)).settings, config.settings);
        config.settings.into_iter().map(|setting| (setting.key, String::from_utf8(setting.value).unwrap())).collect()
    }

    #[test]
    fn reads_the_spellings_that_git_accepts() {
        for text in [
            "[core]\n\tfsmonitor = a b\n",
            "\u{feff}[CORE] FsMonitor=a b ; comment\r\n",
            "[core]\r\nfsmonitor = \"a \"\\\r\nb",
            "# comment \\\n[user][core]fsmonitor = a\" b\"  # \"",
        ] {
            assert_eq!(pairs(text), [("core.fsmonitor".into(), "a b".into())]);
        }
        assert_eq!(
            pairs("[a \"x\\\"]\"]\nb\n[c.d]\ne=\"\\n\\\\\""),
            [("a.b".into(), "true".into()), ("c.e".into(), "\n\\".into())]
        );
    }

    #[test]
    fn text_that_git_refuses_is_malformed() {
        for text in ["a = b", "[a", "[a]\nb = \"c\n", "[a]\nb = \\q", "[a]\n=", "[a \"b\nc\"]"] {
            assert!(Config::parse(text.as_bytes()).malformed, "{text}");
        }
    }

    #[test]
    fn removing_a_setting_leaves_the_rest_as_it_was() {
        let text = "# mine\r\n[a]\n\tb = 1\n\tc = 2 ; note\n[d \"e\"]\n\tb = \"3\\\n4\"\n[f]\n\tg\n";
        let left = without(text.as_bytes(), |setting| setting.key.ends_with(".b"));
        assert_eq!(String::from_utf8(left).unwrap(), "# mine\r\n[a]\n\tc = 2 ; note\n[f]\n\tg\n");
    }

    #[test]
    fn what_is_read_is_what_git_reads() {
        let parts = [
            "[a]",
            "[B \"c\\\"\"]",
            "[d.E]",
            "\n",
            "\r\n",
            " ",
            "k",
            "k=",
            "V-1 = ",
            "\"",
            "\\",
            "\\n",
            "#",
            ";",
            "x y",
        ];
        let (mut random, file) = (fastrand::Rng::with_seed(3), tempfile::NamedTempFile::new().unwrap());
        for _ in 0..300 {
            let rest: String = (0..random.usize(..9)).map(|_| parts[random.usize(..parts.len())]).collect();
            let text = format!("[s]\nk={rest}");
            std::fs::write(&file, &text).unwrap();
            let git =
                std::process::Command::new("git").args(["config", "-lz", "-f"]).arg(file.path()).output().unwrap();
            let ours = Config::parse(text.as_bytes());
            assert_eq!(ours.malformed, !git.status.success(), "{text:?}");
            let theirs = String::from_utf8(git.stdout).unwrap();
            for (setting, line) in ours.settings.iter().zip(theirs.split_terminator('\0')) {
                let (name, value) = line.split_once('\n').unwrap_or((line, "true"));
                assert_eq!((&setting.name()[..], &setting.value[..]), (name.as_bytes(), value.as_bytes()), "{text:?}");
            }
            assert!(ours.malformed || ours.settings.len() == theirs.matches('\0').count(), "{text:?}");
        }
    }

    #[test]
    fn a_name_that_git_would_cut_short_is_not_harmless() {
        let config = Config::parse(b"[core]bare=a\n[core \"editor\0\"]bare=a");
        assert_eq!(Vec::from_iter(config.settings.iter().map(Setting::is_harmless)), [true, false]);
    }

    #[test]
    fn a_name_is_told_from_a_token() {
        for (text, holds) in [
            ("[credential]helper=store", false),
            ("[remote \"a\"]url=https://name@example.com:8443/a", false),
            ("[credential]helper=!echo password=p", true),
            ("[remote \"a\"]url=https://name:p@example.com/a", true),
            ("[url \"https://0123456789abcdef01234567@example.com\"]insteadOf=a", true),
            ("[http]extraHeader=a", true),
        ] {
            assert_eq!(Config::parse(text.as_bytes()).settings[0].holds_token(), holds, "{text}");
        }
    }

    #[test]
    fn tokens_are_taken_out_of_urls() {
        for (url, clean) in [
            ("https://x-access-token:t0ken@example.com/a@b", "https://example.com/a@b"),
            ("https://t0ken@example.com", "https://example.com"),
            ("ssh://git@example.com:22/a", "ssh://git@example.com:22/a"),
            ("git@example.com:a/b", "git@example.com:a/b"),
        ] {
            assert_eq!(without_user_info(url.as_bytes()), clean.as_bytes());
        }
    }
}
