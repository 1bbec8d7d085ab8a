import pytest

from widemargin.features.choices import Choices
from widemargin.readers.dialect import Dialect
from widemargin.training.train import read_examples


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Writes a file, and reads it as `train` does."""
    folder = tmp_path_factory.mktemp("files")

    def read(content, target="kind", name="data", **dialect):
        path = folder / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_examples([path], Dialect(**dialect), Choices(target=target))

    return read
