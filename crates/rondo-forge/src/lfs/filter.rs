//! This module is the filter that git starts, in a sandbox, for each path with the attribute `filter=lfs`.
//!
//! It speaks git's protocol for long-running filters. A pointer becomes its file where the object is at hand, and a
//! file becomes a pointer, with its object stored where git-lfs would store it.

use std::{
    fs::File,
    io::{self, BufReader, BufWriter, Read, Write},
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use rondo_core::repository::Pointer;

use super::objects::Incoming;

/// The folder in which a sandbox sees the objects that were fetched for its run.
const FETCHED: &str = "/rondo/mirror/lfs";
/// The packet that ends a list or a file.
const FLUSH: &[u8] = b"0000";
const HEADER_LENGTH: usize = 4;
const LONGEST_PAYLOAD: usize = 65_516;

/// Answers git on stdin and stdout until it hangs up. `repository` is the `.git` folder.
pub fn serve_filter(repository: &Path) -> Result<()> {
    let input = &mut BufReader::new(io::stdin().lock());
    let output = &mut BufWriter::new(io::stdout().lock());
    for answer in [&["git-filter-server", "version=2"], &["capability=clean", "capability=smudge"]] {
        copy_packets(input, &mut io::sink())?;
        write_lines(output, answer)?;
    }
    loop {
        let mut request = Vec::new();
        match copy_packets(input, &mut request) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
            read => read?,
        }
        let is_clean = request.starts_with(b"command=clean");
        // Not every sandbox can write to its repository, and a checkout has no need to.
        let folder = if is_clean { repository.join("lfs/tmp") } else { std::env::temp_dir() };
        let mut contents = Incoming::new(&folder)?;
        copy_packets(input, &mut contents)?;
        let pointer = contents.small_contents()?.and_then(|bytes| Pointer::parse(&bytes));
        let mut filtered: Box<dyn Read> = match pointer {
            None if is_clean && contents.size > 0 => {
                Box::new(io::Cursor::new(store(repository, contents)?.to_string()))
            }
            Some(pointer) if !is_clean && let Some(object) = find(repository, &pointer) => {
                Box::new(File::open(object)?)
            }
            _ => Box::new(contents.reader()?),
        };
        write_lines(output, &["status=success"])?;
        write_file(output, &mut filtered)?;
        write_lines(output, &[])?;
    }
}

fn find(repository: &Path, pointer: &Pointer) -> Option<PathBuf> {
    let places = [Path::new(FETCHED).join(&pointer.oid), repository.join(pointer.path_in_repository())];
    places.into_iter().find(|object| object.exists())
}

fn store(repository: &Path, contents: Incoming) -> Result<Pointer> {
    let pointer = contents.pointer();
    if find(repository, &pointer).is_none() {
        contents.finish(&repository.join(pointer.path_in_repository()))?;
    }
    Ok(pointer)
}

/// Copies what the packets hold, up to the next flush.
fn copy_packets(input: &mut impl Read, into: &mut impl Write) -> io::Result<()> {
    loop {
        let mut header = [0; HEADER_LENGTH];
        input.read_exact(&mut header)?;
        let length = u64::from_str_radix(&String::from_utf8_lossy(&header), 16).map_err(io::Error::other)?;
        let Some(payload) = length.checked_sub(HEADER_LENGTH as u64) else { return Ok(()) };
        io::copy(&mut input.take(payload), into)?;
    }
}

fn write_packet(output: &mut impl Write, payload: &[u8]) -> Result<()> {
    ensure!(payload.len() <= LONGEST_PAYLOAD, "a packet is too long");
    write!(output, "{:04x}", payload.len() + HEADER_LENGTH)?;
    Ok(output.write_all(payload)?)
}

fn write_lines(output: &mut impl Write, lines: &[&str]) -> Result<()> {
    lines.iter().try_for_each(|line| write_packet(output, format!("{line}\n").as_bytes()))?;
    output.write_all(FLUSH)?;
    Ok(output.flush()?)
}

fn write_file(output: &mut impl Write, file: &mut impl Read) -> Result<()> {
    let mut buffer = vec![0; LONGEST_PAYLOAD];
    while let length @ 1.. = file.read(&mut buffer)? {
        write_packet(output, &buffer[..length])?;
    }
    Ok(output.write_all(FLUSH)?)
}
