"""The demo site's articles and comments. They are computed, and so are the same on every run."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from functools import cache

HOME = "/demo/"
SECTIONS = {"tech": "科技", "world": "国际", "sport": "体育"}

_ARTICLES_A_SECTION = 4
_FIRST_DAY = datetime(2024, 3, 1, 8, 0, tzinfo=timezone(timedelta(hours=8)))
_COMMENT_COUNTS = (3, 25, 0, 10, 22, 1)  # among them no page, one full page, and several pages
# 镕 and 喆 are in GBK but not in GB2312, which is what many such pages claim to be.
_TOPICS = ("镕金工艺", "气象卫星", "城市公园", "深海探测", "喆园茶会", "山地长跑", "古籍修复")
_SOURCES = ("示例日报", "示例晚报", "示例通讯社", "Example Wire")
_REGIONS = ("甲省", "乙省", "丙市", "丁市", "海外")
_GENDERS = ("男", "女", "保密")
_PARAGRAPHS = (
    "这是第{number}篇示例报道，主题是{topic}。文中的地点、机构和数字全部是虚构的，只用来演示爬虫怎样从网页里取出正文，"
    "并且把导航、侧栏和页脚留在外面。",
    "据{source}介绍，{topic}项目已经进入第{number}个阶段。工作组先后走访了十二个虚构的街区，整理出三百多条记录，"
    "随后又用两周时间逐条核对，没有发现遗漏。",
    "一位虚构的工作人员说，最难的不是收集材料，而是把不同时期、不同写法的记录放进同一张表格。为此他们统一了日期的格式，"
    "删去了重复的条目，还给每一条记录编了号。",
    "下一步，{topic}项目将公开全部示例数据，供读者自行查验。报道最后提醒：当 a < b & b < c 时，a 一定小于 c，"
    "这句话里的符号应当原样保留。",
)
_REMARKS = (
    "写得很清楚，期待后续报道。",
    "第二段的数字是怎么算出来的？",
    '有人说 "1 < 2 & 2 < 3", 我同意。',
    "=1+1 这不是公式，只是一句评论。",
    "路过，点个赞。",
)


@dataclass(frozen=True)
class Comment:
    id: str
    nickname: str
    gender: str
    region: str
    time: datetime
    text: str
    upvotes: int
    replies: int


@dataclass(frozen=True)
class Article:
    number: int
    section: str
    path: str
    title: str
    source: str
    time: datetime
    paragraphs: tuple[str, ...]
    likes: int
    related_searches: tuple[str, ...]
    also_liked: tuple[str, ...]  # paths
    thread: str
    comments: tuple[Comment, ...]

    @property
    def comment_path(self) -> str:
        return f"{HOME}comments/{self.thread}"


@cache
def articles() -> tuple[Article, ...]:
    """Return the site's whole content, for its pages and for tests to compare a crawl with."""
    count = len(SECTIONS) * _ARTICLES_A_SECTION
    return tuple(_article(number, count) for number in range(1, count + 1))


def _article(number: int, count: int) -> Article:
    topic, source = _pick(_TOPICS, number), _pick(_SOURCES, number)
    return Article(
        number=number,
        section=_section(number),
        path=_path(number),
        title=f"示例新闻 {number}：{topic}有了新进展",
        source=source,
        time=_time(number),
        paragraphs=tuple(each.format(number=number, topic=topic, source=source) for each in _PARAGRAPHS),
        likes=number * 37 % 111,
        related_searches=(topic, f"{topic} 最新消息", _pick(_TOPICS, number + 1)),
        also_liked=tuple(_path((number + step) % count + 1) for step in (3, 7)),
        thread=f"thread-{number:03}",
        comments=tuple(_comment(number, place) for place in range(_COMMENT_COUNTS[number % len(_COMMENT_COUNTS)])),
    )


def _comment(article: int, place: int) -> Comment:
    mix = article * 7 + place * 13
    return Comment(
        id=f"c{article:03}-{place + 1:02}",
        nickname=f"测试用户_{mix % 50:02}",
        gender=_pick(_GENDERS, mix),
        region=_pick(_REGIONS, article + 2 * place),
        time=_time(article) + timedelta(minutes=3 * place + 1, seconds=mix % 60),
        text=_pick(_REMARKS, article + place),
        upvotes=mix % 29,
        replies=mix % 4,
    )


def _section(number: int) -> str:
    return list(SECTIONS)[(number - 1) // _ARTICLES_A_SECTION]


def _time(number: int) -> datetime:
    return _FIRST_DAY + timedelta(hours=11 * number, minutes=7 * number)


def _path(number: int) -> str:
    return f"{HOME}{_section(number)}/{_time(number):%Y-%m-%d}/{number}.html"


def _pick(choices: tuple[str, ...], number: int) -> str:
    return choices[number % len(choices)]
