"""Conversion of many files at once, in order and in bounded memory."""

import multiprocessing
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor

from octant_cnn.console import track_progress

MAX_WORKERS = 4  # each may hold a room of ten million points
MAX_ITEMS_FOR_THREADS = 32  # starting one takes about a second


def map_in_parallel[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    description: str,
    *,
    holds_gil: bool = False,
) -> Iterator[Result]:
    """Yield `function(item)` for each item under a progress bar, from threads or processes."""
    worker_count = min(MAX_WORKERS, os.cpu_count() or 1)

    def iterate_results(pool: Executor) -> Iterator[Result]:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * worker_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    pool: Executor
    if holds_gil and len(items) > MAX_ITEMS_FOR_THREADS:
        # A forked child can deadlock on the threads of its parent.
        pool = ProcessPoolExecutor(worker_count, multiprocessing.get_context("spawn"))
    else:
        pool = ThreadPoolExecutor(worker_count)
    try:
        yield from track_progress(iterate_results(pool), description, total=len(items))
    finally:
        pool.shutdown(cancel_futures=True)
