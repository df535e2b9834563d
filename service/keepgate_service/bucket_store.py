"""Objects in an S3 bucket, through boto3, which takes its address and credentials from AWS_* as usual."""

import errno
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import boto3
import botocore.session
from boto3.exceptions import Boto3Error
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.loaders import create_loader

from keepgate.files import CHUNK_BYTES
from keepgate_service.folder_store import Listed

MISSING = ("404", "NoSuchKey")
# Shared, since reading the description of S3's API is most of the cost of making a client.
API_MODELS = create_loader()
# A request that fails gets a 503, and the worker sends it again, so there is no use in trying long here.
CLIENT = Config(
    connect_timeout=5,
    read_timeout=30,
    retries={"mode": "standard", "max_attempts": 1},
    max_pool_connections=32,
)
TRANSFER = TransferConfig(max_concurrency=4, preferred_transfer_client="classic")


class Bucket:
    def __init__(self, url: str, shelf: str) -> None:
        """`url` is s3://BUCKET or s3://BUCKET/PREFIX, and the objects lie in the folder `shelf` below it."""
        address = urlsplit(url)
        self._url, self._bucket = url, address.netloc
        self._prefix = f"{address.path.strip('/')}/{shelf}/".lstrip("/")

    @cached_property
    def _client(self) -> Any:
        session = botocore.session.get_session()
        session.register_component("data_loader", API_MODELS)
        return boto3.session.Session(botocore_session=session).client("s3", config=CLIENT)

    @contextmanager
    def _s3(self) -> Iterator[Any]:
        try:
            yield self._client
        except (Boto3Error, BotoCoreError, ClientError) as error:
            is_missing = isinstance(error, ClientError) and error.response["Error"].get("Code") in MISSING
            raise OSError(errno.ENOENT if is_missing else errno.EIO, str(error), self._url) from error

    def _at(self, key: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + key}

    def move_in(self, key: str, path: Path, *, durable: bool = True) -> None:
        with self._s3() as s3:
            if path.stat().st_size > CHUNK_BYTES:
                s3.upload_file(str(path), **self._at(key), Config=TRANSFER)
            else:
                s3.put_object(**self._at(key), Body=path.read_bytes())
        path.unlink()

    def size(self, key: str) -> int:
        with self._s3() as s3:
            return int(s3.head_object(**self._at(key))["ContentLength"])

    def chunks(self, key: str, start: int = 0) -> Iterator[bytes]:
        # S3 refuses any range of an empty object.
        wanted = {"Range": f"bytes={start}-"} if start else {}
        with self._s3() as s3, closing(s3.get_object(**self._at(key), **wanted)["Body"]) as body:
            yield from body.iter_chunks(CHUNK_BYTES)

    def view(self, key: str) -> memoryview:
        content = bytearray()
        for chunk in self.chunks(key):
            content += chunk
        return memoryview(content).toreadonly()

    def copy_to(self, key: str, target: Path) -> None:
        with target.open("wb") as file:
            file.writelines(self.chunks(key))

    def listed(self, prefix: str = "") -> Iterator[Listed]:
        with self._s3() as s3:
            pages = s3.get_paginator("list_objects_v2")
            for page in pages.paginate(Bucket=self._bucket, Prefix=self._prefix + prefix):
                for each in page.get("Contents", []):
                    key = each["Key"].removeprefix(self._prefix)
                    # Some consoles show a folder by an object that has the folder's name.
                    if key and "/" not in key:
                        yield Listed(key, each["Size"], each["LastModified"].timestamp())

    def delete(self, key: str) -> None:
        with self._s3() as s3:
            s3.delete_object(**self._at(key))
