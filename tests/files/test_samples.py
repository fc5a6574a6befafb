import pytest

from trimtab.offline.files import Layout
from trimtab.offline.samples import read_samples


@pytest.mark.parametrize(
    "table",
    [
        "tone;length\n" + "warm;1,5\n" * 5,
        "Good samples\n\ntone;length\n" + "warm;1,5\n" * 5,
        'tone,length\n"very\twarm",1.5\n' + "warm,1.5\n" * 4,
        "tone,length\nwarm, kind,1.5\n" + "warm,1.5\n" * 5,
        "tone,length\n" + "warm,1.5,\n" * 5,
    ],
    ids=["decimal commas", "title", "a tab in a cell", "an unquoted comma", "trailing commas"],
)
def test_a_row_is_not_taken_for_the_header(table, tmp_path):
    (path := tmp_path / "good.csv").write_text(table)
    rows = read_samples([str(path)], [], Layout()).rows
    assert len(rows) == 5
    assert {name: list(slot.shares) for name, slot in rows[-1].items()} == {
        "tone": ["warm"],
        "length": ["1.5"],
    }
