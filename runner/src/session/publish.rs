//! Shows ports of the sandbox on this machine's loopback.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tollgate_net::hold::Hold;
use tollgate_proxy::Run;
use tollgate_sandbox::Binder;

use super::Attach;
use super::supervise::hold_of;
use crate::Failure;

/// A server that binds `localhost` may get either.
const LOOPBACKS: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

type Newest = Arc<Mutex<Option<(Binder, Option<Hold>)>>>;

/// Listens on `ports` for as long as the tasks live. Connections go to the sandbox that was attached last.
pub(super) async fn publish(run: &Arc<Run>, mut ports: Vec<u16>) -> Result<(JoinSet<()>, Attach), Failure> {
    let (mut tasks, sandbox) = (JoinSet::new(), Newest::default());
    ports.sort_unstable();
    ports.dedup();
    for port in ports {
        let refuse = |why| Failure::usage(format!("port {port} cannot be published: {why}. Use another port."));
        // Any user of this machine could otherwise spend the run's keys.
        if run.listens_on(port) {
            return Err(refuse("inside the sandbox it is Tollgate's own, or a host port".to_owned()));
        }
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(|it| refuse(it.to_string()))?;
        tasks.spawn(accept_each(listener, port, run.clone(), sandbox.clone()));
    }
    let attach: Attach = Arc::new(move |newest| {
        *sandbox.lock() = Some((newest.binder(), hold_of(newest)));
        Ok(())
    });
    Ok((tasks, attach))
}

async fn accept_each(listener: TcpListener, port: u16, run: Arc<Run>, sandbox: Newest) {
    loop {
        let Ok((client, _)) = listener.accept().await else {
            // Out of descriptors, most likely. Others will close.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let (Some((binder, hold)), run) = (sandbox.lock().clone(), run.clone()) else { continue };
        tokio::spawn(run.closed.clone().run_until_cancelled_owned(async move {
            if let Some(hold) = hold {
                hold.wait().await;
            }
            let server = connect(&binder, port).await?;
            run.journal.event("published_connection", json!({ "port": port }));
            join(client, server, &run).await
        }));
    }
}

async fn connect(sandbox: &Binder, port: u16) -> io::Result<TcpStream> {
    let attempt = async |address: IpAddr| {
        let socket = sandbox.unconnected_tcp(address.is_ipv6())?;
        socket.set_nonblocking(true)?;
        TcpSocket::from_std_stream(socket).connect((address, port).into()).await
    };
    match attempt(LOOPBACKS[0]).await {
        Err(_) => attempt(LOOPBACKS[1]).await,
        connected => connected,
    }
}

/// What the server sends leaves the sandbox, so it waits for the same check as all else that does.
async fn join(mut client: TcpStream, mut server: TcpStream, run: &Run) -> io::Result<()> {
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) = (client.split(), server.split());
    let inward = async {
        // A server may answer and close before it has read all, and its answer is still wanted.
        let _ = tokio::io::copy(&mut from_client, &mut to_server).await;
        let _ = to_server.shutdown().await;
        Ok(())
    };
    let outward = async {
        let mut bytes = Vec::with_capacity(32 * 1024);
        while from_server.read_buf(&mut bytes).await? > 0 {
            if !run.passes_check() {
                return Err(io::ErrorKind::PermissionDenied.into());
            }
            to_client.write_all(&bytes).await?;
            bytes.clear();
        }
        to_client.shutdown().await
    };
    tokio::try_join!(inward, outward).map(drop)
}
