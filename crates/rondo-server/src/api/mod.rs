//! Rondo's own API, below `/v1`. Each file holds the routes and the handlers of one area.

mod catalog;
mod contexts;
mod events;
mod findings;
pub(crate) mod fires;
mod identity;
pub(crate) mod loops;
mod notices;
mod orgs;
pub(crate) mod rehearsals;
mod repository;
mod runs;
mod secret_shares;
mod skills;
mod steering;
mod transcript;
mod workers;

use crate::routes::Routes;

pub(crate) fn add_to(routes: &mut Routes) {
    loops::add_to(routes);
    fires::add_to(routes);
    rehearsals::add_to(routes);
    repository::add_to(routes);
    runs::add_to(routes);
    steering::add_to(routes);
    transcript::add_to(routes);
    events::add_to(routes);
    notices::add_to(routes);
    catalog::add_to(routes);
    skills::add_to(routes);
    orgs::add_to(routes);
    secret_shares::add_to(routes);
    contexts::add_to(routes);
    findings::add_to(routes);
    identity::add_to(routes);
    workers::add_to(routes);
}
