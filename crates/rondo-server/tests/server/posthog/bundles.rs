//! Skill bundles that are refused.

use base64::{Engine, prelude::BASE64_STANDARD};
use rondo_testkit::{TestApp, on_both, zip};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::requests::{line_for, make, must, on, read};
use crate::client::{Client, merged, server, text};

on_both!(one_bad_bundle_stores_none, an_upload_to_a_loop_that_is_taken_over_or_deleted_is_discarded);

fn bundle(zip: &[u8]) -> Value {
    json!({
        "file_name": "a.zip", "skill_name": "House Style", "skill_source": "user", "bundle_format": "zip",
        "content_sha256": hex::encode(Sha256::digest(zip)), "content_base64": BASE64_STANDARD.encode(zip),
    })
}

fn good_bundle() -> Value {
    bundle(&zip([("style/SKILL.md", b"Be brief.".to_vec())]))
}

fn stored_skills(client: &Client) -> usize {
    std::fs::read_dir(client.app.data.skills()).unwrap().count()
}

async fn one_bad_bundle_stores_none(app: TestApp) {
    let admin = server(app).await;
    let made = make(&admin, json!({})).await;
    let crowded = zip((0..1001).map(|number| (number, Vec::new())));
    // The record at the end of this archive says that it has one entry.
    let mut understated = crowded.clone();
    understated[crowded.len() - 14..][..4].copy_from_slice(&[1, 0, 1, 0]);
    let swelling = |mib: usize| bundle(&zip([("zeros", vec![0; mib << 20])]));
    let cases = [
        (vec![merged(good_bundle(), json!({"content_sha256": "0".repeat(64)}))], "digest"),
        (vec![good_bundle(); 10], "at most 10"),
        (vec![bundle(b"plain text")], "not a zip"),
        (vec![bundle(&crowded)], "too many entries"),
        (vec![bundle(&understated)], "too many entries"),
        (vec![bundle(&zip((0..400).map(|number| (format!("{number:0>800}"), Vec::new()))))], "directory is over"),
        (vec![swelling(31)], "expands too far"),
        (vec![swelling(21); 3], "expands too far"),
        (vec![bundle(&zip([("../out", Vec::new())]))], "leads outside"),
    ];
    for (bad, cause) in cases {
        let bundles = [vec![good_bundle()], bad].concat();
        let reply = on(&admin, &made, "PUT skill_bundles/", json!({"bundles": bundles})).await;
        assert!(reply.status == 400 && text(&reply.body["detail"]).contains(cause), "{cause}: {reply:?}");
    }
    assert_eq!(read(&admin, &made).await["skill_bundles"], json!([]));
    assert_eq!(stored_skills(&admin), 0);
}

/// The right is checked after the archives are unpacked, in the transaction that would name them.
async fn an_upload_to_a_loop_that_is_taken_over_or_deleted_is_discarded(app: TestApp) {
    let admin = server(app).await;
    let owner = admin.member("owner").await;
    let other = admin.member("other").await;
    let made = make(&owner, json!({"visibility": "team"})).await;
    let upload = async |client: &Client| {
        let reply = on(client, &made, "PUT skill_bundles/", json!({"bundles": [good_bundle()]})).await;
        (reply.status, stored_skills(client))
    };
    assert_eq!(upload(&other).await, (403, 0));
    must(&other, &made, "PATCH", json!({"take_ownership": true})).await;
    assert_eq!(upload(&owner).await, (403, 0));
    assert_eq!(owner.status(&line_for(&made, "DELETE")).await, 204);
    assert_eq!(upload(&other).await, (404, 0));
}
