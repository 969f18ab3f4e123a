//! The same stand-in under the other cipher's name, so that a fuzzer gets behind both.

pub use aes_gcm::Aes256Gcm as ChaCha20Poly1305;
