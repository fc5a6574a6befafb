"""The classes of real libraries' errors, and the pauses that they ask for."""

import asyncio
import time
from email.utils import formatdate

import httpx
import pytest
import requests
from botocore import exceptions as aws

from trimtab.client.errors import classify, retry_after
from trimtab.client.guard import Task, Tool


def aws_error(status, code, **headers):
    about = {"HTTPStatusCode": status, "HTTPHeaders": headers}
    return aws.ClientError({"Error": {"Code": code}, "ResponseMetadata": about}, "Invoke")


def http_error(status, headers=None):
    return httpx.HTTPStatusError(
        "no", request=None, response=httpx.Response(status, headers=headers)
    )


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (aws_error(403, "403"), "permission"),
        (aws_error(400, "AccessDeniedException"), "permission"),
        (aws_error(400, "ExpiredToken"), "permission"),
        (aws.NoCredentialsError(), "permission"),
        (aws_error(400, "ThrottlingException"), "rate_limit"),
        (aws_error(400, "ProvisionedThroughputExceededException"), "rate_limit"),
        (aws_error(503, "SlowDown"), "rate_limit"),
        (aws_error(500, "Unheard"), "retryable"),
        (aws.EventStreamError({"Error": {"Code": "modelStreamErrorException"}}, ""), "retryable"),
        (aws.ResponseStreamingError(error="reset"), "retryable"),
        (aws_error(404, "NoSuchKey"), "parameter"),
        (aws.ParamValidationError(report="no"), "parameter"),
        (aws_error(409, "ConflictException"), "fatal"),
        (http_error(520), "retryable"),
        (http_error(524), "retryable"),
        (http_error(501), "fatal"),
        (httpx.ReadError("reset"), "retryable"),
        (httpx.LocalProtocolError("our own mistake"), "fatal"),
        (ExceptionGroup("", [http_error(503), http_error(429)]), "retryable"),
        (ExceptionGroup("", [http_error(503), http_error(403)]), "permission"),
        (ExceptionGroup("", [http_error(503), KeyError()]), "fatal"),
    ],
    ids=repr,
)
def test_an_error_has_its_class(error, kind):
    assert classify(error) == kind


@pytest.mark.parametrize("library", [httpx, requests])
def test_a_dropped_connection_is_retryable(provider, library):
    with pytest.raises((httpx.HTTPError, requests.RequestException)) as raised:
        library.post(f"{provider.url}/responses", json={"model": "drops"})
    assert classify(raised.value) == "retryable"


def failing(error):
    def work():
        raise error

    return Task([Tool("work", work, effect="read", fallback=lambda: "backup")])


def test_aws_refusing_does_not_run_the_fallback():
    assert failing(aws_error(403, "AccessDenied")).call("work").status == "handoff"


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "8"}, 8),
        ({"Retry-After": "8", "retry-after-ms": "7500"}, 7.5),
        *[({"Retry-After": junk}, 0) for junk in ("soon", "", "-1", "nan", "inf", formatdate(0))],
    ],
)
def test_retry_after_is_read(headers, seconds):
    assert retry_after(http_error(429, headers)) == seconds
    assert retry_after(aws_error(503, "SlowDown", **headers)) == seconds


def test_retry_after_may_be_a_date():
    later = formatdate(time.time() + 3600, usegmt=True)
    assert retry_after(http_error(503, {"Retry-After": later})) == pytest.approx(3600, abs=60)


@pytest.mark.parametrize(("asked", "pauses"), [("8", [8, 8]), ("3600", [])])
def test_the_guard_waits_as_long_as_it_is_asked_to_or_not_at_all(monkeypatch, asked, pauses):
    slept, task = [], failing(http_error(429, {"Retry-After": asked}))

    async def asleep(seconds):
        slept.append(seconds)

    monkeypatch.setattr("tenacity.nap.time", type("Clock", (), {"sleep": slept.append}))
    monkeypatch.setattr(asyncio, "sleep", asleep)
    assert task.call("work").value == asyncio.run(task.acall("work")).value == "backup"
    assert slept == pauses * 2
