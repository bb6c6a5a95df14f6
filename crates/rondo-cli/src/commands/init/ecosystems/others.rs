//! Rust, Go, Java and Ruby, which each have one usual way to install and to test.

use rondo_core::{definition::HostRule, toolchain::Language};

use crate::commands::init::part::{Part, Sources, Toolbox};

pub(super) fn rust(sources: Sources<'_>) -> Option<Part> {
    let files = sources.files;
    let is_pinned =
        files.upwards().any(|it| (it.read("rust-toolchain.toml") + &it.read("rust-toolchain")).contains("1."));
    let toolbox = Toolbox {
        language: Some(Language::Rust),
        has: &|program| program == "cargo",
        // Each release of Clippy warns of more.
        is_stable: &|check| is_pinned || !(check.line.contains("-D") || check.line.contains("--deny")),
        usual_test: if files.toml("Cargo.toml").get("workspace").is_some() {
            "cargo test --workspace"
        } else {
            "cargo test"
        },
    };
    files.has("Cargo.toml").then(|| Part::new(["cargo fetch"]).with_checks(sources, &toolbox))
}

pub(super) fn go(sources: Sources<'_>) -> Option<Part> {
    let toolbox = Toolbox {
        language: Some(Language::Go),
        has: &|program| program == "go",
        is_stable: &|_| true,
        usual_test: "go test ./...",
    };
    sources.files.has("go.mod").then(|| Part::new(["go mod download"]).with_checks(sources, &toolbox))
}

pub(super) fn java(sources: Sources<'_>) -> Option<Part> {
    let files = sources.files;
    let (program, setup, usual_test) = if files.has("pom.xml") {
        ("mvn", "mvn --batch-mode --quiet -DskipTests package", "mvn --batch-mode test")
    } else if files.has("gradlew") {
        ("./gradlew", "./gradlew --no-daemon testClasses", "./gradlew --no-daemon test")
    } else if files.has("build.gradle") || files.has("build.gradle.kts") {
        ("gradle", "gradle --no-daemon testClasses", "gradle --no-daemon test")
    } else {
        return None;
    };
    let toolbox =
        Toolbox { language: Some(Language::Java), has: &|wanted| wanted == program, is_stable: &|_| true, usual_test };
    let mut part = Part::new([setup]).with_checks(sources, &toolbox);
    if program == "gradle" {
        part.tools.insert("conda:gradle".into());
    } else if program == "./gradlew" {
        let wrapper = files.read("gradle/wrapper/gradle-wrapper.properties");
        let hosts = wrapper.lines().filter_map(|line| line.strip_prefix("distributionUrl")?.split('/').nth(2));
        part.hosts.extend(hosts.filter(|host| host.parse::<HostRule>().is_ok()).map(str::to_owned));
    }
    Some(part)
}

pub(super) fn ruby(sources: Sources<'_>) -> Option<Part> {
    let files = sources.files;
    let gemspecs = files.all().filter(|path| path.ends_with(".gemspec") && !path.contains('/'));
    let gems: String = gemspecs.chain(["Gemfile", "Gemfile.lock"]).map(|name| files.read(name)).collect();
    let usual_test = if files.has(".rspec") || (files.has_folder("spec") && gems.contains("rspec")) {
        "bundle exec rspec"
    } else if files.has("bin/rails") {
        "bin/rails test"
    } else if files.has("Rakefile") && files.has_folder("test") {
        "bundle exec rake test"
    } else {
        ""
    };
    let toolbox = Toolbox {
        language: Some(Language::Ruby),
        has: &|program| program == "rake" || gems.contains(program.trim_start_matches("bin/").trim_end_matches("rb")),
        is_stable: &|_| files.has("Gemfile.lock"),
        usual_test,
    };
    files.has("Gemfile").then(|| Part::new(["bundle install"]).with_checks(sources, &toolbox))
}
