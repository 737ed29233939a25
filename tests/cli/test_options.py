import inspect
from dataclasses import asdict

import pytest

from hypermargin.cli import options
from hypermargin.workflows.scene.options import ExecutionOptions, MappingOptions, SceneOptions
from hypermargin.workflows.table.options import TableOptions


@pytest.mark.parametrize(
    ("flag_group", "option_group"),
    [
        (options.SceneFlags, SceneOptions),
        (options.ExecutionFlags, ExecutionOptions),
        (options.MappingFlags, MappingOptions),
        (options.TableFlags, TableOptions),
    ],
)
def test_flag_group_has_names_and_defaults_of_option_group(flag_group, option_group):
    hints = inspect.get_annotations(option_group)
    expected = {name: hint.__metadata__[0].default for name, hint in hints.items()}
    flags = asdict(flag_group())
    if flag_group is options.TableFlags:
        flags |= asdict(options.DialectFlags()) | {"encoding": None}
    assert flags == expected
