"""The token and the origin, directly and behind a TLS proxy."""

import shutil
import socket
import ssl
import subprocess

import httpx
import pytest

from tests.browser import chromium, opened
from tests.serving.running import ROW, eventually, running

TOKEN = "sesame"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
# The first server is the manual's. The second is another origin, with a form that posts to it.
NGINX = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
  access_log off; client_body_temp_path tmp; proxy_temp_path tmp;
  fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
  ssl_certificate cert.pem; ssl_certificate_key key.pem;
  server {{
    listen 127.0.0.1:{0} ssl;
    client_max_body_size 32m;
    location /churn/ {{ proxy_pass {2}/; }}
  }}
  server {{
    listen 127.0.0.1:{1} ssl;
    default_type text/html;
    return 200 '<form method=post action=https://127.0.0.1:{0}/churn/feedback><button>Go</button>
      </form><a href=https://127.0.0.1:{0}/churn/experiment>The test</a>';
  }}
}}
"""


@pytest.fixture(scope="module")
def guarded(models, tmp_path_factory):
    with running(tmp_path_factory.mktemp("guarded"), models / "good", "--token", TOKEN) as client:
        yield client


def free_ports(count):
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in listeners]
    for each in listeners:
        each.close()
    return ports


@pytest.fixture
def proxy(guarded, tmp_path):
    """A client of nginx in front of the service, which trusts its certificate alone."""
    if not (nginx := shutil.which("nginx") or shutil.which("/usr/sbin/nginx")):
        pytest.skip("nginx is not installed")
    certify = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
    names = "-keyout key.pem -out cert.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(f"{certify} {names}".split(), cwd=tmp_path, check=True, capture_output=True)
    ports, upstream = free_ports(2), str(guarded.base_url).rstrip("/")
    (tmp_path / "nginx.conf").write_text(NGINX.format(*ports, upstream))
    trusting = ssl.create_default_context(cafile=tmp_path / "cert.pem")
    address = f"https://127.0.0.1:{ports[0]}/churn/"
    with (
        subprocess.Popen([nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as process,
        httpx.Client(base_url=address, verify=trusting, timeout=120, trust_env=False) as client,
    ):
        try:
            eventually((tmp_path / "nginx.pid").exists)
            client.other_site = f"https://127.0.0.1:{ports[1]}/"
            yield client
        finally:
            process.terminate()


def test_without_a_token_only_this_machine_is_served(client, models, run):
    assert "token" in run(f"serve {models}/good --host 0.0.0.0").err
    assert client.get("/metrics", headers={"Host": "example.invalid"}).status_code == 403
    assert client.post("/predict", headers={"Origin": "http://example.invalid"}).status_code == 403


def test_the_token_guards_all_but_health(guarded):
    for path in (
        "/",
        "/metrics",
        "/experiment",
        "/openapi.json",
        "/docs",
        "/v2",
        "/v2/models/good",
    ):
        assert guarded.get(path, headers={"Authorization": "Bearer wrong"}).status_code == 401
        assert guarded.get(path, headers=BEARER).status_code == 200
    for path in ("/predict", "/feedback", "/v2/models/good/infer"):
        assert "Authorization: Bearer" in guarded.post(path, json={}).json()["error"]
    assert guarded.get("/experiment.json", auth=("anyone", TOKEN)).json()["failed_requests"] == {}
    assert guarded.get("/health").status_code == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://example.invalid"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_another_origin_is_refused_even_with_the_password(guarded, headers):
    def status(headers):
        body = {"rows": [ROW]}
        return guarded.post("/predict", json=body, headers=headers, auth=("", TOKEN)).status_code

    assert status(headers) == 403
    assert status({"Origin": str(guarded.base_url).rstrip("/")}) == 200


def test_behind_a_tls_proxy_with_a_token(proxy):
    assert proxy.get("health").status_code == 200
    assert proxy.post("predict", json={"rows": [ROW]}).status_code == 401
    answer = proxy.post("predict", json={"rows": [ROW]}, headers=BEARER).json()["predictions"][0]
    sent = proxy.post("feedback", json={"id": answer["id"], "label": "no"}, headers=BEARER)
    assert sent.json() == {"results": ["recorded"]}
    refusal = proxy.get("experiment", headers={"Accept": "text/html"})
    assert (refusal.status_code, refusal.headers["content-type"][:9]) == (401, "text/html")
    assert "give the token as the password" in refusal.text

    signed_in = {"http_credentials": {"username": "me", "password": TOKEN}}
    with (
        chromium() as browser,
        opened(browser, str(proxy.base_url), ignore_https_errors=True, **signed_in) as page,
    ):
        page.click("button")
        assert page.inner_text("#answer:not(:empty)") in ("Prediction: no", "Prediction: yes")
        assert f"curl '{proxy.base_url}predict'" in page.inner_text("#predict-command")
        page.click("text=See this test")
        assert "on 1 outcome" in page.inner_text(".lead")
        page.goto(proxy.other_site)
        page.click("button")
        assert "another site" in page.inner_text(".warnings")
        page.goto(proxy.other_site)
        page.click("a")
        assert "on 1 outcome" in page.inner_text(".lead")
