use serde_json::json;

use super::*;
use crate::definition::reader;

fn miss(when: Value) -> Result<Option<String>, String> {
    let event = json!({
        "number": 7, "sender": {"id": 1}, "owner": {"id": 1}, "body": "Ask @Bot, not me@other", "none": null,
        "labels": [{"name": "bug"}, {"name": "flaky"}], "tags": ["a", "b"], "label": {"name": "bug"},
        "ref": "refs/heads/main", "repository": {"default_branch": "main"},
        "data": {"labels": [{"id": 1, "name": "old"}, {"id": 2, "name": "new"}]}, "updatedFrom": {"labelIds": [1]},
    });
    reader::read(&when, Filter::read).map(|filter| filter.miss(&event)).map_err(|problems| problems[0].to_string())
}

#[test]
fn each_operator_passes_what_it_should_and_no_more() {
    let cases = [
        ("event.number", json!(7), json!("7")),
        ("event.number", json!({"in": [1, 7]}), json!({"in": [1], "exists": true})),
        ("event.sender.id", json!("{{ event.owner.id }}"), json!({"equals": "{{ event.absent }}"})),
        ("event.body", json!({"contains": "not me"}), json!({"contains": "NOT"})),
        ("event.tags", json!({"contains": "b"}), json!({"contains": "c"})),
        ("event.body", json!({"matches": "B.t"}), json!({"matches": "^B.t"})),
        ("event.body", json!({"mentions": "@bot"}), json!({"mentions": "@other"})),
        ("event.body", json!({"not": {"mentions": "@bo"}}), json!({"not": {"exists": true}})),
        ("event.none", json!({"exists": false}), json!({"exists": true})),
        ("event.absent", json!({"not": "x"}), json!("x")),
        ("event.labels.*.name", json!("flaky"), json!({"none": "flaky"})),
        (
            "event.labels.*.name",
            json!({"any": {"matches": "^f", "contains": "y"}}),
            json!({"any": {"matches": "^b", "contains": "y"}}),
        ),
        ("event.tags.1", json!({"in": "{{ event.tags }}"}), json!({"in": "{{ event.labels.*.name }}"})),
        ("event.body", json!({"matches": r"^[\w.-]{3,40} \Q@Bot,\E"}), json!({"matches": r"\w{40}"})),
        ("event.labels.1.name", json!("flaky"), json!("bug")),
        ("event.tags", json!({"none": {"in": ["c"]}}), json!({"any": "c"})),
        ("label", json!("bug"), json!("flaky")),
        ("branch", json!("main"), json!("refs/heads/main")),
        ("isDefaultBranch", json!("true"), json!(false)),
        ("isPullRequest", json!(false), json!("true")),
        ("labelAdded", json!("new"), json!("old")),
    ];
    for (key, passing, failing) in cases {
        assert_eq!(miss(json!({key: passing})), Ok(None), "{key}: {passing}");
        assert!(miss(json!({key: failing})).unwrap().is_some(), "{key}: {failing}");
    }
}

#[test]
fn two_long_lists_are_compared_without_walking_one_for_each_item_of_the_other() {
    let filter = reader::read(&json!({"event.a": {"any": {"equals": "{{ event.b.* }}"}}}), Filter::read).unwrap();
    assert!(filter.miss(&json!({"a": vec![1; 200_000], "b": vec![2; 200_000]})).is_some());
}

#[test]
fn a_miss_names_the_first_condition_that_failed() {
    let when = json!({"event.number": 7, "event.labels.*.name": {"in": ["docs"]}, "event.absent": 1});
    let expected = r#"event.labels.*.name is "bug", "flaky", and `when` wants {"in":["docs"]}"#;
    assert_eq!(miss(when), Ok(Some(expected.into())));
}

#[test]
fn what_could_never_work_is_refused() {
    let cases = [
        (json!({"event.a": {"equal": 1}}), "did you mean `equals`?"),
        (json!({"ref": "main"}), "`ref` is not a path"),
        (json!({"lable": "x"}), "did you mean `label`?"),
        (json!({"event.a": {"matches": "(?=x)"}}), "look-around"),
        (json!({"event.a": {"matches": "(a{999}){999}"}}), "size limit"),
        (Value::from_iter((0..20).map(|n| (format!("event.k{n}"), json!({"matches": "a{999}{20}"})))), "size limit"),
        (json!({"event.a": {"exists": false, "equals": 1}}), "passes no other test"),
        (json!({"event.a": "x{{ event.b }}"}), "the whole value"),
        (json!({"event.a": {"not": {"not": {"not": {"not": {"equals": 1}}}}}}), "too deeply"),
    ];
    for (when, cause) in cases {
        let refusal = miss(when).unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
}
