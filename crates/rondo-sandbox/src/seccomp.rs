//! Filters a sandbox's system calls, to keep it from the parts of the kernel where most exploits are found and that no
//! build or test needs.
//!
//! A filter has one answer for all that it matches, so there is one filter for each error. A program for another
//! architecture, such as a 32-bit one, is killed, because its calls have other numbers.

use std::collections::BTreeMap;

use anyhow::Result;
use libc::{c_int, c_long};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

/// The calls that a filter matches. A call with no rules matches whatever its arguments are.
type Calls = BTreeMap<c_long, Vec<SeccompRule>>;

#[rustfmt::skip]
const FORBIDDEN: &[c_long] = &[
    libc::SYS_add_key, libc::SYS_keyctl, libc::SYS_request_key, libc::SYS_bpf, libc::SYS_perf_event_open,
    libc::SYS_userfaultfd, libc::SYS_syslog, libc::SYS_acct, libc::SYS_quotactl, libc::SYS_kexec_load,
    libc::SYS_kexec_file_load, libc::SYS_init_module, libc::SYS_finit_module, libc::SYS_delete_module,
    libc::SYS_open_by_handle_at, libc::SYS_swapon, libc::SYS_swapoff, libc::SYS_reboot,
    #[cfg(target_arch = "x86_64")] libc::SYS_uselib,
    #[cfg(target_arch = "x86_64")] libc::SYS_iopl,
    #[cfg(target_arch = "x86_64")] libc::SYS_ioperm,
];

/// These are forbidden too, unless the sandbox may make user namespaces.
const FOR_NAMESPACES: [c_long; 6] =
    [libc::SYS_mount, libc::SYS_umount2, libc::SYS_pivot_root, libc::SYS_chroot, libc::SYS_setns, libc::SYS_unshare];

/// These seem not to exist, so that their callers fall back on older calls. A filter cannot read the flags of `clone3`.
#[rustfmt::skip]
const MISSING: [c_long; 11] = [
    libc::SYS_clone3, libc::SYS_io_uring_setup, libc::SYS_io_uring_enter, libc::SYS_io_uring_register,
    libc::SYS_open_tree, libc::SYS_move_mount, libc::SYS_fsopen, libc::SYS_fsconfig, libc::SYS_fsmount, libc::SYS_fspick,
    libc::SYS_mount_setattr,
];

/// These requests can change a file and leave its time of change as it was, by which Rondo tells what a sandbox has
/// touched. They are `EXT4_IOC_MOVE_EXT`, `XFS_IOC_SWAPEXT`, `FS_IOC_ENABLE_VERITY` and `FS_IOC_SET_ENCRYPTION_POLICY`.
const UNSTAMPED_CHANGES: [u64; 4] = [0xc028_660f, 0xc0c0_586d, 0x4080_6685, 0x800c_6613];

const SOCKET_FAMILIES: [c_int; 4] = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];

/// Applies the filters to this thread and to all that it starts.
pub(crate) fn apply(allows_user_namespaces: bool) -> Result<()> {
    let answers = [
        (forbidden(allows_user_namespaces)?, libc::EPERM),
        (always(&MISSING), libc::ENOSYS),
        (rare_sockets()?, libc::EAFNOSUPPORT),
    ];
    for (calls, error) in answers {
        let on_match = SeccompAction::Errno(error.cast_unsigned());
        let filter = SeccompFilter::new(calls, SeccompAction::Allow, on_match, std::env::consts::ARCH.try_into()?)?;
        seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?;
    }
    #[cfg(target_arch = "x86_64")]
    seccompiler::apply_filter(&without_x32())?;
    Ok(())
}

fn forbidden(allows_user_namespaces: bool) -> Result<Calls> {
    let mut calls = always(FORBIDDEN);
    // The first two requests would let a program type into a terminal.
    let requests = [libc::TIOCSTI, libc::TIOCLINUX].into_iter().chain(UNSTAMPED_CHANGES);
    calls.insert(libc::SYS_ioctl, requests.map(|request| rule(1, SeccompCmpOp::Eq, request)).collect::<Result<_>>()?);
    if !allows_user_namespaces {
        let flag = u64::from(libc::CLONE_NEWUSER.cast_unsigned());
        calls.insert(libc::SYS_clone, vec![rule(0, SeccompCmpOp::MaskedEq(flag), flag)?]);
        calls.extend(always(&FOR_NAMESPACES));
    }
    Ok(calls)
}

fn rare_sockets() -> Result<Calls> {
    let is_not = |family: c_int| {
        SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, family.cast_unsigned().into())
    };
    let is_rare = SeccompRule::new(SOCKET_FAMILIES.into_iter().map(is_not).collect::<Result<_, _>>()?)?;
    Ok([libc::SYS_socket, libc::SYS_socketpair].map(|call| (call, vec![is_rare.clone()])).into())
}

fn always(calls: &[c_long]) -> Calls {
    calls.iter().map(|call| (*call, Vec::new())).collect()
}

/// Makes a rule about one argument. It looks at the lower 32 bits alone, as the kernel does for these arguments.
fn rule(argument: u8, comparison: SeccompCmpOp, value: u64) -> Result<SeccompRule> {
    Ok(SeccompRule::new(vec![SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value)?])?)
}

/// Makes a filter against the x32 interface. That has the same architecture but other numbers for the same calls, so it
/// would be a way around the other filters.
#[cfg(target_arch = "x86_64")]
fn without_x32() -> BpfProgram {
    const FIRST_X32_CALL: u32 = 0x4000_0000;
    let instruction = |code: u32, k: u32, skip_if_false: u8| seccompiler::sock_filter {
        code: code as u16,
        jt: 0,
        jf: skip_if_false,
        k,
    };
    vec![
        // The call's number lies at offset 0.
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, FIRST_X32_CALL, 1),
        instruction(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ERRNO | libc::ENOSYS.cast_unsigned(), 0),
        instruction(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ]
}
