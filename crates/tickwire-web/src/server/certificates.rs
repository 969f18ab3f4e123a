//! The certificate for TLS: our own, which changes every few days, or one from files.
//!
//! Both are brought up to date when they are asked for, so a machine that has slept or had its clock set needs no timer.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fmt, fs, io};

use data_encoding::HEXLOWER;
use rcgen::{CertificateParams, KeyPair, PKCS_ECDSA_P256_SHA256, date_time_ymd};
use sha2::{Digest, Sha256};
use tickwire::transport::Platform;
use tickwire::{Error, Time};
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};
use tokio_rustls::rustls::server::{ClientHello, ResolvesServerCert};
use tokio_rustls::rustls::sign::CertifiedKey;
use tokio_rustls::rustls::{self, ServerConfig};

use super::lock;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// One of our own is used for this long. The next is known from the start, so hashes are good for at least as long.
const TERM: Duration = DAY.saturating_mul(6);
/// It is valid for this long before and after, for players whose clocks are wrong. Browsers take 14 days in all.
const MARGIN: Duration = DAY.saturating_mul(3);
const RELOAD_INTERVAL: Duration = Duration::from_secs(1);

/// The certificates of a [`Web`](crate::Web) carrier.
#[derive(Clone)]
pub struct Certificates(Arc<Resolver>);

struct Resolver {
    clock: Box<dyn Platform>,
    source: Mutex<Source>,
}

enum Source {
    Own(Own),
    Files(Loaded),
}

struct Own {
    /// When the term of the first began.
    since: Duration,
    keys: [Arc<CertifiedKey>; 2],
}

struct Loaded {
    paths: [PathBuf; 2],
    key: Arc<CertifiedKey>,
    checked_at: Time,
    /// What has been logged already.
    problem: String,
}

impl Certificates {
    pub(super) fn self_signed(clock: Box<dyn Platform>) -> Result<Self, Error> {
        let own =
            Own::new(clock.unix_time()).map_err(|cause| Error::io("make a certificate", cause))?;
        Ok(Self(Arc::new(Resolver { clock, source: Source::Own(own).into() })))
    }

    pub(super) fn from_files(paths: [PathBuf; 2], clock: Box<dyn Platform>) -> Result<Self, Error> {
        let loaded =
            Loaded { key: load(&paths)?, paths, checked_at: clock.now(), problem: String::new() };
        Ok(Self(Arc::new(Resolver { clock, source: Source::Files(loaded).into() })))
    }

    /// The SHA-256 hashes, in hexadecimal, by which a browser trusts the carrier's own certificate for at least the
    /// next six days. There are none for a certificate from files.
    pub fn hashes(&self) -> Vec<String> {
        let hash = |key: &Arc<CertifiedKey>| HEXLOWER.encode(&Sha256::digest(&key.cert[0]));
        self.0.with_current(|source| match source {
            Source::Own(own) => own.keys.iter().map(hash).collect(),
            Source::Files(_) => Vec::new(),
        })
    }

    pub(super) fn are_from_files(&self) -> bool {
        matches!(*lock(&self.0.source), Source::Files(_))
    }

    pub(super) fn tls_config(&self, protocol: &[u8]) -> io::Result<ServerConfig> {
        let builder = ServerConfig::builder_with_provider(provider().into());
        let builder = builder.with_safe_default_protocol_versions().map_err(io::Error::other)?;
        let mut config = builder.with_no_client_auth().with_cert_resolver(self.0.clone());
        config.alpn_protocols = vec![protocol.into()];
        Ok(config)
    }
}

impl Resolver {
    fn with_current<T>(&self, read: impl FnOnce(&Source) -> T) -> T {
        let source = &mut *lock(&self.source);
        match source {
            Source::Own(own) => {
                if let Err(error) = own.rotate(self.clock.unix_time()) {
                    tracing::error!(%error, "cannot make the next certificate");
                }
            }
            Source::Files(loaded) => loaded.reload(self.clock.now()),
        }
        read(source)
    }
}

impl ResolvesServerCert for Resolver {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.with_current(|source| match source {
            Source::Own(own) => Arc::clone(&own.keys[0]),
            Source::Files(loaded) => Arc::clone(&loaded.key),
        }))
    }
}

impl Own {
    fn new(since: Duration) -> io::Result<Self> {
        Ok(Self { since, keys: [generate(since)?, generate(since + TERM)?] })
    }

    fn rotate(&mut self, now: Duration) -> io::Result<()> {
        if now + DAY < self.since || now >= self.since + 2 * TERM {
            *self = Self::new(now)?;
        } else if now >= self.since + TERM {
            self.keys = [Arc::clone(&self.keys[1]), generate(self.since + 2 * TERM)?];
            self.since += TERM;
        }
        Ok(())
    }
}

/// Browsers take a hash only of a certificate with this kind of key.
fn generate(since: Duration) -> io::Result<Arc<CertifiedKey>> {
    let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).map_err(io::Error::other)?;
    let mut params = CertificateParams::new(["localhost".to_owned()]).map_err(io::Error::other)?;
    params.not_before = date_time_ymd(1970, 1, 1) + since - MARGIN;
    params.not_after = params.not_before + TERM + 2 * MARGIN;
    let chain = vec![params.self_signed(&key).map_err(io::Error::other)?.der().clone()];
    certify(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into()).map_err(io::Error::other)
}

fn certify(
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
) -> Result<Arc<CertifiedKey>, rustls::Error> {
    CertifiedKey::from_der(chain, key, &provider()).map(Arc::new)
}

#[allow(
    deprecated,
    reason = "the other provider is far slower to build, and tickwire's own cipher is inside"
)]
fn provider() -> CryptoProvider {
    ring::default_provider()
}

impl Loaded {
    /// A renewal writes the two files one after the other, so a pair that does not fit leaves the old one in use.
    fn reload(&mut self, now: Time) {
        if now - self.checked_at < RELOAD_INTERVAL {
            return;
        }
        self.checked_at = now;
        match load(&self.paths).map_err(|error| error.to_string()) {
            Ok(key) => (self.key, self.problem) = (key, String::new()),
            Err(problem) if problem != self.problem => {
                tracing::warn!(problem, "the old certificate stays in use");
                self.problem = problem;
            }
            Err(_) => {}
        }
    }
}

fn load([chain_path, key_path]: &[PathBuf; 2]) -> Result<Arc<CertifiedKey>, Error> {
    let chain =
        CertificateDer::pem_slice_iter(read(chain_path)?.as_bytes()).collect::<Result<Vec<_>, _>>();
    let chain = chain.ok().filter(|chain| !chain.is_empty());
    let chain = chain.ok_or_else(|| {
        Error::Setting(format!("{chain_path:?} holds no certificate in PEM form"))
    })?;
    let key = PrivateKeyDer::from_pem_slice(read(key_path)?.as_bytes()).map_err(|_| {
        Error::Setting(format!("{key_path:?} holds no unencrypted private key in PEM form"))
    })?;
    certify(chain, key).map_err(|cause| {
        Error::Setting(format!(
            "the key in {key_path:?} does not suit the certificate in {chain_path:?}: {cause}"
        ))
    })
}

/// Without the byte order mark and the spaces that editors leave, which the PEM reader does not take.
fn read(path: &Path) -> Result<String, Error> {
    let bytes = fs::read(path).map_err(|cause| Error::io(format!("read {path:?}"), cause))?;
    let text = String::from_utf8_lossy(&bytes).replace('\u{feff}', "");
    Ok(text.lines().flat_map(|line| [line.trim(), "\n"]).collect())
}

impl fmt::Debug for Resolver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Resolver").finish_non_exhaustive()
    }
}

impl fmt::Debug for Certificates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Certificates").field("hashes", &self.hashes()).finish()
    }
}
