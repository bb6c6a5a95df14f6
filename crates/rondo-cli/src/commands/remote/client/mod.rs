//! The client of a server's API, with which every remote command makes its requests.

mod answer;
mod http;
mod lookup;

pub(super) use self::{
    answer::Answer,
    http::{Client, FULL_PAGE, is_conflict, is_not_found, is_unauthorized, problems_of, refusal_of, send},
    lookup::only_waiting,
};
