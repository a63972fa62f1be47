"""Apify's Python client against a new server. `cargo xtask apify` runs this."""

import io
import json
import os
import re
import unittest
import zipfile
from pathlib import Path

from apify_client import ApifyClient
from apify_client.errors import ApifyApiError

URL = os.environ["BUCKETLOG_URL"]
CASES = json.loads(Path(__file__).with_name("cases.json").read_text(encoding="utf-8"))


def connect(token):
    # Without retries, a request that fails once fails its test.
    return ApifyClient(token, api_url=URL, api_public_url=URL, max_retries=0)


def snake_case(options):
    return {re.sub("[A-Z]", lambda m: "_" + m[0].lower(), name): value for name, value in options.items()}


class Datasets(unittest.TestCase):
    client = connect(os.environ["BUCKETLOG_WRITE_TOKEN"])

    def create(self, name, items=None):
        dataset = self.client.dataset(self.client.datasets().get_or_create(name=name).id)
        self.addCleanup(dataset.delete)
        if items:
            dataset.push_items(items)
        return dataset

    def refused(self, status, kind, words, call):
        with self.assertRaises(ApifyApiError) as caught:
            call()
        self.assertEqual((caught.exception.status_code, caught.exception.type), (status, kind))
        self.assertIn(words, caught.exception.message)

    def test_get_or_create_keeps_what_is_there_and_counts_are_exact_at_once(self):
        dataset = self.create("My-Pages", {"a": 1})
        dataset.push_items('[{"b": 2}, {"b": 3}]')
        again = self.client.datasets().get_or_create(name="My-Pages")
        self.assertEqual((again.id, again.item_count, again.fields), ("my-pages", 3, ["a", "b"]))
        self.assertEqual(self.client.dataset("someone/My-Pages").get().item_count, 3)
        self.assertEqual(str(dataset.get().console_url).replace("/#", "#"), f"{URL}#my-pages")
        self.assertEqual(dataset.get_statistics().field_statistics, {})
        self.assertTrue(dataset.create_items_public_url().startswith(f"{URL}/v2/datasets/my-pages/items"))

    def test_lists_leave_out_unnamed_datasets_unless_asked(self):
        for name in "abc":
            self.create(name)
        unnamed = self.create(None, {"a": 1}).get()
        self.assertEqual((unnamed.name, unnamed.item_count), (None, 1))
        datasets = self.client.datasets()
        self.assertEqual([d.id for d in datasets.iterate(chunk_size=2)], ["a", "b", "c"])
        self.assertEqual([d.id for d in datasets.iterate(unnamed=True)], ["a", "b", "c", unnamed.id])
        page = datasets.list(desc=True, offset=1, limit=1)
        self.assertEqual(([d.id for d in page.items], page.total, page.desc), (["b"], 3, True))

    def test_a_deleted_dataset_is_absent(self):
        dataset = self.create("gone", {"a": 1})
        dataset.delete()
        self.assertIsNone(dataset.get())
        self.refused(404, "record-not-found", "gone", dataset.list_items)
        for size in (1, 8 << 20):
            item = {"a": os.urandom(size // 2).hex()}
            self.refused(404, "record-not-found", "gone", lambda: dataset.push_items(item))
        self.assertIsNone(dataset.get())

    def test_each_parameter_shapes_lists_iterations_and_downloads_alike(self):
        dataset = self.create("shaped", CASES["items"])
        for options, expected in [[{}, CASES["items"]], *CASES["reads"]]:
            with self.subTest(options):
                options = snake_case(options)
                page = dataset.list_items(**options)
                # As text, so that the order of keys counts.
                self.assertEqual(json.dumps(page.items), json.dumps(expected))
                self.assertEqual((page.total, page.offset), (5, options.get("offset", 0)))
                self.assertEqual(page.desc, options.get("desc", False))
                self.assertEqual(list(dataset.iterate_items(chunk_size=2, **options)), expected)
                self.assertEqual(json.loads(dataset.get_items_as_bytes(**options)), expected)

    def test_text_downloads_are_exact(self):
        dataset = self.create("texts", CASES["items"])
        for item_format, options, expected in CASES["downloads"]:
            with self.subTest(options):
                options = snake_case(options)
                self.assertEqual(dataset.get_items_as_bytes(item_format=item_format, **options).decode(), expected)
                with dataset.stream_items(item_format=item_format, **options) as response:
                    self.assertEqual(b"".join(response.iter_bytes()).decode(), expected)

    def test_a_workbook_holds_the_chosen_cells(self):
        dataset = self.create("book", CASES["items"])
        data = dataset.get_items_as_bytes(item_format="xlsx", fields=["name", "i"], clean=True, desc=True)
        sheet = zipfile.ZipFile(io.BytesIO(data)).read("xl/worksheets/sheet1.xml").decode()
        self.assertEqual(re.findall("<[tv]>([^<]*)", sheet), ["name", "i", "=1;2", "4", "2", "Žofie", "0"])

    def test_a_compressed_push_of_nine_mebibytes_iterates_both_ways(self):
        items = [{"i": 2**64 + i, "text": "x" * 3750} for i in range(2500)]
        dataset = self.create("large", items)
        self.assertTrue(list(dataset.iterate_items()) == items)
        self.assertTrue(list(dataset.iterate_items(desc=True)) == items[::-1])

    def test_one_bad_item_refuses_the_whole_push(self):
        dataset = self.create("strict")
        self.refused(400, "invalid-request", "object", lambda: dataset.push_items('[{"a":1},2]'))
        self.assertEqual(dataset.get().item_count, 0)

    def test_what_is_not_served_says_so(self):
        dataset = self.create("limited")
        self.refused(400, "invalid-request", "renamed", lambda: dataset.update(name="other"))
        self.refused(400, "invalid-request", "views", lambda: dataset.list_items(view="overview"))
        self.refused(400, "invalid-request", "only datasets", self.client.key_value_store("a").get)
        for other in ("xml", "html", "rss"):
            self.refused(400, "invalid-request", other, lambda: dataset.get_items_as_bytes(item_format=other))

    def test_tokens_decide_who_reads_and_writes(self):
        self.create("guarded", {"a": 1})
        self.refused(401, "token-not-provided", "token", connect(None).dataset("guarded").get)
        self.refused(401, "invalid-token", "token", connect("wrong").dataset("guarded").get)
        read_only = connect(os.environ["BUCKETLOG_READ_TOKEN"]).dataset("guarded")
        self.refused(403, "insufficient-permissions", "only reads", read_only.delete)
        self.assertEqual(read_only.list_items().items, [{"a": 1}])


if __name__ == "__main__":
    unittest.main()
