//! Works out from `PATH` which folders make the host's toolchains work, without the credentials beside them.

use std::{
    collections::BTreeSet,
    fs,
    path::{Component, Path, PathBuf},
};

use super::{env::Env, programs};

/// The siblings of a `bin` folder that belong to its toolchain. Settings, such as `etc` and `.condarc`, are left out on
/// purpose.
const PARTS: [&str; 6] = ["lib", "lib64", "libexec", "include", "share", "pyvenv.cfg"];

/// The toolchains that Rondo knows. Each is a file or folder by which it is recognised beside its `bin` folder, and the
/// parts that it needs beyond the usual ones.
#[rustfmt::skip]
const KNOWN: [(&str, &[&str]); 24] = [
    ("go.env", &["go.env", "VERSION", "api", "pkg", "src"]),
    ("pkg/tool", &["VERSION", "api", "pkg", "src"]),
    ("bin/java", &["conf", "jmods", "jre", "release"]),
    ("bin/m2.conf", &["boot", "conf/logging"]),
    ("bin/volta-shim", &["tools", "layout.v4"]),
    ("conda-meta", &["ssl", "x86_64-conda-linux-gnu", "aarch64-conda-linux-gnu"]),
    ("Cellar", &["Cellar", "opt"]),
    ("pyvenv.cfg", &[]), ("bin/python3", &[]), ("bin/pypy3", &[]), ("lib/node_modules", &[]), ("lib/ruby", &[]),
    ("lib/rustlib", &[]), ("lib/gcc", &[]), ("lib/clang", &[]), ("lib/perl5", &[]), ("lib/php", &[]),
    ("lib/erlang", &[]), ("lib/elixir", &[]), ("bin/gradle", &[]), ("bin/kotlinc", &[]), ("bin/ghc", &[]),
    ("bin/cmake", &[]), ("bin/yarn.js", &["package.json"]),
];

/// The toolchains whose own top folder is put on `PATH`, each as its program and a folder that lies beside that.
const KNOWN_WITHOUT_BIN: [(&str, &str); 2] = [("dotnet", "host/fxr"), ("zig", "lib/std")];

/// The files that may hold credentials. They are hidden where they lie inside a folder that is shared whole, such as
/// `/usr/local`.
#[rustfmt::skip]
const CREDENTIALS: [&str; 11] = [
    "etc/npmrc", "etc/gitconfig", "etc/gemrc", "etc/pip.conf", "conf/settings.xml", ".npmrc", "pip.conf", ".condarc",
    "credentials", "credentials.toml", "config.toml",
];

/// The variables that tell a version manager where it lives, or which version to use.
#[rustfmt::skip]
const VARIABLES: [&str; 10] = [
    "RUSTUP_TOOLCHAIN", "RUSTUP_AUTO_INSTALL", "PYENV_ROOT", "PYENV_VERSION", "RBENV_ROOT", "RBENV_VERSION",
    "ASDF_DATA_DIR", "VOLTA_HOME", "JAVA_HOME", "GOROOT",
];

#[derive(Debug, Default)]
pub(super) struct Toolchains {
    pub(super) path: Vec<String>,
    /// The paths to mount. They are sorted, so that a folder comes before those inside it.
    pub(super) shared: BTreeSet<PathBuf>,
    /// The folders of which only the programs are shown, because they belong to no known toolchain.
    pub(super) program_folders: BTreeSet<PathBuf>,
    /// The folders and programs that are left out, because a sandbox has its workspace at their path.
    pub(super) left_out: BTreeSet<PathBuf>,
    pub(super) credentials: BTreeSet<PathBuf>,
    pub(super) env: Vec<(String, String)>,
    /// The private paths. No folder that holds one of them is shared.
    private: Vec<PathBuf>,
    workspace: PathBuf,
    visited: BTreeSet<PathBuf>,
}

impl Toolchains {
    /// `workspace` is the path at which a sandbox sees its workspace.
    pub(super) fn discover(env: &Env, data: &Path, workspace: &Path) -> Self {
        let home = env.get("HOME").map(PathBuf::from).unwrap_or_default();
        let private =
            [home.join(".ssh"), home.join(".local/share/keyrings"), data.to_owned(), "/etc".into(), "/run".into()];
        let mut found = Self { private: private.into(), workspace: workspace.to_owned(), ..Self::default() };
        for (name, value) in VARIABLES.iter().filter_map(|name| Some((name.to_string(), env.get(*name)?))) {
            // A folder is mounted at its true path, and a link to it, such as SDKMAN's `current`, is not.
            let folder = Path::new(value).canonicalize().ok().filter(|_| value.starts_with('/'));
            match folder {
                Some(folder) if found.leaves_out(&folder) => {}
                Some(folder) => found.env.push((name, folder.display().to_string())),
                None => found.env.push((name, value.clone())),
            }
        }

        let listed = env.get("PATH").into_iter().flat_map(|path| path.split(':'));
        for entry in listed.chain(["/usr/local/bin", "/usr/bin", "/bin"]) {
            // Links are resolved, because version managers such as fnm put a short-lived one on PATH.
            let Some(folder) = Path::new(entry).canonicalize().ok().filter(|_| entry.starts_with('/')) else {
                continue;
            };
            let text = folder.display().to_string();
            if !found.leaves_out(&folder) && found.may_share(&folder) && !found.path.contains(&text) {
                found.path.push(text);
                found.visit(&folder, env);
            }
        }
        found.find_credentials();
        found
    }

    /// Gives the parent of each folder on `PATH`.
    pub(super) fn prefixes(&self) -> Vec<PathBuf> {
        self.path.iter().filter_map(|folder| Path::new(folder).parent().map(Path::to_owned)).collect()
    }

    fn may_share(&self, path: &Path) -> bool {
        !self.private.iter().any(|private| private.starts_with(path))
    }

    /// Tells whether a path is where a sandbox has its workspace, and if so records it.
    fn leaves_out(&mut self, path: &Path) -> bool {
        let is_in_workspace = path.starts_with(&self.workspace);
        self.left_out.extend(is_in_workspace.then(|| path.to_owned()));
        is_in_workspace
    }

    fn share(&mut self, path: PathBuf) {
        if self.may_share(&path) && path.exists() {
            self.shared.insert(path);
        }
    }

    fn visit(&mut self, folder: &Path, env: &Env) {
        let Some(prefix) = folder.parent().filter(|_| self.visited.insert(folder.to_owned())) else { return };
        if folder.ends_with("shims") && ["versions", "installs"].iter().any(|name| prefix.join(name).is_dir()) {
            // pyenv, rbenv, asdf and mise keep every version beside their shims.
            return self.share(prefix.to_owned());
        }
        if folder.join("rustup").exists() {
            self.share_rustup(prefix, env);
        }
        let known: Vec<_> = KNOWN.iter().filter(|(sign, _)| prefix.join(sign).exists()).collect();
        let is_whole = |(program, beside): &(&str, &str)| folder.join(program).exists() && folder.join(beside).exists();
        if folder.ends_with("bin") && self.may_share(prefix) && !known.is_empty() {
            let extra = known.iter().flat_map(|(_, parts)| *parts);
            ["bin"].iter().chain(&PARTS).chain(extra).for_each(|part| self.share(prefix.join(part)));
        } else if KNOWN_WITHOUT_BIN.iter().any(is_whole) {
            self.share(folder.to_owned());
        } else {
            self.program_folders.insert(folder.to_owned());
        }
        // `pnpm add -g` writes scripts that start code from these folders.
        for home in [folder, prefix].into_iter().filter(|home| home.ends_with("pnpm")) {
            ["global", ".tools"].into_iter().for_each(|part| self.share(home.join(part)));
        }
        if folder.ends_with(".local/bin") {
            // `pip install --user` puts the code of its programs here.
            let libraries = children(prefix.join("lib"));
            libraries.filter(|library| library.join("site-packages").is_dir()).for_each(|library| self.share(library));
        }
        // The system's own links stay within the system, and there are thousands.
        if prefix != Path::new("/usr") && prefix != Path::new("/") {
            self.follow_links(folder, env);
        }
    }

    fn share_rustup(&mut self, cargo_home: &Path, env: &Env) {
        let named = env.get("RUSTUP_HOME").map(PathBuf::from);
        let usual = env.get("HOME").map(|home| Path::new(home).join(".rustup"));
        let mut homes = named.into_iter().chain([cargo_home.with_file_name(".rustup")]).chain(usual);
        if let Some(home) = homes.find(|home| home.join("toolchains").exists())
            && !self.leaves_out(&home)
        {
            self.env.push(("RUSTUP_HOME".into(), home.display().to_string()));
            self.share(home);
        }
    }

    /// Visits the toolchains into which a folder's links lead. Programs installed by pipx or uv, and a virtual
    /// environment's Python, are such links.
    fn follow_links(&mut self, folder: &Path, env: &Env) {
        for link in programs::in_folder(folder) {
            let Ok(target) = fs::read_link(link).map(|target| normalize(&folder.join(target))) else { continue };
            if self.shared.iter().any(|shared| target.starts_with(shared))
                || target.starts_with("/usr")
                || target.starts_with("/etc")
                || self.leaves_out(&target)
            {
                continue;
            }
            let packages = target.ancestors().filter(|outer| outer.ends_with("node_modules")).last();
            match (packages, target.parent().filter(|parent| parent.ends_with("bin"))) {
                (Some(packages), _) => self.share(packages.to_owned()),
                (None, Some(bin)) => self.visit(bin, env),
                (None, None) => self.share(target),
            }
        }
    }

    fn find_credentials(&mut self) {
        let prefixes = self.visited.iter().filter_map(|folder| folder.parent());
        let managers =
            self.visited.iter().filter(|folder| folder.ends_with("shims")).filter_map(|shims| shims.parent());
        let versions = managers
            .flat_map(|root| children(root.join("versions")).chain(children(root.join("installs")).flat_map(children)));
        let files =
            prefixes.map(Path::to_owned).chain(versions).flat_map(|prefix| CREDENTIALS.map(|name| prefix.join(name)));
        let is_visible =
            |file: &PathBuf| file.starts_with("/usr") || self.shared.iter().any(|shared| file.starts_with(shared));
        let is_file = |file: &PathBuf| file.symlink_metadata().is_ok_and(|file| file.is_file());
        self.credentials = files.filter(is_visible).filter(is_file).collect();
    }
}

pub(super) fn children(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Gives the path without `..`, and with its links left as they are.
fn normalize(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut path, part| {
        if part == Component::ParentDir {
            path.pop();
        } else {
            path.push(part);
        }
        path
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write_programs(home: &Path, files: &str) {
        for file in files.split_whitespace().map(|file| home.join(file)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(&file, "#!/bin/sh").unwrap();
            fs::set_permissions(file, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
        }
    }

    fn below(home: &Path, paths: &BTreeSet<PathBuf>) -> String {
        paths.iter().filter_map(|path| path.strip_prefix(home).ok()?.to_str()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn toolchains_are_shown_and_what_lies_beside_them_is_not() {
        let home = tempfile::tempdir().unwrap();
        let home = &home.path().canonicalize().unwrap();
        let files = ".cargo/bin/rustup .cargo/credentials.toml .rustup/toolchains/stable .pyenv/shims/python .pyenv/versions/3/pip.conf \
                     .nvm/v22/bin/node .nvm/v22/lib/node_modules/x .nvm/v22/etc/npmrc bin/tool lib/private .local/bin/x .local/lib/x .local/lib/python3/site-packages/x \
                     .local/share/keyrings/x .local/share/pipx/ruff/bin/ruff .local/share/pipx/ruff/lib/x \
                     .local/share/pipx/ruff/pyvenv.cfg src/app/bin/run src/app/lib/private";
        write_programs(home, files);
        std::os::unix::fs::symlink("../share/pipx/ruff/bin/ruff", home.join(".local/bin/ruff")).unwrap();
        let path = [".cargo/bin", ".pyenv/shims", ".nvm/v22/bin", "bin", ".local/bin", "src/app/bin", "", "missing"];
        let path = path.map(|folder| home.join(folder).display().to_string()).join(":") + ":.";
        let env = Env::from([("HOME".into(), home.display().to_string()), ("PATH".into(), path)]);

        let found = Toolchains::discover(&env, &home.join("data"), &home.join("work"));
        let shared = ".local/lib/python3 .local/share/pipx/ruff/bin .local/share/pipx/ruff/lib \
                      .local/share/pipx/ruff/pyvenv.cfg .nvm/v22/bin .nvm/v22/lib .pyenv .rustup";
        assert_eq!(below(home, &found.program_folders), ".cargo/bin .local/bin bin src/app/bin");
        assert_eq!(below(home, &found.shared), shared);
        assert_eq!(below(home, &found.credentials), ".pyenv/versions/3/pip.conf");
        assert_eq!(found.env, [("RUSTUP_HOME".into(), home.join(".rustup").display().to_string())]);
    }

    #[test]
    fn nothing_is_shown_where_a_sandbox_has_its_workspace() {
        let home = tempfile::tempdir().unwrap();
        let home = &home.path().canonicalize().unwrap();
        let files = "work/.venv/bin/python work/.venv/pyvenv.cfg work/tools/lint work/jdk/bin/java work/linked/bin/tool \
                     work/rustup/toolchains/stable workshop/bin/rustup";
        write_programs(home, files);
        std::os::unix::fs::symlink("../../work/linked/bin/tool", home.join("workshop/bin/tool")).unwrap();
        let at = |path: &str| home.join(path).display().to_string();
        let path = ["work/.venv/bin", "work/tools", "workshop/bin"].map(at).join(":");
        let variables =
            [("HOME", at("")), ("PATH", path), ("JAVA_HOME", at("work/jdk")), ("RUSTUP_HOME", at("work/rustup"))];
        let env = Env::from(variables.map(|(name, value)| (name.into(), value)));

        let found = Toolchains::discover(&env, &home.join("data"), &home.join("work"));
        assert_eq!(below(home, &found.left_out), "work/.venv/bin work/jdk work/linked/bin/tool work/rustup work/tools");
        assert_eq!(below(home, &found.shared), "");
        assert_eq!(below(home, &found.program_folders), "workshop/bin");
        assert_eq!(found.path[0], at("workshop/bin"));
        assert_eq!(found.env, []);
    }
}
