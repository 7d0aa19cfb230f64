import sys

import pytest

from coterie.cli.app import main
from coterie.datasets import make_customers


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run the command in a folder that holds in.csv; gives the exit status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    make_customers(300).write_csv("in.csv")

    def run(line, *more):
        monkeypatch.setattr(sys, "argv", ["coterie", *line.split(), *more])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run
