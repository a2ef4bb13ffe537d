"""Every setting. Each is a flag, `--model-repo`, and a variable, `TEXTSHIELD_MODEL_REPO`."""

from pathlib import Path

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TEXTSHIELD_", env_ignore_empty=True, protected_namespaces=())

    model_repo: Path | None = Field(None, description="model repository (default: the shipped one)")
    policy: Path | None = Field(None, description="policy file (default: the model's own thresholds)")
    triton: str | None = Field(None, description="HOST:PORT of Triton's gRPC endpoint (default: run in process)")
    threads: int = Field(1, ge=1, description="threads for each inference")

    data_dir: Path = Field(Path("data"), description="folder of the public data sets")
    run_dir: Path = Field(Path("runs/zh"), description="folder for checkpoints and trained weights")
