"""What looks like a secret, by a file's name or by its content."""

import re

SECRET_NAME = re.compile(
    r"(.*\.)?env|\.env\.(?!(example|sample|template|dist)$).*|\.envrc|id_(rsa|dsa|ecdsa|ed25519)"
    r"|.*\.(p12|pfx|jks|keystore)|[._]netrc|\.pypirc|\.pgpass|\.git-credentials|kaggle\.json",
    re.IGNORECASE,
)
_URL_WITH_PASSWORD = rb"""(?xi)
    ://(?P<user>[\w.%+~-]{0,100}):
    (?! (?P=user)@ | \$ | %s | %\w+%@ | [x.]+@ | (?-i:[A-Z_]+)@  # placeholders, and variables
      | [a-z_-]{0,30}(pass|pwd|secret|token|key|changeme)[a-z_-]{0,30}@ )
    [\w.%+~!$&=,^-]{1,300}@
    (?! (localhost|127\.0\.0\.1|0\.0\.0\.0|host|hostname)(?![\w.-]) | sha256: ) \w  # the last is an image
"""
# Each starts with fixed text, which is searched for ten times as fast as a choice of two.
SECRET_CONTENT = {
    rb"-----BEGIN [A-Z ]{0,20}PRIVATE KEY( BLOCK)?-----": "a private key",
    rb"PuTTY-User-Key-File-\d": "a private key",
    rb"kg_(?<![\w-]kg_)[\w-]{43}(?![\w-])": "a Keepgate token",
    rb"aws_secret_access_key\W{1,5}[A-Za-z0-9/+]{40}": "an AWS secret key",
    rb"AWS_SECRET_ACCESS_KEY\W{1,5}[A-Za-z0-9/+]{40}": "an AWS secret key",
    rb"hf_(?<!\whf_)[A-Za-z]{34}(?!\w)": "a Hugging Face token",
    rb"gh[opsu]_[A-Za-z0-9]{36}(?!\w)": "a GitHub token",
    rb"github_pat_[A-Za-z0-9]{22}_[A-Za-z0-9]{59}": "a GitHub token",
    rb"sk-(proj|svcacct|admin)-(?=[\w-]{0,80}\d)[\w-]{40}": "an OpenAI key",
    rb"sk-[A-Za-z0-9]{20}T3BlbkFJ": "an OpenAI key",
    rb"sk-ant-[a-z]{3,5}\d\d-[\w-]{80}": "an Anthropic key",
    rb"pypi-AgE[\w-]{60}": "a PyPI token",
    _URL_WITH_PASSWORD: "a URL with a password",
}


def secret_in(content: bytes) -> str | None:
    """The kind of secret that a file seems to hold, if any."""
    # Without its zero bytes, UTF-16 reads as ASCII.
    for text in (content, content.replace(b"\0", b"")) if b"\0" in content else (content,):
        for pattern, what in SECRET_CONTENT.items():
            if re.search(pattern, text):
                return what
    return None
