"""LIBSVM files are read sparsely, and a bad line is named."""

import numpy as np
import pytest


def test_libsvm_keeps_only_the_indices_that_occur(read):
    examples = read(
        "# made by hand\r\n+1 1:0.5 2000000000:2 # first\r\n\r\n-1\t3:1\r\n-1\r\n", None
    )
    assert examples.X.tolist() == [[0.5, 0, 2], [0, 1, 0], [0, 0, 0]]
    assert examples.y.tolist() == [1, -1, -1]
    assert examples.schema.get_feature_names_out().tolist() == ["1", "3", "2000000000"]


@pytest.mark.parametrize(
    ("content", "line"),
    [("1 1:2\n2 1:3\n\n1 3:1 2:1\n1 1:1\n", 4), ("1 1:2\n2 1:nan\n1 1:1\n", 2)],
)
def test_a_bad_line_is_named(read, content, line):
    with pytest.raises(ValueError, match=f"Line {line} must list"):
        read(content)


def test_a_precomputed_kernel_is_not_taken_for_features(read):
    X = np.random.default_rng(0).random((6, 6))

    def text(matrix):
        rows = (" ".join(f"{j}:{v:g}" for j, v in enumerate([k, *row])) for k, row in matrix)
        return "".join(f"{k % 2} {row}\n" for k, row in enumerate(rows))

    with pytest.raises(ValueError, match="precomputed kernel"):
        read(text(list(enumerate(X @ X.T, 1))[::-2]), None)
    assert read(text(enumerate(X, 1)), None).X.shape == (6, 7)
