//! The three ways in which a proxy is deployed.

use std::sync::Arc;

use tollgate_policy::{Advice, Code};

use super::ports::ProviderPort;
use crate::refusal::{Refusal, Side};
use crate::upstream::Remote;

pub(crate) enum Deployment {
    /// `run`: beside one sandbox, with the keys.
    Local,
    /// `run --remote`: beside one sandbox, with a shared proxy making its model calls.
    Relaying(Arc<Remote>),
    /// `serve`: for many runs, at this URL. No loopback address leads to a provider.
    Shared { url: String },
}

impl Deployment {
    pub(crate) fn is_shared(&self) -> bool {
        matches!(self, Self::Shared { .. })
    }

    pub(crate) fn remote(&self) -> Option<&Remote> {
        if let Self::Relaying(remote) = self { Some(remote) } else { None }
    }

    /// The base URL at which clients find a provider.
    pub(crate) fn url_of(&self, port: &ProviderPort) -> String {
        match self {
            Self::Shared { url } => format!("{url}/{}", port.name),
            Self::Local | Self::Relaying(_) => format!("http://127.0.0.1:{}", port.number),
        }
    }

    /// Fits a refusal to its reader, who may have no flags to pass, or two proxies to tell apart.
    pub(crate) fn advise(&self, mut refusal: Refusal) -> Refusal {
        match (self, &refusal.advice) {
            (Self::Shared { .. }, Some(Advice::HostPort(_))) => {
                return Refusal::new(Code::PrivateAddress, "the loopback of the proxy's machine is closed");
            }
            (Self::Shared { .. }, Some(_)) => refusal.advice = Some(Advice::AskOperator),
            (Self::Relaying(_), _) => refusal.side = refusal.side.or(Some(Side::Local)),
            _ => {}
        }
        refusal
    }
}
