"""Ready pipelines that clean, convert, classify and extend items. Each has a setting named ITEMPROCESS_*."""

from crawlframe.pipelines.processing.adding import AddPipeline
from crawlframe.pipelines.processing.base import Rejected
from crawlframe.pipelines.processing.classifying import ClassifyPipeline
from crawlframe.pipelines.processing.cleaning import MarkupPipeline, RequiredPipeline, WhitespacePipeline
from crawlframe.pipelines.processing.dates import DatesPipeline
from crawlframe.pipelines.processing.decoding import DecodePipeline
from crawlframe.pipelines.processing.unique import UniquePipeline

__all__ = [
    "AddPipeline",
    "ClassifyPipeline",
    "DatesPipeline",
    "DecodePipeline",
    "MarkupPipeline",
    "Rejected",
    "RequiredPipeline",
    "UniquePipeline",
    "WhitespacePipeline",
]
