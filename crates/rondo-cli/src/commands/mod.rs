//! The commands. Each has a module, and those that work through a server's API are together in `remote`.

pub(crate) mod backup;
pub(crate) mod carried;
pub(crate) mod check;
pub(crate) mod doctor;
pub(crate) mod gc;
pub(crate) mod import;
pub(crate) mod init;
pub(crate) mod migrate;
pub(crate) mod remote;
pub(crate) mod run;
pub(crate) mod serve;
pub(crate) mod shell;
pub(crate) mod try_loop;
pub(crate) mod worker;
