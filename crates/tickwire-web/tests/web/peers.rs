//! What a browser does, without one.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper_tungstenite::tungstenite::client::IntoClientRequest;
use hyper_tungstenite::tungstenite::{self, HandshakeError, Message, WebSocket};
use socket2::{Domain, Socket, Type};
use tickwire::transport::{Carrier, Route};
use tokio::runtime::Runtime;
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::{self, DigitallySignedStruct, SignatureScheme};
use wtransport::endpoint::ConnectOptions;
use wtransport::{ClientConfig, Connection, Endpoint};

/// Only keeps a failure from hanging.
pub const PATIENCE: Duration = Duration::from_secs(90);

#[track_caller]
pub fn until(mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < PATIENCE);
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// The whole response, or nothing if the server hangs up.
pub fn get(server: SocketAddr, path: &str) -> String {
    let (mut stream, mut response) = (TcpStream::connect(server).unwrap(), String::new());
    _ = write!(stream, "GET {path} HTTP/1.1\r\nHost: here\r\nConnection: close\r\n\r\n");
    _ = stream.read_to_string(&mut response);
    response
}

pub struct SocketPeer(pub WebSocket<TcpStream>);

impl SocketPeer {
    /// Fails with the response's status.
    pub fn open(server: SocketAddr, headers: &[(&'static str, &str)]) -> Result<Self, u16> {
        let mut request = format!("ws://{server}/").into_client_request().unwrap();
        for (name, value) in headers {
            request.headers_mut().append(*name, value.parse().unwrap());
        }
        let stream = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        // So that a peer which does not read soon holds the server up.
        stream.set_recv_buffer_size(16 << 10).unwrap();
        stream.set_tcp_nodelay(true).unwrap();
        stream.connect(&server.into()).unwrap();
        match tungstenite::client(request, TcpStream::from(stream)) {
            Ok((socket, _)) => {
                Ok(Self(socket)).inspect(|it| it.0.get_ref().set_nonblocking(true).unwrap())
            }
            Err(HandshakeError::Failure(tungstenite::Error::Http(response))) => {
                Err(response.status().as_u16())
            }
            Err(error) => panic!("{error}"),
        }
    }

    pub fn is_closed(&mut self) -> bool {
        self.receive(&mut [0; 1200]).is_err()
    }
}

impl Carrier for SocketPeer {
    fn max_datagram_bytes(&self) -> usize {
        1024
    }

    fn send(&mut self, _: Route, datagram: &[u8]) {
        _ = self.0.send(Message::binary(datagram.to_vec()));
    }

    fn receive(&mut self, buffer: &mut [u8]) -> io::Result<Option<(usize, Route)>> {
        _ = self.0.flush();
        match self.0.read() {
            Ok(message) => Ok(Some((
                io::copy(&mut &message.into_data()[..], &mut &mut *buffer)? as usize,
                Route::peer(0).reliable(true),
            ))),
            Err(tungstenite::Error::Io(error)) if error.kind() == ErrorKind::WouldBlock => Ok(None),
            Err(error) => Err(io::Error::other(error)),
        }
    }
}

pub struct SessionPeer {
    pub session: Connection,
    runtime: Runtime,
}

impl SessionPeer {
    /// It takes any certificate, and leaves checking that to the test.
    pub fn open(server: SocketAddr, origin: &str) -> Option<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        #[allow(deprecated)]
        let mut tls = rustls::ClientConfig::builder()
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Anything))
            .with_no_client_auth();
        tls.alpn_protocols = vec![b"h3".into()];
        let config = ClientConfig::builder()
            .with_bind_address(([127, 0, 0, 1], 0).into())
            .with_custom_tls(tls)
            .build();
        let options =
            ConnectOptions::builder(format!("https://{server}/")).add_header("origin", origin);
        let session =
            runtime.block_on(async { Endpoint::client(config).unwrap().connect(options).await });
        Some(Self { session: session.inspect_err(|error| eprintln!("{error}")).ok()?, runtime })
    }

    pub fn certificate(&self) -> Vec<u8> {
        self.session.peer_identity().unwrap().as_slice()[0].der().to_vec()
    }
}

impl Carrier for SessionPeer {
    fn max_datagram_bytes(&self) -> usize {
        1024
    }

    fn send(&mut self, _: Route, datagram: &[u8]) {
        _ = self.session.send_datagram(datagram);
    }

    fn receive(&mut self, buffer: &mut [u8]) -> io::Result<Option<(usize, Route)>> {
        let next = async {
            tokio::time::timeout(Duration::from_millis(1), self.session.receive_datagram()).await
        };
        let Ok(datagram) = self.runtime.block_on(next) else { return Ok(None) };
        let datagram = datagram.map_err(io::Error::other)?;
        buffer[..datagram.len()].copy_from_slice(&datagram);
        Ok(Some((datagram.len(), Route::peer(0))))
    }
}

#[derive(Debug)]
struct Anything;

impl ServerCertVerifier for Anything {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        unimplemented!("QUIC has only TLS 1.3")
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        use SignatureScheme::*;
        vec![ECDSA_NISTP256_SHA256, ECDSA_NISTP384_SHA384, ED25519, RSA_PSS_SHA256]
    }
}
