-- The state and the steps of one rewrite. rewrite.rs calls them, and drops the schema at the end.

CREATE SCHEMA gridward_rewrite;

-- The last request for a scrub that this rewrite answers, and the schema whose tables it copies.
CREATE TABLE gridward_rewrite.due AS SELECT max(seq) AS seq, current_schema() AS home FROM scrub_due;

-- The tables that are left. Each goes through the stages new, mirrored, copied and compared.
CREATE TABLE gridward_rewrite.plan (
    place       BIGINT PRIMARY KEY,
    name        TEXT NOT NULL,
    stage       TEXT NOT NULL DEFAULT 'new',
    batch       BIGINT NOT NULL DEFAULT 1, -- rows that the next step copies
    last_key    TEXT[],                    -- of the last row copied
    whole_since XID8                       -- a transaction that began after the copy was whole
);

CREATE FUNCTION gridward_rewrite.key_of(source TEXT) RETURNS TEXT[] LANGUAGE sql AS $$
    SELECT array_agg(quote_ident(attname) ORDER BY array_position(conkey, attnum))
    FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
    WHERE conrelid = source::regclass AND contype = 'p'
$$;

-- Makes an empty copy. It keeps the names of indexes, and whatever indexes the operator has added.
CREATE FUNCTION gridward_rewrite.create_copy(source TEXT) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    usual_path TEXT := current_setting('search_path');
    statement  TEXT;
    statements TEXT[] := ARRAY(
        SELECT coalesce('ALTER TABLE ' || quote_ident(source) || ' ADD CONSTRAINT ' || quote_ident(conname)
                            || ' ' || pg_get_constraintdef(pg_constraint.oid),
                        pg_get_indexdef(indexrelid, 0, true))
        FROM pg_index LEFT JOIN pg_constraint ON conindid = indexrelid AND conrelid = indrelid AND contype != 'f'
        WHERE indrelid = source::regclass AND indisvalid);
BEGIN
    PERFORM set_config('default_tablespace', spcname, true)
    FROM pg_class JOIN pg_tablespace ON pg_tablespace.oid = reltablespace WHERE pg_class.oid = source::regclass;
    EXECUTE format('CREATE TABLE gridward_rewrite.%I (LIKE %1$I INCLUDING ALL EXCLUDING INDEXES)', source);
    PERFORM set_config('search_path', 'gridward_rewrite, ' || usual_path, true);
    FOREACH statement IN ARRAY statements LOOP
        EXECUTE statement;
    END LOOP;
    PERFORM set_config('search_path', usual_path, true);
END $$;

CREATE FUNCTION gridward_rewrite.start_mirror(source TEXT) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TRIGGER gridward_rewrite AFTER INSERT OR UPDATE OR DELETE ON %I
                    FOR EACH ROW EXECUTE FUNCTION gridward_rewrite.mirror(%L)',
                   source, array_to_string(gridward_rewrite.key_of(source), ', '));
    UPDATE gridward_rewrite.plan SET stage = 'mirrored' WHERE name = source;
END $$;

-- Copies the next rows in the order of their keys. The trigger may have copied some of them already.
-- Only a write to one of these very rows waits for the step, and the step waits for no write.
CREATE FUNCTION gridward_rewrite.copy_rows(source TEXT) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    key     TEXT[] := gridward_rewrite.key_of(source);
    columns TEXT := array_to_string(key, ', ');
    task    gridward_rewrite.plan := (SELECT plan FROM gridward_rewrite.plan WHERE name = source);
    reached TEXT[];
BEGIN
    EXECUTE format(
        'WITH batch AS (SELECT * FROM %1$I WHERE %2$s ORDER BY %3$s LIMIT %4$s FOR SHARE NOWAIT),
              copied AS (INSERT INTO gridward_rewrite.%1$I SELECT * FROM batch ON CONFLICT DO NOTHING)
         SELECT ARRAY[quote_literal(%5$s)] FROM (SELECT %3$s FROM batch ORDER BY %3$s OFFSET %4$s - 1) AS last',
        source, coalesce('(' || columns || ') > (' || array_to_string(task.last_key, ', ') || ')', 'true'),
        columns, task.batch, array_to_string(key, '), quote_literal(')) INTO reached;
    UPDATE gridward_rewrite.plan
    SET last_key = reached, stage = CASE WHEN reached IS NULL THEN 'copied' ELSE stage END WHERE name = source;
END $$;

-- Finds out whether something has got past the trigger, as TRUNCATE does. The copy then differs.
CREATE FUNCTION gridward_rewrite.compare(source TEXT) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    is_whole BOOLEAN;
BEGIN
    EXECUTE format('SELECT (SELECT count(*) FROM %I) = (SELECT count(*) FROM gridward_rewrite.%1$I)', source)
    INTO is_whole;
    IF is_whole THEN
        EXECUTE format('ANALYZE gridward_rewrite.%I', source);
        UPDATE gridward_rewrite.plan SET stage = 'compared', whole_since = pg_current_xact_id() WHERE name = source;
    ELSE
        UPDATE gridward_rewrite.plan SET stage = 'differs' WHERE name = source;
    END IF;
END $$;

-- Puts the copy in the table's place, with its owner, grants, options, publications and foreign keys.
CREATE FUNCTION gridward_rewrite.swap(source TEXT) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    original   REGCLASS := source::regclass;
    statement  TEXT;
    statements TEXT[];
BEGIN
    EXECUTE format('LOCK TABLE %I IN ACCESS EXCLUSIVE MODE', source);
    statements := ARRAY(
        SELECT format('SELECT setval(%L, %s)', pg_get_serial_sequence('gridward_rewrite.' || source, attname), used)
        FROM pg_attribute, pg_sequence_last_value(pg_get_serial_sequence(source, attname)) AS used
        WHERE attrelid = original AND attidentity != '' AND used IS NOT NULL
    ) || ARRAY(
        -- Default privileges may have given the copy a grant that the table does not have.
        SELECT format('REVOKE ALL ON %s FROM %s', oid::regclass,
                      CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
        FROM pg_class, aclexplode(relacl) WHERE oid = ('gridward_rewrite.' || source)::regclass AND grantee != relowner
    ) || ARRAY(
        SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname)
        FROM pg_constraint WHERE confrelid = original
    ) || ARRAY(
        SELECT unnest(ARRAY[
            format('DROP TABLE %I', source),
            format('ALTER TABLE gridward_rewrite.%I SET SCHEMA %s', source, relnamespace::regnamespace),
            format('ALTER TABLE %I OWNER TO %s', source, relowner::regrole)])
        FROM pg_class WHERE oid = original
    ) || ARRAY(
        SELECT format('ALTER TABLE %I SET (%s)', source, unnest(reloptions)) FROM pg_class WHERE oid = original
    ) || ARRAY(
        SELECT format('GRANT %s %s ON %I TO %s %s', privilege_type, '(' || quote_ident(attname) || ')', source,
                      CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                      CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
        FROM (SELECT NULL AS attname, relacl AS acl FROM pg_class WHERE oid = original
              UNION ALL SELECT attname, attacl FROM pg_attribute WHERE attrelid = original) AS lists, aclexplode(acl)
    ) || ARRAY(
        SELECT format('ALTER PUBLICATION %I ADD TABLE %I', pubname, source)
        FROM pg_publication_rel JOIN pg_publication ON pg_publication.oid = prpubid WHERE prrelid = original
    ) || ARRAY(
        -- The rows met these a moment ago, and checking them again would hold up trips.
        SELECT format('ALTER TABLE %s ADD CONSTRAINT %I %s NOT VALID', conrelid::regclass, conname,
                      pg_get_constraintdef(oid))
        FROM pg_constraint WHERE contype = 'f' AND original IN (conrelid, confrelid));
    FOREACH statement IN ARRAY statements LOOP
        EXECUTE statement;
    END LOOP;
    DELETE FROM gridward_rewrite.plan WHERE name = source;
END $$;
