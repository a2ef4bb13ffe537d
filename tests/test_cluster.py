"""Getting into a cluster: TLS, SASL, topics, and start-up errors of one line."""

import socket

import pytest
from rig import HARMLESS, StrictBroker, Topics, certificate, server_tls
from textshield.cli import main
from textshield.workers.processes import LOOPBACK, free_port
from textshield.workers.stack import environment

PASSWORD = "correct-horse"


@pytest.fixture
def refusal(monkeypatch, capfd):
    """Starts a worker in this process, which must end with status 1, and returns the line that it ends with."""
    monkeypatch.setattr("textshield.workers.logs.configure", lambda _: None)

    def refusal(stack, *flags, **changes):
        with monkeypatch.context() as patch:
            for name, value in environment(stack.settings.model_copy(update=changes)).items():
                patch.setenv(name, value)
            assert main(["worker", *flags]) == 1
        [line] = capfd.readouterr().err.splitlines()
        assert PASSWORD not in line
        return line

    return refusal


def test_mutual_tls_with_sasl_and_each_way_to_get_it_wrong(stack, refusal, tmp_path):
    server, client = certificate(tmp_path, "server"), certificate(tmp_path, "client")
    broker = StrictBroker(stack, server_tls(server, client[0]), login=("moderator", PASSWORD))
    right = {"broker": broker.addresses, "kafka_ca": server[0], "kafka_cert": client[0], "kafka_key": client[1]}
    right |= {"sasl_mechanism": "PLAIN", "sasl_username": "moderator", "sasl_password": PASSWORD}
    for wrong, cause in [
        ({"sasl_password": f"in{PASSWORD}"}, "refused the credentials of user moderator"),
        ({"sasl_password": None}, "SASL needs all of"),
        ({"kafka_ca": client[0]}, "certificate is not trusted"),
        ({"kafka_key": server[1]}, "cannot load --kafka-ca, --kafka-cert"),
        ({"kafka_cert": None, "kafka_key": None}, "hung up on SASL_SSL"),
        ({"kafka_ca": None, "kafka_cert": None, "kafka_key": None}, "hung up on SASL_PLAINTEXT"),
    ]:
        assert cause in refusal(stack, **right | wrong)

    topics, worker = Topics(stack), stack.worker(**right, log_level="debug")
    topics.write({"id": 1, "text": HARMLESS})
    topics.settle(worker)
    assert [verdict["action"] for verdict in topics.records["verdict"]] == ["pass"]
    assert PASSWORD not in worker.output()


def test_the_clusters_own_sasl_refuses_a_wrong_password(real_kafka, stack, refusal):
    if not stack.settings.sasl_mechanism:
        pytest.skip("set the TEXTSHIELD_SASL_ variables")
    assert "refused the credentials" in refusal(stack, sasl_password=PASSWORD)


def test_start_up_names_what_is_wrong(stack, refusal, tmp_path):
    with socket.create_server((LOOPBACK, 0)) as taken:
        assert "see --http-port" in refusal(stack, http_port=taken.getsockname()[1])
    assert f"cannot reach Kafka at {LOOPBACK}" in refusal(stack, broker=[f"{LOOPBACK}:{free_port()}"])
    assert "name a Kafka broker" in refusal(stack, broker=[])
    assert "bad setting: broker" in refusal(stack, "--broker", "kafka://here")
    assert "must all differ" in refusal(stack, verdict_topic=stack.settings.topics[0])
    assert "none.toml: No such file" in refusal(stack, policy=tmp_path / "none.toml")
    assert "manifest.json" in refusal(stack, model_repo=tmp_path)


def test_a_missing_topic_is_named_and_created_only_on_request(stack, refusal):
    topic = f"{stack.settings.group}-new"
    assert f"missing topics: {topic}; create them" in refusal(stack, review_topic=topic)
    if stack.admin is not None:  # the embedded broker cannot create a topic on request
        assert topic not in stack.admin.list_topics(timeout=30).topics
        stack.callback(lambda: stack.admin.delete_topics([topic])[topic].result())
        stack.worker(review_topic=topic, create_topics=True, partitions=3).wait_ready()
        assert len(stack.admin.list_topics(timeout=30).topics[topic].partitions) == 3


def test_a_triton_with_other_models_is_named(real_triton, stack, refusal, renamed_repo, monkeypatch):
    stack.triton().wait_ready()
    monkeypatch.setattr("textshield.workers.judge.LOAD_SECONDS", 0)
    assert "has no model next: give it the same model repository" in refusal(stack, model_repo=renamed_repo)
