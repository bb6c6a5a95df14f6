//! The reasons for which a wait may take longer than the usual 30 seconds.
//!
//! Four tests share two cores, sometimes on a slow machine, so each of these leaves much room. A `Project` hands its
//! patience to the processes and servers that it starts, and `with_patience` raises it.

use rondo_testkit::Patience;

/// An agent or a package may have to be installed from a registry, perhaps after another test's install.
pub const INSTALL: Patience = Patience::seconds(300);
/// Gitea, Temporal, SeaweedFS or PostgreSQL has to start, and perhaps to create its database.
pub const SERVICE_START: Patience = Patience::seconds(180);
/// A lease has to lapse, or the processes of a cluster have to find a service again after it has restarted.
pub const FAILOVER: Patience = Patience::seconds(180);
/// Rondo pauses before it tries a failed request again, and the pauses grow.
pub const BACKOFF: Patience = Patience::seconds(120);
/// A timer has to run out in real time: a cron's minute, a run's time limit, or the interval of a background job.
pub const TIMER: Patience = Patience::seconds(120);
/// The tests share one Gitea, which sends webhooks and works out merges from queues of its own.
pub const GITEA_QUEUE: Patience = Patience::seconds(90);
/// The test floods Rondo with output, files or runs, or a browser competes with it for the cores.
pub const FLOOD: Patience = Patience::seconds(180);
