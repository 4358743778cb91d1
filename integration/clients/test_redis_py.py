"""redis-py at its default settings. scripts/suites/clients starts the servers."""

import json
import os
import sqlite3
import unittest
from contextlib import closing

import redis


class Defaults(unittest.TestCase):
    def connect(self):
        return redis.Redis("127.0.0.1", int(os.environ["PORT"]))

    def setUp(self):
        self.client = self.enterContext(self.connect())

    def test_lookups(self):
        self.assertEqual(self.client.exists("users:1", "users:0"), 1)
        row = json.loads(self.client.get("users:7"))
        self.assertEqual(row, {"id": 7, "name": "user 7"})
        self.assertEqual(self.client.mget("users:0", "users:-1"), [None, None])
        self.assertTrue(self.client.sismember("blocks", "alice|bob"))
        self.assertEqual(self.client.smismember("users", [0, 1]), [0, 1])

    def test_bloom_filter_calls(self):
        bloom = self.client.bf()
        self.assertTrue(bloom.exists("users", 1))
        self.assertEqual(bloom.mexists("users", 0, 1), [0, 1])
        self.assertAlmostEqual(bloom.card("users"), 1000, delta=100)
        self.assertGreaterEqual(bloom.info("users").capacity, 1000)
        self.assertRaises(redis.ReadOnlyError, bloom.add, "users", 1)

    def test_pipelines(self):
        for pipeline in self.client.pipeline(), self.client.pipeline(transaction=False):
            users = range(-10_000, 1001)
            for user in users:
                pipeline.exists(f"users:{user}")
            self.assertEqual(pipeline.execute(), [user > 0 for user in users])

    def test_errors(self):
        with self.assertRaisesRegex(redis.ResponseError, "^BADKEY"):
            self.client.exists("users:x")
        with self.assertRaisesRegex(redis.ResponseError, "NOGUARD"):
            self.client.pipeline().exists("users:1").get("nobody:1").execute()
        self.assertTrue(self.client.ping())

    def test_info(self):
        self.assertEqual(self.client.info()["guard_users"]["phase"], "fresh")

    def test_reads_its_own_write(self):
        writer = type(self).__name__
        self.assertFalse(self.client.exists(f"blocks:{writer}|x"))
        with closing(sqlite3.connect(os.environ["DATABASE"])) as database, database:
            database.execute("INSERT INTO blocks VALUES (?, 'x')", [writer])
        self.client.execute_command("NAYSAYER.SYNC", "blocks")
        self.assertTrue(self.client.exists(f"blocks:{writer}|x"))


class Resp2(Defaults):
    def connect(self):
        return redis.Redis("127.0.0.1", int(os.environ["PORT"]), protocol=2)


class Secure(Defaults):
    def connect(self):
        return redis.Redis(
            "127.0.0.1",
            int(os.environ["SECURE_PORT"]),
            password=os.environ["PASSWORD"],
            ssl=True,
            ssl_ca_certs=os.environ["CERTIFICATE"],
        )
