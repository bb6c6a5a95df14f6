// Reads what a process and all of its descendants use.
// The kernel adds a child's CPU time and writes to its parent's when that reaps it, so a sum over the living counts
// every process once, as long as none is reaped while the sum is taken.

import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

const TICK_MS = 10;
const QUIET_MS = 500;
const PATIENCE_MS = 600_000;

/** Gives the empty text for a process that has ended, and for what a sandbox's first process hides from all but root. */
function read(pid, file) {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "latin1");
  } catch (error) {
    if (["ENOENT", "ESRCH", "EACCES"].includes(error.code)) return "";
    throw error;
  }
}

/** Gives a process and then its descendants, each with the CPU time of itself and of the children that it has reaped. */
function family(root) {
  const pids = readdirSync("/proc").filter((name) => /^\d+$/.test(name));
  const all = pids.flatMap((pid) => {
    const stat = read(pid, "stat");
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    const ticks = fields.slice(11, 15).reduce((total, field) => total + Number(field), 0);
    return stat ? [{ pid, state: fields[0], parent: fields[1], cpuMs: ticks * TICK_MS }] : [];
  });
  const members = all.filter(({ pid }) => pid === root);
  if (members.length === 0) throw new Error(`the process ${root} has ended`);
  for (const member of members) members.push(...all.filter(({ parent }) => parent === member.pid));
  return members;
}

/** Adds up a measure over a family, and does so again if a member came or went meanwhile. */
function sum(root, measure) {
  const pids = (members) => members.map(({ pid }) => pid).join();
  for (;;) {
    const members = family(root);
    const total = members.reduce((all, member) => all + measure(member), 0);
    if (pids(members) === pids(family(root))) return total;
  }
}

function field(pid, file, name) {
  return Number(new RegExp(`^${name}:\\s+(\\d+)`, "m").exec(read(pid, file))?.[1] ?? 0);
}

export const cpuMs = (root) => sum(root, (member) => member.cpuMs);
export const writtenBytes = (root) => sum(root, ({ pid }) => field(pid, "io", "write_bytes"));

/** Gives the family's proportional set size and the first process's resident one in KiB, and its descendants' number. */
export function memory(root) {
  const shared = sum(root, ({ pid }) => field(pid, "smaps_rollup", "Pss") || field(pid, "status", "VmRSS"));
  return [shared, field(root, "status", "VmRSS"), family(root).length - 1];
}

/**
 * Waits until `isTidy` holds and a process has nothing at work, and gives the time from which that was so.
 * A ready sandbox is a child that stays, so descendants are allowed if all sleep and none uses CPU for a while.
 */
export async function untilIdle(root, isTidy = () => true) {
  const began = performance.now();
  let quiet;
  for (let now = began; now - began < PATIENCE_MS; now = performance.now()) {
    const [own, ...descendants] = family(root);
    const state = JSON.stringify(descendants);
    const isAsleep = isTidy() && descendants.every((member) => member.state === "S");
    // The process's own timers may take a tick or two.
    const isUnchanged = state === quiet?.state && own.cpuMs - quiet.cpuMs <= 2 * TICK_MS;
    if (!isAsleep) quiet = undefined;
    else if (!isUnchanged) quiet = { state, cpuMs: own.cpuMs, since: now };
    else if (now - quiet.since >= QUIET_MS) return quiet.since;
    await sleep(50);
  }
  throw new Error(`the process ${root} did not become idle`);
}
