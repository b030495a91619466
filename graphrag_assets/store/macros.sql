-- Helper views and macros. Ids are unique only within a collection, so every join includes it.
-- Only syntax that DuckDB 1.0 knows: a client must load all of these to open the catalog.
-- In a macro, put a dollar sign before each view or macro that it reads: catalog.py writes those out in full.

CREATE VIEW community_members AS
    SELECT m.collection, m.community_id, m.level, m.entity_id, e.title, e.type, e.degree
    FROM (SELECT collection, id AS community_id, level, unnest(entity_ids) AS entity_id FROM communities) m
    JOIN entities e ON e.collection = m.collection AND e.id = m.entity_id;
COMMENT ON VIEW community_members IS 'One row per community and entity in it.';

CREATE VIEW document_entities AS
    SELECT m.collection, m.document_id, m.entity_id, e.title, e.type,
        count(DISTINCT m.text_unit_id) AS frequency
    FROM entity_mentions m
    JOIN entities e ON e.collection = m.collection AND e.id = m.entity_id
    GROUP BY m.collection, m.document_id, m.entity_id, e.title, e.type;
COMMENT ON VIEW document_entities IS 'One row per document and entity in it. Frequency counts the text units of that document.';

CREATE VIEW relationship_evidence AS
    SELECT r.collection, r.id AS relationship_id, r.source, r.target, u.document_id,
        r.run.start_char AS start_char, r.run.end_char AS end_char,
        min(substring(u.text, r.run.start_char - u.start_char + 1, r.run.end_char - r.run.start_char)) AS quote,
        min(u.id) AS text_unit_id
    FROM (SELECT collection, id, source, target, unnest(evidence) AS run FROM relationships) r
    JOIN text_units u ON u.collection = r.collection AND u.id = r.run.text_unit_id
    GROUP BY ALL;
COMMENT ON VIEW relationship_evidence IS 'One row per relationship and run of sentences that states it.';

CREATE VIEW finding_evidence AS
    SELECT f.collection, f.community_id, f.finding, f.summary, u.document_id,
        f.run.start_char AS start_char, f.run.end_char AS end_char,
        min(substring(u.text, f.run.start_char - u.start_char + 1, f.run.end_char - f.run.start_char)) AS quote,
        min(u.id) AS text_unit_id
    FROM (
        SELECT collection, community_id, finding, told.summary AS summary, unnest(told.evidence) AS run
        FROM (
            SELECT collection, community_id, unnest(range(1, len(findings) + 1)) AS finding, unnest(findings) AS told
            FROM community_reports
        )
    ) f
    JOIN text_units u ON u.collection = f.collection AND u.id = f.run.text_unit_id
    GROUP BY ALL;
COMMENT ON VIEW finding_evidence IS 'One row per finding of a report and run of sentences behind it. Finding is its position in the report, from 1.';

CREATE VIEW run_costs AS
    SELECT collection, run_id, min(started_at) AS started_at, sum(calls)::BIGINT AS calls,
        sum(prompt_tokens)::BIGINT AS prompt_tokens, sum(completion_tokens)::BIGINT AS completion_tokens,
        CASE WHEN count(cost) = count(*) THEN sum(cost) END AS cost
    FROM usage
    GROUP BY collection, run_id;
COMMENT ON VIEW run_costs IS 'One row per run that called a model. Cost is null if any of its prices is unknown.';

CREATE MACRO communities_at(wanted) AS TABLE
    SELECT * FROM $communities WHERE level = wanted OR (level < wanted AND is_leaf);
COMMENT ON MACRO TABLE communities_at IS 'The communities of a level, and those of earlier levels that were not split.';

CREATE MACRO entities_named(entity_name) AS TABLE
    SELECT e.* FROM $entities e
    JOIN (
        SELECT DISTINCT collection, id FROM (
            SELECT collection, id, spelling, is_alias FROM (
                SELECT collection, id, unnest([id, title]) AS spelling, false AS is_alias FROM $entities
                UNION ALL
                SELECT collection, id, unnest(aliases), true FROM $entities
            )
            WHERE lower(nfc_normalize(spelling)) = lower(nfc_normalize(entity_name))
            QUALIFY is_alias = min(is_alias) OVER (PARTITION BY collection)
        )
    ) found ON found.collection = e.collection AND found.id = e.id;
COMMENT ON MACRO TABLE entities_named IS 'The entities with this id or title, in any letter case. If there are none, those with this alias.';

CREATE MACRO neighbours(entity_name) AS TABLE
    SELECT e.collection, e.title AS entity, r.neighbour, r.type, r.outgoing, r.weight, r.description,
        e.id AS entity_id, r.neighbour_id, r.id AS relationship_id
    FROM $entities_named(entity_name) e
    JOIN (
        SELECT *, source_id AS near_id, target_id AS neighbour_id, target AS neighbour, true AS outgoing
        FROM $relationships
        UNION ALL
        SELECT *, target_id, source_id, source, false FROM $relationships
    ) r ON r.collection = e.collection AND r.near_id = e.id
    ORDER BY e.collection, r.weight DESC, r.neighbour;
COMMENT ON MACRO TABLE neighbours IS 'The entities related to an entity, strongest first. Outgoing is true where the named entity is the source.';

CREATE MACRO passages(entity_name) AS TABLE
    SELECT e.collection, e.title AS entity, u.document_id, u.start_char, u.end_char, u.text,
        e.id AS entity_id, u.id AS text_unit_id
    FROM (SELECT collection, id, title, unnest(text_unit_ids) AS unit_id FROM $entities_named(entity_name)) e
    JOIN $text_units u ON u.collection = e.collection AND u.id = e.unit_id
    ORDER BY e.collection, u.document_id, u.start_char;
COMMENT ON MACRO TABLE passages IS 'The text units that mention an entity, in reading order.';

CREATE MACRO timeline(entity_name) AS TABLE
    SELECT e.collection, e.title AS entity, coalesce(n.start_date, u.date) AS date, n.kind, n.description,
        n.status, u.date AS passage_date, u.document_id, min(u.start_char) AS start_char,
        e.id AS entity_id, arg_min(u.id, u.start_char) AS text_unit_id
    FROM $entities_named(entity_name) e
    JOIN (
        SELECT collection, entity_id, text_unit_id, 'mention' AS kind, description,
            NULL::VARCHAR AS status, NULL::VARCHAR AS start_date
        FROM $entity_mentions
        UNION ALL
        SELECT collection, unnest([source_id, target_id]), text_unit_id, 'relationship', description, NULL, NULL
        FROM $relationship_mentions
        UNION ALL
        SELECT collection, unnest([subject_id, object_id]), text_unit_id, 'claim', description, status, start_date
        FROM $claims
    ) n ON n.collection = e.collection AND n.entity_id = e.id
    JOIN $text_units u ON u.collection = n.collection AND u.id = n.text_unit_id
    WHERE n.description <> ''
    GROUP BY ALL
    ORDER BY e.collection, date NULLS LAST, passage_date, u.document_id, start_char, n.kind, n.description;
COMMENT ON MACRO TABLE timeline IS 'What is said of an entity, earliest first and undated last. Kind is mention, relationship or claim. Date is the start of a claim that has one, and else the date of the passage.';

-- Listing every walk explodes at a hub. So measure distances from the far end, and only ever step closer.
CREATE MACRO paths(from_name, to_name, max_hops := 6) AS TABLE
    WITH RECURSIVE
    steps AS MATERIALIZED (
        SELECT collection, source_id AS here, target_id AS there, target AS title, id FROM $relationships
        UNION ALL
        SELECT collection, target_id, source_id, source, id FROM $relationships
    ),
    reached(collection, id, hops) AS (
        SELECT collection, id, 0 FROM $entities_named(to_name)
        UNION
        SELECT s.collection, s.there, r.hops + 1
        FROM reached r JOIN steps s ON s.collection = r.collection AND s.here = r.id
        WHERE r.hops < max_hops
    ),
    distances AS MATERIALIZED (SELECT collection, id, min(hops) AS hops FROM reached GROUP BY collection, id),
    walks(collection, id, remaining, titles, entity_ids, relationship_ids) AS (
        SELECT e.collection, e.id, d.hops, [e.title], [e.id], []::VARCHAR[]
        FROM $entities_named(from_name) e JOIN distances d ON d.collection = e.collection AND d.id = e.id
        UNION ALL
        SELECT w.collection, s.there, d.hops, list_concat(w.titles, [s.title]),
            list_concat(w.entity_ids, [s.there]), list_concat(w.relationship_ids, [s.id])
        FROM walks w
        JOIN steps s ON s.collection = w.collection AND s.here = w.id
        JOIN distances d ON d.collection = s.collection AND d.id = s.there AND d.hops = w.remaining - 1
    )
    SELECT collection, len(relationship_ids) AS hops, titles, entity_ids, relationship_ids
    FROM walks WHERE remaining = 0
    ORDER BY collection, hops, titles;
COMMENT ON MACRO TABLE paths IS 'Every shortest path between two entities, of at most max_hops relationships (default 6).';
