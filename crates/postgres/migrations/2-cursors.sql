-- The cursors of each store that has had one, as two arrays of the same length. A row counts only
-- while its generation is the store's live one: a node of release 0.1 deletes a store without it.
CREATE TABLE cursors (
    store             text COLLATE "C" PRIMARY KEY,
    cursor_generation bigint NOT NULL,
    revision          bigint NOT NULL,
    unpublished_since bigint,
    names             text[] NOT NULL,
    offsets           bigint[] NOT NULL
) WITH (fillfactor = 50);
CREATE INDEX cursors_unpublished ON cursors (unpublished_since) WHERE unpublished_since IS NOT NULL;
