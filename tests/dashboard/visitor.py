"""A browser without the browser: one member's cookie and form token, against a desk."""

import functools
import html
import json
import re
from types import SimpleNamespace
from urllib.parse import urljoin

from keepgate_service.dashboard.app import create_pages


class Visitor:
    def __init__(self, desk, member=None):
        self.http, self.cookie, self.csrf = desk.http, "", ""
        if member:
            assert self.sign_in(desk.tokens[member]).status_code == 303

    def send(self, method, path, headers=None, **options):
        headers = {"Cookie": self.cookie} | (headers or {})
        response = self.http.request(method, path, headers=headers, follow_redirects=False, **options)
        self.http.cookies.clear()
        return response

    def sign_in(self, token, path="/sign-in", fields=None, **options):
        response = self.send("POST", path, data={"token": token} | (fields or {}), **options)
        if cookie := response.headers.get("set-cookie"):
            self.cookie = cookie.partition(";")[0]
            self.csrf = re.search(r'name="csrf" value="(\w+)"', self.get("/runs/0").text)[1]
        return response

    def get(self, path):
        return self.send("GET", path)

    def post(self, path, headers=None, **fields):
        return self.send("POST", path, headers, data={"csrf": self.csrf} | fields)

    def read(self, path):
        response = self.get(path)
        assert response.status_code == 200, response.text
        return words(response)

    def charts(self, path):
        found = re.findall(r'<script type="application/json">(.*?)</script>', self.get(path).text)
        return {chart["metric"]: chart for chart in map(json.loads, found)}

    def forms(self, path):
        """The last part of each address that the page can post to."""
        return set(re.findall(r'method="post" action="[^"]*/([\w-]+)"', self.get(path).text)) - {"sign-out"}


@functools.cache
def page_routes():
    """The methods of each of the dashboard's paths."""
    return create_pages(SimpleNamespace(state=SimpleNamespace(service=None))).openapi()["paths"]


def leads_to(response):
    """Where a redirection goes, from the root."""
    return urljoin(response.url.raw_path.decode(), response.headers["location"])


def words(response):
    """What a page says."""
    main = re.sub(r"(?s)<script.*?</script>", "", response.text.partition("<main")[2].partition(">")[2])
    main = re.sub(r"</?(a|b|code|i|mark|time)\b[^>]*>", "", main)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", main)).split())
