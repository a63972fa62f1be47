"""The examples of the guide to events, the Python reference and the package's README, as they stand."""

import re

from harness import PATIENCE, ROOT, until


def examples(page):
    return re.findall(r"^```python\n(.*?)^```$", (ROOT / page).read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


SENDER, WORKER = examples("docs/guides/events.md")
OTHERS = examples("docs/reference/python.md")


def test_each_end_of_the_pipeline_is_ten_lines():
    assert max(SENDER.count("\n"), WORKER.count("\n")) <= 10


def test_the_pipeline_and_then_the_other_examples_run(server, client):
    def has_billed(count):
        assert worker.poll() is None, worker.stderr.read()
        return client.cursors("orders") == {"billing": count}

    with server.python(WORKER) as worker:
        try:
            assert server.run(SENDER) == ("the last order has offset 99\n", "")
            until(lambda: has_billed(100))
            server.restart()
            assert server.run(SENDER) == ("the last order has offset 199\n", "")
            until(lambda: has_billed(200))
            output, errors = server.run("".join(OTHERS))
            assert worker.wait(PATIENCE) == 0
        finally:
            worker.kill()
        assert worker.stdout.read().splitlines() == [
            f"billing order {n}" for n in [*range(100), *range(100), 100, 101, 102]
        ]

    promised = re.findall(r"print\(.*\)  # (.*)", "".join(OTHERS))
    assert (output.splitlines(), errors) == (promised, "")
    [logged] = server.records("logs")
    assert (logged["message"], logged["order"]) == ("card declined", 7)


def test_the_readmes_example_runs(server):
    [example] = examples("clients/python/README.md")
    assert server.run(example) == ("0 {'page': '/'}\n", "")


def test_the_example_of_the_projects_readme_runs(server):
    [example] = examples("README.md")
    assert server.run(example) == ("1 {'plan': 'team'}\n", "")
