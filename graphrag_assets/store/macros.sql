CREATE MACRO communities_at(wanted) AS TABLE
    SELECT * FROM communities WHERE level = wanted OR (level < wanted AND is_leaf);
COMMENT ON MACRO TABLE communities_at IS 'The partition at a level: its communities, and the leaves above it.';
