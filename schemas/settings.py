"""Every setting. Each is a flag, `--model-repo`, and a variable, `TEXTSHIELD_MODEL_REPO`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, FilePath, SecretStr
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict


def _split(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


Address = Annotated[str, Field(pattern=r"^[^\s/,]+:\d{1,5}$")]
Topic = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]
FieldPath = Annotated[str, Field(pattern=r"^[^.]+(\.[^.]+)*$")]
Port = Annotated[int, Field(ge=0, le=65535)]
COMMAS = BeforeValidator(_split)
CLUSTER_SETTINGS = (
    *("broker", "kafka_tls", "kafka_ca", "kafka_cert", "kafka_key"),
    *("sasl_mechanism", "sasl_username", "sasl_password"),
)
TRITON_SETTINGS = ("triton", "triton_tls", "triton_ca", "triton_cert", "triton_key", "triton_timeout")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TEXTSHIELD_", env_ignore_empty=True, protected_namespaces=())

    model_repo: Path | None = Field(default=None, description="model repository (default: the shipped one)")
    policy: Path | None = Field(default=None, description="policy file (default: the model's own thresholds)")
    triton: str | None = Field(
        default=None, description="HOST:PORT of Triton's gRPC endpoint (default: run in process)"
    )
    threads: int = Field(default=1, ge=1, description="threads for each inference")

    triton_timeout: float = Field(default=20, gt=0, description="seconds to wait for one answer from Triton")
    triton_tls: bool = Field(default=False, description="use TLS to Triton; implied by a CA or certificate file")
    triton_ca: FilePath | None = Field(
        default=None, description="PEM file of the authority behind Triton's certificate"
    )
    triton_cert: FilePath | None = Field(default=None, description="PEM client certificate, for mutual TLS to Triton")
    triton_key: FilePath | None = Field(default=None, description="PEM key of that certificate")
    grpc_port: Port = Field(
        default=8001, description="port on 127.0.0.1 for Triton's gRPC endpoint; 0 picks a free one"
    )
    cache_dir: Path | None = Field(
        default=None, description="where Triton is installed (default: the user's cache folder)"
    )

    broker: Annotated[list[Address], NoDecode, COMMAS] = Field(
        default=[], description="Kafka brokers: HOST:PORT,HOST:PORT"
    )
    kafka_tls: bool = Field(default=False, description="use TLS to Kafka; implied by a CA or certificate file")
    kafka_ca: FilePath | None = Field(
        default=None, description="PEM file of the authority behind the brokers' certificates"
    )
    kafka_cert: FilePath | None = Field(default=None, description="PEM client certificate, for mutual TLS to Kafka")
    kafka_key: FilePath | None = Field(default=None, description="PEM key of that certificate")
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = Field(
        default=None, description="PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512"
    )
    sasl_username: str | None = Field(default=None, description="SASL user")
    sasl_password: SecretStr | None = Field(
        default=None, description="SASL password; use the variable, as `ps` shows flags"
    )

    group: str = Field(default="textshield", min_length=1, description="consumer group")
    topics: Annotated[list[Topic], NoDecode, COMMAS] = Field(
        default=["comments"], min_length=1, description="input topics"
    )
    verdict_topic: Topic = Field(default="verdicts", description="topic for verdicts")
    review_topic: Topic = Field(default="reviews", description="topic for comments that need a person")
    dead_letter_topic: Topic = Field(default="dead-letters", description="topic for records that could not be handled")
    decision_topic: Topic = Field(default="decisions", description="topic for reviewers' decisions")
    create_topics: bool = Field(default=False, description="create the topics that are missing")
    partitions: int = Field(default=12, ge=1, description="partitions of each topic that --create-topics makes")
    start_from: Literal["earliest", "latest"] = Field(
        default="earliest", description="for a new group: earliest or latest"
    )

    id_field: FieldPath = Field(default="id", description="where a comment keeps its id; dots go into nested objects")
    text_field: FieldPath = Field(default="text", description="where a comment keeps its text")
    lang_field: FieldPath = Field(default="lang", description="where a comment keeps its language")
    scene_field: FieldPath = Field(default="scene", description="where a comment keeps its scene")
    key_as_id: bool = Field(default=True, description="use the record's key when the id is missing or cannot be read")
    headers: Annotated[list[str], NoDecode, COMMAS] = Field(
        default=["traceparent", "tracestate", "baggage", "b3"],
        description="headers that are copied to a comment's outputs",
    )

    batch_size: int = Field(default=1024, ge=1, description="most comments judged together")
    fetch_wait: float = Field(default=0.1, ge=0.001, le=5, description="seconds that a broker may hold an empty fetch")
    session_timeout: float = Field(
        default=10, ge=1, description="seconds of silence after which a worker loses its partitions"
    )
    broker_timeout: float = Field(
        default=30, ge=1, description="seconds to wait for a broker's answer before trying again"
    )
    stall_timeout: float = Field(default=120, gt=0, description="seconds without progress after which /healthz fails")
    http_host: str = Field(default="127.0.0.1", description="address for /healthz, /readyz and /metrics")
    http_port: Port = Field(default=0, description="port for those; 0 picks a free one, which is logged")
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        default="info", description="debug, info, warning or error"
    )

    data_dir: Path = Field(default=Path("data"), description="folder of the public data sets")
    run_dir: Path = Field(default=Path("runs/model"), description="folder for checkpoints and trained weights")
