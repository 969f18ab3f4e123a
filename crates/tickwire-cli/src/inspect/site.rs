//! The page's server. Other sites in the same browser can reach loopback too, so it answers only its own page.

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::http::uri::Authority;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::sync::Semaphore;

use super::Shared;

const MAX_CONNECTIONS: usize = 64;
const HEAD_TIME: Duration = Duration::from_secs(5);
const TEXT: &str = "text/plain; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; frame-ancestors 'none'";
const FILES: [(&str, &str, &str); 8] = [
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/style.css", "text/css; charset=utf-8", include_str!("page/style.css")),
    ("/main.js", SCRIPT, include_str!("page/main.js")),
    ("/timeline.js", SCRIPT, include_str!("page/timeline.js")),
    ("/elements.js", SCRIPT, include_str!("page/elements.js")),
    ("/map.js", SCRIPT, include_str!("page/map.js")),
    ("/table.js", SCRIPT, include_str!("page/table.js")),
    ("/costs.js", SCRIPT, include_str!("page/costs.js")),
];

/// Serves on a thread of its own, until the program ends.
pub fn serve(listener: TcpListener, history: Shared) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    listener.set_nonblocking(true)?;
    let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
    std::thread::Builder::new().spawn(move || runtime.block_on(accept(listener, history))).map(drop)
}

async fn accept(listener: tokio::net::TcpListener, history: Shared) {
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(slot) = Arc::clone(&slots).acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let history = history.clone();
        tokio::spawn(async move {
            let service = service_fn(|request| {
                std::future::ready(Ok::<_, Infallible>(respond(&request, &history)))
            });
            let mut http = http1::Builder::new();
            _ = http
                .timer(TokioTimer::new())
                .header_read_timeout(HEAD_TIME)
                .serve_connection(TokioIo::new(stream), service)
                .await;
            drop(slot);
        });
    }
}

/// A name that a stranger has pointed at loopback still shows in `Host`. Any port will do, as an SSH tunnel has its own.
fn is_own_page(request: &Request<Incoming>) -> bool {
    let header =
        |name: &str| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let Some(host) = header("host").and_then(|host| host.parse::<Authority>().ok()) else {
        return false;
    };
    let is_loopback =
        host.host().trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    (is_loopback || host.host() == "localhost")
        && header("origin").is_none_or(|origin| origin == format!("http://{host}"))
        && header("sec-fetch-site").is_none_or(|site| site == "same-origin" || site == "none")
}

fn respond(request: &Request<Incoming>, history: &Shared) -> Response<Full<Bytes>> {
    let file = FILES.iter().find(|file| file.0 == request.uri().path());
    let (status, media_type, body) = match file {
        _ if !is_own_page(request) => (
            StatusCode::FORBIDDEN,
            TEXT,
            "the inspector answers only its own page, on loopback".into(),
        ),
        _ if request.method() != Method::GET => {
            (StatusCode::METHOD_NOT_ALLOWED, TEXT, "the inspector takes only GET".into())
        }
        Some(&(_, media_type, text)) => (StatusCode::OK, media_type, text.into()),
        None if request.uri().path() == "/news" => {
            match history.lock().news(request.uri().query().and_then(|next| next.parse().ok())) {
                Ok(news) => (StatusCode::OK, "application/json", news.into()),
                Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, TEXT, error.to_string().into()),
            }
        }
        None => (StatusCode::NOT_FOUND, TEXT, "there is no such page".into()),
    };
    let mut response = Response::new(Full::new(body));
    *response.status_mut() = status;
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
