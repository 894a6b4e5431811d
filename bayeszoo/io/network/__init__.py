"""Network files: BIF, XMLBIF and UAI, gzipped or not. The content tells the format, not the file's name."""

import gzip
import re
import zlib
from pathlib import Path

from bayeszoo.core.errors import InputError
from bayeszoo.core.network.named import Network
from bayeszoo.io.atomic import PathLike, write_atomically
from bayeszoo.io.network import bif, uai, xmlbif

#: The longest file that is read, after decompression.
MAX_FILE_BYTES = 2**29


def _content(path: PathLike) -> bytes:
    try:
        with Path(path).expanduser().open("rb") as file:
            source = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            content = bytearray()
            while chunk := source.read(2**16):
                content += chunk
                if len(content) > MAX_FILE_BYTES:
                    raise InputError(
                        f"{path} holds more than {MAX_FILE_BYTES >> 20} MB, the limit for a network."
                    )
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
    return bytes(content).removeprefix(b"\xef\xbb\xbf")


def _text(content: bytes, path: PathLike) -> str:
    try:
        return content.decode()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
    from bayeszoo.io.table.formats import detect_encoding

    try:
        return content.decode(detect_encoding(content))
    except InputError:
        raise InputError(f"{path}, line {line}: This is not text in UTF-8, UTF-16 or Windows-1252.") from None


def is_network_file(path: PathLike) -> bool:
    """Whether a name is that of a network rather than of a table of data."""
    return re.search(r"\.(bif|bifxml|xmlbif|xml|uai|nc)(\.gz)?$", str(path), re.IGNORECASE) is not None


def read(path: PathLike) -> Network:
    """The network in a file, or an InputError with the line and the cause."""
    content = _content(path)
    if re.match(rb"\s*<", content):
        return xmlbif.parse(content, str(path))
    text = _text(content, path)
    return (uai if re.match(r"\s*(MARKOV|BAYES|MAR|PR|MPE|\d+)(\s|$)", text) else bif).parse(text, str(path))


def read_evidence(path: PathLike) -> dict[str, str]:
    """The evidence in a UAI `.evid` file, as {variable: state}, named as `read_network` names them."""
    return uai.parse_evidence(_text(_content(path), path), str(path))


def write_bif(network: Network, path: PathLike) -> None:
    """Write a Bayesian network, gzipped if the name ends in .gz. An existing file is replaced only when done."""
    content = bif.write(network).encode()
    write_atomically(path, gzip.compress(content, mtime=0) if Path(path).suffix == ".gz" else content)
