import io
import re
import sys
from hashlib import md5

import pytest
from PIL import Image

from crawlframe.pipelines.images import ImageException, ImagesPipeline
from tests.pipelines.test_files import download, logged
from tests.support.site import Page
from tests.support.storage import contents_of


def picture(form, mode="RGB", size=(40, 20), colour="red", **options):
    file = io.BytesIO()
    Image.new(mode, size, colour).save(file, form, **options)
    return file.getvalue()


async def download_images(site, store, *bodies, pipeline=ImagesPipeline, **settings):
    for number, body in enumerate(bodies):
        site[f"/{number}"] = Page(body, headers={"Content-Type": "image/x"})
    item = {"image_urls": [site / str(number) for number in range(len(bodies))]}
    return (await download(None, item, pipeline=pipeline, IMAGES_STORE=store, **settings)).items[0]["images"]


async def test_a_jpeg_is_kept_as_it_is_and_its_thumbnails_keep_its_shape(site, tmp_path):
    body = picture("JPEG", quality=95)
    (image,) = await download_images(site, tmp_path, body, IMAGES_THUMBS='{"small": [10, 10], "big": [99, 99]}')
    name = image["path"].removeprefix("full/")
    assert ((tmp_path / image["path"]).read_bytes(), image["checksum"]) == (body, md5(body).hexdigest())
    assert {path: Image.open(io.BytesIO(data)).size for path, data in contents_of(tmp_path).items()} == {
        f"full/{name}": (40, 20),
        f"thumbs/small/{name}": (10, 5),
        f"thumbs/big/{name}": (40, 20),
    }


@pytest.mark.parametrize(
    ("form", "mode", "colour", "options", "shown"),
    [
        ("PNG", "RGBA", (0, 0, 0, 0), {}, (255, 255, 255)),
        ("PNG", "LA", (0, 127), {}, (128, 128, 128)),
        ("GIF", "P", 0, {"transparency": 0}, (255, 255, 255)),
        ("WEBP", "RGBA", (0, 0, 0, 255), {}, (0, 0, 0)),
        ("JPEG", "L", 128, {}, (128, 128, 128)),
    ],
)
async def test_other_images_become_rgb_jpegs_on_white(site, tmp_path, form, mode, colour, options, shown):
    (image,) = await download_images(site, tmp_path, picture(form, mode, colour=colour, **options))
    data = (tmp_path / image["path"]).read_bytes()
    stored = Image.open(io.BytesIO(data))
    assert (stored.format, stored.getpixel((5, 5)), image["checksum"]) == ("JPEG", shown, md5(data).hexdigest())


async def test_a_photo_is_turned_upright_before_it_is_measured(site, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    (image,) = await download_images(site, tmp_path, picture("JPEG", exif=exif), picture("JPEG"), IMAGES_MIN_HEIGHT=30)
    with Image.open(tmp_path / image["path"]) as stored:
        assert (image["url"], stored.size, dict(stored.getexif())) == (site / "0", (20, 40), {})


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        pytest.param(picture("PNG", size=(9, 50)), "too small: 9x50, and the least is 10x0", id="narrow"),
        pytest.param(b"<html>Log in", "not an image. It starts with b'<html>Log in'", id="page"),
        pytest.param(picture("JPEG", size=(200, 200))[:-200], "truncated", id="cut short"),
        pytest.param(picture("EPS"), "PostScript is a program", id="postscript"),
        pytest.param(b"P5 60000 60000 255 ", "decompression bomb", id="huge"),
    ],
)
async def test_what_is_not_a_fit_image_is_left_out_with_the_reason(site, tmp_path, caplog, body, cause):
    assert await download_images(site, tmp_path, body, IMAGES_MIN_WIDTH=10) == []
    (warning,) = logged(caplog, "WARNING") + logged(caplog, "ERROR")
    assert (cause in warning, contents_of(tmp_path)) == (True, {})


async def test_an_image_that_is_too_small_is_no_failure_and_a_broken_one_is(site, tmp_path):
    site["/small"], site["/broken"] = Page(picture("PNG")), "<html>"
    item, settings = (
        {"image_urls": [site / "small", site / "broken"]},
        {"IMAGES_STORE": tmp_path, "IMAGES_MIN_WIDTH": 99},
    )
    stats = (await download(None, item, pipeline=ImagesPipeline, **settings)).stats
    assert (stats["image_rejected_count"], stats["file_error_count"]) == (1, 1)


async def test_an_image_that_a_subclass_rejects_late_leaves_no_file(site, tmp_path):
    class Picky(ImagesPipeline):
        THUMBS = {"small": (5, 5)}

        def get_images(self, response, request, info, *, item=None):
            for path, image, buf in super().get_images(response, request, info, item=item):
                if image.width < 10:
                    raise ImageException("blurred")
                yield path, image, buf

    assert (await download_images(site, tmp_path, picture("PNG"), pipeline=Picky), contents_of(tmp_path)) == ([], {})


async def test_buckets_get_the_type_and_the_size_of_an_image(site, s3, gcs):
    (image,) = await download_images(site, s3.uri, picture("PNG"), **s3.settings)
    await download_images(site, gcs.uri, picture("PNG"), **gcs.settings)
    head = s3.client.head_object(Bucket=s3.bucket, Key=image["path"])
    blob = gcs.client.bucket(gcs.bucket).get_blob(image["path"])
    expected = ("image/jpeg", {"width": "40", "height": "20"})
    assert (head["ContentType"], head["Metadata"]) == (blob.content_type, blob.metadata) == expected


async def test_bad_thumbnail_sizes_or_a_missing_pillow_stop_the_start(site, tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="a width and a height for 'small'"):
        await download_images(site, tmp_path, IMAGES_THUMBS={"small": 50})
    monkeypatch.setitem(sys.modules, "PIL", None)
    with pytest.raises(ImportError, match=re.escape("'crawlframe[images]'")):
        await download_images(site, tmp_path)


@pytest.mark.parametrize(
    ("form", "mode", "sample", "options", "shown"),
    [
        ("PNG", "I;16", 0x8000, {}, 128),
        ("PNG", "I;16", 0x8000, {"transparency": 0x8001}, 128),
        ("PNG", "I;16", 0x8000, {"transparency": 0x8000}, 255),
        ("TIFF", "I;16B", 0x4040, {}, 64),
        ("PPM", "I", 0x4000, {}, 64),
        ("TIFF", "F", 0.25, {}, 64),
    ],
)
async def test_a_grey_image_with_deep_samples_keeps_its_tones(site, tmp_path, form, mode, sample, options, shown):
    await download_images(site, tmp_path, picture(form, mode, colour=sample, **options))
    with Image.open(next(tmp_path.rglob("*.jpg"))) as stored:
        assert stored.getpixel((5, 5)) == pytest.approx(3 * (shown,), abs=2)
