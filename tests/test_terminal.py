import io
from pathlib import Path

import pandas as pd
import pytest
from rich.console import Console

from explorer.cli.main import run
from explorer.report.tables import print_table
from explorer.report.text import durations, say
from tests.made import line, sweep

TABLE = pd.DataFrame(
    {
        "m×n×k": ["50257×2048×768", "5×5×5"],
        "default µs": [1122.0, 5.5],
        "verdict": ["keep default", "faster"],
        "kernel": ["cutlass 256×128 align1", ""],
    }
)


def shown(print_it, what, width):
    console = Console(file=io.StringIO(), width=width)
    print_it(console, what)
    return console.file.getvalue().splitlines()


def test_numbers_stand_to_the_right_and_no_line_is_padded():
    assert shown(print_table, TABLE, 80) == [
        "m×n×k           default µs  verdict       kernel",
        "─" * 64,
        "50257×2048×768        1122  keep default  cutlass 256×128 align1",
        "5×5×5                 5.50  faster",
    ]


@pytest.mark.parametrize("width", [32, 37, 38, 41, 50, 63])
def test_a_narrow_terminal_cuts_no_word_or_number(width):
    lines = shown(print_table, TABLE, width)
    words = {word for each in lines for word in each.split()}
    assert words >= {"50257×2048×768", "1122", "default", "verdict", "faster", "256×128", "align1"}
    assert all(len(each) <= width and each == each.rstrip() for each in lines)


def test_a_table_that_cannot_fit_names_each_value():
    assert shown(print_table, TABLE, 37)[-2:] == ["m×n×k 5×5×5  default µs 5.50", "  verdict faster"]


def test_wrapped_text_leaves_no_space_at_a_break():
    assert shown(say, "one [bold] two three", 12) == ["one [bold]", "two three"]


@pytest.mark.parametrize("group", [[], ["sweep"]])
def test_no_summary_of_a_command_is_cut_off(capsys, group):
    assert run([*group, "--help"]) == 0
    assert "..." not in capsys.readouterr().out.partition("Commands:\n")[2]


@pytest.mark.parametrize(
    ("command", "path", "hint"),
    [
        ("shapes", "", "is a folder"),
        ("shapes", "plan-format-1.json", "a plan"),
        ("cliffs", "plan-format-1.json", "a plan"),
    ],
)
def test_a_folder_or_a_plan_in_place_of_an_input_is_called_what_it_is(capsys, command, path, hint):
    assert run([command, str(Path(__file__).with_name("data") / path)]) == 2
    assert hint in capsys.readouterr().err


def test_a_run_without_a_switch_says_so(tmp_path, capsys):
    sweep(tmp_path, line("1:4"))
    assert run(["cliffs", str(tmp_path), "--all"]) == 0
    assert "The run has no switch or step." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("us", "text"), [((9999, 12.34), "9999 → 12.3 µs"), ((25_000, 900), "25.0 → 0.900 ms"), ((3.6e9,), "3600 s")]
)
def test_a_total_is_told_in_a_unit_that_suits_it(us, text):
    assert durations(*us) == text
