//! Secrets from the environment, from commands, and from files that may rotate.

mod command;
pub(crate) mod scrub;

use std::fs;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use http::HeaderValue;
use jiff::Timestamp;
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use tollgate_net::mask::Mask;
use tollgate_policy::{Code, SavedToken, SecretSource};

use self::scrub::{Needles, Scrubber};
use crate::random_text;
use crate::refusal::Refusal;

const MAX_SECRET_BYTES: u64 = 64 * 1024;
/// Claude Code keeps the tokens of its MCP servers in the same file.
const MAX_LOGIN_BYTES: u64 = 4 << 20;

/// Reads a variable of Tollgate's own environment.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Debug, thiserror::Error)]
pub enum SecretError {
    #[error("the variable {0} is not set")]
    Unset(String),
    #[error("{origin} {fault}")]
    Unusable { origin: String, fault: &'static str },
    #[error("the key file {path} cannot be read: {cause}")]
    Unreadable { path: PathBuf, cause: std::io::Error },
    #[error("{origin} gave no key: {cause}. Try it by itself, from the folder /")]
    Command { origin: String, cause: std::io::Error },
    #[error("the saved login of {0} has expired. Run `{0}` once outside Tollgate to renew it, and try again")]
    Expired(&'static str),
    #[error("{path} holds no login. Run `{program}` outside Tollgate to sign in, and try again")]
    SignedOut { path: PathBuf, program: &'static str },
}

/// One value of a secret. It cannot be printed.
pub struct Secret {
    value: SecretString,
    /// Finds this value and the one that it replaced, which may still work.
    pub needles: Arc<Needles>,
    /// These two come with a saved login.
    expires: Option<Timestamp>,
    pub(crate) account: Option<HeaderValue>,
}

/// The secret in `text`, which people store with a byte-order mark, a line end, quotes, its scheme in front, or as a
/// line of a `.env` file.
pub fn bare_secret(text: &str) -> &str {
    let mut text = text.trim_start_matches('\u{feff}').trim();
    // Base64 ends in `=` too, and has no underscore.
    if let Some((name, value)) = text.strip_prefix("export ").unwrap_or(text).split_once('=')
        && name.trim_end().chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && (name.contains('_') || name.trim_end().chars().all(|c| c.is_ascii_uppercase()))
        && !value.starts_with('=')
        && (!value.is_empty() || !name.contains(|c: char| c.is_ascii_lowercase()))
    {
        text = value.trim_start();
    }
    let quotes = [('"', '"'), ('\'', '\''), ('\u{201c}', '\u{201d}'), ('\u{2018}', '\u{2019}')];
    let is_end =
        |rest: &str| rest.trim_start().is_empty() || (rest.trim_start().starts_with('#') && !rest.contains('\n'));
    let quoted = quotes.iter().find_map(|(open, close)| text.strip_prefix(*open)?.split_once(*close));
    text = quoted.filter(|(_, rest)| is_end(rest)).map_or(text, |(value, _)| value.trim());
    text = text
        .split_once(" #")
        .filter(|_| quoted.is_none() && !text.contains('\n'))
        .map_or(text, |(value, _)| value.trim());
    ["Bearer ", "bearer ", "token "].iter().find_map(|scheme| text.strip_prefix(scheme)).unwrap_or(text)
}

impl Secret {
    pub fn new(text: &str, replaced: Option<&Self>) -> Result<Self, &'static str> {
        let text = bare_secret(text);
        if text.starts_with(['"', '\'']) {
            return Err("has a quote that does not close at its end; store the value alone");
        }
        if text.is_empty() {
            return Err("is empty");
        }
        if !text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            return Err(
                "holds a line break or another character that a header cannot carry; store the value alone, as UTF-8",
            );
        }
        let mut needles = Needles::default();
        needles.add(text);
        if let Some(replaced) = replaced {
            needles.add(replaced.expose());
        }
        Ok(Self { value: text.into(), needles: Arc::new(needles), expires: None, account: None })
    }

    pub fn expose(&self) -> &str {
        self.value.expose_secret()
    }

    pub fn header_value(&self, scheme: &str) -> HeaderValue {
        sensitive([scheme, self.expose()].concat().into_bytes())
    }
}

pub(crate) fn placeholder_for(secret: &Secret) -> String {
    let prefix = tollgate_diagnostics::tokens::prefix_of(secret.expose().as_bytes()).unwrap_or_default();
    format!("{prefix}tollgate{}", random_text(28))
}

pub(crate) fn mask_of(needles: Arc<Needles>) -> Mask {
    let mut scrubber = Scrubber::new(needles);
    Box::new(move |piece, last| scrubber.scrub(piece, last))
}

pub(crate) fn sensitive(bytes: Vec<u8>) -> HeaderValue {
    // Secrets are checked when they are read. Were one invalid, no credential at all is the safe thing to send.
    let mut value = HeaderValue::try_from(bytes).unwrap_or(HeaderValue::from_static(""));
    value.set_sensitive(true);
    value
}

/// A configured secret, kept up to date with its file.
pub struct StoredSecret {
    pub(crate) source: SecretSource,
    current: Mutex<(FileVersion, Arc<Secret>)>,
    keeps_last_good: AtomicBool,
    /// The last fault that was logged.
    reported: Mutex<String>,
}

/// A file's inode, length and time of last change, through any links: a ConfigMap is updated by moving one.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct FileVersion(u64, u64, i64, i64);

impl FileVersion {
    pub fn of(path: &Path) -> std::io::Result<Self> {
        let file = fs::metadata(path)?;
        // A pipe, as from `<(…)`, can be read only once, so it has only one version.
        Ok(if file.is_file() { Self(file.ino(), file.len(), file.ctime(), file.ctime_nsec()) } else { Self::default() })
    }
}

impl StoredSecret {
    pub fn load(source: &SecretSource, environment: Environment<'_>) -> Result<Self, SecretError> {
        let of_text = |text: String, origin: String| {
            Secret::new(&text, None).map_err(|fault| SecretError::Unusable { origin, fault })
        };
        let version = source.file().map(file_version).transpose()?.unwrap_or_default();
        let secret = match source {
            SecretSource::File(path) | SecretSource::Login(_, path) => read_file(source, path, None)?,
            SecretSource::Env(name) => {
                let text = environment(name).ok_or_else(|| SecretError::Unset(name.clone()))?;
                of_text(text, format!("the variable {name}"))?
            }
            SecretSource::Command(program, arguments) => {
                let text = command::output(program, arguments, &environment("PATH").unwrap_or_default());
                let text = text.map_err(|cause| SecretError::Command { origin: source.to_string(), cause })?;
                of_text(text, format!("the output of {source}"))?
            }
        };
        let current = Mutex::new((version, Arc::new(secret)));
        let stored =
            Self { source: source.clone(), current, keeps_last_good: false.into(), reported: Mutex::default() };
        stored.unexpired().map(|_| stored)
    }

    pub fn keep_last_good(&self) {
        self.keeps_last_good.store(true, Ordering::Relaxed);
    }

    pub fn last_read(&self) -> Arc<Secret> {
        self.current.lock().1.clone()
    }

    pub fn current(&self) -> Result<Arc<Secret>, Refusal> {
        if let Some(path) = self.source.file()
            && let Err(fault) = self.refresh(path)
        {
            if !self.keeps_last_good.load(Ordering::Relaxed) {
                return Err(Refusal::new(Code::KeyUnavailable, fault));
            }
            if std::mem::replace(&mut *self.reported.lock(), fault.to_string()) != fault.to_string() {
                tracing::warn!("{fault}; the last good key stays in use");
            }
        }
        // Clients do not retry this kind of refusal, and so show it at once.
        self.unexpired().map_err(|fault| Refusal::new(Code::KeyUnusable, format_args!("{fault}.")))
    }

    fn unexpired(&self) -> Result<Arc<Secret>, SecretError> {
        let secret = self.last_read();
        match self.source {
            SecretSource::Login(login, _) if secret.expires.is_some_and(|end| end <= Timestamp::now()) => {
                Err(SecretError::Expired(login.program()))
            }
            _ => Ok(secret),
        }
    }

    fn refresh(&self, path: &Path) -> Result<(), SecretError> {
        let version = file_version(path)?;
        let mut current = self.current.lock();
        if current.0 != version {
            *current = (version, Arc::new(read_file(&self.source, path, Some(&current.1))?));
        }
        Ok(())
    }
}

fn file_version(path: &Path) -> Result<FileVersion, SecretError> {
    FileVersion::of(path).map_err(|error| unreadable(path, error))
}

fn read_file(source: &SecretSource, path: &Path, replaced: Option<&Secret>) -> Result<Secret, SecretError> {
    let mut text = String::new();
    let read = fs::File::open(path).and_then(|file| file.take(MAX_LOGIN_BYTES).read_to_string(&mut text));
    let unusable = |fault| SecretError::Unusable { origin: format!("the key file {}", path.display()), fault };
    let length = read.map_err(|error| unreadable(path, error))? as u64;
    match source {
        SecretSource::Login(login, _) => {
            let signed_out = || SecretError::SignedOut { path: path.to_owned(), program: login.program() };
            let SavedToken { value, expires, account } = login.read(&text).ok_or_else(signed_out)?;
            let account = account.map(|account| sensitive(account.into()));
            Ok(Secret { expires, account, ..Secret::new(value.expose_secret(), replaced).map_err(unusable)? })
        }
        _ if length > MAX_SECRET_BYTES => Err(unusable("is larger than 64 KiB; store the value alone")),
        _ => Secret::new(&text, replaced).map_err(unusable),
    }
}

fn unreadable(path: &Path, cause: std::io::Error) -> SecretError {
    SecretError::Unreadable { path: path.to_owned(), cause }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_taken_as_people_save_it() {
        for text in ["the-real-key", "the-real-key\r\n", "\u{feff}the-real-key\n", " Bearer the-real-key"] {
            assert_eq!(Secret::new(text, None).unwrap().expose(), "the-real-key");
        }
        for text in [
            "\"the-real-key\"\n",
            "A_KEY=the-real-key # mine",
            "export KEY='the-real-key'",
            "api_key = \"the-real-key\" # mine",
        ] {
            assert_eq!(Secret::new(text, None).unwrap().expose(), "the-real-key");
        }
        for text in ["dGhl_LXJlYWw=", "QUJD==", "user:pass=word"] {
            assert_eq!(Secret::new(text, None).unwrap().expose(), text);
        }
        assert!(["\"the-real-key", "A_KEY=", "A=1\nB=2"].iter().all(|text| Secret::new(text, None).is_err()));
        assert!(Secret::new("one\ntwo", None).is_err());
        assert!(Secret::new("\n", None).is_err());
    }

    #[test]
    fn a_rotated_file_is_read_again_and_the_old_value_stays_masked() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("key");
        fs::write(&path, "first-secret\n").unwrap();
        let stored = StoredSecret::load(&SecretSource::File(path.clone()), &|_| None).unwrap();
        fs::write(&path, "second-secret\n").unwrap();
        let current = stored.current().unwrap();
        assert_eq!(current.expose(), "second-secret");
        assert!(current.needles.occur_in(b"first-secret"));
        fs::remove_file(&path).unwrap();
        assert_eq!(stored.current().err().map(|refusal| refusal.code.name()), Some("key_unavailable"));
    }

    #[test]
    fn a_placeholder_shares_only_a_public_prefix_with_its_secret() {
        let placeholder = |secret| placeholder_for(&Secret::new(secret, None).unwrap());
        assert!(placeholder("ghp_abcdef").starts_with("ghp_tollgate"));
        assert!(placeholder("horse-battery").starts_with("tollgate"));
    }
}
