import faiss
import numpy as np
import pytest

from geo.retrieval.quantising import add_descriptors


@pytest.mark.parametrize(("words", "count"), [(8, 0), (8, 1), (256, 700), (300, 700)])
def test_descriptors_are_stored_as_faiss_would_store_them(words, count):
    random = np.random.default_rng(0)
    ours = faiss.index_factory(16, f"IVF{words},PQ8x4np")
    ours.cp.min_points_per_centroid = ours.pq.cp.min_points_per_centroid = 1
    ours.train(random.standard_normal((1000, 16), np.float32))
    theirs = faiss.clone_index(ours)
    descriptors, ids = random.standard_normal((count, 16), np.float32), np.arange(count) << 32
    add_descriptors(ours, descriptors, ids)
    theirs.add_with_ids(descriptors, ids)
    assert ours.ntotal == count
    assert np.array_equal(faiss.serialize_index(ours), faiss.serialize_index(theirs))
