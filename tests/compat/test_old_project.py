"""A project in the style of Scrapy 2.0 to 2.11 runs unedited."""

import shutil
from base64 import b64encode
from pathlib import Path

from tests.support.site import Page, links


def tea(name, price=None):
    return f"<h1> {name} </h1>" + (f'<p class="price">{price}</p>' if price else "")


def test_an_old_project_runs_unedited(cli, site, other_site):
    shutil.copytree(Path(__file__).with_name("old_project"), cli.folder, dirs_exist_ok=True)
    site["/robots.txt"] = "User-agent: *\nDisallow: /tea/secret"
    site["/login"] = '<form action="/shop" method="post"><input type="hidden" name="csrf" value="7"></form>'
    teas = ["sencha?sid=1", "sencha?sid=2", "assam", "sample", "retired", "missing", "secret"]
    site["/shop"] = links(*(f"/tea/{name}" for name in teas), other_site / "tea/elsewhere")
    site["/tea/sencha?sid=1"] = site["/tea/sencha?sid=2"] = tea("Sencha", 10)
    site["/tea/assam"] = ["try again", tea("Assam", 5)]
    site["/tea/sample"] = tea("Sample")
    site["/tea/retired"] = Page("/tea/oolong", 410)
    site["/tea/oolong"] = tea("Oolong", 20)

    done = cli("crawl", "teas", "-a", f"shop={site.url}", "-O", "teas.json")

    assert done.returncode == 0, done.stderr
    assert "ERROR" not in done.stderr
    assert sorted(cli.json("teas.json"), key=lambda item: item["name"]) == [
        {"name": "Assam", "price": 6.0, "campaign": "spring"},
        {"name": "Oolong", "price": 24.0, "campaign": "replacement"},
        {"name": "Sencha", "price": 12.0, "campaign": "spring"},
    ]
    assert sorted(cli.read("teas.csv").split()) == ["Assam,6.0", "Oolong,24.0", "Sencha,12.0", "name,price"]
    assert site.hit("/shop").body == b"csrf=7&user=ada"
    assert site.hit("/shop").headers["X-Token"] == "teas:s3cret"
    assert site.hit("/shop").headers["Authorization"] == "Basic " + b64encode(b"clerk:kettle").decode()
    assert "/tea/secret" not in site.paths
    assert other_site.hits == []
    assert f"Missing: {site.url}/tea/missing" in done.stderr
    for line in ("[scrapy.core.scraper] WARNING: Dropped: no price", "'priced': 3", "Still queued: 0"):
        assert line in done.stderr
    assert "Scraped from" not in done.stderr
    assert "Enabled item pipelines" not in done.stderr
