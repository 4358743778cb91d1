// ioredis and node-redis at their default settings. scripts/suites/clients starts the servers.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { Redis } from "ioredis";
import { createClient } from "redis";

const { PORT, SECURE_PORT, PASSWORD, CERTIFICATE } = process.env;
const host = "127.0.0.1";
const secure = { password: PASSWORD, tls: { ca: readFileSync(CERTIFICATE) } };

for (const [name, options] of [
  ["ioredis", { port: Number(PORT) }],
  ["ioredis with TLS and a password", { port: Number(SECURE_PORT), ...secure }],
]) {
  test(name, { timeout: 30_000 }, async (context) => {
    const client = new Redis({ host, ...options });
    context.after(() => client.disconnect());
    assert.equal(await client.exists("users:1", "users:0"), 1);
    assert.deepEqual(await client.mget("users:0", "users:7"), [null, '{"id":7,"name":"user 7"}']);
    assert.deepEqual(await client.smismember("blocks", "alice|bob", "bob|alice"), [1, 0]);
    assert.deepEqual((await client.call("BF.MEXISTS", "users", 0, 1)).map(Boolean), [false, true]);
    for (const commands of [client.pipeline(), client.multi()]) {
      assert.deepEqual(await commands.exists("users:1").get("users:0").exec(), [
        [null, 1],
        [null, null],
      ]);
    }
    await assert.rejects(client.get("nobody:1"), /NOGUARD/);
    await assert.rejects(client.set("users:1", "x"), /READONLY/);
    assert.equal(await client.quit(), "OK");
  });
}

test("node-redis", { timeout: 30_000 }, async (context) => {
  const client = await createClient({ url: `redis://${host}:${PORT}` }).connect();
  context.after(() => client.destroy());
  assert.equal(await client.exists(["users:1", "users:0"]), 1);
  assert.equal(JSON.parse(await client.get("users:7")).name, "user 7");
  assert.deepEqual(await client.bf.mExists("users", ["0", "1"]), [false, true]);
  assert.ok((await client.bf.info("users")).Capacity >= 1000);
  assert.deepEqual(await client.multi().exists("users:1").get("users:0").exec(), [1, null]);
  await assert.rejects(client.exists("users:x"), /BADKEY/);
});
