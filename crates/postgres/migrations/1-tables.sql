-- Times are milliseconds since 1970 on this server's clock. Offsets count from 0, and an
-- `end_offset` is the one after the last record. Names sort by their bytes.

CREATE FUNCTION now_ms() RETURNS bigint LANGUAGE sql VOLATILE
    AS 'SELECT (date_part(''epoch'', clock_timestamp()) * 1000)::bigint';

-- One row: this database as the writer of a bucket.
CREATE TABLE writer (
    id            text PRIMARY KEY,
    bucket        text,
    epoch         bigint,
    lost          boolean NOT NULL DEFAULT false,
    catalog_owner text
);
INSERT INTO writer (id) VALUES (replace(gen_random_uuid()::text, '-', ''));

-- Each store's state and open batch. A push changes no indexed column unless it opens or seals a
-- batch, so the row's old versions are pruned within their page.
CREATE TABLE stores (
    name         text COLLATE "C" PRIMARY KEY,
    generation   bigint NOT NULL,
    deleted      boolean NOT NULL,
    inherited    bytea NOT NULL,
    first_offset bigint NOT NULL,
    emptied      bigint NOT NULL,
    count        bigint NOT NULL,
    created_at   bigint NOT NULL,
    pushed_at    bigint NOT NULL,
    cleanup_due  bigint,
    sweep_after  bigint,
    producers    bigint NOT NULL,
    opened_at    bigint,
    open_records bigint NOT NULL,
    open_bytes   bigint NOT NULL,
    open_pushes  bigint NOT NULL,
    open_fields  bytea
) WITH (fillfactor = 50);
CREATE INDEX stores_open ON stores (opened_at) WHERE opened_at IS NOT NULL;
CREATE INDEX stores_unclean ON stores (cleanup_due) WHERE cleanup_due IS NOT NULL;

-- The sealed batches of live generations.
CREATE TABLE batches (
    store        text COLLATE "C",
    generation   bigint NOT NULL,
    start_offset bigint,
    end_offset   bigint NOT NULL,
    plain_bytes  bigint NOT NULL,
    opened_at    bigint NOT NULL,
    fields       bytea NOT NULL,
    PRIMARY KEY (store, start_offset)
);

-- The records. A row holds what one transaction added to one batch, or a part of that.
CREATE TABLE chunks (
    store        text COLLATE "C",
    generation   bigint,
    start_offset bigint NOT NULL,
    end_offset   bigint,
    plain_bytes  bigint NOT NULL,
    pushed_at    bigint NOT NULL,
    checksum     bigint NOT NULL,
    data         bytea NOT NULL,
    PRIMARY KEY (store, generation, end_offset)
) WITH (
    toast_tuple_target = 8160,
    autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_cost_delay = 0,
    toast.autovacuum_vacuum_scale_factor = 0, toast.autovacuum_vacuum_cost_delay = 0
);
-- The data arrives compressed.
ALTER TABLE chunks ALTER data SET STORAGE EXTERNAL;

-- Batches that have left the buffer, and whose chunks are still to be removed.
CREATE TABLE released (
    store        text COLLATE "C",
    generation   bigint,
    start_offset bigint,
    end_offset   bigint NOT NULL,
    PRIMARY KEY (store, generation, start_offset)
);

-- Each producer's latest push.
CREATE TABLE producers (
    store       text COLLATE "C",
    id          text COLLATE "C",
    seq         bigint NOT NULL,
    digest      bytea NOT NULL,
    push_offset bigint NOT NULL,
    pushed_at   bigint NOT NULL,
    PRIMARY KEY (store, id)
) WITH (fillfactor = 50);

-- Correctness never rests on a lease, so they cost no sync, and a crash forgets them.
CREATE UNLOGGED TABLE leases (
    lock       text COLLATE "C" PRIMARY KEY,
    token      bigint NOT NULL,
    expires_at bigint NOT NULL
);

-- Reporting: what is persisted of each store, and in which objects.
CREATE TABLE summaries (
    name             text COLLATE "C" PRIMARY KEY,
    generation       bigint NOT NULL,
    deleted          boolean NOT NULL,
    persisted        bigint NOT NULL,
    objects          bigint NOT NULL,
    stored_bytes     bigint NOT NULL,
    downloaded_bytes bigint NOT NULL DEFAULT 0,
    fields           bytea NOT NULL
) WITH (fillfactor = 50);

CREATE TABLE objects (
    store        text COLLATE "C",
    generation   bigint NOT NULL,
    start_offset bigint NOT NULL,
    end_offset   bigint,
    stored_bytes bigint NOT NULL,
    newest_push  bigint NOT NULL,
    PRIMARY KEY (store, end_offset)
);
