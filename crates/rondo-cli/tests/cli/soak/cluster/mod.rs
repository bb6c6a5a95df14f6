//! The campaign against two servers and three workers, each of which is killed, frozen and cut off in turn.

mod faults;
mod site;

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use self::{
    faults::{Fault, Length, Process},
    site::{LEASE_SECONDS, SoakCluster},
};
use super::{
    Campaign, Plan,
    kinds::Kind,
    orders::{Order, UnderWay},
    provider::Provider,
    text,
};
use crate::support::{Project, patience};

/// A worker that misses its renewals for this long still has its lease.
const WITHIN_A_LEASE: SignedDuration = SignedDuration::from_secs(1);
const BEYOND_A_LEASE: SignedDuration = SignedDuration::from_secs(LEASE_SECONDS + 1);
/// A frozen leader is replaced after 15 seconds.
const BEYOND_A_LEADERS_SILENCE: SignedDuration = SignedDuration::from_secs(16);
/// The steps that are taken as a long fault begins, and again once the cluster has noticed it.
const STEPS_IN_A_FAULT: usize = 6;
/// The holders must leave slots for other runs, also while a worker is away.
const MOST_HOLDERS: usize = 4;

#[test]
fn the_promises_hold_among_faults() {
    let plan = Plan::from_env(60, 10_000);
    let provider = Provider::start(plan.seed);
    let project = plan.equip(Project::new().model(&provider.model));
    let mut campaign = Campaign::new(SoakCluster::start(project, plan), provider, plan);
    let faults = Fault::sequence(plan.faults, &mut campaign.rng);
    campaign.run(|campaign, round| {
        println!(
            "Fault {round} of {}, after {} runs: {:?}",
            plan.faults,
            campaign.acknowledged.len(),
            faults[round - 1]
        );
        campaign.go_through(faults[round - 1], round % 3 == 0);
    });
    let mut counts: BTreeMap<Fault, usize> = BTreeMap::new();
    for fault in faults {
        *counts.entry(fault).or_default() += 1;
    }
    campaign.audit(&format!("{} faults: {counts:?}", plan.faults));
}

impl Campaign<SoakCluster> {
    /// Causes a fault while agents are at work and requests are under way, and waits until the cluster is whole again.
    /// With `stops_holders`, a long fault stops those agents, and otherwise they must go on elsewhere.
    fn go_through(&mut self, fault: Fault, stops_holders: bool) {
        let (in_use, entry) = match fault.process() {
            Some(Process::Server(harmed)) => (1 - harmed, harmed),
            Some(Process::Worker(_)) | None => (self.rng.usize(..2), self.rng.usize(..2)),
        };
        self.site.in_use = in_use;
        let entry = self.site.servers[entry].api.clone();
        self.start_holders(fault);
        let orders = self.orders_for(fault);
        let began = latest_renewal(&self.workers());
        if let Fault::Kill(process, _) = fault {
            self.killed.push(self.site.process(process).pid());
        }

        self.is_disturbed = true;
        let under_way = if fault == Fault::StopPostgres(Length::Long) {
            // A server waits two leases for its database before it answers 503, which gives this fault its length.
            self.site.cause(fault);
            let under_way = UnderWay::start(orders, &entry);
            under_way.until_tried(&entry);
            under_way
        } else {
            let under_way = self.start_before_fault(orders, &entry);
            self.site.cause(fault);
            under_way
        };
        if fault.lets_the_campaign_go_on() {
            if stops_holders {
                self.stop(self.latest(Kind::Holder));
            }
            (0..STEPS_IN_A_FAULT).for_each(|_| self.step());
            self.until_noticed(fault, began);
            (0..STEPS_IN_A_FAULT).for_each(|_| self.step());
        } else if matches!(fault, Fault::Freeze(..)) {
            self.until_renewed_after(began + WITHIN_A_LEASE);
        }
        self.site.mend(fault);
        self.site.until_whole();
        self.complete(under_way);
        self.is_disturbed = false;

        self.confirm_stops();
        self.provider.holders().held.clear();
    }

    /// Most runs are over in a moment, so a fault would seldom meet an agent. This starts agents that stay at work
    /// until the fault is over, and tries to get one onto the worker that is to be harmed.
    fn start_holders(&mut self, fault: Fault) {
        let index = self.latest(Kind::Holder);
        self.confirm_stops();
        self.resume(index);
        let wanted = self.site.worker_harmed_by(fault);
        for _ in 0..MOST_HOLDERS {
            let order = self.fire_order(index);
            let mark = text(&order.request.body["inputs"], "MARK").to_owned();
            self.provider.holders().held.insert(mark.clone());
            let path = format!("/v1/runs/{}", text(&self.carry_out(order), "run_id"));
            let look = || {
                let has_called = self.provider.holders().sandboxes.contains_key(&mark);
                (has_called, self.get(&path))
            };
            let (_, run) = patience::FAILOVER.wait_until("the holder has called its model", look, |seen| seen.0);
            if wanted.as_deref().is_none_or(|name| run["worker"] == name) {
                return;
            }
        }
    }

    /// Gives the requests that are to be under way. A stop is among them only if no step can resume its loop meanwhile.
    fn orders_for(&mut self, fault: Fault) -> Vec<Order> {
        let mut orders = self.fire_and_message();
        if !fault.lets_the_campaign_go_on() {
            let index = self.choose();
            orders.extend(self.stop_order(index));
        }
        orders
    }

    /// Waits until a long fault has outlasted a lease, and the cluster has drawn its conclusions.
    fn until_noticed(&self, fault: Fault, began: Timestamp) {
        let is_frozen_server = matches!(fault, Fault::Freeze(Process::Server(_), _));
        self.until_renewed_after(began + if is_frozen_server { BEYOND_A_LEADERS_SILENCE } else { BEYOND_A_LEASE });
        match (fault, self.site.worker_harmed_by(fault)) {
            (Fault::StopTemporal, _) => {
                self.site.workers.iter().for_each(|worker| self.until_listed(&worker.name, "no_temporal"));
            }
            (Fault::CutFromTemporal(_), Some(name)) => self.until_listed(&name, "no_temporal"),
            (_, Some(name)) => {
                self.until_listed(&name, "lost");
                self.until_moved_from(&name);
            }
            (_, None) => {}
        }
    }

    /// Leases go by the database's clock, which the workers' renewals show.
    fn until_renewed_after(&self, time: Timestamp) {
        let look = || latest_renewal(&self.workers());
        patience::FAILOVER.wait_until(&format!("a lease is renewed after {time}"), look, |latest| *latest > time);
    }

    fn until_listed(&self, name: &str, status: &str) {
        let look = || self.workers();
        patience::FAILOVER.wait_until(&format!("{name} is listed as {status}"), look, |workers| {
            workers.iter().any(|worker| worker["name"] == name && worker["status"] == status)
        });
    }

    fn until_moved_from(&self, name: &str) {
        let left_behind = || {
            let page = self.get("/v1/runs?status=running&limit=100");
            page["runs"].as_array().unwrap().iter().find(|run| run["worker"] == name).cloned()
        };
        patience::FAILOVER.wait_until(&format!("the runs of {name} have moved"), left_behind, Option::is_none);
    }

    fn workers(&self) -> Vec<Value> {
        self.get("/v1/workers")["workers"].as_array().unwrap().clone()
    }
}

fn latest_renewal(workers: &[Value]) -> Timestamp {
    workers.iter().map(|worker| text(worker, "seen_at").parse::<Timestamp>().unwrap()).max().unwrap()
}
