from itertools import islice

import pytest
from harness import TOKEN, numbered, numbers

import bucketlog


def test_only_a_commit_moves_the_cursor_and_only_past_what_was_given(client, store):
    client.push(store, numbered(10))
    with client.consumer(store, "work") as consumer:
        assert numbers(islice(consumer, 3)) == [0, 1, 2]
        assert client.cursors(store) == {}
        consumer.commit()
        next(consumer)
    assert client.cursors(store) == {"work": 3}
    assert numbers(client.consumer(store, "work", follow=False)) == list(range(3, 10))
    client.set_cursor(store, "work", 8)
    assert numbers(client.consumer(store, "work", follow=False)) == [8, 9]


def test_a_consumer_waits_for_its_store_and_goes_on_through_kills(server, client, store):
    seen = []
    with client.consumer(store, "work") as consumer:
        consumer.commit()
        client.push(store, numbered(10))
        for batch in consumer.batches():
            seen += numbers(batch)
            if len(seen) < 30:
                server.restart()
                client.push(store, numbered(client.info(store)["count"], len(seen) + 10))
            else:
                client.close_store(store)
            consumer.commit()
    server.restart()
    assert seen == list(range(client.info(store)["count"]))
    assert client.cursors(store) == {"work": len(seen)}


def test_a_commit_moves_past_what_a_filter_left_out(client, store):
    client.push(store, numbered(10))
    consumer = client.consumer(store, "work", follow=False, where="n=2")
    assert numbers(consumer) == [2]
    consumer.commit()
    assert client.cursors(store) == {"work": 10}


def test_a_commit_whose_answer_is_lost_is_no_conflict(client, relay, relayed, store):
    client.push(store, numbered(3))
    consumer = relayed.consumer(store, "work", follow=False)
    for entry in consumer:
        relay.lose_answers(1)
        consumer.commit()
        assert client.cursors(store) == {"work": entry.offset + 1}


def test_a_commit_after_one_in_doubt_is_no_conflict(client, relay, store):
    client.push(store, numbered(3))
    with bucketlog.Client(relay.url, TOKEN, retry_for=0) as hasty:
        consumer = hasty.consumer(store, "work", follow=False)
        next(consumer)
        relay.lose_answers(1)
        with pytest.raises(bucketlog.Unavailable):
            consumer.commit()
        next(consumer)
        consumer.commit()
    assert client.cursors(store) == {"work": 2}


def test_a_second_consumer_of_a_cursor_shows(client, store):
    client.push(store, numbered(3))
    with client.consumer(store, "work") as first, client.consumer(store, "work") as second:
        assert next(first) == next(second)
        first.commit()
        with pytest.raises(bucketlog.Conflict):
            second.commit()


def test_a_commit_does_not_hit_a_new_store_of_that_name(server, client, store):
    client.push(store, numbered(3))
    with client.consumer(store, "work") as consumer:
        next(consumer)
        server.http.delete(store)
        client.push(store, numbered(3))
        with pytest.raises(bucketlog.Conflict):
            consumer.commit()
    assert client.cursors(store) == {}


def test_a_trim_stops_only_a_cursor_that_it_has_passed(server, client, store):
    client.push(store, numbered(3))
    client.set_cursor(store, "behind", 0)
    server.http.post(f"{store}/flush")
    consumer = client.consumer(store, "new", follow=False)
    assert numbers(consumer) == [0, 1, 2]
    server.http.post(f"{store}/trim?before=2")
    consumer.commit()
    assert client.cursors(store) == {"behind": 0, "new": 3}
    with pytest.raises(bucketlog.Trimmed):
        client.consumer(store, "behind")
