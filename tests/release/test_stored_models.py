"""Every release opens these files and gives these results. Add to them; never make them again."""

import pytest
from stored_models import MODELS, recorded_result, result_of


@pytest.mark.parametrize("name", MODELS)
def test_a_stored_model_gives_what_it_gave(name, tmp_path):
    recorded = recorded_result(name)
    # Processors round differently; a class must still be the same, and a box within 2 cm.
    assert result_of(name, tmp_path) == pytest.approx(recorded, abs=0.02) and recorded.std() > 0
