//! Measures the baseline of `make bench`: the time from starting a workflow to the start of its one activity.
//!
//! It takes Temporal's address, and prints 50 times in microseconds. Given `rate` as well, it prints how many workflows
//! finish in a second, 8 at once. This one process is both the client and the worker.

use std::{
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use temporalio_client::{Client, ClientOptions, Connection, ConnectionOptions, Url, WorkflowStartOptions};
use temporalio_macros::{activities, workflow, workflow_methods};
use temporalio_sdk::{
    ActivityOptions, Runtime, Worker, WorkerOptions, WorkflowContext, WorkflowResult,
    activities::{ActivityContext, ActivityError},
};

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

#[workflow]
#[derive(Default)]
struct Bare;

struct Stamps;

#[workflow_methods]
impl Bare {
    #[run]
    async fn run(context: &mut WorkflowContext<Self>) -> WorkflowResult<Duration> {
        let options = ActivityOptions::start_to_close_timeout(Duration::from_secs(10));
        Ok(context.execute_activity(Stamps::stamp, (), options).await?)
    }
}

#[activities]
impl Stamps {
    #[activity]
    async fn stamp(self: Arc<Self>, _context: ActivityContext) -> Result<Duration, ActivityError> {
        Ok(EPOCH.elapsed())
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let address: Url = format!("http://{}", std::env::args().nth(1).context("give Temporal's address")?).parse()?;
    let connection = Connection::connect(ConnectionOptions::new(address).build()).await?;
    let client = Client::new(connection, ClientOptions::new("default").build())?;
    let options = WorkerOptions::new("bare").register_workflow::<Bare>()?.register_activities(Stamps);
    let mut worker = Worker::new(&Runtime::from_current_tokio(Default::default())?, client.clone(), options.build())?;
    let wants_rate = std::env::args().nth(2).is_some();
    let shut_down = worker.shutdown_handle();
    let measure = async {
        let measured = if wants_rate { count_rate(&client).await } else { time_starts(&client).await };
        shut_down();
        measured
    };
    let (polled, measured) = tokio::join!(worker.run(), measure);
    measured.and(Ok(polled?))
}

async fn time_starts(client: &Client) -> Result<()> {
    for count in 0..50 {
        tokio::time::sleep(Duration::from_millis(300)).await;
        let began = EPOCH.elapsed();
        let options = WorkflowStartOptions::new("bare", format!("bare-{count}")).build();
        let reached = client.start_workflow(Bare::run, (), options).await?.get_result(Default::default()).await?;
        println!("{}", (reached - began).as_micros());
    }
    Ok(())
}

async fn count_rate(client: &Client) -> Result<()> {
    let began = Instant::now();
    let stream = async |stream: u32| {
        for count in 0..40 {
            let options = WorkflowStartOptions::new("bare", format!("rate-{stream}-{count}")).build();
            client.start_workflow(Bare::run, (), options).await?.get_result(Default::default()).await?;
        }
        anyhow::Ok(())
    };
    tokio::try_join!(stream(0), stream(1), stream(2), stream(3), stream(4), stream(5), stream(6), stream(7))?;
    println!("{:.0}", 320.0 / began.elapsed().as_secs_f64());
    Ok(())
}
