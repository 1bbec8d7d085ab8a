"""Decoding pictures leaves nothing of the process changed."""

import io
import warnings
from concurrent.futures import ThreadPoolExecutor

from tests.samples import drawn
from widemargin.readers.pictures import Pictures


def test_threads_leave_the_warning_filters_alone():
    drawn("ring", 9).save(file := io.BytesIO(), "PNG")
    pictures, before = Pictures([file.getvalue()] * 400), list(warnings.filters)
    with ThreadPoolExecutor(8) as pool:
        assert {grey.shape for grey in pool.map(pictures.grey, range(400))} == {(18, 27)}
    assert warnings.filters == before
