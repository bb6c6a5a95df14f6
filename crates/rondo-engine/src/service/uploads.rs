//! The bytes that users upload: objects and skills. A file is whole and synced before a record names it.

use std::{collections::HashSet, fs, io, pin::pin};

use anyhow::{Result, bail};
use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use futures_util::{Stream, TryStreamExt};
use rondo_core::{
    access::{Caller, Denied, KeyScope},
    definition::SkillRef,
    edit::Edit,
    ids::{LoopId, ObjectId, ProjectId},
    loops::Loop,
    problem::Problem,
    registry::{Content, Object, ObjectState},
    units::{GIB, show_size},
};
use rondo_store::{Blob, DRAFT, Transfer, UploadedSkill, Writing, is_cut_off};
use sha2::{Digest, Sha256};
use tokio::io::{AsyncWriteExt, BufWriter};
use uuid::Uuid;

use super::Service;
use crate::{
    bundles,
    skills::{Bundle, packed},
};

/// The turn that is held from when a bundle is kept until a loop names it.
const BUNDLES: &str = "bundles";
const LARGEST_OBJECT: u64 = 4 * GIB;

impl Service {
    /// `announced` is the body's length, where the sender has told it.
    pub async fn upload_object(
        &self,
        id: ObjectId,
        token: &str,
        announced: u64,
        body: impl Stream<Item = io::Result<Bytes>>,
    ) -> Result<()> {
        self.store().signed_object(id, Transfer::Upload, token, self.now()).await?;
        let folder = self.engine.blobs.path("objects");
        let mut body = pin!(body);
        self.check_room(announced)?;
        let (file, draft) = tempfile::Builder::new().prefix(DRAFT).tempfile_in(&folder)?.into_parts();
        let mut file = BufWriter::with_capacity(1 << 18, tokio::fs::File::from(file));
        let mut digest = Sha256::new();
        let mut bytes = 0;
        while let Some(chunk) =
            body.try_next().await.map_err(|_| Denied::invalid("body", "it was cut short", "send it again"))?
        {
            bytes += chunk.len() as u64;
            self.check_room(bytes)?;
            digest.update(&chunk);
            file.write_all(&chunk).await?;
        }
        file.flush().await?;

        let content = Content {
            file: format!("{id}.{}", Uuid::new_v4().simple()),
            digest: hex::encode(digest.finalize()),
            bytes,
        };
        draft.persist(folder.join(&content.file))?;
        self.engine.blobs.publish(&key_of(&content)).await?;
        match self.store().fill_object(id, content.clone(), self.now()).await {
            Ok(replaced) => self.remove_content(replaced.as_ref()).await,
            // The record may have been committed, and only its answer lost.
            Err(error) if is_cut_off(&error) => Err(error),
            Err(error) => self.remove_content(Some(&content)).await.and(Err(error)),
        }
    }

    pub async fn object_bytes(&self, id: ObjectId, token: &str) -> Result<Blob> {
        match self.store().signed_object(id, Transfer::Download, token, self.now()).await? {
            Object { state: ObjectState::ReadOnly, content: Some(content), .. } => {
                Ok(self.engine.blobs.open(&key_of(&content), 0).await?.ok_or(Denied::NotFound("object"))?)
            }
            _ => bail!(Denied::NotFound("object")),
        }
    }

    pub async fn delete_object(&self, writing: &Writing, id: ObjectId) -> Result<Object> {
        let deleted = self.store().delete_object(writing, id).await?;
        self.remove_content(deleted.content.as_ref()).await.map(|()| deleted)
    }

    /// Takes a tar archive, compressed with gzip.
    pub async fn upload_skill(&self, caller: &Caller, tgz: Bytes) -> Result<UploadedSkill> {
        caller.needs(KeyScope::Write)?;
        self.check_room(0)?;
        let root = self.engine.skills();
        let keep = move || {
            let draft = tempfile::Builder::new().prefix(DRAFT).tempdir_in(&root)?;
            let bundle = Bundle::unpack(MultiGzDecoder::new(&tgz[..]), &draft.path().join("skill"))?;
            bundle.keep(&root).map(|()| bundle)
        };

        let Bundle { heading, digest, .. } =
            tokio::task::spawn_blocking(keep).await?.map_err(|error| refusal(error, "body"))?;
        self.engine.publish_skill(&digest).await?;
        self.store().add_skill(caller, heading, &digest, self.now()).await
    }

    /// Keeps the archives, for an edit that names them as its loop's bundles.
    pub async fn edit_with_bundles(
        &self,
        caller: &Caller,
        id: LoopId,
        zips: Vec<Vec<u8>>,
        edit: impl FnOnce(&Loop) -> Result<Edit, Denied>,
    ) -> Result<Loop> {
        caller.needs(KeyScope::Write)?;
        self.check_room(0)?;
        let root = self.engine.skills();
        let project = caller.project;
        let turn = self.turn(BUNDLES).await?;
        let keep = move || {
            bundles::keep_all(&zips, project, tempfile::Builder::new().prefix(DRAFT).tempdir_in(&root)?.path(), &root)
        };
        for name in tokio::task::spawn_blocking(keep).await?.map_err(|error| refusal(error, "bundles"))? {
            self.engine.publish_skill(&name).await?;
        }
        let edited = self.edit_loop(caller, id, edit).await;
        drop(turn);
        self.release_bundles(project).await.and(edited)
    }

    /// Removes those that no loop and no unfinished run names.
    pub(super) async fn release_bundles(&self, project: ProjectId) -> Result<()> {
        let _turn = self.turn(BUNDLES).await?;
        let naming = self.store().definitions_with(project, "@bundle:").await?;
        let folder = |skill: &SkillRef| match skill {
            SkillRef::Bundle { digest, .. } => Some(bundles::folder_name(project, digest)),
            SkillRef::Repository { .. } | SkillRef::Named { .. } | SkillRef::Published { .. } => None,
        };
        let named: HashSet<String> = naming.iter().flat_map(|it| &it.equipment.skills).filter_map(folder).collect();
        let is_spare = |name: &str| name.starts_with(&bundles::folder_name(project, "")) && !named.contains(name);
        for key in self.engine.blobs.list(&packed("")).await? {
            if key.strip_prefix(&packed("")).is_some_and(is_spare) {
                self.engine.blobs.remove(&key).await?;
            }
        }
        for entry in fs::read_dir(self.engine.skills())?.flatten() {
            if is_spare(&entry.file_name().to_string_lossy()) {
                // A folder that is half removed must not keep its name.
                let draft = self.engine.skills().join(format!("{DRAFT}{}", Uuid::new_v4()));
                fs::rename(entry.path(), &draft)?;
                rondo_sandbox::remove_tree(&draft).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn expire_objects(&self) -> Result<()> {
        for object in self.store().expired_objects(self.now()).await? {
            self.remove_content(object.content.as_ref()).await?;
            self.store().record_expiry(object.id, self.now()).await?;
        }
        Ok(())
    }

    fn check_room(&self, bytes: u64) -> Result<(), Denied> {
        match bytes {
            _ if bytes > LARGEST_OBJECT => {
                Err(Denied::TooLarge(format!("an object may hold {}", show_size(LARGEST_OBJECT))))
            }
            _ if self.engine.disk_is_low() => Err(Denied::TooLarge("the server's disk is nearly full".into())),
            _ => Ok(()),
        }
    }

    async fn remove_content(&self, content: Option<&Content>) -> Result<()> {
        let Some(content) = content else { return Ok(()) };
        self.engine.blobs.remove(&key_of(content)).await
    }
}

fn key_of(content: &Content) -> String {
    format!("objects/{}", content.file)
}

fn refusal(error: anyhow::Error, key: &str) -> anyhow::Error {
    match error.downcast::<Problem>() {
        Ok(problem) => Denied::from(problem.at_key(key)).into(),
        Err(error) => error,
    }
}
