import json

import pytest
from textshield.cli import main
from textshield.schemas.settings import Settings
from textshield.training import seed_data
from textshield.workers import bench as bench_module
from textshield.workers.bench import Bench
from tiny_data import tiny_data  # noqa: F401

TEXTS = [seed_data.as_written(text) for _, text in seed_data.comments()[::40]]


def test_bench_measures_from_kafka_to_kafka_and_finds_the_engines_agree(tiny_data, tmp_path, capfd, monkeypatch):  # noqa: F811
    monkeypatch.setattr(bench_module, "LATENCY_SECONDS", 0.2)
    monkeypatch.delenv("TEXTSHIELD_BROKER", raising=False)
    parts, plot = ["api", "command", "kafka", "latency", "quality", "matrix"], tmp_path / "speed.png"
    options = ["--no-peer", "--json", "--lines", "300", "--data-dir", str(tiny_data), "--plot", str(plot)]
    assert main(["bench", *parts, *options]) == 0
    results = {result["name"]: result["value"] for result in json.loads(capfd.readouterr().out)["results"]}
    assert results["test split, same verdict in process, in reverse order"] == 60
    assert results["latency of a lone comment, p99"] >= results["latency of a lone comment, p50"] > 0
    assert 1 < results["int8 multiply-adds a comment"] < 100
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_the_peer_is_weighed_by_the_length_of_its_sample(monkeypatch):
    def clock(judge, texts):
        return sum(map(len, texts)) * (50 if judge is bench.peer else 1)

    monkeypatch.setattr(bench_module, "_cpu_seconds", clock)
    bench = Bench(Settings(), TEXTS, peer=len, peer_rows=9)
    results = {result.name: result for result in bench.api()}
    assert results["Moderator.check, one core"].times_peer == pytest.approx(50)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["sped"], "no part 'sped'"), (["--data-dir", "nowhere"], "textshield data"), (["--plot", "a.txt"], ".png")],
)
def test_bench_names_a_bad_request(arguments, cause, capfd):
    assert main(["bench", *arguments]) == 1
    assert cause in capfd.readouterr().err
