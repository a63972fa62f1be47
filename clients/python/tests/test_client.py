import pytest
from harness import TOKEN, numbered

import bucketlog

RECORDS = [{"id": 2**53 + 1, "at": {"x": 1.5}}, {"name": "Zoë"}]
ROWS = [{"id": 2**53 + 1, "at.x": 1.5, "name": None}, {"id": None, "at.x": None, "name": "Zoë"}]


def test_polars_and_pandas_get_the_values(client, store):
    client.push(store, RECORDS)
    assert client.to_polars(store, flatten=True).to_dicts() == ROWS
    assert client.to_pandas(store, flatten=True).to_dict("records") == ROWS


def test_a_table_takes_a_search_and_an_envelope(client, store):
    client.push(store, numbered(10))
    [entry] = client.read(store, where="n<5", last=1)
    table = client.to_polars(store, where="n<5", last=1, envelope=True)
    assert table.to_dicts() == [{"_offset": 4, "_time": entry.time, "n": 4}]


def test_a_search_that_finds_nothing_gives_an_empty_table(client, store):
    client.push(store, numbered(1))
    assert len(client.to_polars(store, where="n=7")) == len(client.to_pandas(store, where="n=7")) == 0


def test_a_parquet_file_that_is_cut_short_is_fetched_again(client, relay, relayed, store):
    client.push(store, numbered(10))
    lengths = iter([0, 4, 100, None])
    relay.spoil = lambda request, reply: reply.content[: next(lengths)]
    assert relayed.parquet(store) == client.parquet(store)


def test_stores_are_listed_across_pages(client, relay, relayed, store):
    def one_a_page(request, reply):
        return relay.upstream.http.get(request.url.copy_set_param("limit", 1)).content

    names = [f"{store}-{letter}" for letter in "abc"]
    for name in names:
        client.push(name, [])
    relay.spoil = one_a_page
    assert list(relayed.stores(store)) == names


def test_an_answer_that_is_not_bucketlogs_says_so(client, relay, store):
    client.push(store, [])
    relay.spoil = lambda request, reply: b"<html>\n"
    with bucketlog.Client(relay.url, TOKEN, retry_for=0) as misled:
        for call in (lambda: misled.info(store), lambda: misled.info("absent"), lambda: list(misled.read(store))):
            with pytest.raises(bucketlog.Error, match="not bucketlog's"):
                call()


@pytest.mark.parametrize(
    ("url", "token"),
    [("127.0.0.1:1", ""), ("http://:secret@127.0.0.1:1", ""), ("http://127.0.0.1:1", "secret\nx: y")],
)
def test_a_wrong_address_or_token_is_refused_without_showing_a_secret(url, token):
    with pytest.raises(ValueError) as raised:
        bucketlog.Client(url, token)
    assert "secret" not in str(raised.value)
