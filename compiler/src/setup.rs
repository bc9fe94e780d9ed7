//! `.github/tollgate.toml`: where the binary comes from, and where the proxy is.

use serde::Deserialize;
use tollgate_diagnostics::paste_hint;
use toml::Spanned;

use crate::Files;
use crate::host::{is_commit, is_made_of};
use crate::report::Report;
use crate::source::Source;

pub const SETUP_FILE: &str = ".github/tollgate.toml";

#[derive(Default)]
pub(crate) struct Setup {
    /// `URL#SHA256` or `URL#COMMIT`. `None`: a repository variable says.
    pub source: Option<String>,
    /// `URL#SHA256` for arm64 runners.
    pub arm64_source: Option<String>,
    /// The repository variable names a commit, whose build is worth caching.
    pub caches_variable: bool,
    pub placement: Placement,
}

#[derive(Default, PartialEq)]
pub(crate) enum Placement {
    #[default]
    Embedded,
    Sidecar {
        image: String,
    },
    Shared {
        url: String,
        audience: Option<String>,
    },
}

type Text = Option<Spanned<String>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    install: Option<Spanned<Install>>,
    proxy: Option<Spanned<Proxy>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Install {
    url: Text,
    sha256: Text,
    git: Text,
    commit: Text,
    #[serde(default)]
    cache: bool,
    arm64: Option<Box<Spanned<Install>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Proxy {
    placement: Option<String>,
    image: Text,
    url: Text,
    audience: Text,
}

/// Where, and what is wrong.
type Fault = (std::ops::Range<usize>, String);

impl Setup {
    /// The commit that jobs build, if they download no binary.
    pub(crate) fn commit(&self) -> Option<&str> {
        self.source.as_deref()?.rsplit('#').next().filter(|pin| is_commit(pin) && self.arm64_source.is_none())
    }

    pub(crate) fn read(files: &dyn Files, report: &Report) -> Self {
        let source = Source::read(SETUP_FILE, files, report).map_err(|why| report.error(Default::default(), why, ""));
        let Ok(Some(source)) = source else { return Self::default() };
        Self::parse(&source.text).unwrap_or_else(|(range, message)| {
            let line = source.text.lines().nth(source.text[..range.start].matches('\n').count());
            report.error(source.span(range), message, line.and_then(paste_hint).unwrap_or_default());
            Self::default()
        })
    }

    fn parse(text: &str) -> Result<Self, Fault> {
        let file: File = toml::from_str(text).map_err(|it| (it.span().unwrap_or_default(), it.message().to_owned()))?;
        let arm64 = file.install.as_ref().and_then(|it| it.get_ref().arm64.as_deref());
        Ok(Self {
            source: file.install.as_ref().map(source).transpose()?.flatten(),
            arm64_source: arm64.map(source).transpose()?.flatten(),
            caches_variable: file.install.as_ref().is_some_and(|it| it.get_ref().cache && it.get_ref().git.is_none()),
            placement: file.proxy.as_ref().map(placement).transpose()?.unwrap_or_default(),
        })
    }
}

fn source(table: &Spanned<Install>) -> Result<Option<String>, Fault> {
    let is_digest = |text: &str| text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let (location, pin) = match table.get_ref() {
        Install { url: None, sha256: None, git: None, commit: None, .. } => return Ok(None),
        Install { url: Some(_), cache: true, .. } => {
            return Err((table.span(), "`cache` is for a commit; a release is downloaded in every job".into()));
        }
        Install { url: Some(url), sha256: Some(digest), git: None, commit: None, .. } => {
            (url, checked(digest, is_digest, "a SHA-256 checksum of 64 hexadecimal digits")?)
        }
        Install { url: None, sha256: None, git: Some(url), commit: Some(commit), .. } => {
            (url, checked(commit, is_commit, "a whole commit of 40 hexadecimal digits")?)
        }
        _ => {
            let hint = "set `url` and `sha256` for a release, or `git` and `commit` to build one";
            return Err((table.span(), hint.into()));
        }
    };
    Ok(Some(format!("{}#{}", checked(location, is_url, "a URL")?, pin.to_ascii_lowercase())))
}

fn placement(table: &Spanned<Proxy>) -> Result<Placement, Fault> {
    let Proxy { placement, image, url, audience } = table.get_ref();
    let is_name = |text: &str| is_made_of(text, "-_.:/@");
    let needs = |what: &str| Err((table.span(), what.into()));
    match (placement.as_deref().unwrap_or("embedded").trim().to_lowercase().as_str(), image, url, audience) {
        ("embedded", None, None, None) => Ok(Placement::Embedded),
        ("sidecar", Some(image), None, None) => Ok(Placement::Sidecar { image: checked(image, is_name, "an image")? }),
        ("shared", None, Some(url), _) => Ok(Placement::Shared {
            url: checked(url, is_url, "a URL")?,
            audience: audience.as_ref().map(|audience| checked(audience, is_name, "a name or a URL")).transpose()?,
        }),
        ("embedded", ..) => {
            needs("the embedded proxy has no other settings; set `placement` to \"sidecar\" or \"shared\"")
        }
        ("sidecar", ..) => needs("a sidecar needs `image`, and takes no `url` or `audience`"),
        ("shared", ..) => needs("a shared proxy needs `url`, and takes no `image`"),
        _ => needs("`placement` is \"embedded\", \"sidecar\" or \"shared\""),
    }
}

fn is_url(text: &str) -> bool {
    text.split_once("://").is_some_and(|(scheme, rest)| is_made_of(scheme, "") && is_made_of(rest, "-_.~:/?@&=+%,[]"))
}

fn checked(value: &Spanned<String>, is_valid: impl Fn(&str) -> bool, what: &str) -> Result<String, Fault> {
    let text = value.get_ref().trim();
    if is_valid(text) { Ok(text.into()) } else { Err((value.span(), format!("this is not {what}"))) }
}
