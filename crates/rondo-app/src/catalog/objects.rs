//! Objects, which are files that an org uploads. A file is whole and synced before a record names it, and is removed
//! only once its record has let go of it.

use std::{io, pin::pin};

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use jiff::Timestamp;
use rondo_core::{
    catalog::registry::{Content, NewObject, Object, ObjectFilter, ObjectState},
    identity::access::{Caller, Denied, KeyScope},
    ids::ObjectId,
    page::{Counted, Page},
    units::{GIB, show_size},
};
use rondo_store::{
    Conn, Scope,
    blobs::{Blob, DRAFT},
    catalog::objects,
};
use sha2::{Digest, Sha256};
use tokio::io::{AsyncWriteExt, BufWriter};
use uuid::Uuid;

use super::idempotency::{WriteContext, begin_or_replay};
use crate::{App, Error, Result};

const LARGEST_OBJECT: u64 = 4 * GIB;

#[derive(Clone, Copy, Debug)]
pub enum Transfer {
    Upload,
    Download,
}

pub async fn create(app: &App, context: &WriteContext, new: NewObject) -> Result<Object> {
    let NewObject { name, packing, metadata, lifetime } = new;
    let mut write = begin_or_replay!(app, context, "object.create", &name);
    let too_long = |_| Denied::invalid("ttl_ms", "it ends after the year 9999", "leave it out");
    let expires_at = lifetime.map(|lifetime| write.now.checked_add(lifetime)).transpose().map_err(too_long)?;
    let id = rondo_store::ids::next();
    let object = Object {
        id,
        name,
        packing,
        state: ObjectState::Uploading,
        metadata,
        content: None,
        created_at: write.now,
        expires_at,
    };
    object.check().map_err(Denied::from)?;
    objects::insert(&mut write.tx, &context.caller.org, &object, context.caller.actor).await?;
    write.commit(id, object).await
}

pub async fn complete(app: &App, context: &WriteContext, id: ObjectId) -> Result<Object> {
    let mut write = begin_or_replay!(app, context, "object.complete", &id.to_string());
    let object = still_uploading(load_to_change(&mut write.tx, &context.caller, id, write.now).await?)?;
    if object.content.is_none() {
        return Err(Denied::Conflict("nothing has been uploaded to the object".into()).into());
    }
    let object = Object { state: ObjectState::ReadOnly, ..object };
    objects::update(&mut write.tx, &object).await?;
    write.commit(id, object).await
}

/// The record stays, and says that the object was deleted.
pub async fn delete(app: &App, context: &WriteContext, id: ObjectId) -> Result<Object> {
    let mark_as_deleted = async {
        let mut write = begin_or_replay!(app, context, "object.delete", &id.to_string());
        let object = load_to_change(&mut write.tx, &context.caller, id, write.now).await?;
        let object = Object { state: ObjectState::Deleted, ..object };
        objects::update(&mut write.tx, &object).await?;
        write.commit(id, object).await
    };
    let deleted = mark_as_deleted.await?;
    remove_content(app, deleted.content.as_ref()).await.map(|()| deleted)
}

pub async fn find(app: &App, caller: &Caller, id: ObjectId) -> Result<Object> {
    caller.needs(KeyScope::Read)?;
    load(&mut app.read(), Some(&caller.org), id, app.now()).await
}

pub async fn list(app: &App, caller: &Caller, filter: &ObjectFilter, page: &Page) -> Result<Counted<Object>> {
    caller.needs(KeyScope::Read)?;
    let mut counted = objects::list(&mut app.read(), &caller.org, filter, page).await?;
    counted.page.items = counted.page.items.into_iter().map(|object| object.as_of(app.now())).collect();
    Ok(counted)
}

/// Makes a token that allows one kind of transfer of one object, with no key, until `expires_at`.
pub fn sign_transfer(app: &App, id: ObjectId, transfer: Transfer, expires_at: Timestamp) -> Result<String> {
    Ok(app.store.cipher().seal(&format!("{transfer:?} {id}"), &expires_at)?)
}

/// `announced` is the body's length, where the sender has told it.
pub async fn upload(
    app: &App,
    id: ObjectId,
    token: &str,
    announced: u64,
    body: impl Stream<Item = io::Result<Bytes>>,
) -> Result<()> {
    still_uploading(signed(app, id, Transfer::Upload, token).await?)?;
    check_room(app, announced)?;
    let folder = app.blobs.path("objects");
    let (file, draft) = tempfile::Builder::new().prefix(DRAFT).tempfile_in(&folder)?.into_parts();
    let mut file = BufWriter::with_capacity(1 << 18, tokio::fs::File::from(file));
    let mut body = pin!(body);
    let mut digest = Sha256::new();
    let mut bytes = 0;
    while let Some(chunk) =
        body.try_next().await.map_err(|_| Denied::invalid("body", "it was cut short", "send it again"))?
    {
        bytes += chunk.len() as u64;
        check_room(app, bytes)?;
        digest.update(&chunk);
        file.write_all(&chunk).await?;
    }
    file.flush().await?;

    let content =
        Content { file: format!("{id}.{}", Uuid::new_v4().simple()), digest: hex::encode(digest.finalize()), bytes };
    draft.persist(folder.join(&content.file)).map_err(io::Error::from)?;
    app.blobs.publish(&blob_key(&content)).await?;
    match replace_content(app, id, content.clone()).await {
        Ok(replaced) => remove_content(app, replaced.as_ref()).await,
        // The record may have been committed, and only its answer lost.
        Err(error @ Error::Unavailable(_)) => Err(error),
        Err(error) => remove_content(app, Some(&content)).await.and(Err(error)),
    }
}

pub async fn download(app: &App, id: ObjectId, token: &str) -> Result<Blob> {
    let blob = match signed(app, id, Transfer::Download, token).await? {
        Object { state: ObjectState::ReadOnly, content: Some(content), .. } => {
            app.blobs.open(&blob_key(&content), 0).await?
        }
        _ => None,
    };
    Ok(blob.ok_or(Denied::NotFound("object"))?)
}

/// Removes the bytes of the next objects whose time has come. They count as deleted already.
pub(crate) async fn remove_expired(app: &App) -> Result<()> {
    for object in objects::expired(&mut app.read(), app.now()).await? {
        remove_content(app, object.content.as_ref()).await?;
        let mut tx = app.write(Scope::Installation).await?;
        let expired = load(&mut tx, None, object.id, app.now()).await?;
        objects::update(&mut tx, &expired).await?;
        tx.commit().await?;
    }
    Ok(())
}

/// Refuses an upload that is too large, or for which the disk has no room.
pub(super) fn check_room(app: &App, bytes: u64) -> Result<(), Denied> {
    if bytes > LARGEST_OBJECT {
        return Err(Denied::TooLarge(format!("an object may hold {}", show_size(LARGEST_OBJECT))));
    }
    if app.disk_is_low() { Err(Denied::TooLarge("the server's disk is nearly full".into())) } else { Ok(()) }
}

/// Agents are installed from objects, so whoever can change one decides what other people's loops run.
async fn load_to_change(db: &mut Conn, caller: &Caller, id: ObjectId, now: Timestamp) -> Result<Object> {
    let object = load(db, Some(&caller.org), id, now).await?;
    caller.needs_to_own(objects::is_owned_by(db, id, caller.actor).await?, &format!("the object `{}`", object.name))?;
    Ok(object)
}

async fn signed(app: &App, id: ObjectId, transfer: Transfer, token: &str) -> Result<Object> {
    match app.store.cipher().open::<Timestamp>(&format!("{transfer:?} {id}"), token) {
        Ok(expires_at) if app.now() < expires_at => load(&mut app.read(), None, id, app.now()).await,
        Ok(_) => Err(Denied::Forbidden("the URL has expired".into()).into()),
        Err(_) => Err(Denied::Forbidden("the URL's signature is wrong".into()).into()),
    }
}

/// Gives the content that the object had before.
async fn replace_content(app: &App, id: ObjectId, content: Content) -> Result<Option<Content>> {
    let mut tx = app.write(Scope::Installation).await?;
    let mut object = still_uploading(load(&mut tx, None, id, app.now()).await?)?;
    let replaced = object.content.replace(content);
    objects::update(&mut tx, &object).await?;
    tx.commit().await?;
    Ok(replaced)
}

async fn remove_content(app: &App, content: Option<&Content>) -> Result<()> {
    let Some(content) = content else { return Ok(()) };
    Ok(app.blobs.remove(&blob_key(content)).await?)
}

async fn load(db: &mut Conn, org: Option<&str>, id: ObjectId, now: Timestamp) -> Result<Object> {
    Ok(objects::find(db, org, id).await?.ok_or(Denied::NotFound("object"))?.as_of(now))
}

fn still_uploading(object: Object) -> Result<Object, Denied> {
    match object.state {
        ObjectState::Uploading => Ok(object),
        ObjectState::ReadOnly => Err(Denied::Conflict("the object is already complete".into())),
        ObjectState::Deleted => Err(Denied::Conflict("the object has been deleted".into())),
    }
}

fn blob_key(content: &Content) -> String {
    format!("objects/{}", content.file)
}
