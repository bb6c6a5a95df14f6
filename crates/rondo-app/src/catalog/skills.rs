//! Uploading skills: an org's, which have versions, and bundles, which belong to one loop.

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use rondo_core::{
    catalog::skills::{SkillFrontMatter, UploadedSkill, built_in},
    identity::access::{Caller, Denied, KeyScope},
    ids::LoopId,
    loops::{Loop, edit::Edit},
    page::{Listing, Page},
    problem::Problem,
};
use rondo_store::{Scope, blobs::DRAFT, catalog::skills};

use super::objects::check_room;
use crate::{
    App, Error, Result,
    base::audit,
    loops,
    loops::needs,
    resources::{
        bundles,
        skill_files::{self, SkillFolder},
    },
};

/// Takes a tar archive, compressed with gzip. The same files as the latest version's make no new one.
pub async fn upload(app: &App, caller: &Caller, tgz: Bytes) -> Result<UploadedSkill> {
    caller.needs(KeyScope::Write)?;
    check_room(app, 0)?;
    let root = app.data.skills();
    let unpack = move || {
        let draft = tempfile::Builder::new().prefix(DRAFT).tempdir_in(&root)?;
        let skill = SkillFolder::unpack(MultiGzDecoder::new(&tgz[..]), &draft.path().join("skill"))?;
        skill.keep(&root).map(|()| skill)
    };
    let SkillFolder { heading, digest, .. } =
        tokio::task::spawn_blocking(unpack).await?.map_err(|error| refusal(error, "body"))?;
    skill_files::publish(app, &digest).await?;

    let SkillFrontMatter { name, description } = heading;
    let digest = format!("sha256:{digest}");
    let now = app.now();
    let mut tx = app.write(Scope::Installation).await?;
    let version = match skills::find(&mut tx, &caller.org, &name, None).await? {
        Some(latest) if latest.digest == digest => return Ok(latest),
        latest => {
            check_right_to_name(caller, &name, latest.as_ref())?;
            let is_awaited =
                latest.is_none() && needs::is_awaited_by_another(&mut tx, caller, "skill", &name, now).await?;
            caller.needs_to_own(!is_awaited, &format!("the skill `{name}`, which another's loop names"))?;
            latest.map_or(1, |latest| latest.version + 1)
        }
    };
    let uploaded_by = caller.name.clone();
    let skill = UploadedSkill {
        id: rondo_store::ids::next(),
        name,
        version,
        digest,
        description,
        uploaded_by,
        created_at: now,
    };
    skills::insert(&mut tx, &caller.org, &skill).await?;
    needs::review_org(&mut tx, &caller.org, true, now).await?;
    audit::record(&mut tx, caller, "skill.upload", format!("{}@{version}", skill.name), now).await?;
    tx.commit().await?;
    Ok(skill)
}

/// Deletes every version. The files stay, because a run may be using them.
pub async fn delete(app: &App, caller: &Caller, name: &str) -> Result<()> {
    caller.needs(KeyScope::Write)?;
    let mut tx = app.write(Scope::Installation).await?;
    let latest = skills::find(&mut tx, &caller.org, name, None).await?.ok_or(Denied::NotFound("skill"))?;
    check_right_to_name(caller, name, Some(&latest))?;
    skills::delete(&mut tx, &caller.org, name).await?;
    needs::review_org(&mut tx, &caller.org, false, app.now()).await?;
    audit::record(&mut tx, caller, "skill.delete", name, app.now()).await?;
    Ok(tx.commit().await?)
}

pub async fn list(app: &App, caller: &Caller, page: &Page) -> Result<Listing<UploadedSkill>> {
    caller.needs(KeyScope::Read)?;
    Ok(skills::list(&mut app.read(), &caller.org, page).await?)
}

/// Finds a skill that a loop which the caller has been shown names.
pub async fn find(app: &App, caller: &Caller, name: &str, version: Option<&str>) -> Result<Option<UploadedSkill>> {
    Ok(skills::find(&mut app.read(), &caller.org, name, version).await?)
}

/// Keeps some zip archives, and then makes an edit that names them as its loop's bundles.
pub async fn edit_with_bundles(
    app: &App,
    caller: &Caller,
    id: LoopId,
    zips: Vec<Vec<u8>>,
    edit: impl FnOnce(&Loop) -> Result<Edit, Denied>,
) -> Result<Loop> {
    caller.needs(KeyScope::Write)?;
    check_room(app, 0)?;
    let root = app.data.skills();
    let project = caller.project;
    let lock = app.named_lock(bundles::LOCK).await?;
    let unpack = move || {
        bundles::keep_all(&zips, project, tempfile::Builder::new().prefix(DRAFT).tempdir_in(&root)?.path(), &root)
    };
    for name in tokio::task::spawn_blocking(unpack).await?.map_err(|error| refusal(error, "bundles"))? {
        skill_files::publish(app, &name).await?;
    }
    let edited = loops::edit(app, caller, id, edit).await;
    drop(lock);
    bundles::remove_unused(app, project).await.and(edited)
}

/// Loops name a skill, so whoever can replace it, or take a built-in one's name, decides what they do.
fn check_right_to_name(caller: &Caller, name: &str, latest: Option<&UploadedSkill>) -> Result<(), Denied> {
    let is_own = latest.map_or(built_in(name).is_none(), |latest| latest.uploaded_by == caller.name);
    caller.needs_to_own(is_own, &format!("the skill `{name}`"))
}

/// A problem with an archive is its sender's to mend.
fn refusal(error: anyhow::Error, key: &str) -> Error {
    error.downcast::<Problem>().map_or_else(Error::from, |problem| Denied::from(problem.at_key(key)).into())
}
