"""The files in docker/ and the operating page agree with the code."""

import re
from pathlib import Path

import yaml
from textshield.cli import worker
from textshield.workers.health import Health
from textshield.workers.metrics import Metrics

ROOT = Path(__file__).parents[1]
DOCKER = ROOT / "docker"
SUFFIXES = {"counter": ["_total"], "histogram": ["_bucket", "_sum", "_count"]}


def named(pattern, *paths):
    return {name for path in paths for name in re.findall(pattern, path.read_text(encoding="utf-8"))}


def test_alerts_and_the_dashboard_use_only_metrics_that_exist():
    exported = {
        family.name + suffix
        for family in Metrics(Health(1)).registry.collect()
        for suffix in (SUFFIXES | {"info": ["_info"]}).get(family.type, [""])
    }
    for name in ("alerts.yaml", "dashboard.json"):
        assert set() < named(r"textshield_\w+", DOCKER / "monitoring" / name) <= exported


def test_every_variable_is_a_setting_of_the_worker():
    used = named(r"TEXTSHIELD_(\w+)", *(path for path in DOCKER.rglob("*") if path.is_file()))
    assert set() < {name.lower() for name in used} <= set(worker.SETTINGS)


def test_the_docs_name_every_setting_of_the_worker():
    flags = named(r"--([a-z-]+)", ROOT / "docs" / "operating.md", ROOT / "docs" / "integrating.md")
    assert {name.replace("_", "-") for name in worker.SETTINGS} <= flags


def test_compose_publishes_on_loopback_only_and_its_worker_can_scale():
    services = yaml.safe_load((DOCKER / "compose.yaml").read_text())["services"]
    assert {port.split(":")[0] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    assert not {"ports", "container_name"} & services["worker"].keys()


def test_the_example_policies_load(reference, tmp_path):
    config = yaml.safe_load((DOCKER / "kubernetes" / "policy.yaml").read_text())
    (embedded := tmp_path / "policy.toml").write_text(config["data"]["policy.toml"])
    for path in (DOCKER / "policy" / "policy.toml", embedded):
        assert reference.with_policy(path).policy.startswith("example-")
