//! Whether a request only reads, or could store data on its host. Whatever is not known to be a read is a write.

mod denial;
pub mod git;
pub mod graphql;
pub mod lfs;
mod reads;
mod registry;
mod rest;
mod scope;

use percent_encoding::percent_decode_str;

pub use self::denial::UploadDenial;
use self::git::{BadPush, Push};
use self::reads::{Form, Service};
pub use self::registry::RegistryLogin;
use self::rest::Change;
pub use self::scope::Scope;

/// The longest path and query on a download-only host.
pub const MAX_URL: usize = 8 << 10;
/// The most bytes in the names and values of a request's headers there.
pub const MAX_HEADERS: usize = 16 << 10;
/// The most of a body that is read in order to judge it. Git's own server buffers as much.
pub const MAX_READ: usize = 10 << 20;

/// Servers that honour these headers would act on another method or path than the one that was judged.
pub const OVERRIDE_HEADERS: [&str; 5] =
    ["x-http-method-override", "x-http-method", "x-method-override", "x-original-url", "x-rewrite-url"];
const OVERRIDE_PARAMETERS: [&str; 3] = ["_method", "$httpmethod", "$httpheaders"];

/// Headers by which servers tell whose request it is.
pub const LOGIN_HEADERS: [&str; 12] = [
    "authorization",
    "api-key",
    "deploy-token",
    "job-token",
    "private-token",
    "x-amz-security-token",
    "x-api-key",
    "x-auth-token",
    "x-goog-api-key",
    "x-guploader-uploadid",
    "x-jfrog-art-api",
    "x-nuget-apikey",
];
/// Tokens and signatures in a URL, which a server may prefer to any header.
const LOGIN_PARAMETERS: [&str; 15] = [
    "access_token",
    "api_key",
    "apikey",
    "bearer_token",
    "client_secret",
    "job_token",
    "oauth_token",
    "private_token",
    "sig",
    "signature",
    "token",
    "upload_id",
    "x-amz-signature",
    "x-goog-signature",
    "x-goog-credential",
];

/// What is known of a request before its body.
#[derive(Clone, Copy, Debug, Default)]
pub struct Head<'a> {
    pub method: &'a str,
    /// The path and query, as they are forwarded.
    pub target: &'a str,
    pub content_type: &'a str,
    pub has_body: bool,
    /// It has a cookie, or one of [`LOGIN_HEADERS`].
    pub has_login: bool,
    /// It asks for a WebSocket.
    pub upgrades: bool,
}

/// As much of a body as [`Head::bytes_to_read`] asked for.
#[derive(Clone, Copy, Debug)]
pub enum Sample<B> {
    Whole(B),
    /// More follows.
    Start(B),
    /// The whole of a body that came compressed.
    Decoded(B),
    Unreadable,
}

impl<B: AsRef<[u8]>> Sample<B> {
    fn whole(&self) -> Option<&[u8]> {
        if let Self::Whole(bytes) | Self::Decoded(bytes) = self { Some(bytes.as_ref()) } else { None }
    }
}

/// A request that could store data, with what it tells of where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Write {
    /// The request for a repository's refs with which a push begins.
    PushStart {
        repository: String,
    },
    Push {
        repository: String,
        push: Result<Push, BadPush>,
    },
    Lfs {
        repository: String,
    },
    /// Anything at a GraphQL endpoint that is not plainly a query. It comes with the REST call that does the same.
    Mutation {
        rest_call: &'static str,
    },
    /// A call under `/repos/OWNER/NAME` of GitHub's API.
    Rest {
        repository: String,
        change: Change,
    },
    Other,
}

impl Write {
    /// These clients send their login only after a 401.
    pub fn awaits_challenge(&self) -> bool {
        matches!(self, Self::PushStart { .. } | Self::Push { .. } | Self::Lfs { .. })
    }
}

impl Head<'_> {
    /// How much of the body [`Self::write`] needs.
    pub fn bytes_to_read(&self) -> usize {
        let Some(path) = self.plain_path().filter(|_| self.has_body) else { return 0 };
        match reads::service(self, &path) {
            Some(service) => service.max_bytes,
            None if path.ends_with(git::RECEIVE_PACK) => git::MAX_COMMANDS,
            None if rest::names_ref_in_body(&path) => MAX_READ,
            None => 0,
        }
    }

    /// `None` for a request that only reads.
    pub fn write(&self, body: Sample<impl AsRef<[u8]>>) -> Option<Write> {
        let only_asks = matches!(self.method, "GET" | "HEAD" | "OPTIONS") && !self.has_body && !self.upgrades;
        // Nearly every download ends here.
        if only_asks && !self.target.contains('?') {
            return None;
        }
        let Some(path) = self.plain_path().filter(|_| !self.upgrades) else {
            return (!only_asks).then_some(Write::Other);
        };
        let mutation = |text: &[u8]| Write::Mutation { rest_call: graphql::rest_call(&String::from_utf8_lossy(text)) };
        if only_asks {
            let values = |wanted| self.parameters().filter(move |(name, _)| name == wanted).map(|(_, value)| value);
            if let Some(repository) = path.strip_suffix("/info/refs") {
                let starts_push = values("service").any(|service| service == git::RECEIVE_PACK[1..]);
                return starts_push.then(|| Write::PushStart { repository: repository_at(repository) });
            }
            let changing = values("query").find(|text| reads::is_graphql(&path) && !graphql::only_queries(text));
            return changing.map(|text| mutation(text.as_bytes()));
        }
        // A server that does not decode the body may find a form in what follows the compressed part.
        let is_plain = !matches!(body, Sample::Decoded(_))
            || !matches!(self.media_type().as_str(), "" | "application/x-www-form-urlencoded");
        let is_read = |service: &Service| is_plain && body.whole().is_some_and(|body| service.form.holds(self, body));
        match reads::service(self, &path) {
            Some(service) if is_read(service) => return None,
            Some(Service { form: Form::GraphQl, .. }) => return Some(mutation(body.whole().unwrap_or_default())),
            _ => {}
        }
        Some(if let Some((repository, call)) = rest::split(&path) {
            let body =
                body.whole().filter(|_| !self.target.contains('?') && self.is_json(body.whole().unwrap_or_default()));
            Write::Rest { repository, change: Change::of(call, body) }
        } else if let Some(repository) = path.strip_suffix(git::RECEIVE_PACK) {
            let push = match body {
                Sample::Whole(bytes) | Sample::Start(bytes) => Push::read(bytes.as_ref()),
                Sample::Decoded(_) | Sample::Unreadable => Err(BadPush::Compressed),
            };
            Write::Push { repository: repository_at(repository), push }
        } else if let Some(repository) = lfs::repository(&path).filter(|_| self.method == "POST") {
            Write::Lfs { repository: repository_at(repository) }
        } else {
            Write::Other
        })
    }

    /// Whether it is a POST that some body would make a read.
    pub(crate) fn may_be_read(&self) -> bool {
        self.plain_path().is_some_and(|path| reads::service(self, &path).is_some())
    }

    /// A parameter that would have the server act on another method.
    pub fn override_parameter(&self) -> Option<&'static str> {
        self.find_parameter(&OVERRIDE_PARAMETERS).or_else(|| self.find_parameter(&OVERRIDE_HEADERS))
    }

    /// A parameter that could make this somebody else's request.
    pub fn login_parameter(&self) -> Option<&'static str> {
        self.find_parameter(&LOGIN_PARAMETERS)
    }

    /// The header of the reply that names where the data is to be sent, as in Google's resumable uploads.
    pub fn upload_url_headers(&self) -> &'static [&'static str] {
        if self.target.starts_with("/upload/") { &["location", "x-goog-upload-url"] } else { &[] }
    }

    fn find_parameter(&self, names: &[&'static str]) -> Option<&'static str> {
        self.parameters().find_map(|(name, _)| names.iter().copied().find(|known| name.eq_ignore_ascii_case(known)))
    }

    /// Some servers also split a query at `;`.
    fn parameters(&self) -> impl Iterator<Item = (std::borrow::Cow<'_, str>, std::borrow::Cow<'_, str>)> {
        let query = self.target.split_once('?').map_or("", |(_, query)| query);
        query.split(';').flat_map(|part| url::form_urlencoded::parse(part.as_bytes()))
    }

    /// The decoded path, if no server could take it for another.
    fn plain_path(&self) -> Option<String> {
        let raw = self.target.split('?').next()?;
        let path = percent_decode_str(raw.strip_suffix('/').filter(|rest| !rest.is_empty()).unwrap_or(raw))
            .decode_utf8()
            .ok()?;
        let is_odd = |c: char| c.is_control() || "%?#;\\".contains(c);
        let has_odd_segment =
            path != "/" && path.strip_prefix('/')?.split('/').any(|part| matches!(part.trim(), "" | "." | ".."));
        (!has_odd_segment && !path.contains(is_odd)).then(|| path.into_owned())
    }

    /// The media type, unless a parameter could change how the body is read.
    fn media_type(&self) -> String {
        let whole = self.content_type.to_ascii_lowercase().replace([' ', '"'], "");
        whole.strip_suffix(";charset=utf-8").unwrap_or(&whole).to_owned()
    }

    /// Whether a server can read `body` only as JSON. `curl -d` calls it a form, but a form needs `&` and `=` to hide a field.
    fn is_json(&self, body: &[u8]) -> bool {
        match self.media_type().as_str() {
            "application/x-www-form-urlencoded" | "" => {
                !body.contains(&b'=') || !body.iter().any(|byte| b"&;".contains(byte))
            }
            other if other.contains([';', ',']) => false,
            other => other == "application/json" || (other.starts_with("application/") && other.ends_with("+json")),
        }
    }
}

/// `acme/web` for `/Acme/web.git`.
fn repository_at(path: &str) -> String {
    let name = path.trim_matches('/').to_ascii_lowercase();
    name.strip_suffix(".git").unwrap_or(&name).to_owned()
}

/// Reads a JSON object. A derived reader refuses a repeated key, which servers settle in different ways.
fn object<'a, T: serde::Deserialize<'a>>(json: &'a [u8]) -> Option<T> {
    serde_json::from_slice(json).ok().filter(|_| json.trim_ascii_start().starts_with(b"{"))
}
