// A client for the server that BENCH_URL and BENCH_KEY name.
// It speaks HTTP itself, since Node's client would take a noticeable share of the cores that are being measured.

import { connect } from "node:net";

const { BENCH_URL, BENCH_KEY } = process.env;

/** One connection that is kept open, with one request at a time. */
export class Connection {
  #socket;
  #received = "";
  #answer;

  constructor() {
    const { hostname, port } = new URL(BENCH_URL);
    this.#socket = connect({ host: hostname, port, noDelay: true }).setEncoding("latin1");
    this.#socket.on("data", (text) => this.#receive(text));
    this.#socket.on("end", () => {
      throw new Error("the server closed the connection");
    });
  }

  async request(method, path) {
    this.#socket.write(`${method} /v1${path} HTTP/1.1\r\nhost: localhost\r\nx-api-key: ${BENCH_KEY}\r\n\r\n`);
    const { head, body } = await new Promise((resolve) => {
      this.#answer = resolve;
    });
    if (!head.startsWith("HTTP/1.1 2")) throw new Error(`${method} ${path} failed: ${body}`);
    return JSON.parse(body);
  }

  /** Gives the id of the run that the fire has made. */
  async fire(loop) {
    const fire = await this.request("POST", `/loops/${loop}/fires`);
    if (!fire.run_id) throw new Error(`a fire made no run: ${fire.reason}`);
    return fire.run_id;
  }

  close() {
    this.#socket.destroy();
  }

  #receive(text) {
    this.#received += text;
    const start = this.#received.indexOf("\r\n\r\n") + 4;
    if (start < 4) return;
    const head = this.#received.slice(0, start);
    const length = /^content-length: (\d+)/im.exec(head);
    if (!length) throw new Error(`an answer has no length: ${head}`);
    const body = this.#received.slice(start);
    if (body.length < Number(length[1])) return;
    this.#received = "";
    this.#answer({ head, body });
  }
}
