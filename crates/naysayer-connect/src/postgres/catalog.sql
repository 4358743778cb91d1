-- All that decides whether the table named $1.$2 can be guarded through the publication $3.
-- It takes no lock on the table, so that a fence never queues behind DDL. A catalog row's xmin is
-- its version: it tells a change that was undone from no change at all.
-- Fences run it only when feed/versions.sql gives another result, so that must cover all of this.
WITH RECURSIVE
root AS (
    SELECT c.oid, concat_ws(' ', c.xmin, n.xmin) AS version
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname = $1::text::name AND c.relname = $2::text::name
),
members (oid, attachment) AS (
    SELECT oid, NULL::text FROM root
    UNION ALL
    SELECT i.inhrelid, i.xmin::text FROM pg_inherits i JOIN members m ON i.inhparent = m.oid
),
-- Each column with its type, and with the types under that: a domain's base, an array's element.
types (attnum, oid, modifier, depth) AS (
    SELECT a.attnum, a.atttypid, a.atttypmod, 0 FROM pg_attribute a JOIN root ON a.attrelid = root.oid
    WHERE a.attnum > 0 AND NOT a.attisdropped
    UNION ALL
    SELECT types.attnum, CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.typelem END,
           t.typtypmod, types.depth + (t.typtype <> 'd')::int
    FROM types JOIN pg_type t USING (oid)
    WHERE t.typtype = 'd' OR t.typoutput = 'pg_catalog.array_out'::regproc
)
SELECT json_build_object(
    'version', root.version,
    'server_version', current_setting('server_version_num')::int,
    'role', quote_ident(current_user),
    'database', current_database(),
    'encoding', current_setting('server_encoding'),
    'readable', has_table_privilege(root.oid, 'SELECT'),
    'row_security', row_security_active(root.oid),
    -- Whether these extensions' catalogs exist. A query that named them would fail where they do not.
    'citus', to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL,
    'timescale', EXISTS (
        SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE n.nspname = '_timescaledb_catalog' AND c.relname = 'hypertable'),
    'columns', (
        SELECT coalesce(json_agg(json_build_object(
            'name', a.attname,
            'version', concat_ws(' ', a.attnum, a.xmin),
            'printing', concat_ws(' ',
                (SELECT d.oid FROM pg_attrdef d WHERE (d.adrelid, d.adnum) = (a.attrelid, a.attnum)),
                (SELECT string_agg(e.xmin::text, ' ' ORDER BY e.oid) FROM pg_enum e
                 WHERE e.enumtypid = ANY (ARRAY[t.oid, t.typelem]))),
            'base_type', t.oid::int8,
            'base_type_name', format_type(t.oid, types.modifier),
            'is_enum', t.typtype = 'e',
            'citext_schema', (
                SELECT t.typnamespace::regnamespace::text FROM pg_proc
                WHERE oid = t.typinput AND proname = 'citextin'),
            'collation', a.attcollation::regcollation::text,
            'not_null', a.attnotnull,
            'type_name', format_type(a.atttypid, a.atttypmod),
            'element', (
                SELECT json_build_object(
                    'base_type', e.oid::int8, 'depth', under.depth, 'delimiter', ascii(e.typdelim::text))
                FROM types under JOIN pg_type e USING (oid)
                WHERE under.attnum = a.attnum AND under.depth > 0 AND e.typtype <> 'd'
                ORDER BY under.depth DESC LIMIT 1),
            'composite', t.typtype = 'c' OR EXISTS (
                SELECT FROM pg_type e WHERE e.oid = t.typelem AND e.typtype IN ('c', 'd')),
            'generated', a.attgenerated <> '',
            'deterministic', coalesce(
                (SELECT collisdeterministic FROM pg_collation WHERE oid = a.attcollation), true)
        ) ORDER BY a.attnum), '[]')
        FROM types JOIN pg_type t USING (oid)
        JOIN pg_attribute a ON a.attrelid = root.oid AND a.attnum = types.attnum
        WHERE t.typtype <> 'd' AND types.depth = 0
    ),
    'indexes', (
        SELECT coalesce(json_agg(json_build_object(
            'oid', i.indexrelid::int8,
            'name', (SELECT relname FROM pg_class WHERE oid = i.indexrelid),
            'partial', i.indpred IS NOT NULL,
            'immediate', i.indimmediate,
            'primary', i.indisprimary,
            'unique', i.indisunique,
            'columns', ARRAY(
                SELECT (SELECT attname FROM pg_attribute WHERE (attrelid, attnum) = (root.oid, k.attnum))
                FROM unnest(i.indkey::int2[]) WITH ORDINALITY k (attnum, place)
                WHERE k.place <= i.indnkeyatts ORDER BY k.place)
        ) ORDER BY i.indexrelid), '[]')
        FROM pg_index i WHERE i.indrelid = root.oid AND i.indisvalid
    ),
    'partitioned_by', (
        SELECT a.attname FROM pg_partitioned_table p
        JOIN pg_attribute a ON (a.attrelid, a.attnum) = (p.partrelid, p.partattrs[0])
        WHERE p.partrelid = root.oid
    ),
    'members', (
        SELECT json_agg(json_build_object(
            'oid', c.oid::int8,
            'name', c.oid::regclass::text,
            'kind', c.relkind,
            'logged', c.relpersistence = 'p',
            'access_method', (
                SELECT amname FROM pg_am
                WHERE oid = c.relam AND amhandler <> 'pg_catalog.heap_tableam_handler'::regproc),
            'attachment', m.attachment,
            'file', c.relfilenode::int8,
            'full_identity', c.relreplident = 'f',
            'identity', ARRAY(
                SELECT a.attname FROM pg_index i
                JOIN pg_attribute a ON a.attrelid = i.indrelid
                 AND a.attnum = ANY ((i.indkey::int2[])[:i.indnkeyatts - 1])
                WHERE i.indrelid = c.oid AND i.indisvalid AND i.indimmediate
                  AND CASE c.relreplident WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END)
        ) ORDER BY c.oid <> root.oid, c.oid)
        FROM members m JOIN pg_class c USING (oid)
    ),
    -- Null unless it publishes every change of this table and nothing else. Row filters and column
    -- lists are new in PostgreSQL 15. xmax shows an edit that the stream obeys before it is visible.
    -- The stream compares it with the version that setup.rs lists, so the two must be spelt alike.
    'publication', (
        SELECT min(concat_ws(' ', p.oid, p.xmin, p.xmax, r.oid, r.xmax))
        FROM pg_publication p JOIN pg_publication_rel r ON r.prpubid = p.oid
        WHERE p.pubname = $3::text::name
        HAVING bool_and(
            p.pubinsert AND p.pubupdate AND p.pubdelete AND p.pubtruncate AND NOT p.pubviaroot
            AND r.prrelid = root.oid
            AND coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NULL)
    )
)
FROM root
