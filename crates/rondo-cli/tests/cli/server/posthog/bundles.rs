//! Skill bundles.

use base64::{Engine, prelude::BASE64_STANDARD};
use rondo_testkit::zip;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{User, shell};
use crate::support::{pick, server::Server};

fn bundle(zip: &[u8]) -> Value {
    json!({"file_name": "a.zip", "skill_name": "House Style", "skill_source": "user", "bundle_format": "zip",
           "content_sha256": hex::encode(Sha256::digest(zip)), "content_base64": BASE64_STANDARD.encode(zip)})
}

fn skill() -> Vec<u8> {
    zip([("style/SKILL.md", b"Be brief.".to_vec())])
}

#[test]
fn a_bundle_reaches_the_run_and_goes_when_nothing_names_it() {
    let server = Server::new();
    let user = User::admin(&server);
    let loop_ = user.make_with(json!({}), shell("cat /rondo/skills/house-style/SKILL.md"));
    let put =
        |bundles: Value| user.ok_on(&loop_, "PUT skill_bundles/", json!({"bundles": bundles}))["skill_bundles"].take();
    assert_eq!(
        pick(&put(json!([bundle(&skill())]))[0], "skill_name skill_source size content_sha256"),
        json!(["House Style", "user", skill().len(), bundle(&skill())["content_sha256"]])
    );
    assert_eq!(user.finish(&loop_)["summary"], "Be brief.");
    assert_eq!((put(json!([])), server.files("skills")), (json!([]), 0));

    put(json!([bundle(&skill()), bundle(&skill())]));
    assert_eq!((server.files("skills"), user.on(&loop_, "DELETE", json!({})).0, server.files("skills")), (1, 204, 0));
}
