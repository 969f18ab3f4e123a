//! The thread that serves the sockets, and all that its tasks share.

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tickwire::transport::KeepAlive;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::admission::Admission;
use super::files::Files;
use super::links::Links;
use super::sockets::Sockets;
use super::{Certificates, http, webtransport};

/// The time that the server's last words get to leave. Sessions are not closed after that, since a
/// browser would drop what the page has not read yet.
const FAREWELL: Duration = Duration::from_millis(40);

pub(super) struct Site {
    pub admission: Admission,
    pub certificates: Certificates,
    pub files: Files,
    pub links: Arc<Links>,
}

/// Dropping it closes every link, and waits for the thread.
pub(super) struct Worker(Option<(oneshot::Sender<()>, JoinHandle<()>)>);

impl Worker {
    pub fn start(sockets: Sockets, site: Site) -> io::Result<Self> {
        let (stop, stopped) = oneshot::channel();
        let (report, started) = std::sync::mpsc::sync_channel(1);
        // The runtime lives on the thread alone, so the game may be inside one of its own.
        let thread = thread::Builder::new().name("tickwire-web".into()).spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let served = runtime.and_then(|runtime| {
                runtime.block_on(serve(sockets, site.into(), || _ = report.send(Ok(())), stopped))
            });
            _ = report.send(served);
        })?;
        let worker = Self(Some((stop, thread)));
        started.recv().map_err(io::Error::other)?.map(|()| worker)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}

async fn serve(
    sockets: Sockets,
    site: Arc<Site>,
    on_ready: impl FnOnce(),
    stopped: oneshot::Receiver<()>,
) -> io::Result<()> {
    let (tcp, tls) = (TcpListener::from_std(sockets.tcp)?, http::tls(&site.certificates)?);
    let quic = webtransport::endpoint(sockets.udp, &site.certificates)?;
    on_ready();
    let keep_alive = async {
        loop {
            sleep(KeepAlive::INTERVAL).await;
            site.links.keep_alive();
        }
    };
    tokio::select! {
        () = http::accept(tcp, tls, &site) => {}
        () = webtransport::accept(&quic, &site) => {}
        () = keep_alive => {}
        _ = stopped => {}
    }
    if !site.links.is_empty() {
        site.links.flush();
        sleep(FAREWELL).await;
    }
    Ok(())
}
