"""The pytest plug-in: the `isel` fixture, and a test for each RUN line of each test_*.ll or test_*.mir file."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from dagisel.testing.isel import check_isel
from dagisel.testing.run_lines import RunLine, check_run_line, read_run_lines, skip_reason


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("dagisel_files", "patterns of files whose RUN lines are tests", "args", ["test_*.ll", "test_*.mir"])


@pytest.fixture
def isel() -> Callable[..., None]:
    """isel(ir, chips, has=..., lacks=...) checks which instructions a snippet of IR selects."""
    return check_isel


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    was_named = file_path.suffix in (".ll", ".mir") and parent.session.isinitpath(file_path)
    if was_named or any(map(file_path.match, parent.config.getini("dagisel_files"))):
        return IrFile.from_parent(parent, path=file_path)
    return None


class IrFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        runs = read_run_lines(self.path)
        if not runs:
            raise self.CollectError(f"{self.path} has no RUN line")
        for run in runs:
            yield RunItem.from_parent(self, name=f"line{run.line}", run=run)


class RunItem(pytest.Item):
    def __init__(self, *, run: RunLine, **node: Any) -> None:
        super().__init__(**node)
        self.run = run

    def runtest(self) -> None:
        if reason := skip_reason(self.path, self.run):
            pytest.skip(reason)
        check_run_line(self.path, self.run)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        return str(excinfo.value) if excinfo.errisinstance(AssertionError) else super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.run.line - 1, f"{self.path.name}:{self.run.line}"
