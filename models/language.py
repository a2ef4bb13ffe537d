"""Language tags."""

UNDETERMINED = "und"
CHINESE = "zh"
HAN = "\u3400-\u9fff\U00020000-\U0003ffff"  # for a character class


def primary(tag: str) -> str:
    """ "zh" for zh, ZH, zh-CN and zh_Hant."""
    return tag.strip().lower().replace("_", "-").partition("-")[0]
