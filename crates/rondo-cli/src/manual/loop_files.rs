//! Validates every loop file in the manual, and every block of loop keys.

use rondo_core::{
    definition::{Definition, LoopFile},
    problem::Problem,
};
use rondo_testkit::manual::{Block, pages};

/// Validates some keys as those of a loop that has an agent and a task besides.
fn validate_keys(yaml: &str) -> Result<(), Vec<Problem>> {
    let mut keys = LoopFile::keys(format!("---\n{yaml}---\nDo the task.").as_bytes())?;
    if keys["command"].is_null() && keys["agent"].is_null() {
        keys["agent"] = "claude".into();
    }
    if keys["name"].is_null() {
        keys["name"] = "task".into();
    }
    Definition::from_json(keys).map(drop)
}

/// Validates a block, unless it is neither a loop file nor a part of one.
fn validate(block: &Block) -> Option<Result<(), Vec<Problem>>> {
    let is_skill = block.value("title").is_some_and(|path| path.ends_with("SKILL.md"));
    match block.language.as_str() {
        "markdown" if block.text.starts_with("---") && !is_skill => {
            Some(LoopFile::parse(block.text.as_bytes(), "task").map(drop))
        }
        "yaml" if block.marks.is_empty() => Some(validate_keys(&block.text)),
        _ => None,
    }
}

#[test]
fn every_loop_file_and_every_block_of_keys_is_valid() {
    let mut results = Vec::new();
    for page in pages() {
        for block in &page.blocks {
            let place = format!("{}, under \"{}\"", page.path, block.section);
            assert!(!block.language.is_empty(), "a block names no language in {place}");
            results
                .extend(validate(block).map(|result| result.map_err(|problems| format!("{place}: {}", problems[0]))));
        }
    }
    assert!(results.len() > 100, "only {} blocks were found", results.len());
    let invalid: Vec<String> = results.into_iter().filter_map(Result::err).collect();
    assert!(invalid.is_empty(), "{invalid:#?}");
}
