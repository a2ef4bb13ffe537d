import argparse
import csv
import io
import json
import zipfile

import numpy as np
import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from textshield.cli.comment_file import add_file_arguments, read_comments, read_labelled
from textshield.cli.files import delimited, lines, workbook
from textshield.schemas.comment import Comment
from textshield.schemas.errors import InputError
from textshield.schemas.settings import Settings

ROWS = [["a", "今天天气很好，出去走走"], ["7", '他说"你好", 然后;走了\n第二行'], ["c", "你这个溅&人"]]
GERMAN = [["a", "Schöne Grüße aus Köln"], ["7", "Das kostet 5 €; „zu viel“"], ["c", "Größe"]]
LABELS = ["abuse", "porn", "spam"]
NAN = float("nan")
DEFAULTS = Settings()
seeded = settings(derandomize=True, deadline=None, max_examples=80, suppress_health_check=list(HealthCheck))


def as_csv(rows, separator=",", ending="\r\n"):
    csv.writer(out := io.StringIO(), delimiter=separator, lineterminator=ending).writerows(rows)
    return out.getvalue()


def as_xlsx(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(out := io.BytesIO())
    return out.getvalue()


@pytest.fixture
def opened(tmp_path):
    def opened(content, name, flags, fields, labelled):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        add_file_arguments(parser := argparse.ArgumentParser(), labelled=labelled)
        return tmp_path / name, DEFAULTS.model_copy(update=fields), parser.parse_args(flags)

    return opened


@pytest.fixture
def read(opened):
    """[id, text] for a comment, and the line number for a bad row."""

    def read(content, name="c.csv", *flags, **fields):
        found = [line for batch in read_comments(*opened(content, name, flags, fields, False)) for line in batch]
        return [[item.id, item.text] if isinstance(item, Comment) else number for number, item in found]

    return read


@pytest.fixture
def labelled(opened):
    return lambda content, name="c.csv", *flags: read_labelled(*opened(content, name, flags, {}, True), LABELS)


RECORDS = [{"ID": id, "Comment": text} for id, text in ROWS]
SAVED = {
    "excel-utf8.csv": "\ufeff" + as_csv([["ID", " Text "], *ROWS]),
    "excel-chinese.csv": as_csv([["一月评论", ""], ["", ""], ["编号", "评论内容"], *ROWS, ["", ""]]).encode("gb18030"),
    "excel-unicode.txt": as_csv([["id", "text"], *ROWS], "\t").encode("utf-16"),
    "unmarked.tsv": as_csv([["id", "text"], *ROWS], "\t").encode("utf-16-be"),
    "hinted.csv": "sep=;\r\n" + as_csv([["id", "text"], *ROWS], ";"),
    "titled.csv": "Comments\n" + as_csv([["comment_id", "comment"], *ROWS], "|"),
    "mac.csv": as_csv([["id", "text"], *ROWS]).replace("\r\n", "\r"),
    "list.json": json.dumps(RECORDS, indent=2, ensure_ascii=False).encode("gb18030"),
    "wrapped.json": json.dumps({"tags": ["x"], "count": 3, "comments": RECORDS}),
    "lines.json": "\n".join(map(json.dumps, RECORDS)),
    "book.xlsx": as_xlsx(
        Notes=[["from the forum"]], Data=[["评论"], [], [None, "id", "Text"], *([None, *r] for r in ROWS)]
    ),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_comments(read, name):
    assert read(SAVED[name], name) == ROWS


@pytest.mark.parametrize("rows", [GERMAN, GERMAN[2:], [["a", "für"]], [["a", "Österreich"]]])
def test_german_excel_is_read(read, rows):
    assert read(as_csv([["Nr.", "Kommentar"], *rows], ";").encode("cp1252")) == rows


def test_the_encoding_is_decided_where_ascii_ends(read, monkeypatch):
    monkeypatch.setattr(lines, "CHUNK_BYTES", 64)
    assert read(("hello\n" * 100 + "你这个贱人\n").encode("gbk"), "c.txt")[-1] == ["101", "你这个贱人"]


def test_flags_override_what_is_detected(read):
    assert read("id,text\na,你們好\n".encode("big5"), "c.csv", "--encoding", "big5") == [["a", "你們好"]]
    assert read("x:你好\n", "c", "--no-header", "--separator", ":", text_field="2", id_field="1") == [["x", "你好"]]
    assert read("Said,text\n你好,no\n", text_field="said") == [["2", "你好"]]
    assert read(as_xlsx(A=[["text"], ["a"]], B=[["text"], ["b"]]), "c.xlsx", "--sheet", "b") == [["2", "b"]]


def test_plain_text_is_not_taken_for_a_table_or_a_list(read):
    texts = ["[doge] hi", "text, and more", "评论", "id,text"]
    assert [text for _, text in read("\n".join(texts), "c.txt")] == texts


def test_a_single_column_keeps_its_commas(read):
    assert read('text\nja, gut\n"a; b"\n') == [["2", "ja, gut"], ["3", "a; b"]]


def test_cells_that_a_spreadsheet_took_for_numbers_or_formulas_are_text(read):
    book = as_xlsx(A=[["id", "text"], [1, 666], [2.0, 2.5], [3, "=_= 你好"], [4, "a_x000D_\nb"]])
    assert read(book, "c.xlsx") == [["1", "666"], ["2", "2.5"], ["3", "=_= 你好"], ["4", "a\nb"]]


def test_a_bad_row_costs_only_its_own_line(read):
    content = 'id,text\na,"two\nlines"\nb,"open\nc,fine\nd,one,too many\ne\nf,"好的好的"\n'.encode() + b"g,\xff\nh,ok"
    assert read(content) == [["a", "two\nlines"], 4, ["c", "fine"], 6, 7, ["f", "好的好的"], 9, ["h", "ok"]]


def test_quotes_in_an_unquoted_tsv_are_text(read):
    rows = [["a", '"hi" he said'], ["b", '"open'], ["c", 'close"']]
    assert read("id\ttext\n" + "\n".join(map("\t".join, rows)), "c.tsv") == rows


def test_a_bad_item_of_a_json_list_has_its_line(read):
    assert read('[\n"你好",\n{"text": 5},\n{"text":\n"b"}]', "c.json") == [["1", "你好"], 3, ["3", "b"]]


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("comment,content\na,b\n", "c.csv", "text could be in 'comment', 'content'"),
        ("text,text\na,b\n", "c.csv", "rename one"),
        ("1,\x1b[2J你好\n", "c.csv", r"no text column among '1', '\\x1b.*--no-header"),
        (as_xlsx(A=[["text"], ["a"]], B=[["text"], ["b"]]), "c.xlsx", "--sheet"),
        (as_xlsx(A=[["text"]])[:900], "c.xlsx", "damaged"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "c.xls", "xls workbook"),
        ('{"a": [{}], "b": [{}]}', "c.json", "lists 'a', 'b'"),
        ('[\n{"text": "a"},\n{"text"', "c.json", "line 4: not JSON"),
        ("[" * 100_000, "c.json", "too deeply"),
        (bytes(range(256)), "c.txt", "--encoding"),
    ],
    ids=lambda value: value if len(value) < 25 else "",
)
def test_an_ambiguous_or_foreign_file_gets_its_cause(read, content, name, cause):
    with pytest.raises(InputError, match=cause):
        read(content, name)


def test_limits_are_refused_by_name(read, monkeypatch):
    monkeypatch.setattr(workbook, "UNPACKED_BYTES", 100_000)
    with zipfile.ZipFile(out := io.BytesIO(as_xlsx(A=[["text"]])), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", bytes(200_000))
    with pytest.raises(InputError, match="unpacks to more than"):
        read(out.getvalue(), "c.xlsx")
    monkeypatch.setattr(delimited, "REREAD_LINES", 1000)
    with pytest.raises(InputError, match="too many quotes"):
        read("id,text\n" + 'a","b\n' * 500)
    monkeypatch.setattr(lines, "LONGEST_BYTES", 1000)
    with pytest.raises(InputError, match="a line of more than"):
        read("a" * 2000, "c.txt")


@seeded
@given(
    texts=st.lists(st.text('ab 你好,;|\t"\n😀ü\x85\u2028', min_size=1, max_size=12), min_size=1, max_size=6),
    separator=st.sampled_from(",;|\t"),
    ending=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "gb18030"]),
    chunk=st.sampled_from([1, 5, 1 << 18]),
)
def test_whatever_csv_writes_comes_back(read, monkeypatch, texts, separator, ending, encoding, chunk):
    if separator == "\t":  # a cell with both a tab and a line break may be the same bytes as two unquoted rows
        texts = [text.replace("\t", " ") if "\n" in text else text for text in texts]
    monkeypatch.setattr(lines, "CHUNK_BYTES", chunk)
    rows = [[f"c{i}", text] for i, text in enumerate(texts)]
    flags = ["--encoding", encoding] * (encoding == "gb18030")
    assert read(as_csv([["id", "text"], *rows], separator, ending).encode(encoding), "c.csv", *flags) == rows


@seeded
@given(body=st.lists(st.text('a好,"', max_size=6).map(lambda rest: "x" + rest), min_size=1, max_size=8))
def test_no_line_of_a_broken_csv_is_lost(read, body):
    found = read("\n".join(["note,other,text", *body]))
    starts = [row if isinstance(row, int) else int(row[0]) for row in found]
    assert starts[0] == 2
    for start, end in zip(starts, [*starts[1:], len(body) + 2], strict=True):
        assert len(list(csv.reader(line + "\n" for line in body[start - 2 : end - 2]))) == 1


@seeded
@given(
    start=st.sampled_from([b"", b"id,text\n", b"[", b"{", b"\xff\xfe", b"PK\x03\x04", b"sep=\xff\n"]),
    rest=st.binary(max_size=40),
    name=st.sampled_from(["c.csv", "c.json", "c.jsonl", "c.txt", "c.xlsx"]),
)
def test_any_bytes_are_read_or_refused_in_one_line(read, start, rest, name):
    try:
        assert isinstance(read(start + rest, name), list)
    except InputError as error:
        assert str(error).isprintable()


@pytest.mark.parametrize(("yes", "no"), [("1", "0"), ("TRUE", "false"), ("Yes", "no"), ("1.0", "0.0"), ("WAHR", "否")])
def test_a_yes_or_no_speaks_of_one_label(labelled, yes, no):
    content = f"text,Label\na,{yes}\nb,{no}\n"
    np.testing.assert_equal(labelled(content).truth, [[1, NAN, NAN], [0, NAN, NAN]])
    np.testing.assert_equal(labelled(content, "c.csv", "--label", "spam").truth, [[NAN, NAN, 1], [NAN, NAN, 0]])
    for found in (labelled(content, "c.csv", "--label", "any"), labelled(content.replace("Label", "harmful"))):
        np.testing.assert_equal(found.truth, [[NAN] * 3, [0] * 3])
        assert found.harmful.tolist() == [True, False]


def test_names_may_be_several_and_new(labelled):
    found = labelled('评论,标签\na,ABUSE\nb,"广告, Gambling"\nc,正常\nd,"[\'spam\']"\ne,[]\n')
    assert found.labels == [*LABELS, "gambling"]
    np.testing.assert_equal(found.truth, [[1, NAN, 0, 0], [0, NAN, 1, 1], [0] * 4, [0, NAN, 1, 0], [0] * 4])


def test_each_label_may_have_a_column(labelled, capsys):
    content = as_xlsx(A=[["text", "Abuse", "spam", "scam"], ["a", True, 0, 1], ["b", 0, None, 0]])
    np.testing.assert_equal(labelled(content, "c.xlsx").truth, [[1, NAN, 0], [0, NAN, NAN]])
    assert "'scam'" in capsys.readouterr().err
    assert labelled(content, "c.xlsx", "--label-field", "abuse,scam").labels == [*LABELS, "scam"]


def test_the_decisions_file_is_read(labelled):
    records = [
        {"id": "a", "text": "\ud83d", "lang": "zh", "scene": "chat", "labels": ["abuse"]},
        {"id": "b", "text": "hi", "lang": "de", "scene": None, "labels": []},
    ]
    found = labelled("\n\n".join(map(json.dumps, records)), "c.jsonl")
    assert (found.ids, found.langs, found.scenes, found.lines) == (["a", "b"], ["zh", "de"], ["chat", None], [1, 3])
    assert found.harmful.tolist() == [True, False]


def test_bad_labels_stop_the_command_unless_skipped(labelled, capsys):
    content = "text,label\na,1\nb,\nc,2\nd,maybe\ne,0\nf,1\n"
    with pytest.raises(InputError, match="3 bad rows"):
        labelled(content)
    assert [line.split(":")[1] for line in capsys.readouterr().err.splitlines()] == [" line 3", " line 4", " line 5"]
    found = labelled(content, "c.csv", "--skip-bad-rows")
    assert (found.texts, found.skipped) == (["a", "e", "f"], 3)


@pytest.mark.parametrize(
    ("content", "cause"),
    [("text,label,spam\na,1,0\n", "ambiguous"), ("text,x\na,1\n", "no label column"), ("text,label\n", "no labelled")],
)
def test_unclear_labels_get_their_cause(labelled, content, cause):
    with pytest.raises(InputError, match=cause):
        labelled(content)
