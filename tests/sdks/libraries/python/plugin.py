"""Uses each library that docs/writing-plugins.md lists as tested."""

import asyncio
import io
import os
import urllib.request
from datetime import date
from typing import Literal

import httpx
import jinja2
import markdown
import openpyxl
import pypdf
import requests
import urllib3
import xlsxwriter
import yaml
from bs4 import BeautifulSoup
from dateutil import parser
from pydantic import BaseModel, Field, validator
from toolcell import need, tool

API = "https://api.example.com"
Library = Literal["requests", "httpx", "async", "urllib", "urllib3"]
Client = Literal["requests", "httpx"]

need.http(API, "The cases mock it")
need.http("http://127.0.0.1:*", "The test's own servers", optional=True)


def client_of(library: Client) -> requests.Session | httpx.Client:
    return requests.Session() if library == "requests" else httpx.Client(follow_redirects=True)


async def get_async(url: str, timeout: float) -> str:
    async with httpx.AsyncClient(timeout=timeout) as client:
        return (await client.get(url)).raise_for_status().text


@tool
def get(library: Library, url: str, timeout: float = 10) -> str:
    """Fetches a text, and catches nothing."""
    if library == "requests":
        response = requests.get(url, timeout=timeout)
        response.raise_for_status()
        return response.text
    if library == "httpx":
        return httpx.get(url, timeout=timeout).raise_for_status().text
    if library == "async":
        return asyncio.run(get_async(url, timeout))
    if library == "urllib3":
        return urllib3.request("GET", url, timeout=timeout, retries=False).data.decode()
    with urllib.request.urlopen(url, timeout=timeout) as reply:
        return reply.read().decode()


@tool
def errors(url: str, timeout: float = 10) -> str:
    """Names the exception with which each library fails."""
    names = []
    for library in ("requests", "httpx", "async", "urllib"):
        try:
            names.append(get(library, url, timeout))
        except (OSError, httpx.HTTPError) as error:
            names.append(type(error).__name__)
    return " ".join(names)


@tool
def session(library: Client) -> str:
    """Logs in with a form, is redirected with a cookie, and posts JSON."""
    with client_of(library) as client:
        home = client.post(f"{API}/login", data={"user": "é"}, auth=("a", "b"))
        saved = client.put(f"{API}/notes", params={"q": "a b"}, json={"text": "é"})
        return f"{home.url} {len(home.history)} {saved.json()['id']}"


@tool
def upload(library: Client) -> str:
    """Sends a file, and then a body of unknown length."""
    client, parts = client_of(library), iter([b"ab", b"c"])
    # The mock needs exact bytes, and a boundary is random.
    os.urandom = bytes
    first = client.post(f"{API}/files", files={"file": ("a.txt", io.BytesIO(b"hello"), "text/plain")})
    second = client.post(f"{API}/parts", **{"data" if library == "requests" else "content": parts})
    return f"{first.status_code} {second.status_code}"


@tool
def retried() -> list[str]:
    """Streams lines through an adapter that retries."""
    client = requests.Session()
    retry = urllib3.Retry(total=1, status_forcelist=[503])
    client.mount("https://", requests.adapters.HTTPAdapter(max_retries=retry))
    with client.get(f"{API}/lines", stream=True) as response:
        return [line.decode() for line in response.iter_lines()]


@tool
async def gather(url: str, count: int, timeout: float = 10) -> str:
    """Makes requests that overlap."""
    loop = asyncio.get_running_loop()
    began = loop.time()
    results = await asyncio.gather(*(get_async(url, timeout) for _ in range(count)), return_exceptions=True)
    names = [each if isinstance(each, str) else type(each).__name__ for each in results]
    return f"{' '.join(names)}, {'together' if loop.time() - began < timeout * count else 'in turn'}"


class Line(BaseModel):
    item: str = Field(min_length=1)
    count: int = Field(1, ge=1, le=9, description="How many")


class Order(BaseModel):
    """What to buy."""

    lines: list[Line]
    due: date
    note: str | None = None

    @validator("due")
    def on_a_weekday(cls, due: date) -> date:
        if due.weekday() > 4:
            raise ValueError("the shop is closed at weekends")
        return due


@tool
def place(order: Order) -> Order:
    """Takes and gives a pydantic model."""
    return order


@tool
def render(settings: str) -> str:
    """Goes from YAML through a template, Markdown and HTML to text."""
    values = yaml.safe_load(settings)
    template = jinja2.Template("# {{ title }}\n\nOn *{{ day }}*", autoescape=True)
    html = markdown.markdown(template.render(title=values["title"], day=parser.parse(values["day"]).date()))
    page = BeautifulSoup(html, "html.parser")
    return " | ".join(element.get_text() for element in page.select("h1, p > em"))


@tool
def documents(title: str) -> str:
    """Writes and reads a spreadsheet and a PDF."""
    sheet = io.BytesIO()
    with xlsxwriter.Workbook(sheet, {"in_memory": True}) as written:
        written.add_worksheet().write_row(0, 0, [title, 2])
    book = openpyxl.load_workbook(sheet)
    writer, file = pypdf.PdfWriter(), io.BytesIO()
    writer.add_blank_page(72, 72)
    writer.add_metadata({"/Title": title})
    writer.write(file)
    reader = pypdf.PdfReader(file)
    return f"{list(book.active.values)} {reader.metadata.title} {len(reader.pages)}"
