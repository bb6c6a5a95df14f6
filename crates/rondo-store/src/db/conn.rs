//! The handles through which statements are sent.

use std::ops::{Deref, DerefMut};

use futures_util::future::BoxFuture;

use super::{cipher::Cipher, error::Result, pool::Link};

/// Where statements go: into a transaction, or else to any free connection.
pub struct Conn {
    pub(super) link: Link,
    pub(crate) cipher: Cipher,
    pub(crate) is_shared: bool,
}

/// A transaction that may write. Dropping it without a commit rolls it back.
pub struct Tx(pub(super) Conn);

impl Tx {
    pub fn commit(self) -> BoxFuture<'static, Result<()>> {
        Box::pin(async move { Ok(self.0.link.commit().await?) })
    }
}

impl Deref for Tx {
    type Target = Conn;

    fn deref(&self) -> &Conn {
        &self.0
    }
}

impl DerefMut for Tx {
    fn deref_mut(&mut self) -> &mut Conn {
        &mut self.0
    }
}
