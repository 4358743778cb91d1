"""Replays a text trace through libCacheSim's LRU, and prints the seconds and the miss ratio.

Usage: TRACE CAPACITY HASHPOWER numbers|text
"""

import sys
import time

import libcachesim  # type: ignore[import-not-found, import-untyped, unused-ignore]


def main(path: str, capacity: str, hashpower: str, keys: str) -> None:
    start = time.perf_counter()
    options = libcachesim.ReaderInitParam(
        ignore_obj_size=True, obj_id_is_num=keys == "numbers", obj_id_is_num_set=True
    )
    reader = libcachesim.TraceReader(
        path, libcachesim.TraceType.PLAIN_TXT_TRACE, options
    )
    cache = libcachesim.LRU(int(capacity), hashpower=int(hashpower))
    miss_ratio, _ = cache.process_trace(reader)
    print(time.perf_counter() - start, miss_ratio)


if __name__ == "__main__":
    main(*sys.argv[1:])
