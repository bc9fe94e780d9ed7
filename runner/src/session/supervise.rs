//! Starts a sandbox on a run's listeners and sees it to its end, passing signals on and keeping the time.

use std::io;
use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Once, RwLock};
use std::task::Poll;
use std::time::Duration;

use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tollgate_engines::exit::TIMED_OUT;
use tollgate_net::hold::Hold;
use tollgate_proxy::Run;
use tollgate_proxy::journal::Summary;
use tollgate_sandbox::{Ending, Handle, OutboundCheck, Sandbox, Spec};

use crate::Failure;
use crate::control::Control;

/// Between asking a command to stop and killing it.
const GRACE: Duration = Duration::from_secs(10);

/// A shorter wait needs no explanation.
const NOTICEABLE: Duration = Duration::from_secs(2);

/// As if SIGTERM had ended the command, whatever it exits with.
const REVOKED: u8 = 143;

/// Binds listeners in a sandbox that has not started yet.
pub type Attach = Arc<dyn Fn(&Sandbox) -> io::Result<()> + Send + Sync>;

pub(super) fn attacher(runtime: &Runtime, run: &Arc<Run>) -> Attach {
    let (runtime, run) = (runtime.handle().clone(), run.clone());
    let (checks, first_check) = (Arc::new(RwLock::new(Vec::<OutboundCheck>::new())), Once::new());
    Arc::new(move |sandbox| {
        if let Some(check) = sandbox.outbound_check() {
            // Sandboxes of one run can pass bytes to each other, so all wait for the check of each.
            checks.write().map_err(|_| io::ErrorKind::Other)?.push(check);
            let checks = checks.clone();
            let passes_all = move || checks.read().is_ok_and(|checks| checks.iter().all(|check| check()));
            first_check.call_once(|| run.set_check(Arc::new(passes_all)));
        }
        let _inside_runtime = runtime.enter();
        run.attach(Arc::new(Sockets(sandbox.binder(), hold_of(sandbox))))
    })
}

/// Says once why nothing seems to happen.
fn explain_wait(place: Option<&Path>) {
    static TOLD: Once = Once::new();
    TOLD.call_once(|| {
        let (who, place) = place.map_or(("command", String::new()), |path| ("network", format!(", now in {path:?}")));
        eprintln!(
            "tollgate: the {who} waits while your files are searched for your keys{place}. Later runs read only what \
             has changed. To leave out a folder of data, add --skip-search PATH."
        );
    });
}

/// What the sandbox's connections wait for.
pub(super) fn hold_of(sandbox: &Sandbox) -> Option<Hold> {
    let searched = sandbox.outbound_hold()?;
    Some(Hold(Arc::new(move |waited| {
        let place = searched();
        if place.is_some() && waited > NOTICEABLE {
            explain_wait(place.as_deref());
        }
        place.is_some()
    })))
}

fn prepare(spec: Spec) -> Result<Sandbox, tollgate_sandbox::Error> {
    let (_preparing, prepared) = mpsc::channel::<()>();
    let explain =
        move || (prepared.recv_timeout(NOTICEABLE) == Err(RecvTimeoutError::Timeout)).then(|| explain_wait(None));
    // Without the thread, the wait only goes unexplained.
    let _ = (!spec.secrets.is_empty()).then(|| std::thread::Builder::new().spawn(explain));
    tollgate_sandbox::prepare(spec)
}

pub(super) fn execute(
    runtime: &Runtime,
    listeners: &[Attach],
    spec: Spec,
    timeout: Option<Duration>,
    control: &Control,
    started: impl FnOnce(Handle),
) -> Result<Ending, Failure> {
    let failed = |error: tollgate_sandbox::Error| {
        if error.is_usage { Failure::usage(error) } else { Failure::internal(error) }
    };
    let mut sandbox = prepare(spec).map_err(failed)?;
    let _inside_runtime = runtime.enter();
    let attached = listeners.iter().try_for_each(|attach| attach(&sandbox));
    if let Err(error) = attached {
        sandbox.await_ready().map_err(failed)?;
        return Err(Failure::internal(format!("the proxy cannot listen inside the sandbox: {error}")));
    }
    let mut signals =
        Signals::catch().map_err(|error| Failure::internal(format!("signals cannot be caught: {error}")))?;
    if let Some(files) = sandbox.hidden_files() {
        // A run may start several sandboxes in one folder.
        static TOLD: Once = Once::new();
        TOLD.call_once(|| {
            eprintln!("note: secrets are hidden in {files}. To show a file's own tokens, add --reveal PATH.")
        });
    }
    sandbox.start().map_err(failed)?;
    started(sandbox.handle());

    let (handle, mut imposed) = (sandbox.handle(), None);
    let waited = tollgate_net::scheduler::block_on(runtime, async {
        let mut ending = tokio::task::spawn_blocking(|| sandbox.wait());
        let mut clock = std::pin::pin!(stop_when_due(&handle, timeout, control, &mut imposed));
        loop {
            tokio::select! {
                ending = &mut ending => return ending,
                number = signals.next() => {
                    if ![SignalKind::user_defined1(), SignalKind::user_defined2()].contains(&number.into()) {
                        control.note_interruption();
                    }
                    handle.signal(number);
                }
                never = &mut clock => match never {},
            }
        }
    });
    let ending = waited.map_err(Failure::internal)?.map_err(failed)?;
    for notice in &ending.notices {
        eprintln!("tollgate: {notice}");
    }
    Ok(Ending { status: imposed.unwrap_or(ending.status), ..ending })
}

/// Stops the command at its time limit, or when the run is revoked, and sets the status that stands for that.
async fn stop_when_due(
    handle: &Handle,
    timeout: Option<Duration>,
    control: &Control,
    status: &mut Option<u8>,
) -> std::convert::Infallible {
    *status = Some(tokio::select! {
        () = tokio::time::sleep(timeout.unwrap_or_default()), if timeout.is_some() => {
            let timeout = humantime::format_duration(timeout.unwrap_or_default());
            eprintln!("tollgate: the command ran past --timeout {timeout}, and is being stopped");
            TIMED_OUT
        }
        _ = control.revoked.wait() => REVOKED,
    });
    handle.signal(SignalKind::terminate().as_raw_value());
    tokio::time::sleep(GRACE).await;
    handle.kill();
    std::future::pending().await
}

/// Ends the run, waiting up to `patience` for usage that is still to come. A signal cuts the wait short.
pub(super) async fn drain(run: &Run, control: &Control, patience: Duration) -> Summary {
    if let Ok(mut signals) = Signals::catch() {
        tokio::select! {
            summary = run.finish(patience) => return summary,
            _ = signals.next() => control.note_interruption(),
        }
    }
    run.finish(Duration::ZERO).await
}

struct Signals(Vec<(SignalKind, Signal)>);

impl Signals {
    fn catch() -> io::Result<Self> {
        use SignalKind as Kind;
        let kinds = [
            Kind::terminate(),
            Kind::interrupt(),
            Kind::hangup(),
            Kind::quit(),
            Kind::user_defined1(),
            Kind::user_defined2(),
        ];
        kinds.into_iter().map(|kind| Ok((kind, signal(kind)?))).collect::<io::Result<_>>().map(Self)
    }

    async fn next(&mut self) -> i32 {
        std::future::poll_fn(|cx| {
            let caught = self
                .0
                .iter_mut()
                .find_map(|(kind, signal)| signal.poll_recv(cx).is_ready().then(|| kind.as_raw_value()));
            caught.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

/// The proxy and the sandbox do not know each other, so they are introduced here.
struct Sockets(tollgate_sandbox::Binder, Option<Hold>);

impl tollgate_proxy::inside::Binder for Sockets {
    fn tcp(&self, address: SocketAddr) -> io::Result<TcpListener> {
        self.0.tcp(address)
    }

    fn udp(&self, address: SocketAddr) -> io::Result<UdpSocket> {
        self.0.udp(address)
    }

    fn hold(&self) -> Option<Hold> {
        self.1.clone()
    }
}
