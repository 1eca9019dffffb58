from policies.cli import main
from policies.lint.registry import get_catalogue


def test_lists_and_explains_each_rule(capsys):
    assert main(["rules"]) == 0
    listing = capsys.readouterr().out
    for name, rule in get_catalogue().items():
        assert f"\n{name} " in listing
        assert main(["rules", name.upper().replace("-", "_")]) == 0
        assert rule.summary in " ".join(capsys.readouterr().out.split())


def test_suggests_the_nearest_name(capsys):
    assert main(["rules", "never-run"]) == 2
    assert "Did you mean `never-runs`?" in capsys.readouterr().err
