"""The faults of tools/faults.py can still be planted. Running the tests on each takes too long to do here."""

import pytest
from faults import FAULTS, ROOT


@pytest.mark.parametrize(("name", "path", "right", "wrong"), FAULTS, ids=[fault[0] for fault in FAULTS])
def test_a_fault_has_one_place(name, path, right, wrong):
    assert (ROOT / path).read_text().count(right) == 1
