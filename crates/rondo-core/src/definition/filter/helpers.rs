//! The helpers of `when`: short names for values that are computed from a forge's or Linear's payload.

use serde_json::Value;

pub(super) const NAMES: [&str; 7] =
    ["label", "labels", "branch", "association", "isPullRequest", "isDefaultBranch", "labelAdded"];

/// Computes the values of the helper `name`, which is one of [`NAMES`].
pub(super) fn values(name: &str, event: &Value) -> Vec<Value> {
    // A flag is both a boolean and its word, since people write either.
    let flag = |holds: bool| vec![holds.into(), holds.to_string().into()];
    let items = |list: &'_ Value| list.as_array().cloned().unwrap_or_default();
    match name {
        "label" => Vec::from_iter(event.pointer("/label/name").cloned()),
        "labels" => ["issue", "pull_request"]
            .iter()
            .flat_map(|key| items(&event[key]["labels"]))
            .map(|label| label["name"].clone())
            .collect(),
        "branch" => {
            let pushed = event["ref"].as_str().and_then(|name| name.strip_prefix("refs/heads/"));
            Vec::from_iter(event["pull_request"]["base"]["ref"].as_str().or(pushed).map(Value::from))
        }
        "association" => {
            let mut written =
                ["comment", "review", "issue", "pull_request"].iter().map(|key| &event[key]["author_association"]);
            Vec::from_iter(written.find(|association| association.is_string()).cloned())
        }
        "isPullRequest" => flag(!event["issue"]["pull_request"].is_null() || !event["pull_request"].is_null()),
        "isDefaultBranch" => {
            let branch = event["ref"].as_str().and_then(|name| name.strip_prefix("refs/heads/"));
            flag(branch.is_some() && branch == event["repository"]["default_branch"].as_str())
        }
        _ => {
            let Some(before) = event["updatedFrom"]["labelIds"].as_array() else { return Vec::new() };
            let added = items(&event["data"]["labels"]).into_iter().filter(|label| !before.contains(&label["id"]));
            added.map(|label| label["name"].clone()).collect()
        }
    }
}
