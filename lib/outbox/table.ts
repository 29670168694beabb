/** The part of a `pg` client that is used, so that `pg` is no dependency. */
export interface SqlClient {
  query(text: string, values?: unknown[]): Promise<{ rows: unknown[] }>;
}

/** The part of a `pg` pool that is used. */
export interface SqlPool {
  connect(): Promise<
    SqlClient & {
      release(destroy?: boolean): void;
      on(event: "error", listener: () => void): unknown;
      off(event: "error", listener: () => void): unknown;
    }
  >;
}

/** Makes the outbox in the current schema, on PostgreSQL 11 or later. It can be run again. */
export const OUTBOX_SQL = `
CREATE TABLE IF NOT EXISTS debounce_for_outbox (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  job text NOT NULL,
  record text NOT NULL,
  created_at timestamptz NOT NULL DEFAULT now(),
  error text
);
CREATE INDEX IF NOT EXISTS debounce_for_outbox_waiting ON debounce_for_outbox (job, id) WHERE error IS NULL;

-- An id from the time of the insert is not in commit order, so each row takes a new one as its transaction commits.
CREATE OR REPLACE FUNCTION debounce_for_outbox_number() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
  UPDATE debounce_for_outbox SET id = DEFAULT WHERE id = NEW.id;
  RETURN NULL;
END $$;
DROP TRIGGER IF EXISTS number_at_commit ON debounce_for_outbox;
CREATE CONSTRAINT TRIGGER number_at_commit AFTER INSERT ON debounce_for_outbox
DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION debounce_for_outbox_number();
`;
