//! A private registry on loopback, behind TLS. It has one package, `greeting`, for each of npm, pip and cargo.

use std::{
    collections::HashMap,
    fs,
    process::Command,
    sync::{Arc, OnceLock},
};

use axum::{
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;
use sha2::{Digest, Sha256, Sha512};

use super::{model::Model, packages::succeed, proxy::Tls};

pub const TOKEN: &str = "made-up-registry-token";

type Pages = HashMap<&'static str, (&'static str, Vec<u8>)>;

pub struct Registry {
    /// The server behind the TLS, which remembers every request.
    pub server: Model,
    pub tls: Tls,
    pub url: String,
}

impl Registry {
    pub fn start() -> Self {
        let pages = Arc::new(OnceLock::<Pages>::new());
        let served = pages.clone();
        let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("bot:{TOKEN}")));
        let server = Model::new(move |request| {
            let login = request.headers.get("authorization").map_or("", |login| login.to_str().unwrap());
            match served.get().unwrap().get(request.path.as_str()) {
                _ if ![TOKEN, &format!("Bearer {TOKEN}"), &basic].contains(&login) => {
                    StatusCode::UNAUTHORIZED.into_response()
                }
                Some((kind, body)) => ([(CONTENT_TYPE, *kind)], body.clone()).into_response(),
                None => (StatusCode::NOT_FOUND, format!("nothing is here for {login}")).into_response(),
            }
        });
        let tls = Tls::in_front_of(&server.url);
        let url = format!("https://{}", tls.address());
        pages.set(pages_at(&url)).unwrap();
        Self { server, tls, url }
    }
}

fn pages_at(url: &str) -> Pages {
    const BYTES: &str = "application/octet-stream";
    let json = |value: serde_json::Value| ("application/json", value.to_string().into_bytes());
    let manifest = json!({"name": "greeting", "version": "1.0.0"});
    let for_npm = tar_gz("package", &[("package.json", &manifest.to_string()), ("index.js", "console.log('hello')")]);
    let mut version = manifest;
    version["dist"] = json!({
        "tarball": format!("{url}/npm/greeting/-/greeting-1.0.0.tgz"),
        "integrity": format!("sha512-{}", BASE64_STANDARD.encode(Sha512::digest(&for_npm))),
    });
    let wheel = rondo_testkit::zip(
        [
            ("greeting.py", "print('hello')"),
            ("greeting-1.0.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0.0\n"),
            ("greeting-1.0.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"),
            ("greeting-1.0.0.dist-info/RECORD", ""),
        ]
        .map(|(name, text)| (name, text.into())),
    );
    let link =
        "<!DOCTYPE html><a href=\"../../files/greeting-1.0.0-py3-none-any.whl\">greeting-1.0.0-py3-none-any.whl</a>";
    let cargo_toml = "[package]\nname = 'greeting'\nversion = '1.0.0'\nedition = '2021'\n";
    let for_cargo = tar_gz("greeting-1.0.0", &[("Cargo.toml", cargo_toml), ("src/lib.rs", "// hello\n")]);
    let checksum = hex::encode(Sha256::digest(&for_cargo));
    let times = json!({"1.0.0": "2020-01-01T00:00:00Z"});
    HashMap::from([
        (
            "/npm/greeting",
            json(
                json!({"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}, "time": times}),
            ),
        ),
        ("/npm/greeting/-/greeting-1.0.0.tgz", (BYTES, for_npm)),
        ("/pypi/simple/greeting/", ("text/html", link.into())),
        ("/pypi/files/greeting-1.0.0-py3-none-any.whl", (BYTES, wheel)),
        ("/cargo/index/config.json", json(json!({"dl": format!("{url}/cargo/crates"), "auth-required": true}))),
        (
            "/cargo/index/gr/ee/greeting",
            json(json!({"name": "greeting", "vers": "1.0.0", "deps": [], "cksum": checksum, "features": {}})),
        ),
        ("/cargo/crates/greeting/1.0.0/download", (BYTES, for_cargo)),
    ])
}

fn tar_gz(top: &str, files: &[(&str, &str)]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(top).join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    succeed(Command::new("tar").args(["-czf", "archive", top]).current_dir(&folder));
    fs::read(folder.path().join("archive")).unwrap()
}
