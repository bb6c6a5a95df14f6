// Takes a size in bytes and a number of calls. Asks the model at ANTHROPIC_BASE_URL with conversations of that size,
// and prints the median of the microseconds until the first byte of the streamed answer.
// It is also given to a sandbox as text, so it imports no other file and reads its arguments from the end.

import { once } from "node:events";
import { Agent, request } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";

const [size, calls] = process.argv.slice(-2).map(Number);
const UNCOUNTED = 10;

const code = (turn) => Array.from({ length: 20 }, (_, n) => `${n}\t    let v${n} = read("part ${turn} → ${n}")?;\n`);

/** An agent reads a file, and gets its lines back. */
function exchange(turn) {
  const id = `toolu_${turn}`;
  const use = { type: "tool_use", id, name: "Read", input: { file_path: `src/part_${turn}.rs` } };
  return [
    { role: "assistant", content: [{ type: "text", text: "I will read the next file." }, use] },
    { role: "user", content: [{ type: "tool_result", tool_use_id: id, content: code(turn).join("") }] },
  ];
}

/** Gives the maker of each call's body. They share all but their last message, as those of one conversation do. */
function conversation() {
  const body = { model: "claude-sonnet-5-5", max_tokens: 1024, stream: true, messages: [] };
  if (size >= 10_000) {
    const input_schema = { type: "object", properties: { file_path: { type: "string" } }, required: ["file_path"] };
    body.system = [{ type: "text", text: "You are a coding agent. ".repeat(40), cache_control: { type: "ephemeral" } }];
    body.tools = [{ name: "Read", description: "Reads a file. ".repeat(20), input_schema }];
    body.messages.push({ role: "user", content: "Mend the parser." });
    const bytes = (value) => Buffer.byteLength(JSON.stringify(value));
    for (let turn = 0, total = bytes(body); total < size - 500; turn++) {
      const messages = exchange(turn);
      body.messages.push(...messages);
      total += bytes(messages);
    }
  }
  body.messages.push({ role: "user", content: "CALL" });
  const [before, after] = JSON.stringify(body).split("CALL");
  return (call) => Buffer.from(`${before}${call}${after}`);
}

const agent = new Agent({ keepAlive: true });
const headers = {
  "anthropic-version": "2023-06-01",
  "content-type": "application/json",
  "x-api-key": process.env.ANTHROPIC_API_KEY,
  "x-stream": "whole",
};

async function timeCall(body) {
  const began = performance.now();
  const asked = request(`${process.env.ANTHROPIC_BASE_URL}/v1/messages`, { method: "POST", agent, headers }).end(body);
  const [reply] = await once(asked, "response");
  const ended = once(reply, "end");
  const [first] = await once(reply, "data");
  const ms = performance.now() - began;
  if (reply.statusCode !== 200) throw new Error(`the call got ${reply.statusCode}: ${first}`);
  await ended;
  return ms;
}

const bodyOf = conversation();
const times = [];
for (let call = 0; call < UNCOUNTED + calls; call++) {
  const body = bodyOf(call);
  // The pause lets the gateway settle the call before.
  await sleep(20);
  times.push(await timeCall(body));
}
const counted = times.slice(UNCOUNTED).sort((a, b) => a - b);
console.log(`${Math.round(counted[Math.floor(calls / 2)] * 1000)}`);
