//! The campaign against one server on SQLite, which is killed, whose clock jumps, and whose disk fills.

mod faults;

use std::path::PathBuf;

use self::faults::{Disk, set_clock, with_movable_clock};
use super::{Campaign, Plan, Site, orders::UnderWay, provider::Provider};
use crate::support::{
    Project, Running, patience,
    server::{Api, Server},
};

const FIRES_ON_A_FULL_DISK: usize = 8;

#[test]
fn the_promises_hold_among_faults() {
    let plan = Plan::from_env(120, 30_000);
    let provider = Provider::start(plan.seed);
    let project = with_movable_clock(Project::new().model(&provider.model)).with_patience(patience::FLOOD);
    let disk = Disk::below(&project.path("data"));
    let server = Server::on(None, plan.equip(project), &["--capacity", "4", "--keep-runs", &plan.kept_runs()]);
    let mut campaign = Campaign::new(server, provider, plan);
    campaign.run(|campaign, round| {
        set_clock(&campaign.site.project, campaign.rng.u32(..2 * 86_400));
        if round % 2 == 0 {
            campaign.fire_on_a_full_disk(&disk);
        }
        campaign.decide();
        campaign.kill_during_requests();
    });
    let faults = format!("{} kills and clock jumps, {} full disks", plan.faults, campaign.counts.full_disks);
    campaign.audit(&faults);
    campaign.site.kill();
    drop(disk);
}

impl Site for Server {
    /// An idle server has its database, its listener, its log and little else open.
    const MOST_DESCRIPTORS: usize = 40;

    fn project(&self) -> &Project {
        &self.project
    }

    fn api(&self) -> &Api {
        self
    }

    fn processes(&self) -> Vec<(&Running, PathBuf)> {
        vec![(&self.process, self.project.path("data"))]
    }
}

impl Campaign<Server> {
    fn fire_on_a_full_disk(&mut self, disk: &Disk) {
        if !disk.fill() {
            return;
        }
        let mut orders = Vec::new();
        for _ in 0..FIRES_ON_A_FULL_DISK {
            let index = self.choose();
            orders.push(self.fire_order(index));
        }
        let under_way = UnderWay::start(orders, self.site.api());
        under_way.until_tried(self.site.api());
        disk.free();
        self.counts.full_disks += 1;
        self.complete(under_way);
    }

    fn kill_during_requests(&mut self) {
        let orders = self.fire_and_message();
        let api = self.site.api().clone();
        let under_way = self.start_before_fault(orders, &api);
        self.killed.push(self.site.process.pid());
        self.site.restart();
        self.complete(under_way);
    }
}
