//! Follows the steps of the guide. Its recipes are run by `environments::recipes`.

use std::fs;

use super::reader::Reader;
use crate::support::Project;

const MANIFEST: &str = r#"{"name": "shop", "scripts": {"test": "node --test", "lint": "node --check cart.js"}}"#;
const LOCK_FILE: &str = r#"{"name": "shop", "lockfileVersion": 3, "packages": {"": {"name": "shop"}}}"#;
const WORKFLOW: &str = "on: push\njobs:\n  test:\n    steps:
      - run: npm ci\n      - run: npm run lint\n      - run: npm test\n";

#[test]
fn the_loop_that_init_writes_passes_in_the_sandbox_with_no_model_key() {
    let project = Project::with_files(&[
        (".github/workflows/ci.yml", WORKFLOW),
        ("package.json", MANIFEST),
        ("package-lock.json", LOCK_FILE),
        ("cart.js", "exports.total = 1;\n"),
        ("cart.test.js", "require('node:test')('total', () => {});\n"),
    ]);
    let mut reader = Reader::new("guides/prepare-a-repository.md", &project);

    let printed = reader.follow("1. Write the loop file");
    assert!(printed.contains("A result must pass: npm run lint; npm test"), "{printed}");
    let written = fs::read_to_string(project.path("repo/.rondo/task.md")).unwrap();
    assert!(written.contains("  setup:\n    - npm ci\n"), "{written}");

    let printed = reader.follow("2. Try the setup and the checks");
    assert!(printed.contains("✓ npm run lint\n✓ npm test\n"), "{printed}");
    assert!(printed.contains("The loop works on HEAD"), "{printed}");

    let printed = reader.follow("3. Fix what fails");
    assert!(printed.contains("Setup of the environment: cached"), "{printed}");
    assert!(printed.contains("/work\ncart.js\ncart.test.js\n"), "{printed}");
    reader.finish();
}
