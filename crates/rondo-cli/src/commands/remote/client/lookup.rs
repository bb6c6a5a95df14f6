//! Finds the loop or the run that an argument names.

use anyhow::{Result, bail};
use rondo_api::{LoopQuery, LoopView, RunList, RunQuery};
use rondo_core::{
    ids::{LoopId, RunId},
    loops::naming,
    problem::Problem,
    run::{Run, RunStatus},
};

use super::{
    answer::Answer,
    http::{Client, is_not_found},
};

impl Client {
    /// Lists the loops that a name fits. Those on different repositories may share one.
    pub(crate) async fn loops_named(&self, name: &str) -> Result<Vec<Answer<LoopView>>> {
        self.all_where("loops", &LoopQuery { name: Some(name.to_owned()) }).await
    }

    /// Gives the id of the loop that has this name or id.
    pub(crate) async fn loop_id(&self, name: &str) -> Result<String> {
        if let Ok(id) = name.parse::<LoopId>() {
            return Ok(id.to_string());
        }
        let mut found = self.loops_named(name).await?;
        if found.len() > 1 {
            let loops = found.iter().map(Answer::read).collect::<Result<Vec<LoopView>>>()?;
            let repositories: Vec<String> = loops.into_iter().filter_map(|loop_| loop_.repository).collect();
            bail!(naming::ambiguous(name, &repositories));
        }
        let remedy = match name.ends_with(".md") {
            true => "give the loop's name, and not its file; `rondo ls` lists the names",
            false => "`rondo ls` lists the loops, and `rondo apply FILE` makes one",
        };
        found.pop().ok_or_else(|| Problem::new(format!("there is no loop `{name}`"), remedy))?.id()
    }

    /// Tells whether the server has answered that it has no loop of this name, or no run of this id.
    pub(crate) async fn lacks(&self, name: &str) -> bool {
        match name.parse::<RunId>() {
            // Someone with a key of their own must not get more from the data folder than that key would give.
            _ if std::env::var_os("RONDO_KEY").is_some() => false,
            Ok(id) => self.get::<Run>(&format!("/runs/{id}")).await.is_err_and(|error| is_not_found(&error)),
            Err(_) => self.loops_named(name).await.is_ok_and(|found| found.is_empty()),
        }
    }

    /// Gives the path of the loop that has this name or id.
    pub(crate) async fn loop_path(&self, name: &str) -> Result<String> {
        Ok(format!("/loops/{}", self.loop_id(name).await?))
    }

    /// Finds a run as [`Self::find_run`] does, but takes a loop's run that waits for approval first. If several do, it
    /// is not clear which is meant.
    pub(crate) async fn find_waiting_run(&self, name: &str) -> Result<Answer<Run>> {
        let run = self.find_run(name).await?;
        let Run { id, loop_id, .. } = run.read()?;
        if name.parse::<RunId>() == Ok(id) {
            return Ok(run);
        }
        let query = RunQuery { loop_id: Some(loop_id.to_string()), status: Some(RunStatus::Waiting) };
        let waiting = self.get_with::<RunList>("/runs?limit=2", &query).await?.items("runs")?;
        Ok(only_waiting(name, waiting)?.unwrap_or(run))
    }

    /// Finds a run by its id. Given a loop's name or id, it finds that loop's live run, or else its latest.
    pub(crate) async fn find_run(&self, name: &str) -> Result<Answer<Run>> {
        if let Ok(id) = name.parse::<RunId>()
            && let Ok(run) = self.get(&format!("/runs/{id}")).await
        {
            return Ok(run);
        }
        let loop_id = self.loop_id(name).await?;
        for status in [Some(RunStatus::Running), None] {
            let query = RunQuery { loop_id: Some(loop_id.clone()), status };
            let page = self.get_with::<RunList>("/runs?limit=1", &query).await;
            if page.as_ref().is_err_and(is_not_found) {
                let remedy = "`rondo ls` lists the loops, and `rondo runs LOOP` a loop's runs";
                bail!(Problem::new(format!("there is no run or loop `{name}`"), remedy));
            }
            if let Some(run) = page?.items("runs")?.pop() {
                return Ok(run);
            }
        }
        let remedy = format!(
            "wait for its trigger, or start one by hand with `rondo fire {name}`; `rondo why {name}` lists the fires so far"
        );
        bail!(Problem::new(format!("`{name}` has no run yet"), remedy))
    }
}

/// Gives the one waiting run for which a loop's name can stand. With several, a guess could approve the wrong result.
pub(crate) fn only_waiting<T>(name: &str, mut waiting: Vec<T>) -> Result<Option<T>> {
    if waiting.len() > 1 {
        let remedy = format!("give an id from `rondo runs {name}`");
        bail!(Problem::new(format!("several runs of `{name}` wait for approval"), remedy));
    }
    Ok(waiting.pop())
}
