//! Connect tokens: a backend's word that one player may join one server, once, for a while.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use zeroize::Zeroizing;

use super::cipher::{Aead, Cipher, TAG_BYTES};
use super::keys::{from_text, to_text};
use super::{KeyError, Platform, PublicKey, TokenKey};
use crate::limits::MAX_TOKEN_DATA_BYTES;
use crate::wire::bytes::ByteReader;

const VERSION: u8 = 1;
/// The version, the server's key and the token's id are in the clear.
const HEADER_BYTES: usize = 1 + 32 + 16;
const MIN_BYTES: usize = HEADER_BYTES + 3 * 8 + TAG_BYTES;

/// Admits one player to one server, once. The player can neither read nor change what it holds.
///
/// It names the server's key, so a client that uses it talks to no other server.
#[derive(Clone)]
pub struct ConnectToken(Zeroizing<Vec<u8>>);

impl ConnectToken {
    /// The key of the server that it is for.
    pub fn server_key(&self) -> PublicKey {
        PublicKey::from_bytes(std::array::from_fn(|index| self.0[1 + index]))
    }

    /// The token as one line of text, which `parse` reads. Send it to the player over TLS.
    pub fn to_secret_text(&self) -> String {
        to_text("connect-token", &self.0)
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0
    }
}

impl FromStr for ConnectToken {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let bytes = from_text("connect-token", text)?;
        if !(MIN_BYTES..=MIN_BYTES + MAX_TOKEN_DATA_BYTES).contains(&bytes.len()) {
            return Err(KeyError("not a connect token: its size is wrong".into()));
        }
        Ok(Self(bytes))
    }
}

impl fmt::Debug for ConnectToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ConnectToken(..)")
    }
}

pub(crate) struct TokenContents {
    pub id: [u8; 16],
    /// Both since 1970.
    pub issued: Duration,
    pub expires: Duration,
    pub player_id: u64,
    pub data: Vec<u8>,
}

impl TokenKey {
    /// Issues a token by the clock and entropy of `platform`, such as a simulated network's.
    ///
    /// The server hands `player_id` and `data` to the game when the player joins.
    pub fn issue_on(
        &self,
        platform: &mut impl Platform,
        server: PublicKey,
        player_id: u64,
        data: &[u8],
        valid_for: Duration,
    ) -> Result<ConnectToken, KeyError> {
        if data.len() > MAX_TOKEN_DATA_BYTES {
            return Err(KeyError(format!(
                "the token's data has {} bytes, and the limit is {MAX_TOKEN_DATA_BYTES}",
                data.len()
            )));
        }
        let mut id = [0; 16];
        platform.fill_random(&mut id);
        let issued = platform.unix_time();
        let micros = |time: Duration| u64::try_from(time.as_micros()).unwrap_or(u64::MAX);
        let mut bytes = [&[VERSION][..], &server.to_bytes(), &id].concat();
        for number in [micros(issued), micros(issued.saturating_add(valid_for)), player_id] {
            bytes.extend_from_slice(&number.to_le_bytes());
        }
        bytes.extend_from_slice(data);
        self.cipher(&id).seal(0, &mut bytes, HEADER_BYTES);
        Ok(ConnectToken(bytes.into()))
    }

    /// Each token has a key of its own, so the nonce can be fixed. The cipher is the same on every
    /// machine, since one issues a token and another opens it.
    fn cipher(&self, id: &[u8; 16]) -> Aead {
        Aead::derive(Cipher::Aes256Gcm, self.secret(), "token", id)
    }

    /// What a genuine token for `server` holds.
    pub(crate) fn open(&self, token: &[u8], server: PublicKey) -> Option<TokenContents> {
        let rest = token.strip_prefix(&[VERSION])?.strip_prefix(&server.to_bytes())?;
        let id = *rest.first_chunk()?;
        let mut token = token.to_vec();
        let mut reader = ByteReader::new(self.cipher(&id).open(0, &mut token, HEADER_BYTES)?);
        let mut number = || reader.array().ok().map(u64::from_le_bytes);
        let [issued, expires] = [number()?, number()?].map(Duration::from_micros);
        Some(TokenContents {
            id,
            issued,
            expires,
            player_id: number()?,
            data: reader.rest().into(),
        })
    }
}
