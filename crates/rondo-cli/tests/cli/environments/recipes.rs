//! Runs each recipe of the manual as it is written there.

use super::submodules::add_at;
use crate::support::{
    Project, Ran,
    images::{self, LIKE_DEBIAN},
    patience,
    registry::{Registry, TOKEN},
};

const RECIPES: &str = include_str!("../../../../../docs/guides/prepare-a-repository.md");

fn recipe(heading: &str) -> &'static str {
    let section = RECIPES.split_once(&format!("\n## {heading}\n")).unwrap().1;
    section.split_once("```yaml\n").unwrap().1.split_once("```").unwrap().0
}

#[track_caller]
fn verify(project: Project, keys: &str) -> Ran {
    let rest = "command: touch made\nevidence: false\nlimits: { run: { attempts: 1 } }";
    let project = project.with_agent_cache().with_patience(patience::FLOOD);
    project.write("repo/.rondo/task.md", format!("---\n{keys}{rest}\n---\n"));
    project.start_again().wait().ended("verified", "checks_passed")
}

#[test]
fn another_node_or_python() {
    verify(Project::with_files(&[(".nvmrc", "18")]), recipe("Another Node or Python"));
}

#[test]
fn a_database() {
    verify(Project::with_files(&[("db/schema.sql", "create table orders (id int);")]), recipe("A database"));
}

#[test]
fn a_browser() {
    let page = "<script>document.write('Wel' + 'come')</script>";
    verify(Project::with_files(&[("public/index.html", page)]), recipe("A browser"));
}

#[test]
fn an_image() {
    let layer = format!("{LIKE_DEBIAN}\necho true > usr/bin/ci-test && chmod +x usr/bin/ci-test");
    let (image, _) = images::Registry::open().push(&[&layer], &[]);
    verify(Project::new(), &recipe("An image").replace("images.example.com/acme/ci:v1", &image));
}

#[test]
fn a_monorepo() {
    let project = Project::with_files(&[
        (".nvmrc", "18"),
        ("web/.nvmrc", "22"),
        ("web/package.json", r#"{"scripts": {"test": "node --version | grep ^v22"}}"#),
        ("api/.python-version", "3.13"),
        (
            "api/test_api.py",
            "import sys, unittest\nclass Api(unittest.TestCase):\n  def test(self): assert sys.version_info[1] == 13",
        ),
    ]);
    assert_eq!(verify(project, recipe("A monorepo")).changed(), ["web/made"]);
}

#[test]
fn submodules_and_lfs() {
    let library = Project::with_files(&[("README.md", "A parser\n")]);
    let project = Project::new();
    project.git(&["lfs", "install", "--local"]);
    project.commit(&[(".gitattributes", "*.bin filter=lfs -text\n"), ("data/model.bin", "weights")]);
    add_at(&project, library.path("repo").to_str().unwrap(), "vendor/parser");
    verify(project, recipe("Submodules and LFS"));
}

#[test]
fn a_private_registry() {
    let registry = Registry::start();
    let address = format!("{}/npm", registry.url);
    let manifest = r#"{"dependencies": {"greeting": "1"}, "scripts": {"test": "node -r greeting -e 0 | grep hello"}}"#;
    let project = Project::with_files(&[("package.json", manifest), (".npmrc", &format!("registry={address}/"))]);
    let project = project.env("NPM_TOKEN", TOKEN).trusting_only(&registry.tls.authority());
    verify(project, &recipe("A private registry").replace("https://npm.example.com", &address));
}
