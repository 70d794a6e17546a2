"""Work on all cores. The kernels, FAISS and the decoders release the GIL, so threads suffice."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import faiss
from threadpoolctl import threadpool_limits

_MAX_THREADS = 16  # Each holds a decoded photo and a batch of features.


def core_count() -> int:
    """The number of cores that this process may use."""
    return min(os.process_cpu_count() or 1, _MAX_THREADS)


def map_on_cores[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Like `map`, in order, with only a few results ahead of the consumer at any time."""
    cores = core_count()
    pool = ThreadPoolExecutor(cores, initializer=faiss.omp_set_num_threads, initargs=(1,))
    with threadpool_limits(1):
        try:
            yield from results_in_order((pool.submit(function, i) for i in items), 2 * cores)
        finally:
            pool.shutdown(cancel_futures=True)


def results_in_order[Result](futures: Iterable[Future[Result]], ahead: int) -> Iterator[Result]:
    """The results of lazily made futures, of which only a few are made before they are needed."""
    waiting: deque[Future[Result]] = deque()
    for future in futures:
        waiting.append(future)
        if len(waiting) > ahead:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()
