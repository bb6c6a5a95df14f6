//! The processes and the services of the campaign's cluster, and how each fault is caused and mended.

use std::path::PathBuf;

use rustix::process::Signal;

use super::faults::{Fault, Process};
use crate::{
    soak::{
        Plan, Site,
        leaks::names_in,
        requests::{Answer, Request},
    },
    support::{
        KEY, Project, Running,
        cluster::{Cluster, ClusterServer, Worker},
        patience,
        relay::Relay,
        server::Api,
        services::{Installation, Postgres, Temporal},
    },
};

pub const LEASE_SECONDS: i64 = 5;
const SERVERS: usize = 2;
const WORKERS: usize = 3;

/// Lists the rows that must be closed once every run has finished and every worker is back.
const OPEN_ROWS: &str = "
    SELECT 'the call ' || id || ' of the run ' || run_id || ' is open' FROM model_calls WHERE state = 'open'
    UNION ALL SELECT 'the tally ' || period || ' has a reservation' FROM tallies
        WHERE open_calls <> 0 OR reserved_tokens <> 0 OR reserved_usd <> 0
    UNION ALL SELECT 'the run ' || run_id || ' has an orphan on ' || worker FROM orphans
    UNION ALL SELECT 'the run ' || id || ' is held by ' || worker FROM runs WHERE worker IS NOT NULL";

pub struct SoakCluster {
    pub servers: [ClusterServer; SERVERS],
    pub workers: [Worker; WORKERS],
    /// The index of the server that the campaign talks to.
    pub in_use: usize,
    /// The relays of the servers, and then those of the workers.
    relays: Vec<Relays>,
    cluster: Cluster,
    postgres: Postgres,
    temporal: Temporal,
}

/// One process's own ways to the services, so that it alone can be cut off.
struct Relays {
    postgres: Relay,
    temporal: Relay,
}

impl SoakCluster {
    pub(in crate::soak) fn start(project: Project, plan: Plan) -> Self {
        // The other tests do without vacuuming, but a long campaign leaves many dead rows.
        let postgres = Postgres::after(|_| "-c autovacuum=on");
        let temporal = Temporal::start();
        let installation = Installation::on(&postgres, &temporal);
        let mut relays = Vec::new();
        let mut flags = Vec::new();
        for _ in 0..SERVERS + WORKERS {
            let own = Relays { postgres: Relay::to(postgres.0.port), temporal: Relay::to(temporal.0.port) };
            let database = format!("postgres://rondo@{}/{}", own.postgres.address(), installation.name);
            flags.push(format!("--database {database} --temporal {}", own.temporal.address()));
            relays.push(own);
        }
        let mut cluster = Cluster::on(installation, project);
        let servers: [ClusterServer; SERVERS] = std::array::from_fn(|index| {
            cluster.server_with(&format!("{} --keep-runs {}", flags[index], plan.kept_runs()))
        });
        let workers: [Worker; WORKERS] = std::array::from_fn(|index| {
            cluster.worker(&format!("{} --lease {LEASE_SECONDS}s --checkpoint 1s --capacity 4", flags[SERVERS + index]))
        });
        Self { servers, workers, in_use: 0, relays, cluster, postgres, temporal }
    }

    pub fn cause(&mut self, fault: Fault) {
        match fault {
            Fault::Kill(process, _) => self.process(process).kill(),
            Fault::Freeze(process, _) => self.process(process).signal(Signal::STOP),
            Fault::CutFromPostgres(process) => self.relays_of(process).postgres.cut(),
            Fault::CutFromTemporal(process) => self.relays_of(process).temporal.cut(),
            // The relays go too, since a service that is down refuses a connection, and does not take and close it.
            Fault::StopPostgres(_) => {
                self.postgres.0.stop();
                self.relays.iter_mut().for_each(|relays| relays.postgres.cut());
            }
            Fault::StopTemporal => {
                self.temporal.0.stop();
                self.relays.iter_mut().for_each(|relays| relays.temporal.cut());
            }
        }
    }

    pub fn mend(&mut self, fault: Fault) {
        match fault {
            Fault::Kill(Process::Server(index), _) => self.cluster.start_server_again(&mut self.servers[index]),
            Fault::Kill(Process::Worker(index), _) => self.cluster.start_again(&mut self.workers[index]),
            Fault::Freeze(process, _) => self.process(process).signal(Signal::CONT),
            Fault::CutFromPostgres(process) => self.relays_of(process).postgres.heal(),
            Fault::CutFromTemporal(process) => self.relays_of(process).temporal.heal(),
            Fault::StopPostgres(_) => {
                self.postgres.0.start_again();
                self.relays.iter_mut().for_each(|relays| relays.postgres.heal());
                self.postgres.0.until_it_says("ready to accept connections");
            }
            Fault::StopTemporal => {
                self.temporal.0.start_again();
                self.relays.iter_mut().for_each(|relays| relays.temporal.heal());
                self.temporal.0.until_it_says("Metrics:");
            }
        }
    }

    /// Waits until each server answers, and lists every worker as ready.
    pub fn until_whole(&self) {
        let is_whole = |answer: &Answer| {
            let workers = answer.as_ref().ok().and_then(|(_, body)| body["workers"].as_array());
            workers.is_some_and(|workers| workers.iter().filter(|it| it["status"] == "ready").count() == WORKERS)
        };
        for server in &self.servers {
            let list = || Request::get("/v1/workers").send_once(&server.api);
            patience::FAILOVER.wait_until("every worker is ready", list, is_whole).unwrap();
        }
    }

    /// Gives the name of the worker that a fault harms, if it harms one.
    pub fn worker_harmed_by(&self, fault: Fault) -> Option<String> {
        match fault.process()? {
            Process::Server(_) => None,
            Process::Worker(index) => Some(self.workers[index].name.clone()),
        }
    }

    pub fn process(&mut self, process: Process) -> &mut Running {
        match process {
            Process::Server(index) => &mut self.servers[index].process,
            Process::Worker(index) => &mut self.workers[index].process,
        }
    }

    fn relays_of(&mut self, process: Process) -> &mut Relays {
        match process {
            Process::Server(index) => &mut self.relays[index],
            Process::Worker(index) => &mut self.relays[SERVERS + index],
        }
    }
}

impl Site for SoakCluster {
    /// An idle process also keeps its pools of connections to PostgreSQL and to the bucket.
    const MOST_DESCRIPTORS: usize = 100;

    fn project(&self) -> &Project {
        &self.cluster.project
    }

    fn api(&self) -> &Api {
        &self.servers[self.in_use].api
    }

    fn processes(&self) -> Vec<(&Running, PathBuf)> {
        let servers = self.servers.iter().map(|server| (&server.process, server.data.clone()));
        servers.chain(self.workers.iter().map(|worker| (&worker.process, worker.data.clone()))).collect()
    }

    fn check_database(&self) {
        let installation = &self.cluster.installation;
        patience::FAILOVER.wait_until("no row is left open", || installation.query(OPEN_ROWS), |rows| rows.is_empty());
        assert!(!installation.dump().contains(KEY), "the database holds the model's key");
    }

    /// A worker removes the folders of runs that have moved away once a minute, and when it starts.
    fn hasten_sweep(&mut self) {
        for worker in &mut self.workers {
            if !names_in(&worker.data.join("runs")).is_empty() {
                self.cluster.start_again(worker);
            }
        }
    }
}
