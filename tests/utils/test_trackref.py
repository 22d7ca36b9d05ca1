def test_objects_are_tracked_from_the_import_on_and_not_before(cli):
    cli.write(
        "leak.py",
        """
        import inspect, sys
        from crawlframe import Item, Request, Selector, Spider
        from crawlframe.http import HtmlResponse

        old = Request("http://a.test/old")
        assert "__new__" not in vars(Request) and "crawlframe.utils.trackref" not in sys.modules
        from crawlframe.utils import trackref

        class Own(trackref.object_ref):
            pass

        alive = [Request("http://a.test/new"), HtmlResponse("http://a.test/"), Item(), Item(), Spider("s"), Own()]
        alive.append(Selector(text="<p>"))
        assert [each.url for each in trackref.iter_all("Request")] == ["http://a.test/old", "http://a.test/new"]
        del old
        assert trackref.get_oldest("Request") is alive[0] and trackref.get_oldest("Other") is None
        assert "callback" in inspect.signature(Request).parameters
        trackref.print_live_refs(ignore=Spider)
        """,
    )
    done = cli.python("leak.py")
    assert done.stderr == ""
    counts = dict(line.split()[:2] for line in done.stdout.splitlines() if "oldest:" in line)
    assert counts == {"HtmlResponse": "1", "Item": "2", "Own": "1", "Request": "1", "Selector": "1"}
