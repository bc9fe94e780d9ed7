//! Every reason for which a request is not answered as asked, and what would change that.

use std::fmt;

use crate::host::Destination;
use crate::network::entry_for;
use crate::reservation::Exhausted;

/// The class of a refusal, from which each protocol takes its status and its name for the error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    OutOfBudget,
    BadRequest,
    NotAllowed,
    TooLarge,
    RateLimited,
    Upstream,
    UpstreamTimeout,
    Unavailable,
    Unauthenticated,
}

macro_rules! codes {
    ($($code:ident = $name:literal, $kind:ident $(, $status:literal)?;)*) => {
        /// Its name is stable: it appears in `x-tollgate-refusal`, in logs and in metrics.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Code {
            $($code,)*
            OutOfBudget(Exhausted),
        }

        impl Code {
            /// Reads a name from a log or from another proxy. One that only a newer release knows is a `RemoteRefusal`.
            pub fn named(name: &str) -> Self {
                match name {
                    $($name => Self::$code,)*
                    _ => Exhausted::from_code(name).map_or(Self::RemoteRefusal, Self::OutOfBudget),
                }
            }

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$code => $name,)*
                    Self::OutOfBudget(limit) => limit.code(),
                }
            }

            pub fn kind(self) -> ErrorKind {
                match self {
                    $(Self::$code => ErrorKind::$kind,)*
                    Self::OutOfBudget(_) => ErrorKind::OutOfBudget,
                }
            }

            /// The HTTP status, where it is not the usual one of its kind.
            pub fn status(self) -> Option<u16> {
                match self {
                    $($(Self::$code => Some($status),)?)*
                    _ => None,
                }
            }
        }
    };
}

codes! {
    HostNotAllowed = "host_not_allowed", NotAllowed;
    PortNotAllowed = "port_not_allowed", NotAllowed;
    HostBlocked = "host_blocked", NotAllowed;
    MetadataAddress = "metadata_address", NotAllowed;
    PrivateAddress = "private_address", NotAllowed;
    RequestNotAllowed = "request_not_allowed", NotAllowed;
    UploadNotAllowed = "upload_not_allowed", NotAllowed;
    RepositoryNotAllowed = "repository_not_allowed", NotAllowed;
    AmbiguousPath = "ambiguous_path", NotAllowed;
    HostMismatch = "host_mismatch", NotAllowed;
    ServerNameMismatch = "server_name_mismatch", NotAllowed;
    NotTls = "not_tls", NotAllowed;
    ProviderHost = "provider_host", NotAllowed;
    TooManyNames = "too_many_names", NotAllowed;
    ProviderNotConfigured = "provider_not_configured", NotAllowed;
    RouteNotAllowed = "route_not_allowed", NotAllowed;
    QueryNotAllowed = "query_not_allowed", NotAllowed;
    BadTarget = "bad_target", NotAllowed;
    UrlNotAllowed = "url_not_allowed", NotAllowed;
    WebsocketNotMetered = "websocket_not_metered", NotAllowed, 426;
    ModelBlocked = "model_blocked", NotAllowed;
    ModelNotAllowed = "model_not_allowed", NotAllowed;
    BadModelName = "bad_model_name", NotAllowed;
    ModelUnavailable = "model_unavailable", NotAllowed;
    ModelUnpriced = "model_unpriced", NotAllowed;
    CatalogUnavailable = "catalog_unavailable", NotAllowed;
    KeyUnusable = "key_unusable", NotAllowed;
    CallerKeyMissing = "caller_key_missing", NotAllowed;
    AdminOnly = "admin_only", NotAllowed;
    RemoteRefusal = "remote_refusal", NotAllowed;
    BadRequest = "bad_request", BadRequest;
    BadAuthority = "bad_authority", BadRequest;
    AmbiguousRequest = "ambiguous_request", BadRequest;
    HeadTooLarge = "head_too_large", BadRequest, 431;
    RequestTimeout = "request_timeout", BadRequest, 408;
    NotFound = "not_found", BadRequest, 404;
    InterceptionFailed = "interception_failed", BadRequest;
    InvalidJson = "invalid_json", BadRequest;
    InvalidRequest = "invalid_request", BadRequest;
    ModelMissing = "model_missing", BadRequest;
    HostedToolNotAllowed = "hosted_tool_not_allowed", BadRequest;
    UnmeterableRequest = "unmeterable_request", BadRequest;
    UnknownEncoding = "unknown_encoding", BadRequest;
    BadEncoding = "bad_encoding", BadRequest;
    BodyTooLarge = "body_too_large", TooLarge;
    RateLimited = "rate_limited", RateLimited;
    TooManyLogins = "too_many_logins", RateLimited;
    Unauthenticated = "unauthenticated", Unauthenticated;
    RunRevoked = "run_revoked", Unauthenticated;
    TooManyConnections = "too_many_connections", Unavailable;
    ListenFailed = "listen_failed", Unavailable;
    ServerBusy = "server_busy", Unavailable;
    KeyUnavailable = "key_unavailable", Unavailable;
    IssuerUnavailable = "issuer_unavailable", Unavailable;
    LedgerUnavailable = "ledger_unavailable", Unavailable;
    LedgerEmptied = "ledger_emptied", Unavailable;
    DnsFailed = "dns_failed", Upstream;
    ConnectionRefused = "connection_refused", Upstream;
    ConnectFailed = "connect_failed", Upstream;
    BadCertificate = "bad_certificate", Upstream;
    TlsFailed = "tls_failed", Upstream;
    ParentProxyRefused = "parent_proxy_refused", Upstream;
    RemoteTunnelFailed = "remote_tunnel_failed", Upstream;
    UpstreamReset = "upstream_reset", Upstream;
    UnreadableReply = "unreadable_reply", Upstream;
    ConnectTimeout = "connect_timeout", UpstreamTimeout;
    UpstreamTimeout = "upstream_timeout", UpstreamTimeout;
}

impl Code {
    /// These come after a call has been sent on, so the provider may charge for it.
    pub fn may_have_been_billed(self) -> bool {
        matches!(self, Self::UpstreamReset | Self::UpstreamTimeout | Self::UnreadableReply)
    }
}

/// What would let a refused request through. It is shown after the reason.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Advice {
    /// An entry for the allow list.
    Allow(String),
    HostPort(u16),
    /// On a shared proxy, whose clients have no flag to pass.
    AskOperator,
    /// For a run that a person sits at: the arguments of `tollgate runs` that help now, and the flag for the next run.
    Control(Box<(String, Option<String>)>),
}

impl Advice {
    /// The entry that makes `destination` an open tunnel.
    pub fn to_open(destination: &Destination) -> Self {
        Self::Allow(entry_for(&destination.host, Some(destination.port)))
    }

    /// Such as `--allow example.com:8443`.
    pub fn flag(&self) -> Option<String> {
        match self {
            Self::Allow(entry) => Some(format!("--allow {entry}")),
            Self::HostPort(port) => Some(format!("--host-port {port}")),
            Self::AskOperator => None,
            Self::Control(control) => control.1.clone(),
        }
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self, self.flag()) {
            (Self::Control(control), _) => {
                write!(f, "to go on, the user can run `tollgate runs {}` in another terminal", control.0)
            }
            (_, Some(flag)) => write!(f, "to allow it, pass `{flag}`"),
            (_, None) => f.write_str("the operator of this proxy can allow it"),
        }
    }
}
