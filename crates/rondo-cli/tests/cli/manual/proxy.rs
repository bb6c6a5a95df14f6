//! guides/proxy.md, with a real tinyproxy, and a model on loopback whose certificate is a private authority's.

use std::fs;

use super::reader::Reader;
use crate::support::{
    KEY, Project,
    model::Model,
    proxy::{Proxy, Tls},
};

#[test]
fn a_model_is_reached_through_the_companys_proxy_and_authority() {
    let model = Model::using(10);
    let tls = Tls::in_front_of(&model.url);
    let proxy = Proxy::start();
    let upstream = format!("https://{}", tls.address());
    let project = Project::new().envs(&[("ANTHROPIC_BASE_URL", &upstream), ("ANTHROPIC_API_KEY", KEY)]);
    project.write("repo/company-ca.pem", fs::read(tls.authority()).unwrap());
    let mut reader = Reader::new("guides/proxy.md", &project)
        .replacing("http://user:password@proxy.example.com:3128", &proxy.url())
        // The model is on loopback here, and must not be exempt.
        .replacing("localhost,127.0.0.1,", "");

    reader.follow("Name the proxy");
    reader.follow("Trust your company's authority");
    let printed = reader.follow("Check the route");
    assert!(printed.contains("through the proxy 127.0.0.1:") && printed.contains("answered"), "{printed}");
    assert!(!printed.contains("made-up-password"), "{printed}");
    assert!(proxy.count(&format!("CONNECT {}", tls.address())) >= 1);
    assert_eq!(model.calls().len(), 1);
    reader.finish();
}
