"""Real shippers follow the recipes of docs/reference/shippers.md. `cargo xtask shippers` runs this."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
import unittest
import urllib.error
import urllib.request
from pathlib import Path

from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2

URL = os.environ["BUCKETLOG_URL"]
PAGE = (Path(__file__).parents[2] / "docs/reference/shippers.md").read_text(encoding="utf-8")
LINES = 2000

APP = f"""
import logging
from opentelemetry.sdk.trace import TracerProvider

log = logging.getLogger("cart")
for n in range({LINES}):
    log.warning('line %d: "é"\\n😀', n, extra={{"order": 2**63 - 1 - n, "tags": ["a", "b"]}})
with TracerProvider().get_tracer("cart").start_as_current_span("pay") as span:
    log.error("failed", extra={{"cart": {{"paid": 1.5, "gift": True}}}})
    print(f"{{span.context.trace_id:032x}} {{span.context.span_id:016x}}")
"""


def recipe(heading):
    """The first block under a heading, for this server and its token."""
    block = re.search(rf"^## {heading}$.*?^```\w+\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)[1]
    return block.replace("http://localhost:7430", URL).replace("TOKEN", os.environ["SHIPPER_TOKEN"])


def call(path, token, body=None):
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/x-protobuf"}
    try:
        with urllib.request.urlopen(urllib.request.Request(URL + path, body, headers), timeout=60) as reply:
            return reply.status, reply.read()
    except urllib.error.HTTPError as refusal:
        with refusal:
            return refusal.code, refusal.read()


def records(store, query=""):
    status, body = call(f"/v1/stores/{store}/records?{query}", os.environ["BUCKETLOG_READ_TOKEN"])
    return [json.loads(line) for line in body.splitlines()] if status == 200 else []


class Shippers(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def test_every_line_of_a_python_program_arrives(self):
        (self.folder / "app.py").write_text(APP, encoding="utf-8")
        env = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        command = ["sh", "-ec", recipe("OpenTelemetry")]
        ids = subprocess.check_output(command, cwd=self.folder, env=env, text=True, timeout=120).split()

        *lines, last = records("app", "where=resource.service.name=shop&where=scope.name=cart")
        self.assertEqual([line["body"] for line in lines], [f'line {n}: "é"\n😀' for n in range(LINES)])
        self.assertEqual([line["attributes"]["order"] for line in lines], [2**63 - 1 - n for n in range(LINES)])
        self.assertEqual((lines[0]["severity"], lines[0]["attributes"]["tags"]), ("WARN", ["a", "b"]))
        self.assertRegex(lines[0]["time"], r"^2\d{3}-\d\d-\d\dT[\d:]{8}\.\d{9}Z$")
        self.assertEqual((last["severity"], last["attributes"]["cart"]), ("ERROR", {"paid": 1.5, "gift": True}))
        self.assertEqual([last["trace_id"], last["span_id"]], ids)

    def test_the_official_messages_decode_a_partial_success_and_a_refusal(self):
        request = logs_service_pb2.ExportLogsServiceRequest()
        logs = request.resource_logs.add().scope_logs.add().log_records
        logs.add().body.string_value = "x" * (16 << 20)
        logs.add().event_name = "kept"
        token = os.environ["SHIPPER_TOKEN"]

        status, body = call("/otlp/app/v1/logs", token, request.SerializeToString())
        partial = logs_service_pb2.ExportLogsServiceResponse.FromString(body).partial_success
        self.assertEqual((status, partial.rejected_log_records), (200, 1))
        self.assertIn("16 MiB", partial.error_message)
        self.assertEqual(len(records("app", "where=event_name=kept")), 1)

        status, body = call("/otlp/other/v1/logs", token, b"")
        self.assertEqual(status, 403)
        self.assertIn("not for that store", Status.FromString(body).message)

    def test_every_line_of_syslog_ng_arrives(self):
        messages = [f'line {n}: "é" \\ \t😀'.encode() for n in range(LINES)]
        messages[7] = b"line 7: caf\xe9"
        (self.folder / "in.log").write_bytes(b"".join(b"<12>Dec 25 14:02:03 web1 shop: %s\n" % m for m in messages))
        source = f'source s_src {{ file("{self.folder}/in.log" keep-hostname(yes)); }};'
        (self.folder / "conf").write_text(f"@version: 3.38\n{source}\n{recipe('syslog-ng')}", encoding="utf-8")
        files = [f"--{name}={self.folder / name}" for name in ("persist-file", "pidfile", "control")]
        command = [os.environ["SYSLOG_NG"], "--foreground", "--no-caps", f"--cfgfile={self.folder}/conf", *files]

        shipper = self.enterContext(subprocess.Popen(command))
        self.addCleanup(shipper.terminate)
        deadline = time.monotonic() + 120
        while len(lines := records("syslog")) < LINES and time.monotonic() < deadline:
            self.assertIsNone(shipper.poll())
            time.sleep(0.1)

        self.assertEqual([line["message"] for line in lines], [m.decode(errors="backslashreplace") for m in messages])
        self.assertEqual([lines[0][name] for name in ("host", "program", "severity")], ["web1", "shop", "warning"])


if __name__ == "__main__":
    unittest.main()
