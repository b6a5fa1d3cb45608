-- The index of 4-sqlite.sql, which describes it.
CREATE INDEX chosen_scripts_by_item ON chosen_scripts (item);
