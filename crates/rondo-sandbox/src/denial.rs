//! Works out why a machine denies bubblewrap its namespaces, and gives commands that lift the denial for good.

use std::{fs, path::Path};

/// The profile that the package installs for `/usr/bin/rondo`.
const APPARMOR_PROFILE: &str = include_str!("../../../packaging/apparmor-profile");
const PACKAGED_PROGRAM: &str = "/usr/bin/rondo";
/// The file that sorts last wins, so this one comes after whichever forbids the namespaces.
const SYSCTL_FILE: &str = "/etc/sysctl.d/zz-rondo.conf";

/// The words by which bubblewrap's errors show that something was denied.
const SIGNS_OF_DENIAL: [&str; 7] =
    ["namespace", "uid map", "RTM_NEW", "mount proc", "make / slave", "pivot_root", "set hostname"];
/// The settings that forbid user namespaces when they are 0, each with a value that allows them.
const SYSCTLS: [(&str, &str); 2] = [("user.max_user_namespaces", "15000"), ("kernel.unprivileged_userns_clone", "1")];

const IN_A_CONTAINER: &str = "start the container as an ordinary user, with `--security-opt seccomp=unconfined \
    --security-opt systempaths=unconfined --security-opt apparmor=unconfined` (Podman takes `unmask=/proc/*` for the \
    second); on an Ubuntu host, also load Rondo's AppArmor profile there";
const UNKNOWN_DENIAL: &str = "allow user namespaces for this user. No setting of the kernel forbids them, so look for a \
    security module, a service's `RestrictNamespaces`, or a container whose options deny them";

/// The machine on which a sandbox has failed to start.
pub(crate) struct Machine<'a> {
    /// The top of its file system.
    pub(crate) root: &'a Path,
    pub(crate) program: &'a Path,
}

impl Machine<'_> {
    /// Gives the next step for the message with which bubblewrap, or the sandbox's first process, has failed.
    pub(crate) fn remedy(&self, message: &str) -> String {
        if message.contains("cannot become the unprivileged user") {
            return "run Rondo as an ordinary user, because this machine gives root's sandboxes no capability".into();
        }
        if !SIGNS_OF_DENIAL.iter().any(|sign| message.contains(sign)) {
            return "check that `bwrap --ro-bind / / true` works for this user, and reinstall bubblewrap if not".into();
        }
        if [".dockerenv", "run/.containerenv"].iter().any(|mark| self.root.join(mark).exists()) {
            return IN_A_CONTAINER.into();
        }
        let commands = [self.sysctl_commands(), self.apparmor_commands()].concat();
        if commands.is_empty() {
            return UNKNOWN_DENIAL.into();
        }
        let introduction = "allow user namespaces with these commands, which outlast a reboot, and start Rondo again:";
        // They are chained, so that they also work where the remedy is shown on one line.
        format!("{introduction}\n{}", commands.join(" &&\n"))
    }

    fn sysctl_is(&self, name: &str, value: &str) -> bool {
        fs::read_to_string(self.root.join("proc/sys").join(name.replace('.', "/"))).is_ok_and(|it| it.trim() == value)
    }

    fn sysctl_commands(&self) -> Vec<String> {
        let forbidding = SYSCTLS.iter().filter(|(name, _)| self.sysctl_is(name, "0"));
        let settings: Vec<String> = forbidding.map(|(name, value)| format!("{name}={value}")).collect();
        if settings.is_empty() {
            return Vec::new();
        }
        vec![write_as_root(&settings, SYSCTL_FILE), format!("sudo sysctl -p {SYSCTL_FILE}")]
    }

    fn apparmor_commands(&self) -> Vec<String> {
        if !self.sysctl_is("kernel.apparmor_restrict_unprivileged_userns", "1") {
            return Vec::new();
        }
        let path = self.program.to_string_lossy();
        // Each installed copy needs a profile of its own. By custom, a profile is named after its program's path.
        let name = match path.as_ref() {
            PACKAGED_PROGRAM => "rondo".into(),
            other => other.trim_start_matches('/').replace(|letter: char| !letter.is_ascii_alphanumeric(), "."),
        };
        let pattern = r#"\"*?[]{}^"#.chars().fold(path.into_owned(), |path, it| path.replace(it, &format!("\\{it}")));
        let profile = APPARMOR_PROFILE.replace(&format!("rondo {PACKAGED_PROGRAM}"), &format!("{name} \"{pattern}\""));
        let lines = profile.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(str::to_owned);
        let file = format!("/etc/apparmor.d/{name}");
        vec![write_as_root(&lines.collect::<Vec<_>>(), &file), format!("sudo apparmor_parser --replace {file}")]
    }
}

/// Gives a command that writes a file. It is one line, so that it can be pasted however it has been indented.
fn write_as_root(lines: &[String], file: &str) -> String {
    let lines = shlex::try_join(lines.iter().map(String::as_str)).unwrap_or_default();
    format!("printf '%s\\n' {lines} | sudo tee {file}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process;

    const APPARMOR: (&str, &str) = ("proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n");

    fn remedy(files: &[(&str, &str)], program: &str, message: &str) -> String {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
            fs::write(root.path().join(path), text).unwrap();
        }
        Machine { root: root.path(), program: program.as_ref() }.remedy(message)
    }

    /// Runs a remedy's commands with a `sudo` that only prints its arguments and its input.
    async fn what_root_is_given(remedy: &str) -> String {
        let script = format!("sudo() {{ echo \"$*\"; cat; }}\n{}", remedy.split_once('\n').unwrap().1);
        process::output(process::command("sh").args(["-c", &script])).await.unwrap()
    }

    #[tokio::test]
    async fn on_ubuntu_the_commands_write_and_load_a_profile_for_this_program() {
        let remedy =
            remedy(&[APPARMOR], "/home/o'neil/my [tools]/rondo", "bwrap: setting up uid map: Permission denied");
        let expected = r#"tee /etc/apparmor.d/home.o.neil.my..tools..rondo
abi <abi/4.0>,
include <tunables/global>
profile home.o.neil.my..tools..rondo "/home/o'neil/my \[tools\]/rondo" flags=(unconfined) {
  userns,
}
apparmor_parser --replace /etc/apparmor.d/home.o.neil.my..tools..rondo"#;
        assert_eq!(what_root_is_given(&remedy).await, expected);
    }

    #[tokio::test]
    async fn only_the_settings_that_forbid_namespaces_are_changed() {
        let files =
            [("proc/sys/user/max_user_namespaces", "0\n"), ("proc/sys/kernel/unprivileged_userns_clone", "1\n")];
        let remedy = remedy(&files, PACKAGED_PROGRAM, "bwrap: Creating new namespace failed (ENOSPC)");
        let expected = format!("tee {SYSCTL_FILE}\nuser.max_user_namespaces=15000\nsysctl -p {SYSCTL_FILE}");
        assert_eq!(what_root_is_given(&remedy).await, expected);
    }

    #[test]
    fn a_container_is_told_its_flags_and_another_failure_changes_no_setting() {
        let files = [APPARMOR, (".dockerenv", "")];
        assert_eq!(remedy(&files, PACKAGED_PROGRAM, "bwrap: Can't mount proc on /newroot/proc"), IN_A_CONTAINER);
        assert!(remedy(&[APPARMOR], PACKAGED_PROGRAM, "bwrap: Unknown option").contains("reinstall bubblewrap"));
    }
}
