"""Runs the scenario in real agent frameworks, and writes what they emit to captures/. See README.md."""

import argparse
import gzip
import json
import os
import re
import shutil
import socket
import ssl
import subprocess
import sys
import tempfile
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

sys.dont_write_bytecode = True
from model import answer_chat, answer_responses, list_replies
from rows import make_row

HERE = Path(__file__).resolve().parent
# The network namespace is ours alone, so fixed ports are free, and they keep the captures alike.
PORT, TLS_PORT = 8080, 8443
ENVIRONMENT = {
    "OPENAI_BASE_URL": f"http://127.0.0.1:{PORT}/v1",
    "OPENAI_API_KEY": "unused",
    "CAPTURE_OTLP_URL": f"http://127.0.0.1:{PORT}/v1",
    "CAPTURE_CONNECTION_STRING": "InstrumentationKey=00000000-0000-4000-8000-000000000000;"
    f"IngestionEndpoint=https://127.0.0.1:{TLS_PORT}",
    "APPLICATIONINSIGHTS_STATSBEAT_DISABLED_ALL": "true",
    "APPLICATIONINSIGHTS_CONTROLPLANE_DISABLED": "true",
    "APPLICATIONINSIGHTS_SDKSTATS_DISABLED": "true",
    "APPLICATION_INSIGHTS_NO_STATSBEAT": "true",
    "OTEL_EXPERIMENTAL_RESOURCE_DETECTORS": "otel",
    "OTEL_NODE_RESOURCE_DETECTORS": "none",
    "AWS_EC2_METADATA_DISABLED": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LANGSMITH_TRACING": "false",
    "TRACELOOP_TELEMETRY": "false",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "1",
}


def read_header(script):
    """Reads the script's inline metadata, which is written as in PEP 723 in both languages."""
    block = re.search(r"/// script\n(.*?)\n\S+ ///", script.read_text(), re.S)[1]
    return tomllib.loads(re.sub(r"(?m)^(#|//) ?", "", block))


def list_captures():
    """Maps each capture's name to its script and its variant, which is empty for the script's usual run."""
    return {
        "-".join(filter(None, [script.stem.replace("_", "-"), variant])): (script, variant)
        for script in sorted((HERE / "scripts").glob("*.*"))
        for variant in ["", *read_header(script).get("tool", {}).get("capture", {}).get("variants", [])]
    }


def install(script, folder):
    packages = read_header(script)["dependencies"]
    if script.suffix == ".py":
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--allow-existing", folder], check=True)
        subprocess.run([*uv, "pip", "install", "--python", folder, *packages], check=True)
    else:
        folder.mkdir(parents=True, exist_ok=True)
        npm = ["npm", "install", "--loglevel=error", "--ignore-scripts", "--no-audit", "--no-fund", "--save-exact"]
        subprocess.run([*npm, "--prefix", folder, *packages], check=True)


def serve(replies, certificate):
    """Starts the model, the OTLP collector and the ingestion endpoint. Returns what they receive, as it comes."""
    received = {"model": [], "otlp": [], "envelopes": []}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.read_body())
            if self.path.endswith("/track"):
                received["envelopes"] += request
                self.send(200, {"itemsReceived": len(request), "itemsAccepted": len(request), "errors": []})
            elif self.path in ("/v1/traces", "/v1/logs"):
                received["otlp"].append(request)
                self.send(200, {})
            else:
                self.answer(request)

        def answer(self, request):
            received["model"].append(request)
            number = len(received["model"])
            reply = replies[min(number, len(replies)) - 1]
            if "crash" in reply:
                return self.send(500, {"error": {"message": reply["crash"], "type": "server_error", "code": None}})
            whole, events = (answer_responses if self.path == "/v1/responses" else answer_chat)(reply, request, number)
            if not request.get("stream"):
                return self.send(200, whole)
            lines = (f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n" for event in events)
            self.send(200, "".join(lines), "text/event-stream")

        def read_body(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            if self.headers.get("transfer-encoding") == "chunked":
                while size := int(self.rfile.readline(), 16):
                    body += self.rfile.read(size + 2)[:-2]
                self.rfile.readline()
            return gzip.decompress(body) if self.headers.get("content-encoding") == "gzip" else body

        def send(self, status, body, kind="application/json"):
            data = (body if isinstance(body, str) else json.dumps(body)).encode()
            self.send_response(status)
            # OpenAI's clients obey x-should-retry, so the crash is one failed call.
            for header in {"content-type": kind, "content-length": len(data), "x-should-retry": "false"}.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *_):
            pass

    plain, secure = (ThreadingHTTPServer(("127.0.0.1", port), Handler) for port in (PORT, TLS_PORT))
    # Azure's JavaScript exporter posts only over TLS.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_suffix(".key"))
    secure.socket = context.wrap_socket(secure.socket, server_side=True)
    for server in (plain, secure):
        threading.Thread(target=server.serve_forever, daemon=True).start()
    return received


def scrub(value, paths):
    """Takes this machine's paths out of every string, and all but the last frame out of each stack trace."""
    if isinstance(value, dict):
        return {key: scrub(one, paths) for key, one in value.items()}
    if isinstance(value, list):
        return [scrub(one, paths) for one in value]
    if not isinstance(value, str):
        return value
    for path, neutral in paths.items():
        value = value.replace(str(path), neutral)
    value = re.sub(r'(?m)(?:^[ |]+File ".*\n(?:[ |]{4,}(?!File ").*\n)*)+(?=[ |]+File ")', "", value)
    return re.sub(r"(\n    at .*)(?:\n    at .*)+", r"\1", value)


def write_lines(file, values, paths):
    lines = (json.dumps(scrub(value, paths), ensure_ascii=False, separators=(",", ":")) + "\n" for value in values)
    file.write_text("".join(lines), encoding="utf-8")


def capture(name, script, variant, folder, options):
    """Runs one script. It fails unless the framework asked for every reply and gave the scenario's answers."""
    if [interface for _, interface in socket.if_nameindex()] != ["lo"]:
        sys.exit("A capture runs only in a network namespace that has nothing but loopback.")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    scenario = json.loads(options.scenario.read_text(encoding="utf-8"))
    scenario["turns"] = scenario.get(f"{variant.split('-')[-1]}Turns", scenario["turns"])
    replies = list_replies(scenario["turns"])

    app = folder / "app"
    shutil.rmtree(app, ignore_errors=True)
    shutil.copytree(HERE / "shared", app)
    # Under its own name, a script would hide the package that it is named after.
    main = shutil.copy(script, app / f"main{script.suffix}")
    (app / "scenario.json").write_text(json.dumps(scenario))
    certificate = app / "loopback.pem"
    openssl = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=loopback -addext subjectAltName=IP:127.0.0.1".split()
    subprocess.run([*openssl, "-out", certificate, "-keyout", app / "loopback.key"], check=True, capture_output=True)
    received = serve(replies, certificate)

    own = {
        "PATH": os.environ["PATH"],
        "HOME": app,
        "REQUESTS_CA_BUNDLE": certificate,
        "NODE_EXTRA_CA_CERTS": certificate,
    }
    program = folder / "bin/python" if script.suffix == ".py" else "node"
    command = [program, main, variant]
    result = subprocess.run(command, cwd=app, env=ENVIRONMENT | own, timeout=300, capture_output=True, text=True)
    outcomes = json.loads((app / "outcomes.json").read_text()) if result.returncode == 0 else None
    expected = [turn["steps"][-1].get("answer") for turn in scenario["turns"]]
    counts = {key: len(values) for key, values in received.items()}
    if outcomes != expected or counts["model"] != len(replies) or not all(counts.values()):
        sys.exit(f"{result.stdout}{result.stderr}\n{name} left the scenario: it gave {outcomes}, with {counts}.")

    paths = {app: "/app", folder: "/app", sys.base_prefix: "/usr"}
    rows = [row for row in map(make_row, received["envelopes"]) if row]
    options.out.mkdir(parents=True, exist_ok=True)
    write_lines(options.out / f"{name}.otlp.jsonl", received["otlp"], paths)
    write_lines(options.out / f"{name}.rows.jsonl", rows, paths)
    print(f"{name}: {len(rows)} rows")


def main():
    captures = list_captures()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default all of: {', '.join(captures)}")
    parser.add_argument("--envs", type=Path, default=Path(tempfile.gettempdir(), "emitters"), help="where to install")
    parser.add_argument("--scenario", type=Path, default=HERE / "scenario.json")
    parser.add_argument("--out", type=Path, default=HERE / "captures")
    parser.add_argument("--isolated", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.names) - set(captures):
        parser.error(f"no capture is called {', '.join(unknown)}")
    failed = []
    for name in [options.isolated] if options.isolated else options.names or captures:
        script, variant = captures[name]
        folder = options.envs.resolve() / script.stem.replace("_", "-")
        if options.isolated:
            return capture(name, script, variant, folder, options)
        install(script, folder)
        # Exporters and frameworks call home, and not all of that can be switched off.
        isolated = ["unshare", "--net", "--map-root-user", sys.executable, *sys.argv, "--isolated", name]
        if subprocess.run(isolated).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
