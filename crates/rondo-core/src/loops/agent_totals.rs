//! What each agent and model has done for a loop, and what that has cost. The serialised names are public.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    definition::{AgentConfig, Definition, StageKind},
    money::Usd,
    run::{Candidate, Payer, Spend, progress::Progress, wording},
};

/// What one agent with one model has done in one run. It is stored as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentShare {
    pub agent: String,
    pub model: Option<String>,
    pub has_won: bool,
    /// The cost of its own calls, without the reviewer's. It is `None` if its model has no price.
    pub usd: Option<Usd>,
}

/// What one agent with one model has done in all of a loop's finished runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AgentTotals {
    pub agent: String,
    pub model: Option<String>,
    /// The number of runs that it has worked in.
    pub runs: u64,
    /// The number of runs in which it was the best candidate, or had no rival and led to an accepted result.
    pub wins: u64,
    /// The number of merged pull requests that hold the work of one of its wins.
    pub merges: u64,
    /// What it has cost, in the runs that it lost too. It is null if its model has no price.
    pub usd: Option<Usd>,
    pub usd_per_merged: Option<Usd>,
}

impl AgentShare {
    /// Lists the agents that have worked in a finished run. Plain commands and the reviewer are left out.
    pub fn of_run(
        definition: &Definition,
        progress: &Progress,
        candidates: &[Candidate],
        spent: &[(Payer, Spend)],
    ) -> Vec<Self> {
        let cost = |stage: usize, candidate| {
            Payer::total(spent, |payer| *payer == Payer { stage: stage as u64, candidate, is_reviewer: false }).usd
        };
        let mut shares = Vec::new();
        for Candidate { number, progress: own, .. } in candidates.iter().filter(|it| it.progress.attempts > 0) {
            if let Some(agent) = own.agent_of(own.stage, definition) {
                let share = Self::find(&mut shares, &agent.config, false);
                share.has_won |= progress.is_won_by(own);
                share.add(cost(own.stage, Some(*number)));
            }
        }
        // An agent that has competed wins or loses by that, whatever it did in other stages.
        let is_accepted = progress.has_passed() || wording::has_accepted_result(progress);
        for (position, stage) in definition.stages.iter().enumerate() {
            let has_worked = stage.kind == StageKind::Agent && progress.attempts_in(position) > 0;
            if let Some(agent) = progress.agent_of(position, definition).filter(|_| has_worked) {
                Self::find(&mut shares, &agent.config, is_accepted).add(cost(position, None));
            }
        }
        shares
    }

    /// Finds an agent's share, or adds one with no cost.
    fn find<'a>(shares: &'a mut Vec<Self>, config: &AgentConfig, has_won: bool) -> &'a mut Self {
        let new = Self { agent: config.name(), model: config.model().map(str::to_owned), has_won, usd: Some(Usd(0)) };
        let position = shares.iter().position(|share| share.agent == new.agent && share.model == new.model);
        let position = position.unwrap_or_else(|| {
            shares.push(new);
            shares.len() - 1
        });
        &mut shares[position]
    }

    fn add(&mut self, more: Option<Usd>) {
        self.usd = self.usd.zip(more).map(|(sum, more)| sum + more);
    }
}
