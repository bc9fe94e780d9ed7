//! The three ways in which a proxy is deployed.

use std::sync::Arc;

use tollgate_policy::reservation::Exhausted;
use tollgate_policy::{Advice, Code};

use super::Gate;
use super::ports::ProviderPort;
use crate::refusal::{Refusal, Side};
use crate::upstream::Remote;

#[derive(Clone)]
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
}

impl Gate {
    /// Fits a refusal to its reader, who may have no flags to pass, or two proxies to tell apart.
    pub(crate) fn advise(&self, mut refusal: Refusal) -> Refusal {
        if let Some(run) = self.attended_as.get().filter(|_| refusal.side != Some(Side::Remote)) {
            refusal.advice = control_command(run, &refusal).or(refusal.advice);
        }
        match (&self.deployment, &refusal.advice) {
            (Deployment::Shared { .. }, Some(Advice::HostPort(_))) => {
                return Refusal::new(Code::PrivateAddress, "the loopback of the proxy's machine is closed");
            }
            (Deployment::Shared { .. }, Some(_)) => refusal.advice = Some(Advice::AskOperator),
            (Deployment::Relaying(_), _) => refusal.side = refusal.side.or(Some(Side::Local)),
            _ => {}
        }
        refusal
    }
}

fn control_command(run: &str, refusal: &Refusal) -> Option<Advice> {
    let arguments = match (&refusal.advice, refusal.code) {
        (Some(Advice::Allow(entry)), _) => format!("allow {run} {entry}"),
        (_, Code::OutOfBudget(Exhausted::Credits)) => format!("top-up {run} 100"),
        (_, Code::OutOfBudget(Exhausted::Turns)) => format!("top-up {run} --turns 100"),
        _ => return None,
    };
    Some(Advice::Control(Box::new((arguments, refusal.advice.as_ref().and_then(Advice::flag)))))
}
