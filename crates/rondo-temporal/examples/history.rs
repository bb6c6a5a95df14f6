//! Prints a workflow's history in the form that `histories/` has. It takes Temporal's address and the workflow's id.

use anyhow::{Result, bail};
use temporalio_client::{Client, ClientOptions, Connection, ConnectionOptions, UntypedWorkflow, Url};

#[tokio::main]
async fn main() -> Result<()> {
    let [address, id] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else {
        bail!("give HOST:PORT and RUN/EPOCH")
    };
    let connection =
        Connection::connect(ConnectionOptions::new(format!("http://{address}").parse::<Url>()?).build()).await?;
    let client = Client::new(connection, ClientOptions::new("default").build())?;
    let history = client.get_workflow_handle::<UntypedWorkflow>(id).fetch_history(Default::default()).to_json().await?;
    println!("{}", String::from_utf8(history)?.replace(r#"{"event_id""#, "\n{\"event_id\""));
    Ok(())
}
