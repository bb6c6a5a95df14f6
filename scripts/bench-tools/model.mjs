// A model that answers as soon as it has read a request. It prints its address.
// With `x-stream: whole` it answers with a stream. With `x-stream: held` that stream ends only once 200 are open.
// A GET gives the calls so far, how many values of `x-caller` they had, and the time in seconds.

import { createServer } from "node:http";

const usage = { input_tokens: 1, output_tokens: 1 };
const event = (data) => `event: ${data.type}\ndata: ${JSON.stringify(data)}\n\n`;
const start = event({ type: "message_start", message: { usage } });
const stop = event({ type: "message_stop" });
const held = [];
const callers = new Set();
let calls = 0;

function answer({ method, headers }, reply) {
  if (method === "GET") return reply.end(`${calls} ${callers.size} ${performance.now() / 1000}\n`);
  calls += 1;
  if (headers["x-caller"]) callers.add(headers["x-caller"]);
  if (!headers["x-stream"]) return reply.setHeader("content-type", "application/json").end(JSON.stringify({ usage }));
  reply.setHeader("content-type", "text/event-stream").write(start);
  if (headers["x-stream"] === "whole") return reply.end(stop);
  if (held.push(reply) === 200) setTimeout(endHeld, 5000);
}

function endHeld() {
  for (const reply of held.splice(0)) reply.end(stop);
}

const server = createServer((request, reply) => request.resume().on("end", () => answer(request, reply)));
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
