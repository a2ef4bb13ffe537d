import json
import subprocess
import sys
from pathlib import Path

import pytest
from textshield.cli import main
from textshield.cli.files import lines

LINES = '{"id": "a", "text": "今天天气很好"}\n{"id": 7, "text": "你这个溅&人"}\n'


@pytest.fixture
def check(tmp_path, capfd):
    def run(content, name="comments.jsonl", *flags):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        status = main(["check", "--input", str(tmp_path / name), "--json", *flags])
        out, err = capfd.readouterr()
        return status, [json.loads(line) for line in out.split("\n") if line], err

    return run


def test_json_verdicts_come_in_input_order_with_the_corrected_text(check):
    status, verdicts, _ = check(LINES)
    assert status == 0
    assert [(v["id"], v["action"], v["corrected"]) for v in verdicts] == [
        ("a", "pass", "今天天气很好"),
        ("7", "block", "你这个贱人"),
    ]


@pytest.mark.parametrize("saved", ["\ufeff" + LINES, LINES.replace("\n", "\r\n\r\n"), "\n \n" + LINES.rstrip()])
def test_a_file_as_people_save_it_gives_the_clean_result(check, saved):
    assert check(saved, "comments") == check(LINES)


def test_lines_that_straddle_reads_stay_whole(check, monkeypatch):
    whole = check("\ufeff" + LINES * 3)
    monkeypatch.setattr(lines, "CHUNK_BYTES", 7)
    assert check("\ufeff" + LINES * 3) == whole


def test_plain_lines_are_numbered(check):
    _, verdicts, _ = check("你好\r\n\r\n你这个溅&人\r\n", "comments.txt")
    assert [(v["id"], v["corrected"]) for v in verdicts] == [("1", "你好"), ("3", "你这个贱人")]


def test_a_bad_line_is_named_and_reviewed_and_the_rest_are_judged(check):
    status, verdicts, err = check(b'{"text": 5}\n{oops\n{"text": "\xff"}\n{"text": "\\ud83d"}\n' + LINES.encode())
    assert status == 1
    assert [v["reason"] for v in verdicts] == ["unreadable"] * 3 + ["score"] * 3
    assert {v["action"] for v in verdicts[:3]} == {"review"}
    assert "line 1: text is not a string" in err and "line 2" in err and "line 3: not UTF-8" in err


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (LINES.encode("utf-16"), "comments.jsonl"),
        (f"[{','.join(LINES.splitlines())}]", "comments.json"),
        ("编号,评论\r\na,今天天气很好\r\n7,你这个溅&人\r\n".encode("gb18030"), "comments.CSV"),
    ],
)
def test_other_formats_give_the_same_verdicts(check, content, name):
    assert check(content, name) == check(LINES)


def test_checking_a_text_imports_no_file_parser():
    code = "import sys; from textshield.cli import main; main(['check', '--json', 'hi']); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"textshield.cli.files", "textshield.training", "openpyxl", "charset_normalizer"} & set(modules)


def test_a_missing_file_is_one_line(capfd, tmp_path):
    assert main(["check", "--input", str(tmp_path / "none")]) == 1
    assert capfd.readouterr().err == f"textshield: {tmp_path / 'none'}: No such file or directory\n"


def test_a_comment_cannot_steer_the_terminal(capfd):
    assert main(["check", "[red]你好\x1b[2J\u202e"]) == 0
    out = capfd.readouterr().out
    assert "[red]你好" in out and "\x1b[2J" not in out and "\u202e" not in out


def test_standard_input_is_answered_line_by_line():
    command = [Path(sys.executable).with_name("textshield"), "check", "--json"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        for line, action in zip(LINES.splitlines(), ("pass", "block"), strict=True):
            print(line, file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline())["action"] == action
    assert process.returncode == 0


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_every_line_ending_separates_comments(check, ending):
    _, verdicts, _ = check(f"你好{ending}{ending}你这个溅&人", "comments.txt")
    assert [(verdict["id"], verdict["action"]) for verdict in verdicts] == [("1", "pass"), ("3", "block")]
