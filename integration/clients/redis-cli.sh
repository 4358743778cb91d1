#!/usr/bin/env bash
# redis-cli and redis-benchmark. scripts/suites/clients starts the servers.
set -euo pipefail

# expect OUTPUT COMMAND...: lines of output are joined by spaces.
expect() {
    local got
    got="$("${@:2}" 2>&1 | tr -d '\r' | paste -sd ' ')" || true
    # shellcheck disable=SC2053 # The expectation is a pattern.
    [[ $got == $1 ]] || { echo "${*:2}: expected $1, got $got" >&2 && exit 1; }
}
cli() { redis-cli -p "$PORT" "$@"; }

expect 2 cli EXISTS users:1 users:0 'blocks:alice|bob'
expect '{"id":7,"name":"user 7"}' cli GET users:7
expect '1 0' cli BF.MEXISTS users 1 0
expect '(true) (false)' cli -3 BF.MEXISTS users 1 0
expect 'NOGUARD *' cli GET nobody:1
expect '*stage filter phase fresh freshness proved*' cli NAYSAYER.EXPLAIN users 0

sqlite3 -cmd '.timeout 5000' "$DATABASE" "INSERT INTO blocks VALUES ('a|b', 'c')"
expect OK cli NAYSAYER.SYNC blocks
expect 1 cli SISMEMBER blocks 'a\|b|c'

seq -f 'EXISTS users:%g' 5000 | expect '*errors: 0, replies: 5000' cli --pipe
# On a terminal it first asks for COMMAND DOCS, and builds its help from the reply.
printf 'help bf.exists\nexists users:1\nquit\n' | expect '*Asks only the filter*integer) 1*' \
    env TERM=dumb REDISCLI_HISTFILE=/dev/null script -qc "redis-cli -p $PORT" /dev/null
expect '"test",* "EXISTS users:__rand_int__",*' redis-benchmark -p "$PORT" --csv -n 2000 -P 16 -r 5000 EXISTS users:__rand_int__

secure() { redis-cli -p "$SECURE_PORT" --tls --cacert "$CERTIFICATE" "$@"; }
expect 'NOAUTH *' secure EXISTS users:1
REDISCLI_AUTH="$PASSWORD" expect 1 secure EXISTS users:1
echo "redis-cli: ok"
