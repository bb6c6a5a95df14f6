//! Seals what must not be readable from the database alone. The key lives in a file beside it.

use std::{
    fs,
    io::{Read, Write},
    path::Path,
};

use anyhow::Context;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use chacha20poly1305::{
    XChaCha20Poly1305, XNonce,
    aead::{Aead, Generate, Key, KeyInit, Payload},
};
use rondo_core::problem::Problem;
use serde::{Serialize, de::DeserializeOwned};
use tempfile::NamedTempFile;

use super::error::Result;

/// A stream is sealed in pieces of this size. Its last piece is shorter, so a stream that has been cut off does not open.
const PIECE: u64 = 1 << 20;
/// Sealing adds a nonce and a tag.
const OVERHEAD: u64 = 24 + 16;

#[derive(Clone)]
pub struct Cipher(XChaCha20Poly1305);

impl Cipher {
    /// Reads the key from a file, which it makes if there is none.
    pub fn from_file(path: &Path) -> Result<Self> {
        if !path.exists() {
            let folder = path.parent().unwrap_or(path);
            let mut file = NamedTempFile::new_in(folder)?;
            writeln!(file, "{}", hex::encode(Key::<XChaCha20Poly1305>::generate()))?;
            file.as_file().sync_all()?;
            // Of two processes that start together, the first one's key stands.
            let _ = file.persist_noclobber(path);
            fs::File::open(folder)?.sync_all()?;
        }
        let key = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        let cipher = hex::decode(key.trim()).ok().and_then(|key| XChaCha20Poly1305::new_from_slice(&key).ok());
        let damaged = || Problem::new(format!("{} is not 64 hex digits", path.display()), "restore it from a backup");
        Ok(Self(cipher.ok_or_else(damaged)?))
    }

    /// `label` names where the result belongs, so that it cannot be opened anywhere else.
    pub fn seal(&self, label: &str, value: &impl Serialize) -> Result<String> {
        Ok(BASE64.encode(self.encrypt(label, &serde_json::to_vec(value)?)?))
    }

    pub fn open<T: DeserializeOwned>(&self, label: &str, sealed: &str) -> Result<T> {
        Ok(serde_json::from_slice(&self.decrypt(label, &BASE64.decode(sealed).unwrap_or_default())?)?)
    }

    pub(crate) fn seal_stream(&self, label: &str, plain: impl Read, sealed: impl Write) -> Result<()> {
        in_pieces(plain, sealed, PIECE, |index, piece| self.encrypt(&format!("{label}, piece {index}"), piece))
    }

    pub(crate) fn open_stream(&self, label: &str, sealed: impl Read, plain: impl Write) -> Result<()> {
        in_pieces(sealed, plain, PIECE + OVERHEAD, |index, piece| {
            self.decrypt(&format!("{label}, piece {index}"), piece)
        })
    }

    fn encrypt(&self, label: &str, plain: &[u8]) -> Result<Vec<u8>> {
        let nonce = XNonce::generate();
        let sealed = self.0.encrypt(&nonce, Payload { msg: plain, aad: label.as_bytes() }).ok();
        Ok([&nonce[..], &sealed.context("the value cannot be sealed")?].concat())
    }

    fn decrypt(&self, label: &str, sealed: &[u8]) -> Result<Vec<u8>> {
        let plain = sealed.split_first_chunk::<24>().and_then(|(nonce, msg)| {
            self.0.decrypt(&XNonce::from(*nonce), Payload { msg, aad: label.as_bytes() }).ok()
        });
        let remedy = "restore the secrets.key that it was saved with, or save it again";
        Ok(plain.ok_or_else(|| Problem::new(format!("the {label} cannot be decrypted"), remedy))?)
    }
}

fn in_pieces(
    mut from: impl Read,
    mut to: impl Write,
    size: u64,
    transform: impl Fn(u64, &[u8]) -> Result<Vec<u8>>,
) -> Result<()> {
    for index in 0.. {
        let mut piece = Vec::new();
        from.by_ref().take(size).read_to_end(&mut piece)?;
        to.write_all(&transform(index, &piece)?)?;
        if (piece.len() as u64) < size {
            break;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sealed_value_opens_only_in_its_place_and_with_its_key() {
        let folder = tempfile::tempdir().unwrap();
        let [cipher, same, other] = ["a", "a", "b"].map(|name| Cipher::from_file(&folder.path().join(name)).unwrap());
        let sealed = cipher.seal("secret A", &"value").unwrap();
        assert_eq!(same.open::<String>("secret A", &sealed).unwrap(), "value");
        assert!(
            same.open::<String>("secret B", &sealed).is_err() && other.open::<String>("secret A", &sealed).is_err()
        );
        assert_ne!(cipher.seal("secret A", &"value").unwrap(), sealed);
    }

    #[test]
    fn a_sealed_stream_opens_only_whole() {
        let folder = tempfile::tempdir().unwrap();
        let cipher = Cipher::from_file(&folder.path().join("key")).unwrap();
        let plain = vec![7; PIECE as usize];
        let mut sealed = Vec::new();
        let mut opened = Vec::new();
        cipher.seal_stream("a", &plain[..], &mut sealed).unwrap();
        cipher.open_stream("a", &sealed[..], &mut opened).unwrap();
        assert!(opened == plain);
        assert!(cipher.open_stream("a", &sealed[..(PIECE + OVERHEAD) as usize], Vec::new()).is_err());
    }
}
