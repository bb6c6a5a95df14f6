// Takes a loop and a number of runs, fires them over eight connections, and waits until all have finished.
// Prints the runs a second, and the percentage of the machine's cores that this program took meanwhile.

import { availableParallelism } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { Connection } from "./api.mjs";

const loop = process.argv[2];
const count = Number(process.argv[3]);
const connections = Array.from({ length: 8 }, () => new Connection());
const [api] = connections;
const { name } = await api.request("GET", `/loops/${loop}`);

// The list is asked, because the answer for one loop adds up all of its runs.
async function finishedRuns() {
  const { loops } = await api.request("GET", `/loops?name=${name}`);
  const found = loops.find(({ id }) => id === loop);
  if (found.failures_in_a_row > 0) throw new Error(`a run of ${name} has failed`);
  return found.finished_runs;
}

const earlier = await finishedRuns();
const cpuBefore = process.cpuUsage();
const began = performance.now();
let unfired = count;
await Promise.all(
  connections.map(async (connection) => {
    while (unfired-- > 0) await connection.fire(loop);
  }),
);
for (const connection of connections.slice(1)) connection.close();
for (;;) {
  const done = (await finishedRuns()) - earlier;
  if (done >= count) break;
  // Sleeping for a third of the time that seems to be left takes few requests, and still finds the end closely.
  const left = ((performance.now() - began) / (done + 1)) * (count - done);
  await sleep(Math.min(Math.max(left / 3, 5), 250));
}
const ms = performance.now() - began;
const { user, system } = process.cpuUsage(cpuBefore);
api.close();
const share = (user + system) / 1000 / ms / availableParallelism();
console.log(((count * 1000) / ms).toFixed(1), (share * 100).toFixed(1));
