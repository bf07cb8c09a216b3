import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

import enface
from enface.media.tables import read_table, writing_table
from enface.recognition.groups import read_groups

cells = st.text('abcé写 ,;"|1', min_size=1).map(str.strip).filter(bool)


@given(
    st.lists(st.tuples(cells, cells), min_size=1, max_size=5),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([[], [["Our staff, 2026"], []], [["", ""]]]),
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path_factory, rows, separator, encoding, ending, above):
    path = tmp_path_factory.mktemp("tables") / "t.csv"
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator, lineterminator=ending).writerows(
            [*above, [" Person", "SEX"], *rows, ["", ""]]
        )
    assert read_table(path, ["person"]) == [{"person": person, "sex": sex} for person, sex in rows]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a,b\n1,2\n", "no header line"),
        (b"person,sex\nSmith, Jo,f\n", "line 2 has more cells"),
        (b"person,sex,sex\n", "two columns are named sex"),
        ("person,sex\nZoë,f\n".encode("cp1252"), "save the file as UTF-8"),
    ],
)
def test_an_ambiguous_table_names_the_cause(tmp_path, content, cause):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(enface.ConfigError, match=f"t.csv: .*{cause}"):
        read_table(tmp_path / "t.csv", ["person"])


def test_groups_find_people_as_they_are_typed(tmp_path):
    (tmp_path / "t.csv").write_text("name,sex\nada lovelace,F\n7,f\nNobody,m\n")
    assert read_groups(tmp_path / "t.csv", ["Ada_Lovelace", "007", "008"]) == {"sex=f": {"Ada_Lovelace", "007"}}


@pytest.mark.parametrize(
    ("first", "second", "group"),
    [
        ("Male.", "\uff4dale", "male"),
        ("Z\u00fcrich", "Zu\u0308rich", "z\u00fcrich"),
        ("90.0", "9e1", "90"),
        ("-0", "0", "0"),
    ],
)
def test_spellings_of_one_value_are_one_group(tmp_path, first, second, group):
    (tmp_path / "t.csv").write_text(f"name,kind\na,{first}\nb,{second}\n", "utf-8")
    assert read_groups(tmp_path / "t.csv", "ab") == {f"kind={group}": {"a", "b"}}


@pytest.mark.parametrize("text", ["=1+1", "+1", "-x", "@SUM(A1)", " =1", "\t=1", "007", "1/2", "1e5", "TRUE"])
def test_written_text_stays_text(tmp_path, text):
    with writing_table(tmp_path / "t.csv") as table:
        table.write([text, "001/a.jpg", -0.5])
    assert (tmp_path / "t.csv").read_text("utf-8-sig") == f'"\'{text}","001/a.jpg",-0.5\n'
