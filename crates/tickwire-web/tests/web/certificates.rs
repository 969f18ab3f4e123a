//! The carrier's own certificates over time, and those from files.

use std::fs;
use std::path::Path;

use data_encoding::{BASE64_MIME, HEXLOWER};
use sha2::{Digest, Sha256};
use tickwire::transport::Carrier;
use tickwire_web::Web;
use x509_parser::oid_registry::OID_EC_P256;

use crate::clock::{Clock, DAY};
use crate::peers::{SessionPeer, get};

fn shown(web: &Web) -> Vec<u8> {
    SessionPeer::open(web.local_addr(), "null").unwrap().certificate()
}

#[test]
fn on_every_day_of_a_month_and_after_a_wrong_clock_a_browser_would_take_the_certificate() {
    let (clock, start) = (Clock::default(), DAY * 20_000);
    clock.set(start);
    let web = Web::builder().clock(clock.clone()).listen("127.0.0.1:0").unwrap();
    let mut published = Vec::new();
    for day in (100..=131).chain([400, 20]) {
        let now = start + DAY * day - DAY * 100;
        clock.set(now);
        let bytes = shown(&web);
        published.push((day, get(web.local_addr(), "/tickwire.json")));
        let hash = HEXLOWER.encode(&Sha256::digest(&bytes));
        assert!(
            published
                .iter()
                .all(|(then, list)| !(*then..=then + 6).contains(&day) || list.contains(&hash)),
            "day {day}"
        );

        let certificate = x509_parser::parse_x509_certificate(&bytes).unwrap().1;
        let [from, to] = [certificate.validity().not_before, certificate.validity().not_after]
            .map(|it| it.timestamp() as u64);
        assert!(
            from <= (now - 2 * DAY).as_secs()
                && (now + 2 * DAY).as_secs() <= to
                && to - from <= (14 * DAY).as_secs(),
            "day {day}"
        );
        assert_eq!(
            certificate.public_key().algorithm.parameters.as_ref().unwrap().as_oid().unwrap(),
            OID_EC_P256
        );
    }
}

/// As Notepad saves it.
fn save(path: &Path, label: &str, der: &[u8]) {
    let body = BASE64_MIME.encode(der);
    fs::write(path, format!("\u{feff}-----BEGIN {label}----- \r\n{body}-----END {label}-----"))
        .unwrap();
}

#[test]
fn a_renewed_certificate_is_used_once_both_its_files_are_there() {
    let (clock, folder) = (Clock::default(), tempfile::tempdir().unwrap());
    let [chain, key] = ["chain.pem", "key.pem"].map(|name| folder.path().join(name));
    let [old, new] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["game.test".into()]).unwrap());
    let listen =
        || Web::builder().clock(clock.clone()).certificate(&chain, &key).listen("127.0.0.1:0");
    let refusal = || listen().unwrap_err().to_string();
    assert!(refusal().contains("chain.pem"));
    save(&chain, "CERTIFICATE", old.cert.der());
    save(&key, "CERTIFICATE", old.cert.der());
    assert!(refusal().contains("holds no unencrypted private key"));
    save(&key, "PRIVATE KEY", &new.signing_key.serialize_der());
    assert!(refusal().contains("does not suit"));

    save(&key, "PRIVATE KEY", &old.signing_key.serialize_der());
    let web = listen().unwrap();
    assert!(web.url().starts_with("https://") && web.certificates().hashes().is_empty());
    save(&chain, "CERTIFICATE", new.cert.der());
    clock.set(DAY);
    assert_eq!(shown(&web), old.cert.der().to_vec());
    save(&key, "PRIVATE KEY", &new.signing_key.serialize_der());
    clock.set(2 * DAY);
    assert_eq!(shown(&web), new.cert.der().to_vec());
}
