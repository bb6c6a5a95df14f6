//! Gives the text of a loop file other keys, and leaves its comments, order and layout as they were written.

use std::{collections::HashSet, str::FromStr};

use serde_json::{Map, Value};

use yaml_edit::{Document, Mapping, Sequence, YamlFile, YamlNode};

use super::{LoopFile, Parts, decode, write_file, yaml::folded_key};
use crate::problem::Problem;

/// Changes no more of a file than it takes for the file to have these keys.
pub fn amend_file(text: &str, keys: &Value) -> Result<String, Problem> {
    let too_intricate = || {
        Problem::new("the file's YAML, such as an anchor, cannot be changed in place", "make the change in its text")
    };
    let text = decode(text.as_bytes())?;
    let (old_keys, old_body) = split_keys(&LoopFile::keys(text.as_bytes()).map_err(|mut all| all.remove(0))?);
    let (new_keys, new_body) = split_keys(keys);
    let Parts { yaml_range, body_start, .. } = Parts::split(text.as_bytes())?;

    let old_yaml = &text[yaml_range.clone()];
    let yaml = match old_keys == new_keys {
        true => old_yaml.to_owned(),
        false => with_comments_of(old_yaml, amend_yaml(old_yaml, &old_keys, &new_keys).ok_or_else(too_intricate)?),
    };
    let end = match old_body == new_body {
        true => text[yaml_range.end..].to_owned(),
        false => format!("{}\n", format!("{}\n{new_body}", text[yaml_range.end..body_start].trim_end()).trim_end()),
    };
    let amended = format!("{}{yaml}{end}", &text[..yaml_range.start]);
    // Two parsers are at work here, so the result is read again by the one that counts.
    let read = LoopFile::keys(amended.as_bytes()).map_err(|_| too_intricate())?;
    if split_keys(&read) == (new_keys, new_body) { Ok(amended) } else { Err(too_intricate()) }
}

/// Gives a file with these keys, which is as near to `earlier` as it can be made.
pub fn file_with_keys(earlier: Option<&str>, keys: &Value) -> Result<String, Problem> {
    earlier.and_then(|text| amend_file(text, keys).ok()).map_or_else(|| write_file(keys), Ok)
}

/// Gives the keys of the front matter, and the body.
fn split_keys(keys: &Value) -> (Map<String, Value>, String) {
    let mut keys = keys.as_object().cloned().unwrap_or_default();
    let body = keys.shift_remove("instructions").unwrap_or_default();
    (keys, body.as_str().unwrap_or_default().trim().to_owned())
}

fn amend_yaml(yaml: &str, old: &Map<String, Value>, new: &Map<String, Value>) -> Option<String> {
    if old.is_empty() {
        return Some(format!("{yaml}{}", super::write_keys(&new.clone().into()).ok()?));
    }
    let file = YamlFile::from_str(yaml).ok()?;
    amend_mapping(&file.document()?.as_mapping()?, old, new)?;
    Some(format!("{}\n", file.to_string().trim_end_matches('\n')))
}

fn amend_mapping(mapping: &Mapping, old: &Map<String, Value>, new: &Map<String, Value>) -> Option<()> {
    let spellings: Vec<String> = mapping.keys().filter_map(|key| Some(key.as_scalar()?.as_string())).collect();
    let spelt = |key: &String| {
        let exact = spellings.iter().find(|written| *written == key);
        exact.or(spellings.iter().find(|written| folded_key(written) == *key)).unwrap_or(key).clone()
    };
    for (key, value) in new.iter().filter(|(key, value)| old.get(*key) != Some(value)) {
        let name = spelt(key);
        let is_amended = old.get(key).zip(mapping.get(&name)).and_then(|(old, node)| amend_node(&node, old, value));
        if is_amended.is_none() {
            mapping.set(&name, node_of(value)?);
        }
    }
    for key in old.keys().filter(|key| !new.contains_key(*key)) {
        mapping.remove(spelt(key))?;
    }
    Some(())
}

/// Keeps each item that is still there, so that the comments beside it stay too.
fn amend_sequence(sequence: &Sequence, old: &[Value], new: &[Value]) -> Option<()> {
    let mut old = old.to_vec();
    for (index, wanted) in new.iter().enumerate() {
        let is_wanted_later = |item: &Value| new[index..].contains(item);
        while old.get(index).is_some_and(|item| !is_wanted_later(item)) && old[index..].contains(wanted) {
            sequence.remove(index)?;
            old.remove(index);
        }
        match old.get(index) {
            Some(item) if item == wanted => {}
            Some(item) if !is_wanted_later(item) => {
                if amend_node(&sequence.get(index)?, item, wanted).is_none() {
                    sequence.set(index, node_of(wanted)?);
                }
            }
            Some(_) => {
                sequence.insert(index, node_of(wanted)?);
                old.insert(index, wanted.clone());
            }
            None => {
                sequence.push(node_of(wanted)?);
                old.push(wanted.clone());
            }
        }
    }
    (new.len()..old.len()).rev().try_for_each(|index| sequence.remove(index).map(drop))
}

/// Amends a list or a table in place. Gives `None` for a value that must be replaced whole.
fn amend_node(node: &YamlNode, old: &Value, new: &Value) -> Option<()> {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) if !new.is_empty() => amend_mapping(node.as_mapping()?, old, new),
        (Value::Array(old), Value::Array(new)) if !new.is_empty() => amend_sequence(node.as_sequence()?, old, new),
        _ => None,
    }
}

fn node_of(value: &Value) -> Option<YamlNode> {
    Document::from_str(&format!("key: {}\n", on_one_line(value))).ok()?.as_mapping()?.get("key")
}

/// Writes a value in YAML's flow style, which fits into any place and at any indentation.
pub fn on_one_line(value: &Value) -> String {
    let is_plain = |text: &str| {
        let has_no_mark = text.chars().all(|c| c.is_ascii_alphanumeric() || " _-./:".contains(c));
        has_no_mark && serde_saphyr::from_str::<Value>(&format!("[{text}]")).is_ok_and(|read| read[0] == text)
    };
    let entry =
        |(key, value): (&String, &Value)| format!("{}: {}", on_one_line(&key.as_str().into()), on_one_line(value));
    match value {
        Value::String(text) if is_plain(text) => text.clone(),
        Value::Array(items) => format!("[{}]", items.iter().map(on_one_line).collect::<Vec<_>>().join(", ")),
        Value::Object(keys) if !keys.is_empty() => {
            format!("{{ {} }}", keys.iter().map(entry).collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}

/// Adds at the end each comment that has gone with a value that was removed or replaced.
fn with_comments_of(old: &str, mut new: String) -> String {
    let comments = |yaml: &str| -> Vec<String> {
        let file = YamlFile::from_str(yaml).unwrap_or_default();
        file.comments().map(|comment| format!("{}\n", comment.text())).collect()
    };
    let kept: HashSet<String> = comments(&new).into_iter().collect();
    new.extend(comments(old).into_iter().filter(|comment| !kept.contains(comment)));
    new
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    const FILE: &str = "---\n# Nightly\nchecks:\n  - a # quick\n  # - ./slow-suite.sh\n  - |\n    two\n    lines\n\
                        triggers:\n- cron: \"0 6 * * *\"\n  timezone: UTC\n- { every: 1h }\nrepos: [x, y]\n\n\
                        # Ask before raising the budget\nLimits:\n  run: { usd: 1, time: 3m }\n  day:\n    usd: 3 # tops\n\
                        ---\n\nFix it.\n";

    fn amended(patch: Value) -> String {
        let mut keys = LoopFile::keys(FILE.as_bytes()).unwrap();
        json_patch::merge(&mut keys, &patch);
        amend_file(FILE, &keys).unwrap()
    }

    #[test]
    fn only_what_differs_is_changed() {
        assert_eq!(amended(json!({})), FILE);
        assert_eq!(amended(json!({"limits": {"day": {"usd": 4}}})), FILE.replace("usd: 3", "usd: 4"));
        assert_eq!(amended(json!({"instructions": "Mend it."})), FILE.replace("\nFix it.", "Mend it."));
        assert_eq!(amended(json!({"name": "true"})), FILE.replace("tops\n", "tops\nname: \"true\"\n"));
        assert_eq!(amended(json!({"checks": ["a", "b"]})), FILE.replace("|\n    two\n    lines", "b"));
    }

    #[test]
    fn the_comments_in_a_value_outlast_it() {
        assert!(amended(json!({"checks": null})).contains("# tops\n# quick\n# - ./slow-suite.sh\n---\n"));
    }

    fn values() -> impl Strategy<Value = Value> {
        let texts = prop::sample::select(vec![
            "a",
            "x",
            "y",
            "two\nlines\n",
            "no",
            "1",
            "a: b",
            "# c",
            "é \"q\"",
            "- d",
            "",
            " e",
        ]);
        let leaf = prop_oneof![Just(Value::Null), (0..9).prop_map(Value::from), texts.prop_map(Value::from)];
        leaf.prop_recursive(3, 12, 3, |inner| {
            let keys = prop::sample::select(vec!["run", "day", "usd", "cron", "every"]);
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec((keys, inner), 0..3).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(22), ..ProptestConfig::default() })]

        #[test]
        fn any_change_is_made_and_keeps_every_comment(
            patch in prop::collection::vec((prop::sample::select(vec!["checks", "triggers", "repos", "limits", "tags"]), values()), 1..3),
        ) {
            let text = amended(Value::from_iter(patch));
            for comment in ["# Nightly", "# quick", "# - ./slow-suite.sh", "# Ask before", "# tops"] {
                prop_assert!(text.contains(comment), "{}", text);
            }
        }
    }
}
