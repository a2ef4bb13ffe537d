"""A miniature data folder with every file that training reads, made up from the seed comments."""

import csv
import io
import json
import zipfile
from itertools import cycle, islice

import pytest
from textshield.training import seed_data

LOOK_ALIKES = ["贱 溅践钱浅残线", "妈 码蚂吗玛", "赌 堵睹都", "博 搏傅膊", "情 晴清请精睛", "猪 诸渚", "狗 苟拘够"]
SPLITS = ["炸\t火 乍", "弹\t弓 单", "贱\t贝 戋", "溅\t水 贱", "钱\t金 戋", "妈\t女 马", "猪\t犬 者", "好\t女 子"]


def _table(header, rows, delimiter=","):
    writer = csv.writer(text := io.StringIO(), delimiter=delimiter)
    writer.writerows([header, *rows])
    return text.getvalue()


def write_tiny_data(folder):
    comments = seed_data.comments()
    pools = {
        label: cycle([seed_data.plain(text) for found, text in comments if found == label])
        for label in ("abuse", "porn", "spam", "clean")
    }

    def some(label, count=30):
        return list(islice(pools[label], count))

    def mixed(count=30):
        return [(text, 1) for text in some("abuse", count)] + [(text, 0) for text in some("clean", count)]

    harm = {"abuse": "谩骂引战", "porn": "低俗色情", "spam": "博彩", "clean": "不违规"}
    cloaked = [(seed_data.as_written(text), seed_data.plain(text), label) for label, text in comments if "{" in text]
    rows = [(written, plain, int(label == "abuse")) for written, plain, label in cloaked[:40]]
    files = {
        **{
            f"cold/{s}.csv": _table(("TEXT", "label"), mixed(n)) for s, n in (("train", 150), ("dev", 30), ("test", 30))
        },
        "chineseharm-bench/bench.json": json.dumps([{"文本": t, "标签": harm[k]} for k in harm for t in some(k, 70)]),
        "stoneskipping/spam_train.txt": "\n".join(map(" ".join, some("abuse"))),
        "stoneskipping/ham_train.txt": "\n".join(map(" ".join, some("clean"))),
        "swsr/SWSR/SexComment.csv": _table(("comment_text", "label"), mixed()),
        "fbs-sms/IL_Gambling": "\n".join(f"{text} URL" for text in some("spam", 10)),
        "fbs-sms/AD_Retail": "\n".join(some("clean")),
        "variant-sms/train_data.csv": _table(("raw_data", "right_data"), [row[:2] for row in cloaked[-200:]]),
        "chinese-nlp-corpus/waimai_10k/waimai_10k.csv": _table(("review",), zip(some("clean"))),
        "weibo2018/train.txt": "\n".join(f"1,0,{text}" for text in some("clean")),
        "toxicloakcn/base_data.tsv": _table(("content", "toxic"), [row[1:] for row in rows], "\t"),
        "chaizi/chaizi-jt.txt": "\n".join(SPLITS),
        "similar-character/形近字语料库.txt": "\n".join(LOOK_ALIKES),
        "martian-script/简体-火星文词典.txt": "我 \t 莪\n你 \t 伱\n的 \t 哋",
        "martian-script/无意义符号.txt": "★\n◆\n┏",
        **dict.fromkeys(
            ("lexicon-ldnoobw/zh", "lexicon-konsheng/色情类型.txt", "lexicon-konsheng/广告类型.txt"), "贱人"
        ),
    }
    for kind in ("homo", "emoji"):
        disguised = [row[::2] for row in rows]
        files[f"toxicloakcn/Full_Perturbation/{kind}_full.tsv"] = _table(("content", "toxic"), disguised, "\t")
        files[f"toxicloakcn/Only_Keywords/{kind}_keyword.csv"] = _table(("text", "label"), disguised)
    for name in ("train", "dev"):
        lines = (f"__label__{label}\t{text}" for text, label in mixed(10))
        files[f"illegal-text-detection/{name}_original.txt"] = "\n".join(lines)
    for name in ("virus_train", "virus_eval_labeled", "usual_eval_labeled"):
        files[f"smp2020-ewect/{name}.txt"] = json.dumps([{"content": text} for text in some("clean", 10)])
    for name in ("correct_negative", "sample3"):
        files[f"sms-spam-subset/{name}.csv"] = _table(("content", "label"), mixed(5))
    for name in ("douban-traditional/dev", "douban-traditional/test", "thucnews-titles/dev", "thucnews-titles/test"):
        files[f"{name}.txt"] = "\n".join(f"{text}\t0" for text in some("clean", 40))
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content, encoding="utf-8")
    (shopping := folder / "chinese-nlp-corpus/online_shopping_10_cats").mkdir()
    with zipfile.ZipFile(shopping / "online_shopping_10_cats.zip", "w") as archive:
        archive.writestr("online_shopping_10_cats.csv", _table(("review",), zip(some("clean"))))
    return folder


@pytest.fixture(scope="session")
def tiny_data(tmp_path_factory):
    return write_tiny_data(tmp_path_factory.mktemp("data"))
