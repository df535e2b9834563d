import json

import pytest

from keepgate.broker import embedded_url
from keepgate.errors import KeepgateError
from keepgate_kernels.device import DeviceError, open_device
from keepgate_workers import equipment
from keepgate_workers.settings import load_settings

GIVEN = {"token": "t", "owner_key": "k"}


def test_everything_that_is_missing_or_wrong_is_named_at_once():
    with pytest.raises(KeepgateError, match=r"KEEPGATE_TOKEN.*KEEPGATE_OWNER_KEY.*usd_per_hour"):
        load_settings(usd_per_hour="-1")


def test_options_win_over_variables_and_unset_ones_do_not(monkeypatch):
    monkeypatch.setenv("KEEPGATE_DEVICES", "cuda, host")
    monkeypatch.setenv("KEEPGATE_COMMANDS", "a=one --fast\n\nb=two\n")
    monkeypatch.setenv("KEEPGATE_USD_PER_HOUR", "1")
    settings = load_settings(**GIVEN, devices=(), usd_per_hour="2.49", exit_when_idle=0)
    assert (settings.devices, settings.commands) == (["cuda", "host"], ["a=one --fast", "b=two"])
    assert (str(settings.usd_per_hour), settings.exit_when_idle) == ("2.49", 0)


def test_beside_its_lab_a_worker_needs_only_a_token(tmp_path):
    assert load_settings(**GIVEN, home=tmp_path).broker() is None
    (tmp_path / "local-worker.json").write_text(json.dumps({"owner_key": "abc"}))
    settings = load_settings(token="t", home=tmp_path)
    assert (settings.owner_key, settings.broker()) == ("abc", embedded_url(tmp_path))


@pytest.fixture
def card_without_cupy(monkeypatch):
    def opening(kind):
        if kind == "cuda":
            raise DeviceError("CuPy is not installed")
        return open_device(kind)

    monkeypatch.setattr(equipment, "has_gpu", lambda: True)
    monkeypatch.setattr(equipment, "open_device", opening)


def test_the_host_never_stands_in_for_cuda(card_without_cupy):
    with pytest.raises(KeepgateError, match="CuPy"):
        equipment.equip(load_settings(**GIVEN, devices=["cuda"]))
    assert equipment.equip(load_settings(**GIVEN)).kinds == ["host"]


def test_a_command_needs_no_cupy(card_without_cupy):
    found = equipment.equip(load_settings(**GIVEN, devices=["cuda"], commands=["mine=true"]))
    assert (found.kinds, [offer.name for offer in found.offers()]) == (["cuda"], ["mine"])
