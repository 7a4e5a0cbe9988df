"""The UI's static assets. Their URLs contain a content digest, so browsers can cache them indefinitely."""

from hashlib import sha256
from importlib.resources import files
from string import Template

from fastapi import APIRouter
from starlette.responses import RedirectResponse, Response

from thalweg_http.errors import ApiError

_MEDIA_TYPES = {"js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_SECURITY_HEADERS = {
    "Content-Security-Policy": _CONTENT_SECURITY_POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}


def create_asset_router() -> APIRouter:
    router = APIRouter(include_in_schema=False)
    assets = {file.name: file.read_bytes() for file in files(__package__).joinpath("static").iterdir()}
    page_template = Template(assets.pop("index.html").decode())
    base_path = "static/" + sha256(b"".join(assets[name] for name in sorted(assets))).hexdigest()[:12]
    preload_links = [
        f'<link rel="modulepreload" href="{base_path}/{name}">' for name in assets if name.endswith(".js")
    ]
    page = page_template.substitute(static=base_path, preloads="\n".join(preload_links))

    @router.get("/")
    @router.get("/ui")
    async def redirect_to_ui() -> Response:
        return RedirectResponse("ui/")

    @router.get("/ui/static/{digest}/{name}")
    async def get_asset(digest: str, name: str) -> Response:
        if name not in assets:
            raise ApiError("not_found", "The UI has no asset with this name.")
        # During a rolling upgrade, a replica can receive a request for another version's digest.
        cache_control = "max-age=31536000, immutable" if base_path.endswith(f"/{digest}") else "no-store"
        media_type = _MEDIA_TYPES[name.rpartition(".")[2]]
        return Response(
            assets[name], headers=_SECURITY_HEADERS | {"Cache-Control": cache_control}, media_type=media_type
        )

    @router.get("/ui/")
    @router.get("/ui/{view}")
    async def get_page() -> Response:
        return Response(
            page, headers=_SECURITY_HEADERS | {"Cache-Control": "no-cache"}, media_type="text/html"
        )

    return router
