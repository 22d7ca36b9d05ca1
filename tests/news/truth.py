"""What the template has to make of the demo site."""

import json
from dataclasses import asdict

from crawlframe import demo

SCRIPTED = ["related_searches", "also_liked", "likes"]
CATEGORIES = {"气象卫星": "science", "深海探测": "science", "古籍修复": "culture", "镕金工艺": "culture"}


def true_articles(origin, *, rendered=True):
    articles = [
        {
            "url": origin + each.path,
            "title": each.title,
            "source": each.source,
            "time": each.time.isoformat(),
            "body": "\n".join(each.paragraphs),
            "comment_count": len(each.comments),
            "comment_url": origin + each.comment_path,
            "related_searches": list(each.related_searches),
            "also_liked": [origin + path for path in each.also_liked],
            "likes": each.likes,
            "category": next((label for topic, label in CATEGORIES.items() if topic in each.title), "other"),
            "missing": [],
        }
        for each in demo.articles()
    ]
    return in_order(
        articles if rendered else [each | dict.fromkeys(SCRIPTED) | {"missing": SCRIPTED} for each in articles]
    )


def true_threads(origin):
    """Give the comments by the name of their file."""
    return {
        f"{article.thread}.json": [
            asdict(each)
            | {"time": each.time.isoformat(), "thread": article.thread, "article_url": origin + article.path}
            | {"missing": []}
            for each in article.comments
        ]
        for article in demo.articles()
        if article.comments
    }


def true_comments(origin):
    return in_order(each for thread in true_threads(origin).values() for each in thread)


def in_order(items):
    return sorted(items, key=lambda item: item.get("url") or item["id"])


def read_threads(cli, pattern="[!.]*"):
    return {path.name: json.loads(path.read_bytes()) for path in (cli.folder / "output/threads").glob(pattern)}


def as_flags(settings):
    return [word for name, value in settings.items() for word in ("-s", f"{name}={value}")]
