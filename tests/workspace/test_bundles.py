import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays, scalar_dtypes

from geo.imagery.errors import GeoError
from geo.workspace.bundles import map_array, read_bundle, write_bundle


@given(array=arrays(scalar_dtypes(), array_shapes(min_side=0)))
def test_a_mapped_array_is_what_numpy_saved(array, tmp_path_factory):
    for saved in (array, array.T):
        np.save(path := tmp_path_factory.mktemp("array") / "a.npy", saved)
        np.testing.assert_array_equal(map_array(path), saved, strict=True)


@pytest.mark.parametrize("kept_bytes", [0, 5, 40, 128, 200])
def test_a_cut_file_is_called_damaged(tmp_path, kept_bytes):
    name = write_bundle(tmp_path, {"a": np.arange(100)})
    (path,) = tmp_path.rglob("a.npy")
    path.write_bytes(path.read_bytes()[:kept_bytes])
    with pytest.raises(GeoError, match="damaged"):
        read_bundle(tmp_path, name, ["a"])
