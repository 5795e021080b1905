"""A FastAPI service whose operations echo what they received. Its document is at /openapi.json."""

import argparse
import base64
import hashlib
from typing import Annotated, Any, Literal

from fastapi import (
    APIRouter,
    Cookie,
    Depends,
    FastAPI,
    Form,
    Header,
    HTTPException,
    Query,
    Request,
    Response,
    UploadFile,
)
from fastapi.security import APIKeyHeader
from loopback import serve
from pydantic import BaseModel, Field

API_KEY = "test-api-key"
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"

app = FastAPI(title="Inventory", version="1.0.0", generate_unique_id_function=lambda route: route.name)


class Size(BaseModel):
    width: float = Field(gt=0)
    unit: Literal["cm", "in"] = "cm"


class Item(BaseModel):
    name: str = Field(min_length=1)
    note: str | None
    size: Size | None = None
    labels: list[str] = []


class StoredItem(Item):
    id: int


class Category(BaseModel):
    name: str
    children: list["Category"] = []


items = {1: StoredItem(id=1, name="Lamp", note=None, size=Size(width=20))}


def find(item_id: int) -> StoredItem:
    if item_id not in items:
        raise HTTPException(404, f"There is no item {item_id}.")
    return items[item_id]


def check_key(key: Annotated[str, Depends(APIKeyHeader(name="X-API-Key"))]) -> None:
    if key != API_KEY:
        raise HTTPException(401, "The key is wrong.")


@app.get("/items/{item_id}", tags=["items"], responses={404: {"description": "No such item"}})
def get_item(item_id: int) -> StoredItem:
    """Gives one item."""
    return find(item_id)


@app.post("/items", tags=["items"], status_code=201)
def create_item(item: Item) -> StoredItem:
    """Stores an item under a new id."""
    # A rule that the document cannot state, so that a valid input can get a 422.
    if any(stored.name == item.name for stored in items.values()):
        raise HTTPException(
            422, [{"loc": ["body", "name"], "msg": "The name is taken", "type": "value_error"}]
        )
    stored = StoredItem(id=max(items, default=0) + 1, **item.model_dump())
    items[stored.id] = stored
    return stored


@app.delete("/items/{item_id}", tags=["items"], status_code=204)
def delete_item(item_id: int) -> None:
    """Deletes one item."""
    del items[find(item_id).id]


@app.get(
    "/items/{item_id}/picture",
    tags=["items"],
    response_class=Response,
    responses={200: {"content": {"image/png": {}}}},
)
def get_picture(item_id: int) -> Response:
    """Gives an item's picture."""
    find(item_id)
    return Response(base64.b64decode(PNG), media_type="image/png")


@app.get("/echo/{segment}", tags=["echo"])
def echo_parameters(
    request: Request,
    segment: str,
    text: str | None = None,
    number: int | None = None,
    tags: Annotated[list[str] | None, Query()] = None,
    x_trace: Annotated[str | None, Header()] = None,
    flavour: Annotated[str | None, Cookie()] = None,
) -> dict[str, Any]:
    """Echoes a parameter of each place, and the path and query as they were sent."""
    sent = {"raw_path": request.scope["raw_path"].decode(), "raw_query": request.url.query}
    return {
        "segment": segment,
        "text": text,
        "number": number,
        "tags": tags,
        "x_trace": x_trace,
        "flavour": flavour,
        **sent,
    }


@app.put("/echo/tree", tags=["echo"])
def echo_tree(category: Category) -> Category:
    """Echoes a recursive model."""
    return category


@app.post("/echo/form", tags=["echo"])
def echo_form(
    request: Request,
    name: Annotated[str, Form()],
    count: Annotated[int, Form()] = 1,
    tags: Annotated[list[str] | None, Form()] = None,
) -> dict[str, Any]:
    """Echoes a form."""
    return {"name": name, "count": count, "tags": tags, "content_type": request.headers["content-type"]}


@app.post("/echo/upload", tags=["echo"])
async def echo_upload(file: UploadFile, caption: Annotated[str, Form()]) -> dict[str, Any]:
    """Echoes a multipart body."""
    data = await file.read()
    return {
        "caption": caption,
        "filename": file.filename,
        "content_type": file.content_type,
        "text": data.decode(errors="replace"),
        "sha256": hashlib.sha256(data).hexdigest(),
    }


@app.get("/account", tags=["account"], dependencies=[Depends(check_key)])
def get_account(request: Request) -> dict[str, str]:
    """Takes the API key, and echoes it."""
    return {"account": "tester", "key": request.headers["x-api-key"]}


# Schemas and names that model APIs refuse as they are.
wild = APIRouter(prefix="/wild", tags=["wild"])


class Untyped(BaseModel):
    anything: Any


@wild.post("/union")
def union(body: Size | Category) -> str:
    return f"got a {type(body).__name__}"


@wild.post("/untyped")
def untyped(body: Untyped) -> str:
    return f"got {body.anything}"


@wild.get("/long", operation_id="long_" * 20)
def long_name() -> str:
    return "got a long name"


@wild.get("/odd", operation_id="items/find.é")
def odd_name(tag: Annotated[str, Query(alias="filter[tag]")]) -> str:
    return f"got the tag {tag}"


parser = argparse.ArgumentParser()
parser.add_argument("port", nargs="?", type=int, default=0)
parser.add_argument("--wild", action="store_true", help="also offer the operations under /wild")
options = parser.parse_args()
if options.wild:
    app.include_router(wild)
serve(app, options.port)
