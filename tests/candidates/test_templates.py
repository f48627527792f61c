import pytest

from tests.candidates.compiling import CAPABILITIES, assert_compile
from tests.candidates.random_trials import GENERATED, random_trials


@pytest.mark.parametrize("capability", CAPABILITIES)
@pytest.mark.parametrize("kind", [*GENERATED, "pad", "parts"])
def test_it_compiles_for_every_gpu(kind, capability):
    assert_compile(random_trials(kind, 5, seed=capability), capability)
