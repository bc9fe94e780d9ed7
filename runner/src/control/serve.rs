//! The run's end of the channel.

use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use tokio::net::UnixListener;
use tokio::sync::SetOnce;
use tokio::task::AbortHandle;
use tollgate_policy::money::Nanos;
use tollgate_policy::network::{Origin, Pattern};
use tollgate_policy::{Denial, Policy, Scheme};
use tollgate_proxy::journal::Rejection;
use tollgate_proxy::{Raise, Run};

use super::{Answer, Connection, Entry, RefusedHost, Request, Standing, State, Status, name_prefix, short_id};
use crate::Failure;
use crate::report::view;

pub(crate) struct Control {
    run: Arc<Run>,
    program: Mutex<String>,
    listening: OnceLock<AbortHandle>,
    /// Held while the allow list is replaced, so that two changes cannot start from the same list.
    widening: Mutex<()>,
    pub(crate) revoked: SetOnce<()>,
    interrupted: SetOnce<()>,
}

impl Control {
    /// Must be called inside a Tokio runtime. A job in Actions keeps the policy that was reviewed, so it gets no channel.
    pub(crate) fn open(run: &Arc<Run>) -> Arc<Self> {
        let control = Arc::new(Self {
            run: run.clone(),
            program: Mutex::default(),
            listening: OnceLock::new(),
            widening: Mutex::default(),
            revoked: SetOnce::new(),
            interrupted: SetOnce::new(),
        });
        // Where a system forbids such a socket, the run is only the stricter for it.
        if !crate::is_in_actions()
            && let Ok(listener) = UnixListener::bind(format!("\0{}{}", name_prefix(), run.summary().id))
        {
            control.listening.get_or_init(|| tokio::spawn(control.clone().accept_each(listener)).abort_handle());
        }
        control
    }

    pub(crate) fn close(&self) {
        self.listening.get().inspect(|task| task.abort());
    }

    pub(crate) fn note_program(&self, program: &OsStr) {
        *self.program.lock() = Path::new(program).file_name().unwrap_or(program).to_string_lossy().into_owned();
    }

    /// Has refusals name the command that lifts them. Gives the run's id, unless there is no channel.
    pub(crate) fn attend(&self) -> Option<&String> {
        self.listening.get()?;
        let _widening = self.widening.lock();
        Some(self.run.latest().gate.attended_as.get_or_init(|| short_id(&self.run.summary().id).to_owned()))
    }

    pub(crate) fn note_interruption(&self) {
        let _ = self.interrupted.set(());
    }

    /// Whether the user has revoked or interrupted the run, whatever its command made of that.
    pub(crate) fn is_called_off(&self) -> bool {
        self.revoked.initialized() || self.interrupted.initialized()
    }

    async fn accept_each(self: Arc<Self>, listener: UnixListener) {
        loop {
            match listener.accept().await.map(|(stream, _)| Connection::with_own_user(stream)) {
                Ok(Ok(connection)) => drop(tokio::spawn(self.clone().serve(connection))),
                Ok(Err(_)) => {}
                // Out of descriptors, most likely. Others will close.
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    }

    async fn serve(self: Arc<Self>, mut connection: Connection) -> io::Result<()> {
        connection.send(&self.status()).await?;
        let answer = match self.carry_out(connection.receive().await?).await {
            Ok(()) => Answer::Done(self.status().into()),
            Err(why) => Answer::Refused(why.to_string()),
        };
        connection.send(&answer).await
    }

    async fn carry_out(&self, request: Request) -> Result<(), Failure> {
        match request {
            Request::Show => Ok(()),
            _ if self.run.closed.is_cancelled() => Err(Failure::usage("that run has been revoked")),
            Request::Allow(entries) => self.allow(&entries),
            Request::TopUp { ai_credits, turns } => {
                let size = Nanos::from_credits(ai_credits.abs()).map_or(i64::MAX, |size| Raise::from(size).nanos);
                let nanos = if ai_credits < 0.0 { -size } else { size };
                self.run.top_up(Raise { nanos, turns }).map_err(Failure::usage)
            }
            Request::Revoke => {
                self.run.closed.cancel();
                self.run.journal.event("run_revoked", json!({}));
                self.run.finish(Duration::ZERO).await;
                let _ = self.revoked.set(());
                Ok(())
            }
        }
    }

    fn allow(&self, entries: &[Entry]) -> Result<(), Failure> {
        let _widening = self.widening.lock();
        let run = self.run.latest();
        if entries.iter().any(|entry| entry.download_only) && !run.gate.is_trusted_inside() {
            return Err(Failure::usage(
                "that run began with no host to inspect, so its programs do not trust Tollgate's root, which a \
                 download-only host needs. Open the host, or start again with --download.",
            ));
        }
        let (mut list, mut named) = (run.gate.policy.network.allow.clone(), Vec::new());
        for Entry { pattern, ecosystem, download_only } in entries {
            let pattern: Pattern = pattern.parse()?;
            named.extend(ecosystem.is_none().then(|| pattern.clone()));
            let ecosystem = ecosystem.as_deref().map(Into::into);
            list.add(
                pattern,
                Origin { place: "`tollgate runs allow`".into(), ecosystem, download_only: *download_only },
            )?;
        }
        let gate = run.gate.allowing(list);
        // Nobody should believe that it has helped.
        if let Some(Standing::Closed(why)) =
            named.iter().map(|pattern| standing(&gate.policy, pattern)).find(|now| matches!(now, Standing::Closed(_)))
        {
            return Err(Failure::usage(why));
        }
        run.under(Arc::new(gate));
        run.journal.event("hosts_allowed", json!({ "entries": entries }));
        Ok(())
    }

    fn status(&self) -> Status {
        let (summary, policy) = (self.run.summary(), &self.run.latest().gate.policy);
        let refused = |(host, rejection): (&String, &Rejection)| {
            let entry = rejection.flag.as_deref().and_then(|flag| flag.strip_prefix("--allow "));
            let now = match entry.map(str::parse) {
                Some(Ok(pattern)) => standing(policy, &pattern),
                _ => Standing::Closed(view::advice(rejection)),
            };
            RefusedHost { host: entry.unwrap_or(host).to_owned(), count: rejection.count, now }
        };
        Status {
            state: if self.run.closed.is_cancelled() { State::Revoked } else { State::Live },
            program: self.program.lock().clone(),
            folder: std::env::current_dir().unwrap_or_default().to_string_lossy().into_owned(),
            refusals: summary.hosts_refused.iter().map(refused).collect(),
            summary,
        }
    }
}

fn standing(policy: &Policy, pattern: &Pattern) -> Standing {
    let Some(destination) = pattern.single_destination() else { return Standing::Unlisted };
    if policy.is_provider_host(&destination.host) {
        let host = &destination.host;
        return Standing::Closed(format!("{host} is a model provider, which only a run that has its key can call"));
    }
    let scheme = pattern.scheme.unwrap_or(Scheme::of(destination.port != Scheme::Http.default_port()));
    match policy.network.decide(&destination, scheme) {
        Ok(permit) if permit.download_only() => Standing::DownloadOnly,
        Ok(_) => Standing::Open,
        Err(Denial::Unlisted { .. } | Denial::OtherPort { .. }) => Standing::Unlisted,
        Err(denial) => Standing::Closed(denial.to_string()),
    }
}
