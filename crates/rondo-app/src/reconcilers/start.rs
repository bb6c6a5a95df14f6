//! Starts a server's reconcilers.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use jiff::Timestamp;
use rondo_store as store;

use super::{
    cluster, follower,
    harness::{spawn, spawn_unhurried},
    jobs::BackgroundJobs,
    notifier, poller, reaper, replier, scheduler, trust_checker,
};
use crate::{
    App, Wakeup,
    budget::backoffs,
    cluster::handover::Handover,
    fan_out, repository,
    runs::{queue, todos},
    steering,
};

/// Clears what the last server left behind. It comes before any run is resumed, so that a failure here interrupts none.
pub async fn prepare(app: &App) -> anyhow::Result<()> {
    backoffs::retry_rejected_keys(app).await?;
    app.data.remove_drafts(app.store.is_shared()).await?;
    Ok(())
}

/// With a `handover`, this is one of any number of servers, and workers take its runs. Without, the runner of this
/// process takes them.
///
/// Every server runs the reconcilers that only write to the database, whose locks keep them from doing anything twice.
/// Only the leader runs those that talk to forges and channels.
pub fn start(app: &App, handover: Option<Arc<dyn Handover>>) {
    let is_leader = Arc::new(AtomicBool::new(handover.is_none()));

    // Runs that start would take the processors from the slots that are being claimed, so the queue waits for that.
    let claiming = Arc::new(tokio::sync::Mutex::new(()));
    let schedulers_lock = claiming.clone();
    spawn(app, "scheduler", Some(Wakeup::Runs), move |app| {
        let claiming = schedulers_lock.clone();
        async move {
            let _claiming = claiming.lock().await;
            scheduler::process_due(&app).await
        }
    });
    spawn(app, "queue", Some(Wakeup::Runs), move |app| {
        let claiming = claiming.clone();
        async move {
            drop(claiming.lock().await);
            queue::start_queued(&app).await?;
            Ok(store::runs::queue::next_ready(&mut app.read(), app.now()).await?)
        }
    });
    if let Some(handover) = handover {
        cluster::start(app, handover, is_leader.clone());
    }
    spawn(app, "fan-out", Some(Wakeup::Outside), async |app| Ok(fan_out::next_batch(&app).await?.then(|| app.now())));
    spawn(app, "steering", None, async |app| {
        steering::messages::take_up_all_stranded(&app).await?;
        steering::approvals::process_due(&app).await?;
        Ok(None)
    });
    spawn_unhurried(app, "retention", None, async |app| reaper::trim_loops(&app).await.map(|()| None));

    let outside = Some(Wakeup::Outside);
    spawn_in_leader(app, "notifier", outside, &is_leader, notifier::send_due);
    spawn_in_leader(app, "replier", outside, &is_leader, replier::send_due);
    spawn_in_leader(app, "poller", outside, &is_leader, poller::poll_due);
    spawn_in_leader(app, "trust-checker", outside, &is_leader, trust_checker::check_due);
    spawn_in_leader(app, "follower", outside, &is_leader, follower::follow_due);
    spawn_in_leader(app, "syncer", outside, &is_leader, sync_due);
    spawn_in_leader(app, "lister", None, &is_leader, async |app, _| {
        Ok(todos::list_earlier(&app).await?.then(|| app.now()))
    });
    spawn_in_leader(app, "reaper", None, &is_leader, async |app, _| {
        Ok(reaper::expire_by_age(&app).await?.then(|| app.now()))
    });
}

fn spawn_in_leader<Pass>(
    app: &App,
    name: &'static str,
    wakeup: Option<Wakeup>,
    is_leader: &Arc<AtomicBool>,
    pass: impl Fn(App, BackgroundJobs) -> Pass + Send + 'static,
) where
    Pass: Future<Output = anyhow::Result<Option<Timestamp>>> + Send + 'static,
{
    let is_leader = is_leader.clone();
    let jobs = BackgroundJobs::default();
    spawn(app, name, wakeup, move |app| {
        let pass = is_leader.load(Relaxed).then(|| pass(app, jobs.clone()));
        async move {
            match pass {
                Some(pass) => pass.await,
                None => Ok(None),
            }
        }
    });
}

async fn sync_due(app: App, jobs: BackgroundJobs) -> anyhow::Result<Option<Timestamp>> {
    for (project, repo) in store::loops::repositories::due(&mut app.read(), app.now()).await? {
        let own = app.clone();
        // The jobs of a project have one name, so its repositories take turns.
        let job = async move { Ok::<_, anyhow::Error>(repository::sync::sync(&own, project, &repo, false).await?) };
        jobs.start(&app, project, "sync".into(), job);
    }
    Ok(None)
}
