import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits

from course_lib.core.blocks import even_blocks, row_blocks, thread_shares

ON_CPU = np.empty(0)


@given(st.integers(1, 3000), st.integers(1, 2**20))
def test_blocks_cover_each_row_once_and_are_no_larger_than_usual(n, width):
    blocks = [range(n)[block] for block in even_blocks(n, width, ON_CPU)]
    assert [row for block in blocks for row in block] == list(range(n))
    sizes = [len(block) for block in blocks]
    assert max(sizes) - 1 <= min(sizes) > 0
    assert max(sizes) <= row_blocks(n, width, ON_CPU)[0].stop


def test_only_enough_work_on_a_cpu_is_cut_in_two(strict_backend):
    assert even_blocks(512, 512, ON_CPU) == [slice(0, 256), slice(256, 512)]
    assert even_blocks(16, 16, ON_CPU) == [slice(0, 16)]
    assert even_blocks(512, 512, strict_backend.array(ON_CPU)) == [slice(0, 512)]


@pytest.mark.parametrize(("n_threads", "merge", "count"), [(1, 1, 5), (2, 1, 6), (2, 4, 2)])
def test_every_thread_gets_the_same_number_of_rows(n_threads, merge, count):
    with threadpool_limits(n_threads):
        shares = thread_shares(2400, 1024, ON_CPU, merge=merge)
        assert thread_shares(512, 1024, ON_CPU, merge=merge) == [slice(0, 512)]
    assert shares == [
        slice(start, start + 2400 // count) for start in range(0, 2400, 2400 // count)
    ]
