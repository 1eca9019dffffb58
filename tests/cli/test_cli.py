import pytest

from policies.cli import COMMANDS, main


def test_a_call_with_no_command_lists_the_commands(capsys):
    with pytest.raises(SystemExit, match="2"):
        main([])
    assert set(COMMANDS) <= set(capsys.readouterr().err.split())
