//! A shared proxy as the next hop of `run --remote`. The run's token leaves this process only for there.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tollgate_policy::{BaseUrl, Code, Destination};

use super::parent::request_tunnel;
use super::remote_refusal::{after_connect, is_refusal};
use super::{Dialed, Pool};
use crate::refusal::Refusal;
use crate::secret::Secret;

pub(crate) struct Remote {
    pub(crate) url: BaseUrl,
    pub(crate) pool: Arc<Pool>,
    pub(crate) token: Mutex<Arc<Secret>>,
    /// This process made the run, and nobody else has a token for it.
    pub(crate) is_own_run: bool,
    /// The token is the user's own, and was not granted to this process.
    pub(crate) is_given: bool,
}

impl Remote {
    pub(crate) fn token(&self) -> Arc<Secret> {
        self.token.lock().clone()
    }

    /// A byte stream to `destination` through the remote. Boxed, since reaching the remote is itself a dial.
    pub(crate) fn tunnel<'a>(&'a self, destination: &'a Destination) -> BoxFuture<'a, Result<Dialed, Refusal>> {
        Box::pin(async move {
            let mut dialed = self.pool.dial().await?;
            let failed = |cause: &dyn std::fmt::Display| {
                let message = format_args!(
                    "the remote proxy opened no tunnel to {destination}: {cause}. --remote-egress needs a \
                     direct way to it, since an Ingress does not pass CONNECT."
                );
                Refusal::new(Code::RemoteTunnelFailed, message)
            };
            let authorization = self.token().header_value("Bearer ");
            let answer = request_tunnel(&mut dialed.wire, destination, Some(authorization)).await;
            match answer.map_err(|cause| failed(&cause))? {
                answer if answer.status().is_success() => Ok(dialed),
                answer if is_refusal(&answer) => Err(after_connect(&answer, dialed.wire).await),
                answer => Err(failed(&format_args!("it answered {}", answer.status()))),
            }
        })
    }
}
