"""The S3 handler, against moto's server, which checks signatures here, and against a stand-in for AWS's hosts."""

import json
import os
from urllib.parse import quote

import boto3
import pytest
from moto import settings as moto_settings
from moto.server import ThreadedMotoServer

from crawlframe import Request
from crawlframe.exceptions import NotSupported
from crawlframe.http import Response
from tests.support import crawling
from tests.support.site import Page
from tests.support.tls import server_context, trusted

__all__ = ["trusted"]

KEY = "menu/thé vert+lait (1)~=&.txt"
DUMMY = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy"}


def fetch(*requests, **settings):
    return crawling.fetch(*requests, **{"RETRY_ENABLED": False, "HTTPERROR_ALLOW_ALL": True, **settings})


@pytest.fixture(scope="module")
def account():
    """The settings of a user who may read the bucket `teas`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        patch.setenv("no_proxy", "*")
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        endpoint = "http://{}:{}".format(*server.get_host_and_port())
        session = boto3.Session("dummy", "dummy", region_name="us-east-1")
        s3, iam = (session.client(name, endpoint_url=endpoint) for name in ("s3", "iam"))
        s3.create_bucket(Bucket="teas")
        for key in ("plain.html", KEY):
            s3.put_object(Bucket="teas", Key=key, Body=b"<p>tea</p>", ContentType="text/html")
        iam.create_user(UserName="reader")
        policy = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "s3:*", "Resource": "*"}]}
        iam.put_user_policy(UserName="reader", PolicyName="all", PolicyDocument=json.dumps(policy))
        keys = iam.create_access_key(UserName="reader")["AccessKey"]
        yield {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": keys["AccessKeyId"],
            "AWS_SECRET_ACCESS_KEY": keys["SecretAccessKey"],
        }
        server.stop()


@pytest.fixture
def aws():
    """Settings whose HTTP handlers send nothing. They answer with the URL, and the Authorization header as the body."""

    class Recorder:
        def download_request(self, request):
            return Response(request.url, body=request.headers.get("Authorization") or b"")

    return {"DOWNLOAD_HANDLERS": {"http": Recorder, "https": Recorder}}


async def test_the_signature_is_accepted_only_with_the_right_secret(account, monkeypatch):
    monkeypatch.setattr(moto_settings, "INITIAL_NO_AUTH_ACTION_COUNT", 0)
    put = Request("s3://teas/new", method="PUT", body="fresh", headers={"X-Amz-Meta-Kind": "green"})
    page, _, new = (await fetch("s3://teas/plain.html", put, "s3://teas/new", **account)).responses
    assert (page.status, page.css("p::text").get(), page.meta["download_latency"] > 0) == (200, "tea", True)
    assert (new.body, new.headers["X-Amz-Meta-Kind"]) == (b"fresh", b"green")
    refused = (await fetch("s3://teas/plain.html", **account | {"AWS_SECRET_ACCESS_KEY": "wrong"})).response
    assert (refused.status, b"SignatureDoesNotMatch" in refused.body) == (403, True)


async def test_odd_keys_listings_and_missing_keys(account):
    urls = f"s3://teas/{KEY}", "s3://teas/?list-type=2&prefix=menu/", "s3://teas/missing"
    odd, listing, missing = (await fetch(*urls, **account)).responses
    assert (odd.body, odd.url) == (b"<p>tea</p>", f"{account['AWS_ENDPOINT_URL']}/teas/{quote(KEY)}")
    assert (listing.xpath("//*[local-name()='Key']/text()").getall(), missing.status) == ([KEY], 404)


@pytest.mark.parametrize(
    ("url", "settings", "expected"),
    [
        ("s3://teas/a", {}, "https://teas.s3.amazonaws.com/a"),
        ("s3://teas", {"AWS_USE_SSL": False}, "http://teas.s3.amazonaws.com/"),
        ("s3://teas/?acl", {"AWS_REGION_NAME": "eu-west-1"}, "https://teas.s3.eu-west-1.amazonaws.com/?acl"),
        ("s3://teas.shop/a", {}, "https://s3.amazonaws.com/teas.shop/a"),
    ],
)
async def test_without_keys_the_buckets_host_is_asked_unsigned(aws, url, settings, expected):
    response = (await fetch(url, **aws, **settings)).response
    assert (response.url, response.body) == (expected, b"")


async def test_a_bucket_in_another_region_is_asked_again_and_remembered(site):
    def page(hit):
        is_right = "/eu-north-1/s3/" in hit.headers["Authorization"]
        return Page("tea", 200 if is_right else 301, {"x-amz-bucket-region": "eu-north-1"})

    site.default = page
    result = await fetch("s3://teas/a", "s3://teas/b", AWS_ENDPOINT_URL=site.url, AWS_SESSION_TOKEN="token", **DUMMY)
    assert ([each.status for each in result.responses], site.paths) == ([200, 200], ["/teas/a", "/teas/a", "/teas/b"])
    assert site.hits[0].headers["X-Amz-Security-Token"] == "token"
    assert "Authorization" not in result.responses[0].request.headers


async def test_a_bucket_cannot_name_another_host(aws):
    error = (await fetch("s3://127.0.0.1:81/a", **aws, **DUMMY)).error
    assert "'127.0.0.1:81' is not the name of an S3 bucket" in str(error)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"AWS_ACCESS_KEY_ID": "dummy"}, "Set both"), ({"AWS_ENDPOINT_URL": "localhost:9000"}, "must start with http://")],
)
async def test_settings_that_cannot_work_are_named(aws, settings, message):
    error = (await fetch("s3://teas/a", **settings, **aws)).error
    assert (type(error), message in str(error)) == (NotSupported, True)


def test_the_session_token_stays_out_of_the_log(cli, site):
    cli.spider("start_urls = ['s3://teas/a']", "tea.py")
    settings = {**DUMMY, "AWS_ENDPOINT_URL": site.url, "AWS_SESSION_TOKEN": "hush-hush"}
    log = cli("runspider", "tea.py", *(f"-s{name}={value}" for name, value in settings.items())).stderr
    assert (site.hit("/teas/a").headers["X-Amz-Security-Token"], "hush-hush" in log) == ("hush-hush", False)


def test_without_botocore_the_request_fails_and_names_the_extra(cli):
    cli.spider("start_urls = ['s3://teas/a']", "tea.py")
    cli.write("botocore.py", "raise ModuleNotFoundError(name='botocore')")
    done = cli("runspider", "tea.py", "-s", "AWS_ENDPOINT_URL=http://127.0.0.1:1")
    assert "pip install 'crawlframe[s3]'" in done.stderr


@pytest.mark.parametrize("way", ["proxy", "no_proxy", "meta", "disabled"])
@pytest.mark.usefixtures("trusted")
async def test_the_environments_proxy_carries_the_request(sites, proxy, monkeypatch, way):
    site = sites(tls=server_context(), default="tea")
    proxy.required_credentials = "YW5uOnB3"
    monkeypatch.setenv("https_proxy", f"http://ann:pw@{proxy.address}")
    monkeypatch.setenv("no_proxy", f"127.0.0.1:{site.port if way == 'no_proxy' else 1}")
    request = Request("s3://teas/menu", meta={"proxy": None} if way == "meta" else {})
    result = await fetch(request, AWS_ENDPOINT_URL=site.url, HTTPPROXY_ENABLED=way != "disabled", **DUMMY)
    assert (result.response.text, len(proxy.heads)) == ("tea", way == "proxy")
    assert "Proxy-Authorization" not in site.hit("/teas/menu").headers
