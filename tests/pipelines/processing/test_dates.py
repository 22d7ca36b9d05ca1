from datetime import date, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlframe.pipelines.processing.dates.reader import DateReader
from crawlframe.pipelines.processing.dates.spelling import Unread
from tests.support.processing import counts, process, processed

NOW = "2024-03-10T09:15:00+08:00"


async def read(values, now=NOW, **options):
    result = await process({"at": list(values)}, dates={"fields": "at", **options}, now=now)
    return dict(zip(values, result.items[0]["at"], strict=True)), counts(result)


async def test_dates_of_many_forms_become_iso():
    expected = {
        "2024-02-01": "2024-02-01",
        "2024-02-01 10:30": "2024-02-01T10:30:00",
        "2024-02-01T10:00:00.123456789Z": "2024-02-01T10:00:00.123456+00:00",
        "2024/2/1 10:30:15": "2024-02-01T10:30:15",
        "2024.02.01": "2024-02-01",
        "2024. 2. 1.": "2024-02-01",
        "20240201": "2024-02-01",
        "20240201103000": "2024-02-01T10:30:00",
        "13/02/2024": "2024-02-13",
        "02/13/2024 3:20 PM": "2024-02-13T15:20:00",
        "05/05/2024": "2024-05-05",
        "1st February 2024": "2024-02-01",
        "1-Feb-24": "2024-02-01",
        "Published: Sept. 3, 2024": "2024-09-03",
        "Thu, 01 Feb 2024 10:00:00 GMT": "2024-02-01T10:00:00+00:00",
        "Thu Feb 01 10:00:00 +0800 2024": "2024-02-01T10:00:00+08:00",
        1706781600: "2024-02-01T10:00:00+00:00",
        "1706781600000": "2024-02-01T10:00:00+00:00",
        date(2024, 2, 1): "2024-02-01",
        "2024年2月1日": "2024-02-01",
        "2024年02月01日10:30": "2024-02-01T10:30:00",
        "２０２４年２月１日　１０：３０": "2024-02-01T10:30:00",
        "发布时间：2024年2月1日 星期四 下午3:20": "2024-02-01T15:20:00",
        "2024年2月1日10时30分15秒": "2024-02-01T10:30:15",
        "2024年2月1日 晚上8点半": "2024-02-01T20:30:00",
        "二〇二四年十二月二十一日": "2024-12-21",
        "北京时间2024年2月1日 10:30": "2024-02-01T10:30:00+08:00",
    }
    found, counted = await read(expected)
    assert found == expected
    assert counted["dates/read"] == len(expected)


RELATIVE = {
    "刚刚": "2024-03-10T09:15:00+08:00",
    "5分钟前": "2024-03-10T09:10:00+08:00",
    "半小时前": "2024-03-10T08:45:00+08:00",
    "十一小時前": "2024-03-09T22:15:00+08:00",
    "昨天 10:30": "2024-03-09T10:30:00+08:00",
    "今日 00:00": "2024-03-10T00:00:00+08:00",
    "今天 12:00": "2024-03-10T12:00:00+08:00",
    "兩天前": "2024-03-08",
    "2月1日 10:30": "2024-02-01T10:30:00+08:00",
    "12-25": "2023-12-25",
    "Dec 25": "2023-12-25",
    "2 hours ago": "2024-03-10T07:15:00+08:00",
    "yesterday at 5pm": "2024-03-09T17:00:00+08:00",
}


async def test_relative_dates_count_from_now_in_the_site_s_zone():
    found, _ = await read(RELATIVE, now="2024-03-10T01:15:00Z", timezone="Asia/Shanghai")
    assert found == RELATIVE


async def test_relative_dates_stay_when_the_time_of_scraping_is_unknown(caplog):
    found, counted = await read(RELATIVE, now="unknown")
    assert list(found.values()) == list(RELATIVE)
    assert counted == {"dates/relative": len(RELATIVE)}
    assert caplog.text.count("relative_to") == 3


async def test_relative_dates_count_from_the_clock_or_from_a_field():
    before = datetime.now(timezone.utc).replace(microsecond=0)
    item = await processed({"at": "3小时前"}, dates={"fields": "at", "output": "datetime"})
    assert before <= item["at"] + timedelta(hours=3) <= datetime.now(timezone.utc)
    item = await processed({"at": "3小时前", "seen": NOW}, dates={"fields": "at", "relative_to": "seen"})
    assert item["at"] == "2024-03-10T06:15:00+08:00"


async def test_an_ambiguous_date_is_left_and_reported(caplog):
    values = ["01/02/2024", "01.02.2024 10:30", "1 2 2024", "24-02-01", "02-01 10:30", "Feb 1, 2024 10:00 CST"]
    values += ["Thu 01/02", "01/02, 2024 at 5pm", "2024年2月1日 晚上12:30"]
    found, counted = await read(values)
    assert list(found.values()) == values
    assert counted == {"dates/ambiguous": len(values)}
    assert "'01/02/2024' is left as it is: it may be 2024-01-02 or 2024-02-01. Set the option order" in caplog.text


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        ("DMY", ["2003-02-01", "2024-02-13", "2024-01-02", "2024-02-01"]),
        ("MDY", ["2003-01-02", "13/02/2024", "2024-02-01", "2024-02-01"]),
        ("YMD", ["2001-02-03", "13/02/2024", "2024-02-01", "2024-02-01"]),
    ],
)
async def test_the_order_settles_a_date_and_is_never_swapped(order, expected):
    found, _ = await read(["01/02/03", "13/02/2024", "02-01", "2024/02/01"], order=order)
    assert list(found.values()) == expected


async def test_what_is_no_whole_date_is_kept():
    values = ["N/A", "12", "may", "10:30", "March 2024", "2024年2月", "2024-13-01", "2024-02-30", "2024-02-01 25:00"]
    values += ["2月", "1999年", "15日", "3 days"]
    values += ["2024-02-01 to 2024-02-03", "99999999999 days ago", 7, True, b"2024", "1" * 5000]
    found, counted = await read([*values, "", None])
    assert list(found.values()) == [*values, "", None]
    assert counted == {"dates/unreadable": len(values)}


async def test_zones_languages_formats_and_outputs():
    found, _ = await read(["2024-02-01T20:00Z", "Feb 1, 2024 10:00 CST"], timezone="Asia/Shanghai")
    assert list(found.values()) == ["2024-02-02T04:00:00+08:00", "2024-02-01T10:00:00+08:00"]
    found, _ = await read(["1 février 2024", "032|2024"], languages="fr", formats="%j|%Y", output="%d.%m.%Y")
    assert list(found.values()) == ["01.02.2024", "01.02.2024"]
    found, _ = await read(["2024-02-01"], timezone="-05:00", output="datetime")
    assert found["2024-02-01"] == datetime(2024, 2, 1, 5, tzinfo=timezone.utc)


@given(st.dates(date(1970, 1, 1), date(2060, 1, 1)), st.sampled_from("-/. "), st.booleans(), st.sampled_from("yY"))
def test_with_no_order_a_date_in_numbers_is_right_or_refused(day, separator, day_first, year):
    text = day.strftime(separator.join(["%d", "%m", f"%{year}"] if day_first else ["%m", "%d", f"%{year}"]))
    assert DateReader("DMY" if day_first else "MDY", None, ("en",), []).read(text, None) == day
    try:
        found = DateReader(None, None, ("en",), []).read(text, None)
    except Unread as problem:
        found = problem.kind
    assert found in (day, "ambiguous")


async def test_a_zone_that_names_a_place_follows_its_seasons():
    expected = {
        "July 5, 2024 3:15 PM ET": "2024-07-05T15:15:00-04:00",
        "Jan 5, 2024 3:15 PM (E.T.)": "2024-01-05T15:15:00-05:00",
        "July 5, 2024 3:15 PM PT": "2024-07-05T15:15:00-07:00",
        "2024-07-05 15:15 Central Time": "2024-07-05T15:15:00-05:00",
        "July 5, 2024 3:15 PM EST": "2024-07-05T15:15:00-05:00",
        "Updated 3:15 PM ET, Fri July 5, 2024": "2024-07-05T15:15:00-04:00",
        "July 5, 2024 3pm pt": "2024-07-05T15:00:00-07:00",
        "July 5, 2024 MT": "2024-07-05",
        "today 3pm ET": "2024-07-05T15:00:00-04:00",
        "2024-11-03 01:30 ET": "2024-11-03 01:30 ET",
    }
    assert (await read(list(expected), "2024-07-06T01:00+00:00"))[0] == expected


async def test_a_year_of_another_era_is_converted_or_left():
    expected = {
        "5 มีนาคม 2567": "2024-03-05",
        "๒๙ กุมภาพันธ์ พ.ศ. ๒๕๖๗": "2024-02-29",
        "5 มี.ค. 2567 14:30 น.": "2024-03-05T14:30:00",
        "5 ม.ค. 2024": "2024-01-05",
        "25/03/2567": "2024-03-25",
        "5 มี.ค. 67": "5 มี.ค. 67",
    }
    assert (await read(list(expected), languages=["th"]))[0] == expected
    assert (await read(["25/03/2567", "1402/12/15"], languages=["fa"]))[1] == {"dates/ambiguous": 2}
