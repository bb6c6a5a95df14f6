// Makes one run. Takes the loop, the outcome to expect, the server's process id and its data folder.
// Prints the microseconds until the finished run is visible, the bytes written by then, and the microseconds from
// then until the server is idle.

import { readdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Connection } from "./api.mjs";
import { untilIdle, writtenBytes } from "./processes.mjs";

const [loop, outcome, server, data] = process.argv.slice(2);
const api = new Connection();
const writtenBefore = writtenBytes(server);
const began = performance.now();
const id = await api.fire(loop);
let run;
do {
  // This finds the end to within a hundredth of the run's time, or 10 ms.
  await sleep(Math.max(10, (performance.now() - began) / 100));
  run = await api.request("GET", `/runs/${id}`);
} while (run.status !== "finished");
const ended = performance.now();
const written = writtenBytes(server) - writtenBefore;
api.close();
if (run.outcome !== outcome) throw new Error(`the run ended as ${run.outcome}, ${run.reason}: ${run.detail}`);

const idle = await untilIdle(server, () => readdirSync(`${data}/runs`).length === 0);
const micros = (ms) => Math.round(ms * 1000);
console.log([micros(ended - began), written, micros(idle - ended)].join(" "));
