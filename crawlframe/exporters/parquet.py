"""Parquet files. The rows wait in a temporary file, since the schema comes first and is known last."""

from __future__ import annotations

import pickle
import shutil
from collections.abc import Iterator
from tempfile import TemporaryFile
from typing import IO, Any

from crawlframe._internal.capabilities import self_contained
from crawlframe._internal.extras import require
from crawlframe.exporters.base import BaseItemExporter
from crawlframe.exporters.shapes import Shape, plain, plain_fields, record
from crawlframe.exporters.values import UnwritableValue, name_the_field

MAX_COLUMNS = 4096

# In the metadata of each file: the version of the rules by which values get their types.
_FORMAT = {b"crawlframe": b"1"}
# Rows are Python objects only a batch at a time. A row group is several batches, in Arrow's compact form.
_BATCH_BYTES = 1024 * 1024
_BATCH_CELLS = 100_000
_GROUP_BYTES = 16 * 1024 * 1024
_ROWS_PER_READ = 256


@self_contained()
class ParquetItemExporter(BaseItemExporter):
    """Parquet, with a typed column for each field of any item. Lists and dicts stay nested."""

    rewrites_file = True

    def __init__(self, file: IO[bytes], *, compression: str = "snappy", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._pa, self._parquet = require("pyarrow", "parquet"), require("pyarrow.parquet", "parquet")
        self.file = file
        self._compression = compression
        self._writer(self._pa.BufferOutputStream(), [("probe", self._pa.bool_())]).close()  # refuses a wrong codec
        self._shapes: dict[str, Shape] = {}
        self._earlier: IO[bytes] | None = None
        self._rows: IO[bytes] | None = None
        self._row_count = 0
        self._add_columns([str(title) for _, title in self._columns({})])

    @staticmethod
    def has_rows(file: IO[bytes]) -> bool:
        return bool(require("pyarrow.parquet", "parquet").read_metadata(file).num_rows)

    def continue_exporting(self, existing: IO[bytes]) -> int:
        self._earlier = TemporaryFile()  # noqa: SIM115
        shutil.copyfileobj(existing, self._earlier)
        try:
            schema = self._parquet.read_schema(self._earlier)
            if not _FORMAT.items() <= (schema.metadata or {}).items():
                raise ValueError("another program or a newer crawlframe wrote it, and its types might change")
        except Exception:
            self._earlier.close()
            raise
        self._shapes = {name: Shape() for name in schema.names} | self._shapes
        return 0

    def export_item(self, item: Any) -> None:
        fields = list(self.get_serialized_fields(item))
        try:
            row = plain_fields(fields)
        except (TypeError, ValueError, OverflowError, RecursionError) as error:
            raise name_the_field(error, fields, plain) from None
        data = pickle.dumps(row)
        self._note(row)
        self._rows = self._rows or TemporaryFile()  # noqa: SIM115
        self._rows.write(data)
        self._row_count += 1

    def _add_columns(self, names: list[str]) -> None:
        if len(self._shapes) + len(names) > MAX_COLUMNS:
            raise UnwritableValue(f"{names[-1]} has no room: a Parquet feed has at most {MAX_COLUMNS:,} columns")
        self._shapes |= {name: Shape() for name in names}

    def _note(self, row: dict[str, Any]) -> None:
        if not row.keys() <= self._shapes.keys():
            self._add_columns([name for name in row if name not in self._shapes])
        for name, value in row.items():
            self._shapes[name].note(value)

    def finish_exporting(self) -> None:
        with self._rows or TemporaryFile() as rows, TemporaryFile() as earlier_rows:
            earlier_count = self._spool_earlier(earlier_rows)
            fields, fit = record(self._shapes, self._pa)
            with self._writer(_Sink(self.file), fields) as writer:
                group, size = [], 0
                for spool, count in ((earlier_rows, earlier_count), (rows, self._row_count)):
                    for batch in self._batches(spool, count):
                        group.append(self._pa.Table.from_pylist(list(map(fit, batch)) if fit else batch, writer.schema))
                        if (size := size + group[-1].nbytes) >= _GROUP_BYTES:
                            writer.write_table(self._pa.concat_tables(group))
                            group, size = [], 0
                if group:
                    writer.write_table(self._pa.concat_tables(group))

    def _spool_earlier(self, spool: IO[bytes]) -> int:
        """Copy the rows of the file that is continued, since their types count too. Return their number."""
        if self._earlier is None:
            return 0
        with self._earlier, self._parquet.ParquetFile(self._earlier, pre_buffer=False) as file:
            for batch in file.iter_batches(_ROWS_PER_READ, use_threads=False):
                for row in batch.to_pylist():
                    self._note(row)
                    pickle.dump(row, spool)
            return int(file.metadata.num_rows)

    def _batches(self, spool: IO[bytes], count: int) -> Iterator[list[dict[str, Any]]]:
        most_rows = _BATCH_CELLS / max(sum(shape.width() for shape in self._shapes.values()), 1)
        batch, start = [], spool.seek(0)
        for left in reversed(range(count)):
            batch.append(pickle.load(spool))
            if not left or len(batch) >= most_rows or spool.tell() - start >= _BATCH_BYTES:
                yield batch
                batch, start = [], spool.tell()

    def _writer(self, sink: Any, fields: list[tuple[str, Any]]) -> Any:
        return self._parquet.ParquetWriter(sink, self._pa.schema(fields, _FORMAT), compression=self._compression)


class _Sink:
    """A file as pyarrow wants it. A feed's own may have only `write`."""

    closed = False

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def write(self, data: Any) -> None:
        self._file.write(bytes(data))
