"""The calls against a real server on SQLite."""

import asyncio
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus

import pytest

import naysayer
from support import Server, wait_until


def test_lookups(server: Server) -> None:
    users = server.attach("users")
    row = {"id": 7, "name": "user 7"}
    assert [users.exists(7), users.exists(-7)] == [True, False]
    assert [users.get(7), users.get(-7)] == [row, None]
    assert users.get_many(iter([-7, 7, 7])) == [None, row, row]
    keys = range(-500, 3500)
    assert users.exists_many(keys) == [1 <= key <= 3000 for key in keys]
    assert users.exists_many([]) == []

    server.write("DELETE FROM users WHERE id = 7")
    users.sync()
    assert [users.may_exist(7), users.exists(7), users.get(7)] == [True, False, None]
    users.close()
    assert users.exists(8)


def test_awaited_calls(server: Server) -> None:
    users = server.attach("users")

    async def main() -> None:
        found = await asyncio.gather(*map(users.aio.exists, range(-50, 50)))
        assert found == [key > 0 for key in range(-50, 50)]
        assert await users.aio.get_many([-1, 1]) == [None, {"id": 1, "name": "user 1"}]
        server.write("INSERT INTO users VALUES (-1, 'new')")
        await users.aio.wrote(-1)
        assert await users.aio.get(-1) == {"id": -1, "name": "new"}
        server.write("DELETE FROM users WHERE id = -1")
        await users.aio.sync()
        assert await users.aio.exists_many([-1, 1]) == [False, True]

    asyncio.run(main())


@pytest.mark.parametrize("awaited", [False, True])
def test_sync_all_reaches_a_relay(idle_server: Server, relay: Server, awaited: bool) -> None:
    at_root, at_relay = idle_server.attach("users"), relay.attach("users")

    def write(key: int, through: naysayer.Guard) -> None:
        idle_server.write("INSERT INTO users VALUES (?, 'new')", key)
        if awaited:
            asyncio.run(through.aio.sync_all(60))
        else:
            through.sync_all(60)
        assert at_root.may_exist(key) and at_relay.may_exist(key)

    wait_until(lambda: not any(at_relay.may_exist_many([-1, -2])))
    write(-1, at_relay)
    write(-2, at_root)

    # A plain sync would return while the frozen relay's lease still said "absent".
    wait_until(lambda: not at_relay.may_exist(-3))
    relay.signal(signal.SIGSTOP)
    write(-3, at_root)
    assert not at_relay.is_fresh()


def test_wrote_reaches_the_filter_before_it_returns(server: Server) -> None:
    blocks = server.attach("blocks")
    for number in range(100):
        blocks.wrote((number, -number))
        assert blocks.may_exist((number, -number))
    wait_until(lambda: not blocks.may_exist((1, 1)))


def test_any_text_is_a_safe_key(server: Server) -> None:
    tags = server.attach("tags")
    texts = ["", "|", "\\", "\\|", "a|b", "a:b", " a ", "\r\n", "\0", "é😀", "'; --", "x" * 60_000]
    keys = [(text, "x") for text in texts] + [("x", text) for text in texts]
    for key in keys:
        server.write("INSERT INTO tags VALUES (?, ?)", *key)
    tags.sync()
    assert tags.get_many(keys) == [{"owner": owner, "tag": tag} for owner, tag in keys]
    # Together they are longer than a command may be.
    assert all(tags.exists_many([keys[-1]] * 300))
    for other in [("a", "b|x"), ("\ud800", "x")]:
        tags.wrote(other)
        assert tags.may_exist(other)
        assert not tags.exists(other)


def test_attaching_before_the_server_and_across_a_restart(
    idle_server: Server, caplog: pytest.LogCaptureFixture
) -> None:
    blocks = naysayer.attach(idle_server.folder, "blocks")
    assert blocks.may_exist((1, 2))
    assert not blocks.is_fresh()
    with pytest.raises(naysayer.UnavailableError) as refusal:
        blocks.exists((1, 2))
    assert str(refusal.value).count("redis.sock") == 1

    idle_server.start()
    wait_until(lambda: not blocks.may_exist((1, 2)))
    assert blocks.exists((17, 42))

    idle_server.kill()
    idle_server.write("INSERT INTO blocks VALUES (1, 2)")
    wait_until(lambda: not blocks.is_fresh())
    assert blocks.may_exist_many([(1, 2), (3, 4)]) == [True, True]

    idle_server.start()
    wait_until(lambda: not blocks.may_exist((3, 4)))
    assert blocks.exists((1, 2))
    (warning,) = caplog.messages
    assert "blocks.guard" in warning


def test_a_late_answer_is_not_taken_for_the_next(server: Server) -> None:
    users = server.attach("users")
    assert users.exists(1)
    server.signal(signal.SIGSTOP)
    with pytest.raises(naysayer.UnavailableError):
        users.sync(0.01)
    wait_until(lambda: users.may_exist(-1))
    server.signal(signal.SIGCONT)
    assert users.get(2) == {"id": 2, "name": "user 2"}


def test_passwords(idle_server: Server, monkeypatch: pytest.MonkeyPatch) -> None:
    idle_server.start("open sesame")
    assert idle_server.attach("users", "open sesame").exists(1)
    for password in [None, "wrong"]:
        users = idle_server.attach("users", password)
        wait_until(lambda users=users: not users.may_exist(-1))  # type: ignore[misc]
        with pytest.raises(naysayer.ServerError, match="password"):
            users.exists(1)
    monkeypatch.setenv("NAYSAYER_PASSWORD", "open sesame")
    assert idle_server.attach("users").exists(1)


def test_the_servers_errors(server: Server) -> None:
    users = server.attach("users")
    with pytest.raises(naysayer.ServerError, match="NOGUARD"):
        naysayer.attach(server.folder, "nobody").exists(1)
    with pytest.raises(ValueError, match="timeout"):
        users.sync(float("nan"))

    # With no file, only the server can judge a key.
    (server.folder / "users.guard").unlink()
    unmapped = naysayer.attach(server.folder, "users")
    assert unmapped.exists(1)
    with pytest.raises(naysayer.BadKeyError, match="integer"):
        unmapped.exists("x")

    server.write("DROP TABLE users")
    with pytest.raises(naysayer.UnavailableError, match="users"):
        unmapped.get(2)


def test_threads_share_a_guard(server: Server) -> None:
    users = server.attach("users")
    # Converting an enum runs Python code, in which threads take turns.
    members = list(HTTPStatus)

    def work(number: int) -> None:
        for _ in range(20):
            assert all(map(users.may_exist, members))
            assert all(users.may_exist_many(members))
            assert users.exists_many([number, -number]) == [True, False]
            assert users.get(number) == {"id": number, "name": f"user {number}"}

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(work, range(1, 17)))
    finally:
        sys.setswitchinterval(interval)
