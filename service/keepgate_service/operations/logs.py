"""The service's log: a JSON object a line, or plain lines on a terminal."""

import logging
import re
import sys
from typing import Any

import structlog

# Our own lines never hold a secret. This is for what libraries put in their errors.
SECRETS = re.compile(r"(?<=kg_)[\w-]{20,}|(?<=://)[^/\s]*:[^/\s]*(?=@)")


def _without_secrets(_logger: Any, _level: str, line: Any) -> str:
    return SECRETS.sub("***", line)


def configure_logs(level: str) -> None:
    render = (
        structlog.dev.ConsoleRenderer(pad_event_to=0)
        if sys.stderr.isatty()
        else structlog.processors.JSONRenderer()
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processors=[
                structlog.processors.TimeStamper("iso", key="timestamp"),
                structlog.stdlib.add_log_level,
                structlog.stdlib.add_logger_name,
                structlog.stdlib.ExtraAdder(),
                structlog.processors.format_exc_info,
                structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                render,
                _without_secrets,
            ]
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("keepgate_service").setLevel(level.upper())
    # Apprise quotes its URLs, whose secrets take too many forms to mask.
    logging.getLogger("apprise").setLevel(logging.CRITICAL)
