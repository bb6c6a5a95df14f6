//! What processes that share a database must share besides: the key that seals secrets, the blobs and the settings.

use rondo_core::problem::Problem;
use uuid::Uuid;

use crate::{Conn, Result, Scope, Store, Tx, blobs::Blobs, db::sql::sql};

const LABEL: &str = "installation";

/// Gives the installation's id. The first process founds it, and one that has another key or other blobs is refused.
pub async fn join(store: &Store, blobs: &Blobs) -> Result<String> {
    if !exists(&mut store.read()).await? {
        let id = mark_blobs(blobs).await?;
        let mut tx = store.write(Scope::Installation).await?;
        found(&mut tx, &id).await?;
        tx.commit().await?;
    }
    let (id, key_check): (String, String) =
        sql!("SELECT id, key_check FROM installation").one(&mut store.read()).await?;
    if store.cipher().open::<String>(LABEL, &key_check).is_err() {
        let message = "secrets.key in the data folder is not the one that this database was made with";
        return Err(Problem::new(
            message,
            "name an empty folder with --data, and give --join the first server's join.json",
        )
        .into());
    }
    if blobs.open(&marker(&id), 0).await?.is_none() {
        let remedy = "give every server and worker the same --blobs, or on one machine the same --data";
        return Err(Problem::new("this database's blobs are somewhere else", remedy).into());
    }
    Ok(id)
}

/// Gives the settings that the first server has stored, as JSON.
pub async fn settings(db: &mut Conn) -> Result<Option<String>> {
    Ok(sql!("SELECT settings FROM installation").optional(db).await?.flatten())
}

/// Stores the settings if there are none yet or `may_replace` is set, and tells whether it did.
pub async fn set_settings(store: &Store, settings: &str, may_replace: bool) -> Result<bool> {
    let update = sql!(
        "UPDATE installation SET settings = $1 WHERE settings IS NULL OR $2 = 1 RETURNING id",
        settings,
        may_replace
    );
    Ok(!update.alone::<String>(store).await?.is_empty())
}

pub(super) async fn exists(db: &mut Conn) -> Result<bool> {
    sql!("SELECT id FROM installation").exists(db).await
}

/// Does nothing if another process has been first.
pub(super) async fn found(tx: &mut Tx, id: &str) -> Result<()> {
    let key_check = tx.cipher.seal(LABEL, &id)?;
    sql!(
        "INSERT INTO installation (id, key_check) SELECT $1, $2 WHERE NOT EXISTS (SELECT 1 FROM installation)",
        id,
        key_check
    )
    .run(tx)
    .await
}

/// Marks the blobs as those of a new installation, and gives its id.
pub(super) async fn mark_blobs(blobs: &Blobs) -> Result<String> {
    let id = Uuid::new_v4().simple().to_string()[..12].to_owned();
    blobs.put(&marker(&id), id.as_bytes())?;
    blobs.publish(&marker(&id)).await.map(|()| id)
}

fn marker(id: &str) -> String {
    format!("installations/{id}")
}
