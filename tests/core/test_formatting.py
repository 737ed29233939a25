import pytest

from hypermargin.core.formatting import format_option, use_command_line_syntax
from hypermargin.core.threads import thread_map


@pytest.mark.parametrize(
    ("arguments", "python_text", "command_line_text"),
    [
        (["class_field"], "class_field=", "--class-field"),
        (["nodata", 0], "nodata=0", "--nodata 0"),
        (["drop", "heart rate"], "drop='heart rate'", "--drop 'heart rate'"),
        (["stack", True], "stack=True", "--stack"),
        (["estimate", False], "estimate=False", "--no-estimate"),
    ],
)
def test_option_syntax_follows_interface(arguments, python_text, command_line_text):
    with use_command_line_syntax():
        texts = thread_map(lambda _: format_option(*arguments), range(50), n_jobs=2)
    assert set(texts) == {command_line_text}
    assert format_option(*arguments) == python_text
