//! The faults of a cluster, and the order in which they come.

use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Process {
    Server(usize),
    Worker(usize),
}

/// Whether a fault is over within a lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Length {
    Brief,
    Long,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Kill(Process, Length),
    Freeze(Process, Length),
    CutFromPostgres(Process),
    CutFromTemporal(Process),
    StopPostgres(Length),
    StopTemporal,
}

const PROCESSES: [Process; 5] =
    [Process::Server(0), Process::Server(1), Process::Worker(0), Process::Worker(1), Process::Worker(2)];

/// The faults with which every campaign begins, and which are all that the short form has.
const FIRST: [Fault; 4] = [
    Fault::Freeze(Process::Worker(0), Length::Long),
    Fault::Kill(Process::Server(0), Length::Brief),
    Fault::CutFromPostgres(Process::Worker(1)),
    Fault::StopTemporal,
];

impl Fault {
    /// Gives `count` faults. After the first few, each fault comes to each process once before any comes again.
    pub fn sequence(count: usize, rng: &mut Rng) -> Vec<Self> {
        let mut faults = FIRST.to_vec();
        while faults.len() < count {
            let mut all = vec![Self::StopPostgres(Length::Brief), Self::StopPostgres(Length::Long), Self::StopTemporal];
            for process in PROCESSES {
                all.extend([
                    Self::Kill(process, if rng.bool() { Length::Brief } else { Length::Long }),
                    Self::Freeze(process, Length::Brief),
                    Self::Freeze(process, Length::Long),
                    Self::CutFromPostgres(process),
                    Self::CutFromTemporal(process),
                ]);
            }
            rng.shuffle(&mut all);
            faults.extend(all);
        }
        faults.truncate(count);
        faults
    }

    /// Gives the process that it harms, unless it harms a service.
    pub fn process(self) -> Option<Process> {
        match self {
            Self::Kill(process, _)
            | Self::Freeze(process, _)
            | Self::CutFromPostgres(process)
            | Self::CutFromTemporal(process) => Some(process),
            Self::StopPostgres(_) | Self::StopTemporal => None,
        }
    }

    /// Tells whether the campaign takes its usual steps meanwhile. A step could outlast a brief fault, and none is
    /// answered without PostgreSQL, so those faults meet only requests that are sent on the side.
    pub fn lets_the_campaign_go_on(self) -> bool {
        match self {
            Self::Kill(_, length) | Self::Freeze(_, length) => length == Length::Long,
            Self::CutFromPostgres(_) | Self::CutFromTemporal(_) | Self::StopTemporal => true,
            Self::StopPostgres(_) => false,
        }
    }
}
