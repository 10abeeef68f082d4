import numpy as np
import pytest
from cities import city, city_air, gaps_of, with_companions, with_memory

from airmend_models import learned_inputs, lstm
from airmend_models.features import features
from airmend_models.inputs import Input, Port, Selection, scale


@pytest.fixture(scope="module")
def offered():
    network = city()
    network.values[1, :30] = np.nan
    network.values[2] = np.nan
    pm10 = city_air(8, 288, np.random.default_rng(1))
    pm10[0, -80:-70] = 30
    network = with_companions(with_memory(network), pm10=pm10)
    gaps = gaps_of(network, 1)
    steps = [lstm.context(network, gaps.select(gaps.hour > 100), way).inputs for way in (lstm.FORWARD, lstm.BACKWARD)]
    arrays = *features(network, gaps, daily=True).ports, np.concatenate(steps)
    return dict(zip((*learned_inputs.PORTS, *lstm.PORTS), arrays, strict=True))


@pytest.mark.parametrize("port", [*learned_inputs.PORTS, *lstm.PORTS], ids=lambda port: port.name)
def test_every_named_input_is_worked_out(offered, port):
    inputs = port.by_name(offered[port])
    assert [name for name in port.names if not np.nanstd(inputs[name]) > 1e-3] == []


def test_an_input_is_scaled_as_its_table_says():
    port = Port("port", (), Input("a", ""), Input("b", "", centre=1, factor=3), Input("c", "", per_spread=True))
    scale(np.array([5.0, 5, 5]), port.scales, 2.0, inputs := np.empty(3, np.float32))
    assert inputs.tolist() == [5, 12, 2.5]


def test_a_model_gets_the_inputs_that_it_names_in_its_own_order():
    ports = [Port(name, (), *(Input(letter, "") for letter in "abc")) for name in ("one", "two", "three")]
    taken = Selection(ports, {"three": ["c", "a"], "one": ["a", "b", "c"]}).take(np.arange(9).reshape(3, 1, 3))
    assert [array.tolist() for array in taken] == [[[8, 6]], [[0, 1, 2]]]
