//! `guides/virtual-machine.md`, from where the reader has a shell in the VM.

use super::reader::Reader;
use crate::support::Project;

#[test]
fn the_sign_in_link_is_on_the_loopback_address_that_a_vm_forwards() {
    let project = Project::new();
    let mut reader = Reader::new("guides/virtual-machine.md", &project);
    let printed = reader.follow("Open the web app");
    assert!(printed.contains("http://127.0.0.1:") && printed.contains("/sign-in?link="), "{printed}");
    reader.finish();
}
