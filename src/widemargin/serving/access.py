"""Who may use the service: the token, and the refusal of requests that other sites cause."""

import base64
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

from widemargin.serving.settings import is_local_name

_NEEDS_TOKEN = (
    "This service needs its token. From a program, send the header `Authorization: Bearer TOKEN`. "
    "In a browser, reload the page and give the token as the password, with any user name."
)


def check_access(method: str, headers: Headers, token: str | None) -> None:
    """Refuse a request with a 401 or a 403, unless it may be answered."""
    if _from_another_origin(method, headers):
        raise HTTPException(403, "The service takes no requests from another site's pages.")
    if not token:
        # Otherwise a site could point its own name at this machine.
        if not is_local_name(headers.get("host", "localhost")):
            raise HTTPException(403, "Without a token, the service only answers as localhost.")
    elif not secrets.compare_digest(_offered_token(headers), token.encode()):
        raise HTTPException(401, _NEEDS_TOKEN, {"WWW-Authenticate": 'Basic realm="widemargin"'})


def _from_another_origin(method: str, headers: Headers) -> bool:
    """Say whether another site's page sent a request, to which a browser adds its password.

    A browser's own Sec-Fetch-Site comes first, since it stays true behind a proxy that changes
    the Host. A link from elsewhere to one of the pages may be followed.
    """
    if (site := headers.get("sec-fetch-site")) is not None:
        followed = method == "GET" and headers.get("sec-fetch-dest") == "document"
        return site not in ("same-origin", "none") and not followed
    if (origin := headers.get("origin")) is None:
        return False
    return urlsplit(origin).netloc not in (headers.get("host"), headers.get("x-forwarded-host"))


def _offered_token(headers: Headers) -> bytes:
    """Return the bearer token, or the password that a browser sends."""
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return credentials.strip().encode("latin-1")
    try:
        return base64.b64decode(credentials).partition(b":")[2]
    except ValueError:
        return b""
