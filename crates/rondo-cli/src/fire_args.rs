//! The flags that give a run its payload and its inputs.

use serde_json::Value;

#[derive(clap::Args)]
pub(crate) struct FireValues {
    /// JSON for the agent's prompt, and for the loop's inputs
    #[arg(long, value_parser = |text: &str| serde_json::from_str::<Value>(text))]
    pub(crate) payload: Option<Value>,
    /// Set one of the loop's inputs for this run
    #[arg(long = "input", value_name = "NAME=VALUE", value_parser = name_and_value)]
    pub(crate) inputs: Vec<(String, String)>,
}

fn name_and_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("write NAME=VALUE")
}
