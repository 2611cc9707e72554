"""The HTTP side: who gets in, how a request becomes a question, and how a fault becomes a 4xx."""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from importlib.resources import files

import uvicorn
from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from fastmf.serving import openapi
from fastmf.serving.access import Access
from fastmf.serving.answers import Failure, Health
from fastmf.serving.batching import Batcher
from fastmf.serving.questions import QUESTIONS, NotFound, Question, Recommend
from fastmf.serving.served import Watcher

MAX_BODY = 1 << 20
MAX_QUERY = 1 << 15
LOOK_SECONDS = 0.25  # between two looks at the files

# The explorer's files hold no data, so they need no token.
PAGES = {
    "/": ("index.html", "text/html"),
    "/explorer.js": ("explorer.js", "text/javascript"),
    "/explorer.css": ("explorer.css", "text/css"),
}
HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
PAGE_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)

Endpoint = Callable[[Request], Awaitable[Response]]


def refusal(status: int, cause: str) -> Response:
    headers = HEADERS | {"www-authenticate": "Bearer"} if status == 401 else HEADERS
    return JSONResponse(Failure(error=cause[:500]), status, headers)


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self.app, self.access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refused = self._refused(scope) if scope["type"] == "http" else None
        await (refused or self.app)(scope, receive, send)

    def _refused(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        if not self.access.accepts_host(headers.get("host", "")):
            return refusal(403, "the Host header must be localhost or a loopback address")
        is_open = scope["path"] in PAGES
        if not is_open and not self.access.accepts_authorization(headers.get("authorization", "")):
            return refusal(401, "this server needs its token, as the header Authorization: Bearer TOKEN")
        if len(scope["query_string"]) > MAX_QUERY:
            return refusal(414, f"a query may have at most {MAX_QUERY:,} bytes: send the fields by POST")
        return None


async def _asked(request: Request, kind: type[Question]) -> Question:
    """From the query, or from the JSON body of a POST."""
    query = request.query_params
    if request.method == "POST":
        if query:
            raise ValueError("a POST has its fields in the body, and none in the query")
        return kind.model_validate_json(await _body(request))
    lists: dict[str, list[str]] = {}
    for name, value in query.multi_items():
        lists.setdefault(name, []).append(value)
        if len(lists[name]) > 1 and name not in kind.LISTS:
            raise ValueError(f"{name} is given more than once")
    return kind.model_validate({name: lists[name] if name in kind.LISTS else query[name] for name in lists})


async def _body(request: Request) -> bytearray:
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > MAX_BODY:
            raise HTTPException(413, f"a body may have at most {MAX_BODY:,} bytes")
    return body


def _cause(error: ValidationError) -> str:
    first = error.errors()[0]
    field = ".".join(map(str, first["loc"])) or "the body"
    return f"{field}: {'there is no such field' if first['type'] == 'extra_forbidden' else first['msg']}"


def _answering(kind: type[Question], watcher: Watcher) -> Endpoint:
    batcher = Batcher()

    async def endpoint(request: Request) -> Response:
        try:
            question = await _asked(request, kind)
            answer: object
            if isinstance(question, Recommend):
                answer = await batcher.answer(question, watcher.current)
            elif question.IS_QUICK:
                answer = question.answer(watcher.current)
            else:
                answer = await run_in_threadpool(question.answer, watcher.current)
            return JSONResponse(answer, headers=HEADERS)
        except ValidationError as error:
            return refusal(400, _cause(error))
        except NotFound as error:
            return refusal(404, str(error))
        except (ValueError, TypeError, ClientDisconnect) as error:
            return refusal(400, str(error))

    return endpoint


def _page(name: str, media_type: str) -> Endpoint:
    content = files(__package__).joinpath("explorer", name).read_bytes()

    async def endpoint(request: Request) -> Response:
        return Response(content, 200, HEADERS | {"content-security-policy": PAGE_POLICY}, media_type)

    return endpoint


async def _as_json(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    response = refusal(error.status_code, f"{request.method} {request.scope['path']}: {error.detail}")
    response.headers.update(error.headers or {})
    return response


def application(watcher: Watcher, access: Access) -> Starlette:
    described = openapi.description(needs_token=access.token is not None)

    async def describe(request: Request) -> Response:
        return JSONResponse(described, headers=HEADERS)

    async def health(request: Request) -> Response:
        served = watcher.current
        n_users, n_items = served.catalog.shape
        answer = Health(
            status="ok",
            method=type(served.model).__name__,
            users=n_users,
            items=n_items,
            loaded_at=served.loaded_at,
            problem=watcher.problem,
        )
        return JSONResponse(answer, headers=HEADERS)

    async def watch() -> None:
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            await asyncio.to_thread(watcher.look)

    @asynccontextmanager
    async def watching(app: Starlette) -> AsyncIterator[None]:
        task = asyncio.create_task(watch())
        yield
        task.cancel()

    routes = [
        Route(path, _answering(kind, watcher), methods=["GET", "POST"]) for path, kind in QUESTIONS.items()
    ]
    routes += [Route("/health", health), Route("/openapi.json", describe)]
    routes += [Route(path, _page(*page)) for path, page in PAGES.items()]
    guard = Middleware(Guard, access=access)
    return Starlette(
        routes=routes, middleware=[guard], exception_handlers={HTTPException: _as_json}, lifespan=watching
    )


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family, backlog=2048)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Else each answer would wait 40 ms.
    return listener


def server(watcher: Watcher, access: Access) -> uvicorn.Server:
    """It logs no requests, since they name users."""
    config = uvicorn.Config(
        application(watcher, access),
        ws="none",
        access_log=False,
        log_level="warning",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=5,
    )
    return uvicorn.Server(config)
