-- Every push queues behind a change to the table, so that must not wait for long, as for a backup.
SET LOCAL lock_timeout = '1s';

-- A store is closed while this is its live generation. So a node of release 0.1, which leaves the
-- column alone, can still delete the store and use its name again.
ALTER TABLE stores ADD COLUMN closed_generation bigint;

-- Such a node would also push to a closed store. This release refuses that before it writes.
CREATE FUNCTION refuse_push() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'store % is closed, which is format version 2; use a later release of bucketlog', NEW.name;
END $$;
CREATE TRIGGER stay_closed AFTER UPDATE ON stores FOR EACH ROW
    WHEN (OLD.closed_generation = NEW.generation AND NEW.count > OLD.count)
    EXECUTE FUNCTION refuse_push();
