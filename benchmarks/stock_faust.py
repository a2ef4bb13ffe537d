"""The peer of worker_cpu.py: Faust as its tutorial uses it, copying each comment to the verdict topic unchanged."""

from typing import Any

import faust
from textshield.schemas.settings import Settings

if __name__ == "__main__":
    settings = Settings()
    app = faust.App(
        settings.group,
        broker=f"kafka://{settings.broker[0]}",
        datadir=settings.cache_dir,
        web_enabled=False,
        topic_disable_leader=True,  # the embedded broker cannot create that topic
    )
    verdicts = app.topic(settings.verdict_topic, key_serializer="raw")

    @app.agent(app.topic(*settings.topics, key_serializer="raw"))
    async def copy(comments: Any) -> None:
        async for key, comment in comments.items():
            await verdicts.send(key=key, value=comment)

    app.main()
