"""Reaching a Kafka cluster, and saying at start-up what is wrong with it."""

import asyncio
import ssl
from contextlib import closing
from typing import Any, NamedTuple

from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.conn import AIOKafkaConnection, collect_hosts, create_conn
from aiokafka.errors import (
    KafkaError,
    NoError,
    SaslAuthenticationFailed,
    TopicAlreadyExistsError,
    TopicAuthorizationFailedError,
    UnknownTopicOrPartitionError,
    UnsupportedSaslMechanismError,
    for_code,
)
from aiokafka.protocol.metadata import MetadataRequest

from ..schemas.errors import InputError, TextShieldError
from ..schemas.settings import Settings

CONNECT_SECONDS = 10
REPLICAS = 3


class ClusterError(TextShieldError):
    """Kafka cannot be used as it is set up."""


class _Topic(NamedTuple):
    error: type
    partitions: int


def output_topics(settings: Settings) -> list[str]:
    return [settings.verdict_topic, settings.review_topic, settings.dead_letter_topic]


def security_protocol(settings: Settings) -> str:
    transport = "SSL" if settings.kafka_tls or settings.kafka_ca or settings.kafka_cert else "PLAINTEXT"
    return f"SASL_{transport}" if settings.sasl_mechanism else transport


def _security(settings: Settings) -> dict[str, Any]:
    options: dict[str, Any] = {"security_protocol": security_protocol(settings)}
    if settings.kafka_key and not settings.kafka_cert:
        raise InputError("--kafka-key needs --kafka-cert")
    if options["security_protocol"].endswith("SSL"):
        try:
            options["ssl_context"] = context = ssl.create_default_context(cafile=settings.kafka_ca)
            if settings.kafka_cert:
                context.load_cert_chain(settings.kafka_cert, settings.kafka_key, password="")  # never prompt
        except OSError as error:
            raise InputError(f"cannot load --kafka-ca, --kafka-cert or an unencrypted --kafka-key: {error}") from error
    if settings.sasl_mechanism and settings.sasl_username and settings.sasl_password:
        options["sasl_mechanism"] = settings.sasl_mechanism
        options["sasl_plain_username"] = settings.sasl_username
        options["sasl_plain_password"] = settings.sasl_password.get_secret_value()
    elif settings.sasl_mechanism or settings.sasl_username or settings.sasl_password:
        raise InputError("SASL needs all of --sasl-mechanism, --sasl-username and TEXTSHIELD_SASL_PASSWORD")
    return options


def client_options(settings: Settings) -> dict[str, Any]:
    """What each aiokafka client is given."""
    return {
        "bootstrap_servers": settings.broker,
        "client_id": "textshield",
        "request_timeout_ms": int(settings.broker_timeout * 1000),
        **_security(settings),
    }


async def check_cluster(settings: Settings) -> None:
    """Raise an error that names the fault, unless a broker accepts us and has every topic that a worker uses."""
    outputs = output_topics(settings)
    if len({*outputs, *settings.topics}) < len(outputs) + len(set(settings.topics)):
        raise InputError("the input, verdict, review and dead-letter topics must all differ")
    used = [*dict.fromkeys(settings.topics), *outputs]
    # The worker only creates the decisions topic, so it starts without it, and without the right to see it.
    wanted = [*dict.fromkeys([*used, settings.decision_topic])] if settings.create_topics else used
    topics, brokers = await _describe(settings, wanted)
    _refuse_denied({name: topic for name, topic in topics.items() if name in used})
    if missing := _with_error(topics, UnknownTopicOrPartitionError):
        if not settings.create_topics:
            raise ClusterError(f"missing topics: {', '.join(missing)}; create them, or pass --create-topics")
        await _create(settings, missing, min(brokers, REPLICAS))


async def list_partitions(settings: Settings, names: list[str]) -> list[TopicPartition]:
    """Those of topics that must exist. Unlike a consumer's look-up, this cannot make a broker create one."""
    topics, _ = await _describe(settings, names)
    _refuse_denied(topics)
    if missing := [name for name, topic in topics.items() if not topic.partitions]:
        raise ClusterError(f"missing topics: {', '.join(missing)}")
    return [TopicPartition(name, number) for name, topic in topics.items() for number in range(topic.partitions)]


def _with_error(topics: dict[str, _Topic], error: type) -> list[str]:
    return [name for name, topic in topics.items() if topic.error is error]


def _refuse_denied(topics: dict[str, _Topic]) -> None:
    if denied := _with_error(topics, TopicAuthorizationFailedError):
        raise ClusterError(f"Kafka denies access to these topics: {', '.join(denied)}")


async def _describe(settings: Settings, topics: list[str]) -> tuple[dict[str, _Topic], int]:
    """Each topic, and the number of brokers. aiokafka's clients hide why a connection failed; this does not."""
    if not settings.broker:
        raise InputError("name a Kafka broker with --broker HOST:PORT")
    security, faults = _security(settings), []
    for host, port, _ in collect_hosts(settings.broker, randomize=False):
        try:
            connection: AIOKafkaConnection = await create_conn(
                host, port, client_id="textshield", request_timeout_ms=CONNECT_SECONDS * 1000, **security
            )
            with closing(connection):
                answer: Any = await connection.send(MetadataRequest(topics, allow_auto_topic_creation=False))
            found = {name: _Topic(for_code(code), len(parts)) for code, name, _, parts, *_ in answer.topics}
            return found, len(answer.brokers)
        except SaslAuthenticationFailed as error:
            raise ClusterError(f"Kafka refused the credentials of user {settings.sasl_username}") from error
        except UnsupportedSaslMechanismError as error:
            raise ClusterError(f"Kafka does not offer SASL {settings.sasl_mechanism} at {host}:{port}") from error
        except ssl.SSLCertVerificationError as error:
            faults.append(f"{host}:{port}: its certificate is not trusted ({error.verify_message}); see --kafka-ca")
        except (KafkaError, ssl.SSLError, ConnectionResetError, BrokenPipeError, asyncio.IncompleteReadError):
            faults.append(f"{host}:{port}: it hung up on {security['security_protocol']}; check TLS and SASL settings")
        except OSError as error:
            faults.append(f"{host}:{port}: {error.strerror or 'no answer'}")
    raise ClusterError(f"cannot reach Kafka at {'; '.join(faults)}")


async def _create(settings: Settings, topics: list[str], replicas: int) -> None:
    admin = AIOKafkaAdminClient(**client_options(settings))
    try:
        await admin.start()
        answer: Any = await admin.create_topics([NewTopic(topic, settings.partitions, replicas) for topic in topics])
    except (KafkaError, TimeoutError) as error:
        raise ClusterError(f"cannot create {', '.join(topics)}: {error!r}") from error
    finally:
        await admin.close()
    for topic, code, *_ in answer.topic_errors:
        if (error := for_code(code)) not in (NoError, TopicAlreadyExistsError):  # another worker may have been first
            raise ClusterError(f"cannot create {topic}: {error.__name__}")
