//! Runs the agent and the reviewer, with their prompts, tools and budgets.

mod attempt;
mod choice;
mod dialogue;
mod ledger;
mod messages;
mod prompt;
mod review;
mod role;
mod servers;
mod turn;

pub(crate) use self::{
    attempt::attempt, choice::choose, messages::take_for_candidates, review::review, servers::make_held_writes,
};
