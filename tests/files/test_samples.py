import pytest

from trimtab.offline.files import FileError, Layout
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


def slots_under(header, tmp_path, wanted=()):
    rows = "".join(f"{n},{'warm' if n % 2 else 'curt'},de\n" for n in range(30))
    (path := tmp_path / "good.csv").write_text(header + rows)
    samples = read_samples([str(path)], wanted, Layout())
    assert (len(samples.rows), samples.rejects) == (30, [])
    return {name: list(slot.shares) for name, slot in samples.rows[0].items()}


@pytest.mark.parametrize(
    "header",
    [
        "Row,Reply,\nid,tone,language\n",
        "Row,Reply,Reply\nid,tone,language\n",
        "id,Reply,\n,tone,language\n",
        "id,tone,language\n,(label),(ISO 639)\n",
        "id,tone,language\n,-,\n",
        ",tone,language\n",
        "```csv\nid,tone,language\n",
    ],
)
def test_a_header_of_two_rows_or_with_gaps_names_the_slots(header, tmp_path):
    assert slots_under(header, tmp_path) == {"tone": ["curt"], "language": ["de"]}


def test_two_rows_that_could_each_be_the_header_need_a_word_from_the_user(tmp_path):
    header = "Row,Style,Reach\nid,tone,language\n"
    with pytest.raises(FileError, match=r"lines 1 and 2 could each be the header.*--slot"):
        slots_under(header, tmp_path)
    assert slots_under(header, tmp_path, ["tone"]) == {"tone": ["curt"]}
