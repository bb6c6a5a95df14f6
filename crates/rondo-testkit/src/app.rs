//! An application for one test, and single passes of its reconcilers.

use std::{ops::Deref, sync::Arc};

use rondo_app::{
    App, Options, fan_out, fires,
    identity::{keys, orgs},
    notices::inbox,
    reconcilers::scheduler,
    runs::queue,
};
use rondo_core::{identity::access::Caller, ids::RunId, outcome::Ending, page::Page};
use rondo_store as store;

use crate::{
    clock::{TestClock, at},
    installation::{Database, Installation},
};

/// It can be passed wherever a use case takes the [`App`]. A clone is the same application.
#[derive(Clone)]
pub struct TestApp {
    pub app: App,
    pub clock: TestClock,
    /// The admin of the operator's org, with every scope.
    pub admin: Caller,
    /// The admin's API key.
    pub admin_token: String,
    installation: Arc<Installation>,
}

impl TestApp {
    /// Opens a new installation with [`Installation::options`], and makes the operator's org in it.
    pub async fn open(database: Database) -> Self {
        let installation = Installation::new(database);
        let app = installation.open(installation.options()).await;
        let mut admin_token = String::new();
        let bootstrapped = orgs::bootstrap(&app, |token| {
            admin_token.clone_from(&token.0);
            Ok(())
        });
        bootstrapped.await.expect("the operator's org should be made");
        let token = keys::Token(admin_token);
        let admin = keys::authenticate(&app, &token).await.expect("keys should be readable");
        Self {
            app,
            clock: installation.clock.clone(),
            admin: admin.expect("the first key should be valid"),
            admin_token: token.0,
            installation: Arc::new(installation),
        }
    }

    /// Opens the same installation with connections and memory of its own, as a restarted or second server would.
    pub async fn reopen(&self) -> Self {
        self.reopen_with(|_| {}).await
    }

    /// Does what [`Self::reopen`] does, with changes to [`Installation::options`].
    pub async fn reopen_with(&self, change: impl FnOnce(&mut Options)) -> Self {
        let mut options = self.installation.options();
        change(&mut options);
        Self { app: self.installation.open(options).await, ..self.clone() }
    }

    /// Does what [`Installation::execute`] does, for a test that needs a row which no use case would write.
    pub async fn execute(&self, sql: &str) -> u64 {
        self.installation.execute(sql).await
    }

    /// Moves the clock to a time that [`at`] reads.
    pub fn move_to(&self, time: &str) {
        self.clock.set(at(time));
    }

    /// Runs one pass of the scheduler.
    pub async fn schedule(&self) {
        scheduler::process_due(self).await.expect("the scheduler should pass");
        // The scheduler only logs a loop's error and leaves the loop due, so trying again brings that error out.
        let still_due = store::loops::due(&mut self.read(), self.now()).await.expect("loops should be readable");
        for (project, id) in still_due {
            fires::process_due(self, project, &[id]).await.expect("every loop should be schedulable");
        }
    }

    /// Runs one pass of the queue.
    pub async fn start_queued(&self) {
        queue::start_queued(self).await.expect("the queue should pass");
    }

    /// Fires the loops that wait for the stored events.
    pub async fn fan_out(&self) {
        while fan_out::next_batch(self).await.expect("the fan-out should pass") {}
    }

    /// Runs the scheduler and then the queue, and gives the runs that are then running, oldest first.
    pub async fn tick(&self) -> Vec<RunId> {
        self.schedule().await;
        self.start_queued().await;
        self.running().await.into_iter().map(|(run, _)| run).collect()
    }

    /// Moves the clock, and then does what [`Self::tick`] does.
    pub async fn tick_at(&self, time: &str) -> Vec<RunId> {
        self.move_to(time);
        self.tick().await
    }

    /// Lists the running runs, oldest first, each with the ending that it has been told to come to.
    pub async fn running(&self) -> Vec<(RunId, Option<Ending>)> {
        let mut running = store::runs::running(&mut self.read()).await.expect("runs should be readable");
        running.sort_by_key(|(run, _)| *run);
        running
    }

    /// Lists the topics of the unread notices in the admin's inbox, oldest first.
    pub async fn inbox(&self) -> Vec<String> {
        let notices = inbox::list(self, &self.admin, true, &Page::first(100)).await;
        let notices = notices.expect("the inbox should be readable").items;
        notices.iter().rev().map(|listed| listed.notice.topic.to_string()).collect()
    }
}

impl Deref for TestApp {
    type Target = App;

    fn deref(&self) -> &App {
        &self.app
    }
}
