"""One Parquet file of a store: some replicates of one cell, with a row for each."""

from __future__ import annotations

import base64
import json
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import mlesim
from mlesim.inference import Status
from mlesim.simulation.estimates import OUTPUTS, PER_NAME, TEXTS, Chunk, Estimates

_HEADER = b"mlesim"
_LABELS = [Status(code).label for code in range(len(Status))]


class Part(NamedTuple):
    #: The identity of the store, and the key of the scenario.
    store: str
    scenario: str
    n: int
    chunk: Chunk
    #: The version of mlesim that computed it. 0.1.0 did not say.
    version: str | None = mlesim.__version__


def _column(*words: object) -> str:
    """A column's name. Users' names may hold anything, so their slashes are escaped."""
    return "/".join(str(word).replace("%", "%25").replace("/", "%2F") for word in words)


def encoded(part: Part) -> bytes:
    chunk = part.chunk
    columns: dict[str, Any] = {"replicate": chunk.replicates}
    if chunk.true_loglik is not None:
        columns["true_loglik"] = chunk.true_loglik
    columns["checksum"] = chunk.checksum
    score = () if chunk.score is None else chunk.score
    columns |= {f"score_{j}": values for j, values in enumerate(score)}
    text_columns = []
    for estimator, estimates in chunk.estimates.items():
        for key in PER_NAME:
            for name, values in zip(estimates.names, getattr(estimates, key), strict=True):
                columns[_column(estimator, key, name)] = values
        for key in OUTPUTS:
            columns |= {_column(estimator, key, k): v for k, v in getattr(estimates, key).items()}
        columns[_column(estimator, "loglik")] = estimates.loglik
        columns[_column(estimator, "success")] = estimates.success
        columns[_column(estimator, "status")] = pa.array(_LABELS).take(estimates.status)
        for key in TEXTS:
            texts, count = getattr(estimates, key), chunk.count
            listed = [texts.get(row) for row in range(count)] if texts else pa.nulls(count)
            columns[_column(estimator, key)] = pa.array(listed).cast(pa.string())
        text_columns += [_column(estimator, key) for key in ("status", *TEXTS)]
    header = {
        "store": part.store,
        "scenario": part.scenario,
        "n": part.n,
        "version": part.version,
        "scores": len(score),
        "estimators": {
            name: {"names": e.names, "named": e.named}
            | {key: list(getattr(e, key)) for key in OUTPUTS if getattr(e, key)}
            for name, e in chunk.estimates.items()
        },
    }
    sink = pa.BufferOutputStream()
    # Random floats do not compress, and the checksums turn silent damage into an error.
    pq.write_table(
        pa.table(columns, metadata={_HEADER: json.dumps(header)}),
        sink,
        compression="none",
        use_dictionary=text_columns,
        write_statistics=False,
        write_page_checksum=True,
    )
    return bytes(sink.getvalue())


def decoded(content: bytes) -> Part | None:
    """The part in a file, or None if the file is damaged."""
    try:
        file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
        table = file.read(use_threads=False)
        header = json.loads(table.schema.metadata[_HEADER])
        if not _footer_is_intact(file, table):
            return None
        has_checksum = "checksum" in table.column_names
        scores = [table[f"score_{j}"].to_numpy() for j in range(header["scores"])]
        chunk = Chunk(
            table["replicate"].to_numpy().astype(np.int64),
            {
                name: _estimates(table, name, **about)
                for name, about in header["estimators"].items()
            },
            np.array(scores) if scores else None,
            table["true_loglik"].to_numpy() if "true_loglik" in table.column_names else None,
            table["checksum"].to_numpy() if has_checksum else np.full(table.num_rows, np.nan),
        )
        return Part(header["store"], header["scenario"], header["n"], chunk, header.get("version"))
    except (OSError, ValueError, LookupError, TypeError, pa.ArrowException):
        return None


def _footer_is_intact(file: Any, table: Any) -> bool:
    """Parquet's checksums leave out the footer, so compare what it states twice."""
    footer = file.metadata
    described = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(footer.metadata[b"ARROW:schema"])))
    return bool(table.num_rows == footer.num_rows and table.schema.equals(described)) and (
        described.metadata[_HEADER] == footer.metadata[_HEADER]
    )


def _estimates(
    table: Any, estimator: str, names: list[str], named: bool, **outputs: list[str]
) -> Estimates:
    values: dict[str, Any] = {
        key: np.array([table[_column(estimator, key, name)].to_numpy() for name in names]).reshape(
            len(names), table.num_rows
        )
        for key in PER_NAME
    }
    for key, own in outputs.items():
        values[key] = {name: table[_column(estimator, key, name)].to_numpy() for name in own}
    values |= {key: table[_column(estimator, key)].to_numpy() for key in ("loglik", "success")}
    status = table[_column(estimator, "status")].combine_chunks().dictionary_encode()
    codes = np.array([_LABELS.index(label) for label in status.dictionary.to_pylist()], np.int8)
    for key in TEXTS:
        column = table[_column(estimator, key)]
        texts = column.to_pylist() if column.null_count < len(column) else []
        values[key] = {row: text for row, text in enumerate(texts) if text is not None}
    return Estimates(tuple(names), status=codes[status.indices.to_numpy()], named=named, **values)
