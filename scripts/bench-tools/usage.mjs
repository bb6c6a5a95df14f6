// Takes `cpu`, `memory` or `idle`, and process ids. Prints that measure of each with its descendants, or waits for it.

import { cpuMs, memory, untilIdle } from "./processes.mjs";

const [measure, ...pids] = process.argv.slice(2);
if (measure === "idle") await Promise.all(pids.map((pid) => untilIdle(pid)));
else console.log(pids.flatMap({ cpu: cpuMs, memory }[measure]).join(" "));
