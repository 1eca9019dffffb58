"""Airflow's secrets masker. The core and the SDK each have an instance."""

import re

from airflow._shared.secrets_masker import _secrets_masker as get_core_masker
from airflow.sdk._shared.secrets_masker import _secrets_masker as get_sdk_masker
from pydantic import JsonValue


def add_mask(value: JsonValue, name: str | None = None) -> None:
    """Mask `value`. With a `name`, and for each key of a dict, do so only if Airflow deems the name sensitive."""
    get_sdk_masker().add_mask(value, name)


def get_secrets() -> set[str]:
    """Return the strings that this process masks. The maskers keep them only as escaped patterns."""
    patterns = get_core_masker().patterns | get_sdk_masker().patterns
    return {re.sub(r"\\(.)", r"\1", pattern, flags=re.DOTALL) for pattern in patterns}


def mask_secrets(text: str) -> str:
    return str(get_sdk_masker().redact(text))
