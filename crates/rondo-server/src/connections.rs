//! Accepts connections, and drops those whose clients stall.

use std::{
    net::SocketAddr,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{Router, extract::ConnectInfo};
use hyper::{Request, body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::timeout,
};
use tower::ServiceExt;
use tower_http::timeout::TimeoutBody;

/// The time in which a request's head must arrive, and the longest pause in its body.
const STALL_TIMEOUT: Duration = Duration::from_secs(20);
/// A connection is closed, once its answers are complete, when it has brought no request for this long.
const IDLE_TIMEOUT: Duration = Duration::from_mins(2);
/// The time for which a client may leave what is sent to it unread.
const UNREAD_TIMEOUT_MILLISECONDS: u32 = 120_000;
/// Further connections wait in the listener's backlog, so that runs are left with files to open.
const MOST_CONNECTIONS: usize = 10_000;

/// Answers requests until it is dropped.
pub async fn serve(listener: TcpListener, router: Router) -> ! {
    let places = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    loop {
        let place = places.clone().acquire_owned().await;
        let Ok((stream, peer)) = listener.accept().await else {
            // The process has most likely run out of file descriptors, which is temporary.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let router = router.clone();
        tokio::spawn(async move {
            serve_connection(stream, peer, router).await;
            drop(place);
        });
    }
}

async fn serve_connection(stream: TcpStream, peer: SocketAddr, router: Router) {
    // Either fails only if the client has gone already.
    let _ = stream.set_nodelay(true);
    let _ = rustix::net::sockopt::set_tcp_user_timeout(&stream, UNREAD_TIMEOUT_MILLISECONDS);
    let has_new_request = Arc::new(AtomicBool::new(false));
    let service = service_fn(|mut request: Request<Incoming>| {
        has_new_request.store(true, Relaxed);
        request.extensions_mut().insert(ConnectInfo(peer));
        router.clone().oneshot(request.map(|body| TimeoutBody::new(STALL_TIMEOUT, body)))
    });
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(STALL_TIMEOUT).max_buf_size(128 * 1024);
    builder.http2().timer(TokioTimer::new()).keep_alive_interval(STALL_TIMEOUT);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));

    // Until the first bytes show which version of HTTP the client speaks, neither version's own timer runs.
    if timeout(STALL_TIMEOUT, connection.as_mut()).await.is_ok() || !has_new_request.load(Relaxed) {
        return;
    }
    while has_new_request.swap(false, Relaxed) {
        if timeout(IDLE_TIMEOUT, connection.as_mut()).await.is_ok() {
            return;
        }
    }
    connection.as_mut().graceful_shutdown();
    // A client that hangs up or speaks no HTTP harms only itself.
    let _ = connection.await;
}
