// A forge that has every repository, since Rondo looks for one when a loop names it. It prints its address.

import { createServer } from "node:http";

const server = createServer((request, reply) => {
  const [, name] = /\/repos\/([^/]+\/[^/?]+)$/.exec(request.url) ?? [];
  reply.writeHead(name ? 200 : 404, { "content-type": "application/json" });
  reply.end(JSON.stringify(name ? { full_name: name, default_branch: "main", private: true } : {}));
});
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
