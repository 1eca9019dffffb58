import pytest


@pytest.fixture
def configure_overrides(monkeypatch, tmp_path):
    """A function that puts one entry in the overrides file."""

    def write_entry(entry):
        (tmp_path / "overrides.yaml").write_text(f"overrides:\n- {entry}\n")
        monkeypatch.setenv("AIRFLOW__SKIPGUARD__OVERRIDES_FILE", str(tmp_path / "overrides.yaml"))

    return write_entry
