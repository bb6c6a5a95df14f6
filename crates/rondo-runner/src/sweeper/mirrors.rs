//! Decides which mirrors, and which of their commits, are still needed.

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use anyhow::Result;
use rondo_app::{App, resources::forges::mirror_of};
use rondo_core::run::Base;
use rondo_forge::{LfsObjects, Mirror};
use rondo_store as store;

/// What must stay however old it is: the work that loops carry, what unfinished runs began from, and synced loop files.
#[derive(Default)]
struct Needed {
    mirrors: BTreeSet<PathBuf>,
    commits: BTreeSet<String>,
    /// Whether a run is fetching its base, and so has not yet recorded which mirror it needs.
    is_incomplete: bool,
}

pub(super) async fn remove_expired(app: &App) -> Result<()> {
    let age = app.settings.retention.caches;
    let mirrors = app.mirrors.list();
    if mirrors.is_empty() {
        return Ok(());
    }
    let needed = Needed::read(app).await?;
    for mirror in &mirrors {
        if !needed.mirrors.contains(&mirror.path)
            && (mirror.unused_for() >= age || has_only_archived_users(app, mirror).await?)
        {
            let is_unneeded = async {
                let needed = Needed::read(app).await?;
                Ok(!needed.is_incomplete && !needed.mirrors.contains(&mirror.path))
            };
            app.mirrors.remove(mirror, is_unneeded).await?;
        } else if !needed.is_incomplete {
            mirror.release_commits(age, &needed.commits)?;
            // An object that was added a moment ago may be on its way to a run or to a forge.
            LfsObjects::of_mirror(mirror.path.clone()).remove_unused(if needed.mirrors.contains(&mirror.path) {
                age.max(Duration::from_hours(24))
            } else {
                age
            })?;
        }
    }
    Ok(())
}

async fn has_only_archived_users(app: &App, mirror: &Mirror) -> Result<bool> {
    let users = mirror.users();
    for user in &users {
        if !store::loops::is_archived(&mut app.read(), *user).await? {
            return Ok(false);
        }
    }
    Ok(!users.is_empty())
}

impl Needed {
    async fn read(app: &App) -> Result<Self> {
        let db = &mut app.read();
        let mut needed = Self::default();
        // Runs are read before loops, because a run that finishes in between hands its work on to its loop.
        for (base, definition) in store::runs::history::bases_under_way(db).await? {
            match base {
                Some(base) => needed.add(app, &base),
                None => needed.is_incomplete |= !definition.repos.is_empty(),
            }
        }
        for state in store::loops::states_with_kept_work(db).await? {
            state.kept.iter().for_each(|kept| needed.add(app, kept));
        }
        for (project, repository) in store::loops::repositories::all(db).await? {
            let commit = repository.commit.unwrap_or_default();
            needed.add(app, &Base { commit, ..mirror_of(project, [repository.repo.as_str()]) });
        }
        Ok(needed)
    }

    fn add(&mut self, app: &App, base: &Base) {
        self.mirrors.insert(app.mirrors.path(base));
        let others = base.origin.iter().chain(base.target.iter().map(|target| &target.commit));
        self.commits.extend(others.chain([&base.commit]).cloned());
    }
}
