"""`textshield worker`: moderate comments from Kafka until told to stop."""

from argparse import Namespace

from ..schemas.settings import CLUSTER_SETTINGS, TRITON_SETTINGS, Settings

SETTINGS = (
    *CLUSTER_SETTINGS,
    *("model_repo", "policy", "threads"),
    *("group", "topics", "verdict_topic", "review_topic", "dead_letter_topic", "decision_topic"),
    *("create_topics", "partitions", "start_from"),
    *("id_field", "text_field", "lang_field", "scene_field", "key_as_id", "headers"),
    *TRITON_SETTINGS,
    *("batch_size", "fetch_wait", "session_timeout", "broker_timeout", "stall_timeout"),
    *("http_host", "http_port", "log_level"),
)


def run(settings: Settings, args: Namespace) -> None:
    from ..workers.app import run_worker

    run_worker(settings)
