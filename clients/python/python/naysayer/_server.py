"""Sends commands to the server's socket in the shared folder."""

from typing import Any

import redis

from ._errors import BadKeyError, Error, ServerError, UnavailableError

# In seconds, for connecting and for each read or write once the server is answering.
_SOCKET_TIMEOUT = 2.0
# The server's own default. A thread holds one connection at a time.
_MOST_CONNECTIONS = 10_000


class Server:
    """redis-py's pool replaces connections after a fork, and those that the server has closed."""

    def __init__(self, socket: str, password: str | None) -> None:
        self._socket = socket
        self._pool: Any = redis.ConnectionPool(
            connection_class=redis.UnixDomainSocketConnection,
            max_connections=_MOST_CONNECTIONS,
            path=socket,
            password=password,
            protocol=2,
            socket_timeout=_SOCKET_TIMEOUT,
            socket_connect_timeout=_SOCKET_TIMEOUT,
        )

    def ask(self, *command: str | bytes | int, timeout: float) -> Any:
        try:
            connection = self._pool.get_connection()
            try:
                connection.send_command(*command)
                if not connection.can_read(timeout):
                    raise TimeoutError(f"no answer in {timeout:g} s")
                return connection.read_response()
            except BaseException as error:
                # An answer that came late would be taken for that of the next command.
                if not isinstance(error, redis.ResponseError):
                    connection.disconnect()
                raise
            finally:
                self._pool.release(connection)
        except (redis.RedisError, OSError) as error:
            raise self._translate(error) from error

    def close(self) -> None:
        self._pool.disconnect(inuse_connections=False)

    def _translate(self, error: Exception) -> Error:
        if isinstance(error, redis.AuthenticationError):
            return ServerError(f"the password is missing or wrong: {error}")
        if not isinstance(error, redis.ResponseError):
            # redis-py names the socket when it cannot connect, and not when an answer is late.
            place = "" if self._socket in str(error) else f" at {self._socket}"
            return UnavailableError(f"cannot ask the server{place}: {error}")
        code, _, message = str(error).partition(" ")
        if code == "BADKEY":
            return BadKeyError(message)
        if code in ("BUSY", "UNAVAILABLE"):
            return UnavailableError(message)
        return ServerError(str(error))
