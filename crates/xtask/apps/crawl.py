"""Visits an application's pages, as its users would.

A line of `pages.txt` is `USER METHOD PATH [FORM]`. `{issue}` stands for the id of any issue, and
`{issue*ids[]}` for twelve of them, each as the parameter `ids[]`.
"""

import random
import re
import time
import urllib.request
from dataclasses import dataclass
from urllib.parse import urlencode

VISITS = 3
# Half of the requests follow the last at once, as on a busy worker.
PAUSES = (0.0, 0.0, 0.05, 0.3)
TOKEN = re.compile(r'(?:csrfmiddlewaretoken" value|csrf-token" content)="([^"]+)"')


@dataclass
class Login:
    form: str
    # Any page with a token against forged requests, which changes at login.
    landing: str


class Browser:
    def __init__(self, url: str) -> None:
        self.url = url
        self.token = ""
        direct = urllib.request.ProxyHandler({})
        self.opener = urllib.request.build_opener(direct, urllib.request.HTTPCookieProcessor())

    def log_in(self, login: Login, user: str) -> None:
        self.token = TOKEN.findall(self.open("GET", login.form))[0]
        self.open("POST", login.form, urlencode({"username": user, "password": "scratch-password"}))
        self.token = TOKEN.findall(self.open("GET", login.landing))[0]

    def open(self, method: str, path: str, form: str = "") -> str:
        headers = {"X-CSRFToken": self.token, "X-CSRF-Token": self.token}
        body = form.encode() if method == "POST" else None
        request = urllib.request.Request(self.url + path, body, headers)
        try:
            with self.opener.open(request, timeout=300) as response:
                return str(response.read().decode(errors="replace"))
        except OSError as error:
            raise SystemExit(f"{method} {path} failed: {error}") from error


def crawl(url: str, login: Login, pages: list[str], ids: dict[str, list[int]]) -> None:
    chance = random.Random(1)

    def fill(placeholder: re.Match[str]) -> str:
        kind, _, parameter = placeholder[1].partition("*")
        if parameter:
            return urlencode({parameter: chance.sample(ids[kind], 12)}, doseq=True)
        return str(chance.choice(ids[kind]))

    browsers = {user: Browser(url) for user in ("admin", "editor", "public")}
    for user in ("admin", "editor"):
        browsers[user].log_in(login, user)
    for page in chance.sample(pages * VISITS, len(pages) * VISITS):
        user, *request = re.sub(r"\{(.+?)\}", fill, page).split()
        browsers[user].open(*request)
        time.sleep(chance.choice(PAUSES))
