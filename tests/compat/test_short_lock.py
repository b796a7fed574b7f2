import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from django_async_background.compat.short_lock import ShortLock


def test_one_thread_is_inside_at_a_time_even_after_errors():
    lock, inside, seen = ShortLock(), [], []

    def pass_through(number):
        with suppress(ValueError), lock:
            inside.append(number)
            time.sleep(0)
            seen.append(len(inside))
            inside.pop()
            raise ValueError

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(pass_through, range(400)))
    assert seen == [1] * 400
