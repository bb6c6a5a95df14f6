use std::fs;

use super::{RegistrySettings, discover};

fn settings_of(files: &[(&str, &str)], variables: &[(&str, &str)]) -> RegistrySettings {
    let home = tempfile::tempdir().unwrap();
    for (name, contents) in files {
        fs::create_dir_all(home.path().join(name).parent().unwrap()).unwrap();
        fs::write(home.path().join(name), contents).unwrap();
    }
    let env = variables.iter().copied().chain([("HOME", home.path().to_str().unwrap())]);
    let settings = discover(&env.map(|(name, value)| (name.into(), value.into())).collect(), &[]);
    let given = format!("{:?} {:?}", settings.files, settings.env);
    assert!(!given.contains("SECRET"), "{given}");
    settings
}

fn login_for<'a>(settings: &'a RegistrySettings, url: &str) -> Option<&'a str> {
    settings.logins.iter().find(|login| login.covers(&url.parse().unwrap())).map(|login| login.authorization.as_str())
}

/// The header for the user `u` with the password `SECRET`.
const BASIC: Option<&str> = Some("Basic dTpTRUNSRVQ=");

#[test]
fn npm_logins_hold_for_their_own_paths_and_never_for_plain_http() {
    let npmrc = "\u{feff}registry = https://u:SECRET@npm.example/\r\n@co:registry=\"https://co.example/a\"\r\n\
                 //co.example/a/:_authToken=${TOKEN}\r\n; registry=https://old.example\r\n\
                 //b.example/:username=u\r\n//b.example/:_password=U0VDUkVU\r\n";
    let settings = settings_of(&[(".npmrc", npmrc)], &[("TOKEN", "SECRET")]);
    assert_eq!(settings.npm_registry.as_ref().unwrap().as_str(), "https://npm.example/");
    assert_eq!(login_for(&settings, "https://npm.example/ms"), BASIC);
    assert_eq!(login_for(&settings, "https://b.example/ms"), BASIC);
    assert_eq!(login_for(&settings, "https://co.example/a/@co%2fx"), Some("Bearer SECRET"));
    for elsewhere in
        ["http://co.example/a/x", "https://co.example/ab", "https://co.example/a/..%2fb", "https://co.example:8/a/"]
    {
        assert_eq!(login_for(&settings, elsewhere), None, "{elsewhere}");
    }
}

#[test]
fn a_pip_login_also_holds_for_the_files_beside_its_index() {
    let conf = "[global]\nindex_url = https://old.example\nextra-index-url =\n  https://a.example/s\n  \
                https://b.example:8/s\nproxy = http://u:SECRET@p\n";
    let files = [(".pip/pip.conf", conf), (".netrc", "machine a.example\n  login u\n  password SECRET\n")];
    let settings = settings_of(&files, &[("PIP_INDEX_URL", "https://u:SECRET@pip.example/team/simple")]);
    assert_eq!(settings.pip_extra_indexes.len(), 2);
    assert_eq!(login_for(&settings, "https://pip.example/team/files/six.whl"), BASIC);
    assert_eq!(login_for(&settings, "https://pip.example/admin"), None);
    assert_eq!(login_for(&settings, "https://a.example/s/six/"), BASIC);
}

#[test]
fn cargo_keeps_its_sources_and_loses_its_tokens() {
    let config = "[source.crates-io]\nreplace-with = 'm'\n[registries.m]\nindex = 'sparse+https://c.example/i/'\n\
                  [env]\nA = 'SECRET'\n";
    let files = [(".cargo/config.toml", config), (".cargo/credentials.toml", "[registries.m]\ntoken = 'SECRET'\n")];
    let settings = settings_of(&files, &[]);
    assert_eq!(settings.cargo["registries"]["m"]["index"].as_str(), Some("sparse+https://c.example/i/"));
    assert_eq!(settings.cargo["source"]["crates-io"]["replace-with"].as_str(), Some("m"));
    assert_eq!(login_for(&settings, "https://c.example/i/config.json"), Some("SECRET"));
}

#[test]
fn go_maven_rubygems_and_conda_name_their_sources() {
    let maven = "<?xml version='1.0'?><settings xmlns='x'><!-- A comment -->\
                 <servers><server><id>m</id><username>u</username><password>${env.TOKEN}</password></server></servers>\
                 <mirrors><mirror><id>m</id><url>https://maven.example/m</url><mirrorOf>*</mirrorOf></mirror></mirrors>\
                 <profiles><profile><id>p</id><properties><a>SECRET</a></properties><repositories><repository><id>r</id>\
                 <url>https://extra.example/r</url></repository></repositories></profile></profiles>\
                 <activeProfiles><activeProfile>p</activeProfile></activeProfiles></settings>";
    let files = [
        (".config/go/env", "GOPROXY=https://u:SECRET@go.example/p|direct\nGOFLAGS=SECRET\n"),
        (".m2/settings.xml", maven),
        (".gemrc", "---\n:verbose: true\n:sources:\n- https://u:SECRET@gems.example/\n"),
        (
            ".condarc",
            "channels:\n  - https://u:SECRET@conda.example/c\n  - https://other.example/t/SECRET/c\n  - own\n",
        ),
    ];
    let settings = settings_of(&files, &[("TOKEN", "SECRET")]);
    for url in ["go.example/p/x", "maven.example/m/x", "gems.example/x", "conda.example/c/x"] {
        assert_eq!(login_for(&settings, &format!("https://{url}")), BASIC, "{url}");
    }
    assert!(settings.urls.iter().any(|url| url.as_str() == "https://extra.example/r"));
    assert!(settings.env.contains(&("GOPROXY".into(), "https://go.example/p|direct".into())));
}

#[test]
fn a_login_is_found_in_a_go_proxy_with_no_scheme_and_in_bundlers_settings() {
    let bundler =
        "---\nBUNDLE_MY___GEMS__EXAMPLE: \"u:SECRET\"\nBUNDLE_BUILD__PG: \"--with=a:b\"\nBUNDLE_JOBS: \"4\"\n";
    let settings = settings_of(&[(".bundle/config", bundler)], &[("GOPROXY", "u:SECRET@go.example:8/p,off")]);
    for url in ["https://my-gems.example/x", "https://go.example:8/p/x"] {
        assert_eq!(login_for(&settings, url), BASIC, "{url}");
    }
    assert!(settings.urls.iter().all(|url| url.host_str() != Some("build.pg")));
    assert!(settings.env.contains(&("GOPROXY".into(), "https://go.example:8/p,off".into())));
}
