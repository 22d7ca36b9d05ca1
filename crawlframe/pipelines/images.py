"""Downloads the images that an item names, as JPEG files with thumbnails. Needs the extra `images`."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator
from io import BytesIO
from typing import TYPE_CHECKING, Any, NoReturn

from twisted.python.failure import Failure

from crawlframe._internal.extras import require
from crawlframe._internal.tracebacks import describe
from crawlframe._internal.waiting import taskless, wait_for
from crawlframe.http import Request, Response
from crawlframe.pipelines.files import FilesPipeline, SpiderInfo, name_for
from crawlframe.pipelines.media import FileException, FileInfoOrError

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)

_EXIF_ORIENTATION = 0x0112


class ImageException(FileException):
    """A download is not an image, or not one to keep."""


class _BrokenImage(ImageException):
    """The site is at fault. Any other `ImageException` is the user's choice."""


class ImagesPipeline(FilesPipeline):
    runs_in_workers = True
    MEDIA_NAME = "image"
    MIN_WIDTH = 0
    MIN_HEIGHT = 0
    THUMBS: dict[str, tuple[int, int]] = {}
    DEFAULT_IMAGES_URLS_FIELD = "image_urls"
    DEFAULT_IMAGES_RESULT_FIELD = "images"
    _PREFIX = "IMAGES"
    _streams_bodies = False

    def __init__(
        self,
        store_uri: str | os.PathLike[str] | None,
        download_func: None = None,
        settings: Any = None,
        *,
        crawler: Crawler | None = None,
    ) -> None:
        super().__init__(store_uri, settings=settings, crawler=crawler)
        require("PIL", "images")
        self._Image, self._ImageOps = require("PIL.Image", "images"), require("PIL.ImageOps", "images")
        self.images_urls_field = self._field_name("IMAGES_URLS_FIELD")
        self.images_result_field = self._field_name("IMAGES_RESULT_FIELD")
        self.min_width = self._settings.getint(self._setting_name("IMAGES_MIN_WIDTH"), self.MIN_WIDTH)
        self.min_height = self._settings.getint(self._setting_name("IMAGES_MIN_HEIGHT"), self.MIN_HEIGHT)
        self.thumbs = self._settings.getdict(self._setting_name("IMAGES_THUMBS"), self.THUMBS)
        for name, size in self.thumbs.items():
            if not _is_size(size):
                raise ValueError(f"IMAGES_THUMBS needs a width and a height for {name!r}, like (50, 50), not {size!r}")

    def get_media_requests(self, item: Any, info: SpiderInfo) -> Any:
        return self._requests_in(item, self.images_urls_field)

    def media_failed(self, failure: Failure, request: Request, info: SpiderInfo) -> NoReturn:
        error = failure.value
        if not isinstance(error, ImageException) or isinstance(error, _BrokenImage):
            super().media_failed(failure, request, info)
        self.crawler.stats.inc_value("image_rejected_count")
        logger.warning("The image %s is left out: %s", request, error, extra={"spider": self.crawler.spider})
        raise error

    def item_completed(self, results: list[FileInfoOrError], item: Any, info: SpiderInfo) -> Any:
        return self._noted_in(item, self.images_result_field, results)

    def file_path(
        self, request: Request, response: Response | None = None, info: SpiderInfo | None = None, *, item: Any = None
    ) -> str:
        return f"full/{name_for(request)}.jpg"

    def thumb_path(
        self,
        request: Request,
        thumb_id: str,
        response: Response | None = None,
        info: SpiderInfo | None = None,
        *,
        item: Any = None,
    ) -> str:
        return f"thumbs/{thumb_id}/{name_for(request)}.jpg"

    @taskless
    async def file_downloaded(self, response: Response, request: Request, info: SpiderInfo, *, item: Any = None) -> str:
        checksum: str = await wait_for(self.image_downloaded(response, request, info, item=item))
        return checksum

    @taskless
    async def image_downloaded(
        self, response: Response, request: Request, info: SpiderInfo, *, item: Any = None
    ) -> str:
        """Store what `get_images` gives, and return the checksum of the first."""
        images = list(self.get_images(response, request, info, item=item))
        if not images:
            raise ImageException("get_images gave nothing")
        # The full image goes last, since it tells the next crawl that there is nothing left to do.
        for path, image, buf in reversed(images):
            meta = {"width": image.width, "height": image.height}
            checksum = await self._persist(request, path, buf, info, meta=meta, headers={"Content-Type": "image/jpeg"})
        return checksum

    def get_images(
        self, response: Response, request: Request, info: SpiderInfo, *, item: Any = None
    ) -> Iterator[tuple[str, Any, BytesIO]]:
        """Yield the path, the picture and the bytes of the full image, and then of each thumbnail."""
        path = self.file_path(request, response=response, info=info, item=item)
        original = self._upright(response.body)
        if original.width < self.min_width or original.height < self.min_height:
            sizes = f"{original.width}x{original.height}, and the least is {self.min_width}x{self.min_height}"
            raise ImageException(f"it is too small: {sizes}")
        image, buf = self.convert_image(original, response_body=BytesIO(response.body))
        yield path, image, buf
        for thumb_id, size in self.thumbs.items():
            thumb, thumb_buf = self.convert_image(image, size, response_body=buf)
            yield self.thumb_path(request, thumb_id, response=response, info=info, item=item), thumb, thumb_buf

    def _upright(self, body: bytes) -> Any:
        """Decode an image, and turn it as its EXIF data says. Only one that is left as it was keeps its `format`."""
        try:
            image = self._Image.open(BytesIO(body))
            if image.format == "EPS":
                raise ValueError("PostScript is a program, and Pillow would run it")
            image.load()
            return image if image.getexif().get(_EXIF_ORIENTATION, 1) == 1 else self._ImageOps.exif_transpose(image)
        except self._Image.UnidentifiedImageError:
            raise _BrokenImage(f"it is not an image. It starts with {body[:20]!r}") from None
        except Exception as error:  # each of Pillow's decoders fails in its own way
            raise _BrokenImage(f"it cannot be decoded ({describe(error)})") from None

    def convert_image(
        self, image: Any, size: tuple[int, int] | None = None, *, response_body: BytesIO | None = None
    ) -> tuple[Any, BytesIO]:
        """Return an image in RGB, fitted into `size`, and its bytes as a JPEG. What is transparent becomes white."""
        if response_body is not None and not size and (image.format, image.mode) == ("JPEG", "RGB"):
            return image, response_body
        if image.mode.startswith(("I", "F")):
            image = _with_eight_bits(image)
        if image.has_transparency_data:
            picture = image.convert("RGBA")
            image = self._Image.new("RGB", picture.size, "white")
            image.paste(picture, mask=picture)
        else:
            image = image.convert("RGB")  # a copy, which `thumbnail` may change
        if size:
            image.thumbnail(tuple(size), self._Image.Resampling.LANCZOS)
        buf = BytesIO()
        image.save(buf, "JPEG")
        return image, buf


def _with_eight_bits(image: Any) -> Any:
    """Return a grey image of deeper samples scaled to 8 bits. Pillow's own conversion clips them to white."""
    samples = image.convert("F")
    white = max(1 if image.mode == "F" else 0xFFFF, samples.getextrema()[1])
    grey = samples.point(lambda sample: sample * (255 / white) + 0.5).convert("L")
    if (clear := grey.info.pop("transparency", None)) is not None:
        grey.putalpha(image.convert("I").point([255 * (sample != clear) for sample in range(0x10000)], "L"))
    return grey


def _is_size(size: object) -> bool:
    if not isinstance(size, list | tuple) or len(size) != 2:
        return False
    return all(isinstance(side, int | float) and side >= 1 for side in size)
